//! Golden files that pin version 1 of the model file.

use bagwatch_engine::model::ExploitProbability;
use bagwatch_engine::time::MINUTE;
use bagwatch_formats::model::{Format, generate_schema, parse, write};
use serde_json::Value;

const INPUT: &str = include_str!("golden/v1_input.yaml");
const OUTPUT_YAML: &str = include_str!("golden/v1_output.yaml");
const OUTPUT_JSON: &str = include_str!("golden/v1_output.json");

#[test]
fn converts_every_golden_file_to_the_golden_output() {
    for text in [INPUT, OUTPUT_YAML, OUTPUT_JSON] {
        let model = parse(text, "golden").unwrap();
        for (format, expected) in [(Format::Yaml, OUTPUT_YAML), (Format::Json, OUTPUT_JSON)] {
            let mut output = Vec::new();
            write(&model, format, &mut output).unwrap();
            assert_eq!(String::from_utf8(output).unwrap(), expected);
        }
    }
}

/// A round trip would not detect two keys that both the reader and the writer swap.
#[test]
fn reads_each_number_into_its_own_field() {
    let model = parse(INPUT, "golden").unwrap();
    assert_eq!((model.step, model.prior, model.reimage_failure), (Some(10 * MINUTE), 0.001, 0.02));
    let (web, sensor) = (&model.nodes[0], &model.sensors[0]);
    assert_eq!(web.external, ExploitProbability { p: 0.01, per_day: Some(0.2) });
    assert_eq!((web.prior, web.reimage_failure, web.value), (Some(0.03), Some(0.04), Some(5.0)));
    assert_eq!(model.edges[0].probability, ExploitProbability { p: 0.8, per_day: Some(0.05) });
    assert_eq!((sensor.false_alarm, sensor.miss, sensor.entry_miss), (0.015, 0.95, Some(0.4)));
    let tables = model.graded.tables.unwrap();
    assert_eq!([tables.clean[0], tables.entry[0], tables.ongoing[0]], [0.92, 0.2, 0.6]);
}

#[test]
fn golden_file_uses_every_key_of_the_schema() {
    let schema: Value = serde_json::from_str(&generate_schema()).unwrap();
    let mut root: Value = serde_json::from_str(OUTPUT_JSON).unwrap();
    // The writer omits `$schema`.
    root["$schema"] = "".into();
    let (definitions, graded) = (&schema["$defs"], &root["graded"]);
    let sections = [
        (&schema, &root),
        (&definitions["Node"], &root["nodes"]),
        (&definitions["Edge"], &root["edges"]),
        (&definitions["Sensor"], &root["sensors"]),
        (&definitions["Ignore"], &root["ignore"]),
        (&definitions["Graded"], graded),
        (&definitions["GradedRule"], &graded["rules"]),
        (&definitions["GradedTables"], &graded["tables"]),
    ];
    assert_eq!(definitions.as_object().unwrap().len() + 1, sections.len());
    for (definition, section) in sections {
        let entries = section.as_array().map_or(std::slice::from_ref(section), Vec::as_slice);
        for key in definition["properties"].as_object().unwrap().keys() {
            assert!(entries.iter().any(|entry| entry.get(key).is_some()), "no golden entry has `{key}`");
        }
    }
}
