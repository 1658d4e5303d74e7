use bagwatch_engine::model::{Endpoint, ExploitProbability, Gate, SensorCoverage, SourcePattern};
use bagwatch_engine::time::{DAY, MINUTE, SECOND};
use bagwatch_formats::model::{Format, generate_schema, normalise_row, parse, write};

use crate::{OFFICE_MODEL, build_office_model};

#[test]
fn resolves_every_section() {
    let model = build_office_model();
    assert_eq!((model.step, model.prior, model.reimage_failure), (Some(5 * MINUTE), 0.0, 0.05));
    assert_eq!(model.nodes[0].external, ExploitProbability { p: 0.01, per_day: Some(0.1) });
    assert_eq!((model.nodes[1].gate, model.nodes[1].value), (Gate::And, Some(10.0)));
    let table = model.nodes[4].table.as_ref().unwrap();
    assert_eq!((&table.parents, &table.rows), (&vec![1], &vec![1.0, 0.0, 0.25, 0.75]));
    assert_eq!(model.groups[0].members, [2, 3]);
    assert_eq!((model.edges[0].from, model.edges[0].to), (Endpoint::Node(0), Endpoint::Group(0)));
    assert_eq!(model.edges[1].probability, ExploitProbability { p: 0.8, per_day: Some(0.05) });
    assert_eq!((model.sensors[0].entry_miss, &model.sensors[0].coverage), (Some(0.4), &SensorCoverage::All));
    assert_eq!(model.graded.watches, SensorCoverage::Only(vec![Endpoint::Group(0)]));

    let sources: Vec<_> = model.ignore.iter().map(|rule| rule.source.clone().unwrap()).collect();
    let range = SourcePattern::Network("10.0.9.0/24".parse().unwrap());
    assert_eq!(sources, [range, SourcePattern::Endpoint(Endpoint::Node(0)), SourcePattern::Name("scanner".into())]);
    let march_start = 1_740_787_200 * SECOND;
    assert_eq!((model.ignore[0].since, model.ignore[0].until), (Some(march_start), Some(march_start + DAY)));
    assert_eq!(model.ignore[1].rule.as_deref(), Some("2001219"));
}

#[test]
fn accepts_crlf_and_byte_order_mark() {
    assert_eq!(parse(&format!("\u{feff}{}", OFFICE_MODEL.replace('\n', "\r\n")), "m"), Ok(build_office_model()));
}

#[test]
fn preserves_ids_that_resemble_other_scalars() {
    let yaml =
        "nodes: [{id: 1}, {id: 007}, {id: 1.10}, {id: no}]\ngroups: {2: [007, no]}\nedges: [{from: 1, to: 2, p: 1}]";
    let json = r#"{"nodes": [{"id": 1}, {"id": "007"}, {"id": 1.10}, {"id": "no"}],
        "groups": {"2": ["007", "no"]}, "edges": [{"from": 1, "to": 2, "p": 1}]}"#;
    let model = parse(yaml, "m").unwrap();
    assert_eq!(model.nodes.iter().map(|node| &node.id).collect::<Vec<_>>(), ["1", "007", "1.10", "no"]);
    assert_eq!(model.groups[0].members, [1, 3]);
    assert_eq!(parse(json, "m"), Ok(model));
}

#[test]
fn expands_shorthand_forms() {
    let shorthand = "nodes:
  - {id: a, gate: AND, addresses: 10.0.0.1, external: '0.5'}
  - {id: t, states: [yes, no], table: [0.5, 0.5]}
edges:
sensors: [{id: s, false_alarm: 1e-2, miss: .5, watches: a}]";
    let full = "nodes:
  - {id: a, gate: and, addresses: [10.0.0.1], external: 0.5}
  - {id: t, states: ['yes', 'no'], parents: [], table: [[0.5, 0.5]]}
sensors: [{id: s, false_alarm: 0.01, miss: 0.5, watches: [a]}]";
    assert_eq!(parse(shorthand, "m").unwrap(), parse(full, "m").unwrap());
}

#[test]
fn accepts_many_aliases_of_one_anchor() {
    let copies: String = (0..20_000).map(|index| format!("  - {{<<: *pc, id: n{index}}}\n")).collect();
    let model = parse(&format!("nodes:\n  - &pc {{id: first, external: 0.25}}\n{copies}"), "m").unwrap();
    assert_eq!((model.nodes[20_000].id.as_str(), model.nodes[20_000].external.p), ("n19999", 0.25));
}

#[test]
fn rejects_excessive_alias_expansion() {
    let mut merges = String::from("nodes:\n  - &a0 {id: x}\n");
    for level in 1..12 {
        merges += &format!("  - &a{level} {{<<: [{}]}}\n", vec![format!("*a{}", level - 1); 9].join(", "));
    }
    let copies = format!("nodes:\n  - {{id: &s {}, addresses: [{}]}}", "x".repeat(100_000), "*s, ".repeat(5_000));
    for text in [merges, copies] {
        let error = parse(&text, "m").unwrap_err();
        assert!(error.message().contains("aliases repeat too much"), "{error}");
    }
}

#[test]
fn normalises_only_rounding_errors() {
    for mut row in [vec![0.33; 3], vec![0.333; 3], vec![0.17; 6], vec![0.5, 0.504]] {
        assert_eq!(normalise_row(&mut row), Ok(()));
        assert!((row.iter().sum::<f64>() - 1.0).abs() < 1e-15);
    }
    for mut row in [vec![0.5, 0.4], vec![0.5, 0.49], vec![0.3; 3], vec![0.331; 3], vec![0.0; 2], vec![f64::NAN]] {
        assert!(normalise_row(&mut row).is_err(), "{row:?}");
    }
}

#[test]
fn writes_one_line_per_entry_where_it_fits() {
    let mut model = build_office_model();
    model.nodes[4].label = Some("What the plant loses when the historian is out for a whole shift".into());
    let texts = [Format::Yaml, Format::Json].map(|format| {
        let mut text = Vec::new();
        write(&model, format, &mut text).unwrap();
        String::from_utf8(text).unwrap()
    });
    insta::assert_snapshot!(texts.join("\n"));
}

#[test]
fn published_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/model.schema.json");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(path, generate_schema()).unwrap();
    }
    let published: serde_json::Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let current: serde_json::Value = serde_json::from_str(&generate_schema()).unwrap();
    assert!(published == current, "run `UPDATE_SCHEMA=1 cargo test -p bagwatch-formats schema`");
}

#[test]
fn parses_models_in_manual() {
    let manual = include_str!("../../../../docs/reference/model.md");
    let examples: Vec<_> = manual.split("```yaml").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert!(!examples.is_empty());
    for example in examples {
        parse(example, "model.md").unwrap_or_else(|error| panic!("{error}"));
    }
}
