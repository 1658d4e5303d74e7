//! Graphviz DOT output.

use std::io::{self, Write};

use bagwatch_engine::model::{Gate, Model, Node, NodeIndex, TableForm};
use bagwatch_ingest::text::error::sanitize_text;

/// Edges between groups expand to a quadratic number of links.
pub(super) const MAX_LINKS: u64 = 10_000_000;

/// Graphviz interprets backslashes and HTML entities even inside quotes.
fn escape_label(text: &str) -> String {
    sanitize_text(text).replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;")
}

pub(super) fn write(model: &Model, out: &mut dyn Write) -> io::Result<()> {
    let mut has_edges = vec![false; model.nodes.len()];
    model.iter_links().for_each(|link| has_edges[link.to as usize] = true);
    writeln!(out, "digraph {{\n  node [fontname=Helvetica];\n  edge [fontname=Helvetica, fontsize=10];")?;
    for (index, (node, has_edges)) in model.nodes.iter().zip(has_edges).enumerate() {
        let (shape, lines) = describe_node(node, has_edges);
        writeln!(out, "  n{index} [label=\"{}\", {shape}];", lines.join(r"\n"))?;
    }
    for link in model.iter_links() {
        let p = model.edges[link.edge as usize].probability.p;
        writeln!(out, "  n{} -> n{} [label=\"{}\"];", link.from, link.to, format_probability(p))?;
    }
    for (node, child) in model.nodes.iter().zip(0 as NodeIndex..) {
        for parent in node.table.iter().flat_map(|table| &table.parents) {
            writeln!(out, "  n{parent} -> n{child};")?;
        }
    }
    writeln!(out, "}}")
}

/// The node's shape, and the lines of its text.
fn describe_node(node: &Node, has_edges: bool) -> (&'static str, Vec<String>) {
    let (shape, kind) = match (node.table.as_ref().map(|table| table.form), node.gate) {
        (Some(form), _) => ("shape=box, style=rounded", (form == TableForm::NoisyMax).then_some("noisy-max")),
        (None, Gate::And) => ("shape=box", has_edges.then_some("AND")),
        (None, Gate::Or) => ("shape=ellipse", has_edges.then_some("OR")),
    };
    let mut lines = vec![escape_label(&node.id)];
    lines.extend(node.label.as_deref().map(escape_label));
    lines.extend(kind.map(str::to_owned));
    lines.extend((node.external.p > 0.0).then(|| format!("external {}", format_probability(node.external.p))));
    (shape, lines)
}

/// Rounds to four significant digits, unless that would round a probability up to 1.
fn format_probability(p: f64) -> String {
    match format!("{p:.3e}").parse::<f64>() {
        _ if p == 1.0 => "1".to_owned(),
        Ok(rounded) if rounded < 1.0 => format!("{rounded:?}"),
        _ => p.to_string(),
    }
}
