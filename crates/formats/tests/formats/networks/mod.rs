//! Bayesian network files.

mod errors;
mod reading;
mod writing;

use bagwatch_engine::model::{Model, Table};

/// Three spellings of one network, and then one with GeNIe's kinds of node.
const FILES: [(&str, &str); 4] = [BIF, NET, XMLBIF, XDSL];
const BIF: (&str, &str) = ("plant.bif", include_str!("files/plant.bif"));
const NET: (&str, &str) = ("plant.net", include_str!("files/plant.net"));
const XMLBIF: (&str, &str) = ("plant.bifxml", include_str!("files/plant.bifxml"));
const XDSL: (&str, &str) = ("outage.xdsl", include_str!("files/outage.xdsl"));

#[track_caller]
fn parse_fixture((name, text): (&str, &str)) -> Model {
    match bagwatch_formats::networks::parse(text, name) {
        Ok(model) => model,
        Err(error) => panic!("{error}"),
    }
}

fn expand_table(model: &Model, node: usize) -> Table {
    *model.expand_to_full_tables(usize::MAX, usize::MAX).unwrap().remove(node).table.unwrap()
}

fn get_table(model: &Model, node: usize) -> &Table {
    model.nodes[node].table.as_ref().unwrap()
}
