use bagwatch_engine::model::TableForm;
use bagwatch_formats::networks::parse;
use proptest::prelude::*;

use super::{BIF, FILES, NET, XDSL, XMLBIF};
use crate::make_seeded_config;
use crate::mutation::{is_well_formed_error, mutation_strategy};

/// The error after each edit of a file.
fn format_errors_after_edits((name, text): (&str, &str), edits: &[(&str, &str)]) -> String {
    let error = |&(old, new): &(&str, &str)| match parse(&text.replacen(old, new, 1), name) {
        Ok(_) => panic!("replacing {old} by {new} is no error"),
        Err(error) => error.to_string(),
    };
    edits.iter().map(error).collect::<Vec<_>>().join("\n\n")
}

#[test]
fn reports_invalid_bif() {
    insta::assert_snapshot!(format_errors_after_edits(
        BIF,
        &[
            ("0.25, 0.75", "0.25, 0.7"),
            ("0.25, 0.75", "-0.25, 1.25"),
            ("0.25, 0.75", "NaN, 0.75"),
            ("0.25, 0.75", "0,25, 0,75"),
            ("0.25, 0.75;", "0.25, 0.75"),
            ("default 0.01, 0.99;", ""),
            ("(yes, dmz)", "(no, ot/plc)"),
            ("(yes, dmz)", "(yes, dmx)"),
            ("phish, zone", "phish, zones"),
            ("phish, zone", "phish, phish"),
            ("0.6, 0.2, 0.4, 0.8", "0.6, 0.4, 0.2, 0.8"),
            ("0.6, 0.2, 0.4, 0.8", "0.6, 0.4"),
            ("{ yes, no }", "{ yes, yes }"),
            ("{ yes, no }", "{ yes, no, maybe }"),
            ("variable breach", "variable zone"),
            (r#""zone" "phish""#, r#""zone" "breach""#),
            (r#""zone" "phish""#, r#""phish" "zone""#),
            (r#"probability ( "phish" ) { table 0.3 0.7 ; }"#, ""),
            ("discrete[2]", "continuous"),
            ("0.4, 0.8; }", "0.4"),
            (BIF.1, ""),
        ]
    ));
}

#[test]
fn reports_invalid_net() {
    insta::assert_snapshot!(format_errors_after_edits(
        NET,
        &[
            ("(0.5 0.5)", "(1 1)"),
            ("(0.5 0.5)", "(0.5 0.25 0.25)"),
            ("(0.01 0.99) ", ""),
            ("data = (0.3 0.7);", ""),
            ("data = (((", "kept = ((("),
            ("(zone | phish)", "(zone phish)"),
            ("discrete node", "decision"),
            ("discrete node", "utility"),
            ("discrete node", "continuous node"),
            ("discrete node", "temporal node"),
            ("inputs = ();", "instance pump : Pump (; out = flow) {}"),
            ("discrete node", "nod"),
        ]
    ));
}

#[test]
fn reports_invalid_xmlbif() {
    let external = r#"<!DOCTYPE BIF [<!ENTITY secret SYSTEM "secret.txt">]><BIF>&secret;"#;
    insta::assert_snapshot!(format_errors_after_edits(
        XMLBIF,
        &[
            ("0.01 0.99", "0.01 0.9"),
            ("0.01 0.99", "0.01 inf"),
            ("0.01 0.99", ""),
            ("0.6 0.2 0.4 0.8", "0.6 0.4 0.4 0.7"),
            ("<FOR>breach</FOR>", ""),
            ("nature", "decision"),
            ("</GIVEN>", "</GIVE>"),
            ("</BIF>", ""),
            (r#"<BIF VERSION="0.3">"#, external),
            ("<NETWORK>", &"<a>".repeat(1000)),
            (XMLBIF.1, "<nmaprun/>"),
        ]
    ));
}

#[test]
fn reports_invalid_xdsl() {
    insta::assert_snapshot!(format_errors_after_edits(
        XDSL,
        &[
            ("off on on", "off on"),
            ("off on on", "off on onn"),
            ("1 2 0 1 0", "1 1 0 1 0"),
            ("1 2 0 1 0", "1 2 0 1"),
            ("0.125 0.5", "0.5 0.5"),
            (" 0 0.25 0.75", ""),
            ("<nodes>", r#"<nodes><utility id="cost"/>"#),
            ("<nodes>", r#"<nodes><equation id="load"/>"#),
            ("<nodes>", r#"<nodes><noisyadder id="sum"/>"#),
            (r#"id="attack""#, r#"id="attack" dynamic="plate""#),
            ("</nodes>", r#"</nodes><dynamic numslices="5"><cpt id="attack" order="1"/></dynamic>"#),
        ]
    ));
}

#[test]
fn reports_invalid_noisy_max_in_model_file() {
    let text = "nodes:\n  - {id: a}\n  - {id: b, states: [y, n], parents: [a], noisy_max: [[0, 1], [1, 0], [0, 1]]}";
    insta::assert_snapshot!(format_errors_after_edits(
        ("model.yaml", text),
        &[("[1, 0], ", ""), ("[1, 0]", "[2, 0]"), ("states: [y, n], ", ""), ("parents", "table: [1, 0], parents")]
    ));
}

#[test]
fn rejects_oversized_table_before_allocation() {
    let ids: Vec<_> = (0..100).map(|index| format!("v{index}")).collect();
    let variables: String = ids.iter().map(|id| format!("variable {id} {{ type discrete [2] {{a, b}}; }}")).collect();
    for count in [27, 100] {
        let text = format!("{variables} probability ({}) {{ default 1, 0; }}", ids[..count].join(", "));
        assert!(parse(&text, "huge.bif").unwrap_err().message().contains("past the limit"));
    }
}

proptest! {
    #![proptest_config(make_seeded_config(4000))]

    #[test]
    fn mutated_file_gives_valid_network_or_error_with_help(
        (name, bytes) in proptest::sample::select(&FILES[..])
            .prop_flat_map(|(name, text)| (Just(name), mutation_strategy(Just(text.to_owned())))),
    ) {
        match parse(&String::from_utf8_lossy(&bytes), name) {
            Ok(model) => {
                for table in model.nodes.iter().map(|node| node.table.as_ref().unwrap()) {
                    let state_counts = table.parents.iter().map(|&parent| model.node(parent).state_count());
                    prop_assert_eq!(table.rows.len(), TableForm::row_count(table.form, state_counts) * table.states.len());
                    prop_assert!(table.rows.iter().all(|p| (0.0..=1.0).contains(p)));
                    let mut sums = table.rows.chunks(table.states.len()).map(|row| row.iter().sum::<f64>());
                    prop_assert!(sums.all(|sum| (sum - 1.0).abs() < 1e-11));
                }
            }
            Err(error) => prop_assert!(is_well_formed_error(&error), "{}", error),
        }
    }
}
