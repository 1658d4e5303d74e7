//! The Bayesian Interchange Format.

mod read;

use std::io::{self, Write};

pub(super) use read::read;

use super::identifiers::{IdentifierRules, is_identifier};
use super::tabular::{NumberList, TabularNetwork};

const KEYWORDS: [&str; 8] = ["network", "variable", "probability", "property", "type", "discrete", "default", "table"];

/// aGrUM does not read quoted names, so names are restricted to its unquoted identifiers.
pub(super) const IDENTIFIER_RULES: IdentifierRules = IdentifierRules {
    is_valid_node: is_bif_identifier,
    is_valid_state: |name| is_bif_identifier(name) || name.parse::<i32>().is_ok() && !name.starts_with('+'),
    supports_labels: false,
};

fn is_bif_identifier(name: &str) -> bool {
    let after_digits = name.trim_start_matches(|character: char| character.is_ascii_digit());
    let looks_like_exponent = after_digits.len() < name.len() && after_digits.starts_with(['e', 'E']);
    is_identifier(after_digits, ".-") && !looks_like_exponent && !KEYWORDS.contains(&name)
}

pub(super) fn write(network: &TabularNetwork, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "network unknown {{\n}}")?;
    for node in &network.nodes {
        let states = &node.table.states;
        writeln!(out, "variable {} {{", node.id)?;
        writeln!(out, "  type discrete [ {} ] {{ {} }};\n}}", states.len(), states.join(", "))?;
    }
    for node in &network.nodes {
        if node.table.parents.is_empty() {
            writeln!(out, "probability ( {} ) {{", node.id)?;
            writeln!(out, "  table {};", NumberList(&node.table.rows, ", "))?;
        } else {
            writeln!(out, "probability ( {} | {} ) {{", node.id, network.parent_ids(node).join(", "))?;
            for (states, row) in network.rows(node) {
                let states: Vec<_> = network.state_names(node, &states).collect();
                writeln!(out, "  ({}) {};", states.join(", "), NumberList(row, ", "))?;
            }
        }
        writeln!(out, "}}")?;
    }
    Ok(())
}
