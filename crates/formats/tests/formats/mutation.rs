//! A mutated model file gives a valid model or a printable error.

use bagwatch_formats::model::{Format, parse, write};
use proptest::prelude::*;
use proptest::sample::select;

pub use crate::support::{is_well_formed_error, mutation_strategy};
use crate::{OFFICE_MODEL, build_office_model, make_seeded_config};

const BLOCK_STYLE_MODEL: &str = "# Plant\nnodes:\n- id: web 1 # DMZ\n  addresses:\n    - 10.0.1.5\n    - \"a b\"\n- id: db\n  \
                        value: 2.5\ngroups:\n  both: [web 1, db]\n  one: db\n";

fn serialize_model(model: &bagwatch_engine::model::Model, format: Format) -> String {
    let mut text = Vec::new();
    write(model, format, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

proptest! {
    #![proptest_config(make_seeded_config(2000))]

    #[test]
    fn mutated_model_round_trips_or_gives_a_located_error(bytes in mutation_strategy(select(vec![OFFICE_MODEL.to_owned(), serialize_model(&build_office_model(), Format::Json)]))) {
        match parse(&String::from_utf8_lossy(&bytes), "model") {
            Ok(model) => prop_assert_eq!(parse(&serialize_model(&model, Format::Yaml), "model"), Ok(model)),
            Err(error) => prop_assert!(is_well_formed_error(&error), "{}", error),
        }
    }

    /// A model after `---` is left to the YAML library, which makes that the oracle for the fast path.
    #[test]
    fn yaml_fast_path_matches_the_library(bytes in mutation_strategy(select(vec![serialize_model(&build_office_model(), Format::Yaml), BLOCK_STYLE_MODEL.to_owned()]))) {
        let text = String::from_utf8_lossy(&bytes);
        let text = text.trim_start_matches('\u{feff}');
        prop_assert_eq!(parse(text, "model").ok(), parse(&format!("---\n{text}"), "model").ok(), "{}", text);
    }
}
