//! XMLBIF, the XML form of the Bayesian Interchange Format.

use std::io::{self, Write};

use bagwatch_engine::model::{Model, TableForm};
use bagwatch_ingest::text::error::sanitize_text;

use super::builder::{NetworkBuilder, transpose_table};
use super::element::Element;
use super::error::ParseError;
use super::identifiers::IdentifierRules;
use super::tabular::{NumberList, TabularNetwork};
use crate::model::normalise_row;
use crate::xml::{DECLARATION, escape_text};

pub(super) const IDENTIFIER_RULES: IdentifierRules = IdentifierRules {
    is_valid_node: is_xmlbif_identifier,
    is_valid_state: is_xmlbif_identifier,
    supports_labels: true,
};

/// Readers trim and collapse whitespace, and XML forbids control characters.
fn is_xmlbif_identifier(name: &str) -> bool {
    let normalized = name.split_whitespace().collect::<Vec<_>>().join(" ");
    !name.is_empty() && sanitize_text(&normalized) == name && !name.contains(['\u{fffe}', '\u{ffff}'])
}

pub(super) fn read(root: &Element) -> Result<Model, ParseError> {
    let network = root.require_child("NETWORK")?;
    let mut builder = NetworkBuilder::default();
    for variable in network.find_children("VARIABLE") {
        let kind = variable.find_child("TYPE")?.map(|kind| kind.to_name().text);
        match &*variable.attribute("TYPE").or(kind.as_deref()).unwrap_or_default().to_ascii_lowercase() {
            kind @ ("decision" | "utility") => return Err(ParseError::influence_diagram(&variable.span, kind)),
            "continuous" => return Err(ParseError::continuous_node(&variable.span)),
            _ => {}
        }
        // Before version 0.3, OUTCOME was called VALUE, and DEFINITION was called PROBABILITY.
        let states: Vec<_> =
            variable.find_children("OUTCOME").chain(variable.find_children("VALUE")).map(Element::to_name).collect();
        let node = builder.declare_node(&variable.require_child("NAME")?.to_name(), &states)?;
        for property in variable.find_children("PROPERTY").map(Element::to_name) {
            if let Some(label) = property.text.strip_prefix("description =") {
                builder.set_label(node, label);
            }
        }
    }
    for definition in network.find_children("DEFINITION").chain(network.find_children("PROBABILITY")) {
        let parents: Vec<_> = definition.find_children("GIVEN").map(Element::to_name).collect();
        let family = builder.resolve_family(&definition.require_child("FOR")?.to_name(), &parents, TableForm::Full)?;
        let table = definition.require_child("TABLE")?;
        let numbers = table.parse_numbers()?;
        builder.check_size(&family, numbers.len(), &table.span)?;
        let state_count = family.state_count;
        let rows =
            if definition.has_tag("PROBABILITY") { orient_legacy_rows(numbers, state_count, table)? } else { numbers };
        builder.define_table(family, rows, |row| table.find_word_span(row * state_count))?;
    }
    builder.finish()
}

/// Legacy files may store a table transposed, so the row sums determine the orientation.
fn orient_legacy_rows(numbers: Vec<f64>, state_count: usize, table: &Element) -> Result<Vec<f64>, ParseError> {
    let is_normalized = |rows: &[f64]| rows.chunks(state_count).all(|row| normalise_row(&mut row.to_vec()).is_ok());
    let transposed = transpose_table(&numbers, state_count);
    match (is_normalized(&numbers), is_normalized(&transposed)) {
        (true, true) if numbers != transposed => Err(ParseError::new(
            &table.span,
            "the node's own state could vary either fastest or slowest in this table",
            "rename <PROBABILITY> to <DEFINITION>, and list each row of the table in turn",
        )),
        (false, true) => Ok(transposed),
        _ => Ok(numbers),
    }
}

pub(super) fn write(network: &TabularNetwork, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{DECLARATION}\n<BIF VERSION=\"0.3\">\n<NETWORK>\n<NAME>unknown</NAME>")?;
    for node in &network.nodes {
        writeln!(out, "<VARIABLE TYPE=\"nature\">\n\t<NAME>{}</NAME>", escape_text(&node.id))?;
        for state in &node.table.states {
            writeln!(out, "\t<OUTCOME>{}</OUTCOME>", escape_text(state))?;
        }
        if let Some(label) = &node.label {
            writeln!(out, "\t<PROPERTY>description = {}</PROPERTY>", escape_text(label))?;
        }
        writeln!(out, "\t<PROPERTY>position = {:?}</PROPERTY>\n</VARIABLE>", node.centre)?;
    }
    for node in &network.nodes {
        writeln!(out, "<DEFINITION>\n\t<FOR>{}</FOR>", escape_text(&node.id))?;
        for parent in network.parents(node) {
            writeln!(out, "\t<GIVEN>{}</GIVEN>", escape_text(&parent.id))?;
        }
        writeln!(out, "\t<TABLE>{}</TABLE>\n</DEFINITION>", NumberList(&node.table.rows, " "))?;
    }
    writeln!(out, "</NETWORK>\n</BIF>")
}
