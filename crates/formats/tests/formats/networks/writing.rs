use std::fs;

use bagwatch_engine::model::{Model, Node, Table, TableForm};
use bagwatch_formats::networks::{convert, read, write};
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;

use super::{XDSL, get_table, parse_fixture};
use crate::make_seeded_config;
use crate::round_trip::{name_strategy, probability_strategy};

/// Nodes that each have some of the earlier ones for parents.
fn network_strategy(name: BoxedStrategy<String>) -> impl Strategy<Value = Model> {
    let node = (btree_set(name.clone(), 1..4), vec(any::<bool>(), 4), any::<bool>(), vec(probability_strategy(), 1..9));
    (btree_set(name, 1..6), vec(node, 5)).prop_map(|(ids, nodes)| {
        let mut model = Model::default();
        for (id, (states, is_parent, is_noisy, weights)) in ids.into_iter().zip(nodes) {
            let parents: Vec<_> =
                (0..model.nodes.len() as u32).rev().filter(|&index| is_parent[index as usize]).collect();
            let form = if is_noisy { TableForm::NoisyMax } else { TableForm::Full };
            let row_count = form.row_count(parents.iter().map(|&parent| model.node(parent).state_count()));
            let mut weights = weights.iter().cycle();
            let mut rows = Vec::new();
            for _ in 0..row_count {
                let mut remaining = 1.0;
                for weight in weights.by_ref().take(states.len() - 1) {
                    rows.push(remaining * weight);
                    remaining -= remaining * weight;
                }
                rows.push(remaining);
            }
            let table = Table { states: states.into_iter().collect(), parents, form, rows };
            model.nodes.push(Node { id, table: Some(Box::new(table)), ..Node::default() });
        }
        model
    })
}

fn round_trip(model: &Model, extension: &str) -> (Model, Vec<String>) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(format!("network.{extension}"));
    let warnings = write(model, &path, None).unwrap();
    (read(&path).unwrap_or_else(|error| panic!("{error}")), warnings)
}

const EXTENSIONS: [&str; 5] = ["bif", "bifxml", "xdsl", "net", "bif.gz"];

proptest! {
    #![proptest_config(make_seeded_config(60))]

    #[test]
    fn round_trips_valid_identifiers_and_numbers_exactly(model in network_strategy("[A-Z][a-z0-9_]{0,20}".boxed())) {
        let expected = Model { nodes: model.expand_to_full_tables(usize::MAX, usize::MAX).unwrap(), ..Model::default() };
        for extension in EXTENSIONS {
            prop_assert_eq!(&round_trip(&model, extension).0, &expected);
        }
        prop_assert_eq!(round_trip(&model, "yaml"), (model.clone(), Vec::new()));
        prop_assert_eq!(round_trip(&model, "json"), (model, Vec::new()));
    }

    #[test]
    fn warns_exactly_when_renaming(model in network_strategy(prop_oneof![name_strategy(), "table|node|a_b|a.b|1e|é"].boxed())) {
        for extension in EXTENSIONS {
            let (copy, warnings) = round_trip(&model, extension);
            let (mut has_ids, mut has_states) = (true, true);
            for (index, (node, old)) in copy.nodes.iter().zip(&model.nodes).enumerate() {
                let (new, expected) = (get_table(&copy, index), super::expand_table(&model, index));
                prop_assert_eq!((&new.parents, &new.rows), (&expected.parents, &expected.rows));
                has_ids &= node.id == old.id;
                has_states &= new.states == expected.states;
            }
            let has_warning = |prefix| warnings.iter().any(|warning| warning.starts_with(prefix));
            prop_assert_eq!((has_warning("renamed nodes"), has_warning("renamed states")), (!has_ids, !has_states));
        }
    }
}

#[test]
fn renames_to_similar_unique_identifiers() {
    let model = parse_fixture((
        "names.yaml",
        r#"nodes:
          - {id: "link(0,1)", states: ["<5", ">=5", "0_5", "-1", "büro", ot/plc, table], table: [1, 0, 0, 0, 0, 0, 0]}
          - {id: link_0_1, states: [a], table: [1]}"#,
    ));
    let expected = [
        ("bif", "link_0_1_2", ["lt_5", "ge_5", "0_5", "-1", "buro", "ot_plc", "stable"]),
        ("xdsl", "link_0_1_2", ["lt_5", "ge_5", "s0_5", "minus_1", "büro", "ot_plc", "table"]),
        ("net", "link_0_1_2", ["<5", ">=5", "0_5", "-1", "buro", "ot/plc", "table"]),
        ("xml", "link(0,1)", ["<5", ">=5", "0_5", "-1", "büro", "ot/plc", "table"]),
    ];
    for (extension, id, states) in expected {
        let copy = round_trip(&model, extension).0;
        assert_eq!((copy.nodes[0].id.as_str(), copy.nodes[1].id.as_str()), (id, "link_0_1"));
        assert_eq!(get_table(&copy, 0).states, states);
        let has_label = matches!(extension, "xdsl" | "net");
        assert_eq!(copy.nodes[0].label.as_deref(), has_label.then_some("link(0,1)"));
    }
}

#[test]
fn writes_xdsl_in_topological_order() {
    let text = "{nodes: [{id: c}, {id: b}, {id: a}], edges: [{from: a, to: b, p: 1}, {from: b, to: c, p: 1}]}";
    let copy = round_trip(&parse_fixture(("chain.yaml", text)), "xdsl").0;
    assert_eq!(copy.nodes.iter().map(|node| node.id.as_str()).collect::<Vec<_>>(), ["a", "b", "c"]);
}

/// The text that `write` makes of the XDSL file after a change to its model, and the warnings.
fn rewrite_xdsl(change: impl FnOnce(&mut Model)) -> (String, Vec<String>) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(XDSL.0);
    fs::write(&path, XDSL.1).unwrap();
    let mut model = parse_fixture(XDSL);
    change(&mut model);
    let warnings = write(&model, &path, Some(&path)).unwrap();
    (fs::read_to_string(path).unwrap(), warnings)
}

fn set_row(model: &mut Model, node: usize, row: usize, numbers: &[f64]) {
    model.nodes[node].table.as_mut().unwrap().rows[row * numbers.len()..][..numbers.len()].copy_from_slice(numbers);
}

#[test]
fn rewrites_probabilities_in_original_xdsl() {
    assert_eq!(rewrite_xdsl(|_| ()), (XDSL.1.to_owned(), Vec::new()));

    let (text, _) = rewrite_xdsl(|model| set_row(model, 0, 0, &[0.75, 0.25, 0.0]));
    assert_eq!(text, XDSL.1.replace("0.50 0.25 2.5e-001", "0.75 0.25 0.0"));

    let (text, _) = rewrite_xdsl(|model| set_row(model, 1, 2, &[1.0, 0.0]));
    assert_eq!(text, XDSL.1.replace("off on on", "off on off"));

    let (text, _) = rewrite_xdsl(|model| set_row(model, 2, 1, &[0.75, 0.125, 0.125]));
    assert!(text.contains("<parameters>0.75 0.125 0.125 0.125 0.5 0.375 0.0 0.0 1.0 0.0 0.5"), "{text}");

    let (text, warnings) = rewrite_xdsl(|model| set_row(model, 1, 0, &[0.75, 0.25]));
    assert!(text.contains(r#"<cpt id="alarm">"#) && text.contains("<submodel") && warnings.len() == 1);
    assert_eq!(get_table(&parse_fixture((XDSL.0, &text)), 1).rows, [0.75, 0.25, 0.0, 1.0, 0.0, 1.0]);
}

#[test]
fn writes_new_xdsl_if_structure_differs() {
    let (text, warnings) = rewrite_xdsl(|model| drop(model.nodes.pop()));
    assert_eq!(parse_fixture((XDSL.0, &text)).nodes, parse_fixture(XDSL).nodes[..2]);
    assert!(warnings[0].starts_with("left out the layout"));
}

#[test]
fn rewrites_noisy_max_node_as_full_table() {
    let full = super::expand_table(&parse_fixture(XDSL), 2);
    let (text, _) = rewrite_xdsl(|model| model.nodes[2].table = Some(Box::new(full.clone())));
    assert_eq!(get_table(&parse_fixture((XDSL.0, &text)), 2), &full);
    assert!(text.contains("<property") && !text.contains("<strengths"));
}

#[test]
fn changes_only_encoding_when_converting_xdsl() {
    let directory = tempfile::tempdir().unwrap();
    let [input, output] = ["in.xdsl", "out.xdsl"].map(|name| directory.path().join(name));
    let text = XDSL.1.replace("Line", "Büro");
    fs::write(&input, text.chars().map(|character| character as u8).collect::<Vec<_>>()).unwrap();
    convert(&input, &output).unwrap();
    assert_eq!(fs::read_to_string(output).unwrap(), text.replace("ISO-8859-1", "UTF-8"));
}
