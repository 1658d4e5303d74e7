//! Hugin's NET language.

mod read;

use std::io::{self, Write};

use bagwatch_ingest::text::error::sanitize_text;
pub(super) use read::read;

use super::identifiers::{IdentifierRules, is_identifier};
use super::tabular::{NumberList, TabularNetwork, TabularNode};

const KEYWORDS: &str =
    "net node potential data experience class instance discrete continuous decision utility function temporal";

/// aGrUM does not read escapes, and truncates a state at its first non-ASCII character.
pub(super) const IDENTIFIER_RULES: IdentifierRules = IdentifierRules {
    is_valid_node: |name| is_identifier(name, "") && !KEYWORDS.split(' ').any(|keyword| keyword == name),
    is_valid_state: |name| {
        !name.trim().is_empty() && name.bytes().all(|byte| matches!(byte, b' '..=b'~') && !b"\"\\".contains(&byte))
    },
    supports_labels: true,
};

pub(super) fn write(network: &TabularNetwork, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "net\n{{\n    node_size = (120 40);\n}}")?;
    // Hugin's y axis points up.
    let bottom = network.nodes.iter().map(|node| node.centre.1).max().unwrap_or(0);
    for node in &network.nodes {
        let label = sanitize_text(node.label.as_ref().unwrap_or(&node.id)).replace('"', "'").replace('\\', r"\\");
        writeln!(out, "\nnode {}\n{{\n    label = \"{label}\";", node.id)?;
        writeln!(out, "    position = ({} {});", node.centre.0, bottom - node.centre.1)?;
        writeln!(out, "    states = (\"{}\");\n}}", node.table.states.join("\" \""))?;
    }
    network.nodes.iter().try_for_each(|node| write_potential(network, node, out))
}

fn write_potential(network: &TabularNetwork, node: &TabularNode, out: &mut dyn Write) -> io::Result<()> {
    let parents = network.parent_ids(node);
    let separator = if parents.is_empty() { "" } else { " | " };
    write!(out, "\npotential ({}{separator}{})\n{{\n    data =", node.id, parents.join(" "))?;
    // Each parent has one level of brackets, which closes and reopens when its state wraps to 0.
    for (index, (states, row)) in network.rows(node).enumerate() {
        let level_count = states.iter().rev().take_while(|&&state| state == 0).count();
        let closing = if index == 0 { String::new() } else { ")".repeat(level_count) };
        let indent = 8 + parents.len() - level_count;
        write!(out, "{closing}\n{:indent$}{}({})", "", "(".repeat(level_count), NumberList(row, " "))?;
    }
    writeln!(out, "{};\n}}", ")".repeat(parents.len()))
}
