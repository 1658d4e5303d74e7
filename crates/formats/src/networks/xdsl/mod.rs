//! XDSL, the format of GeNIe and SMILE.

mod read;
mod rewrite;

use std::io::{self, Write};

use foldhash::HashSet;
pub(super) use read::read;
pub(super) use rewrite::rewrite_probabilities;

use super::identifiers::IdentifierRules;
use super::tabular::{NumberList, TabularNetwork};
use crate::xml::{DECLARATION, escape_text};

/// GeNIe and aGrUM order table rows differently, and the writer follows GeNIe.
pub(super) const AGRUM_WARNING: &str = "pyAgrum 3.3.1 misreads XDSL tables with several parents, and drops \
    deterministic and noisy-max nodes; write .bifxml for it";

pub(super) const IDENTIFIER_RULES: IdentifierRules =
    IdentifierRules { is_valid_node: is_xdsl_identifier, is_valid_state: is_xdsl_identifier, supports_labels: true };

/// SMILE accepts letters of any alphabet.
fn is_xdsl_identifier(name: &str) -> bool {
    name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

pub(super) fn write(network: &TabularNetwork, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{DECLARATION}\n<smile version=\"1.0\" id=\"Network\" numsamples=\"10000\">\n\t<nodes>")?;
    let nodes = network.topological_order.iter().map(|&node| &network.nodes[node]);
    for node in nodes.clone() {
        writeln!(out, "\t\t<cpt id=\"{}\">", node.id)?;
        for state in &node.table.states {
            writeln!(out, "\t\t\t<state id=\"{state}\" />")?;
        }
        if !node.table.parents.is_empty() {
            writeln!(out, "\t\t\t<parents>{}</parents>", network.parent_ids(node).join(" "))?;
        }
        writeln!(out, "\t\t\t<probabilities>{}</probabilities>\n\t\t</cpt>", NumberList(&node.table.rows, " "))?;
    }
    writeln!(out, "\t</nodes>\n\t<extensions>\n\t\t<genie version=\"1.0\" app=\"bagwatch\" name=\"Network\">")?;
    // aGrUM uses these names as ids, so they must be unique.
    let mut names: HashSet<_> = nodes.clone().map(|node| node.id.clone()).collect();
    for node in nodes {
        let label = node.label.as_ref().map(|label| escape_text(&Vec::from_iter(label.split_whitespace()).join(" ")));
        let name = match label.filter(|label| !label.is_empty() && *label != node.id) {
            Some(label) if names.insert(label.clone()) => label,
            Some(label) => format!("{label} ({})", node.id),
            None => node.id.clone(),
        };
        let (x, y) = node.centre;
        writeln!(out, "\t\t\t<node id=\"{}\">\n\t\t\t\t<name>{name}</name>", node.id)?;
        writeln!(out, "\t\t\t\t<interior color=\"e5f6f7\" />\n\t\t\t\t<outline color=\"000080\" />")?;
        writeln!(out, "\t\t\t\t<font color=\"000000\" name=\"Arial\" size=\"8\" />")?;
        writeln!(out, "\t\t\t\t<position>{} {} {} {}</position>\n\t\t\t</node>", x - 60, y - 25, x + 60, y + 25)?;
    }
    writeln!(out, "\t\t</genie>\n\t</extensions>\n</smile>")
}
