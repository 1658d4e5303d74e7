//! In-place replacement of the probabilities in an XDSL document, which preserves its layout and comments.

use bagwatch_engine::model::{Model, Table, TableForm};
use bagwatch_ingest::text::error::format_count;

use super::read::{find_definition, parse_row_order, read};
use crate::networks::element::Element;
use crate::networks::error::{ParseError, Span};
use crate::networks::tabular::NumberList;
use crate::xml::{self, DECLARATION};

/// Returns `text`, whose root element is `root`, with the probabilities of `model`.
/// `None` unless it is XDSL with the model's nodes, states and parents.
pub fn rewrite_probabilities(
    model: &Model,
    root: &Element,
    text: &str,
    warnings: &mut Vec<String>,
) -> Result<Option<String>, ParseError> {
    if !root.has_tag("smile") || !has_same_structure(model, &read(root)?) {
        return Ok(None);
    }
    let mut editor = TextEditor { text, output: String::new(), copied_offset: 0 };
    if let Some((encoding, length)) = xml::parse_declared_encoding(text.as_bytes())
        && !(text.is_ascii() && encoding.is_ascii_compatible())
    {
        editor.replace(0..length, DECLARATION);
    }
    let mut converted_node_count = 0;
    let tables = model.nodes.iter().filter_map(|node| node.table.as_deref());
    for (element, table) in root.require_child("nodes")?.children.iter().zip(tables) {
        let numbers = find_definition(element)?;
        match (element.tag, table.form) {
            (_, TableForm::NoisyMax) => {
                editor.set_numbers(numbers, &compute_noisy_max_parameters(model, table, element)?)?
            }
            ("cpt", _) => editor.set_numbers(numbers, &table.rows)?,
            ("deterministic", _) if let Some(states) = find_resulting_states(table) => {
                editor.replace(numbers.content_span.clone(), &states.join(" "));
            }
            _ => {
                editor.convert_to_cpt(element, numbers, &table.rows);
                converted_node_count += 1;
            }
        }
    }
    if converted_node_count > 0 {
        let nodes = format_count(converted_node_count, "deterministic or noisy-max node");
        warnings.push(format!("made general chance nodes of {nodes}, to hold the new probabilities"));
    }
    Ok(Some(editor.output + &text[editor.copied_offset..]))
}

fn has_same_structure(model: &Model, original: &Model) -> bool {
    model.nodes.len() == original.nodes.len()
        && model.nodes.iter().zip(&original.nodes).all(|(new, old)| {
            new.id == old.id
                && new.table.as_ref().zip(old.table.as_ref()).is_some_and(|(new, old)| {
                    (&new.states, &new.parents) == (&old.states, &old.parents)
                        && (new.form == old.form || new.form == TableForm::Full)
                })
        })
}

fn compute_noisy_max_parameters(model: &Model, table: &Table, element: &Element) -> Result<Vec<f64>, ParseError> {
    let order = parse_row_order(element, table.parents.iter().map(|&parent| model.node(parent).state_count()))?;
    let mut rows: Vec<_> = order.into_iter().zip(table.rows.chunks_exact(table.states.len())).collect();
    rows.sort_unstable_by_key(|&(position, _)| position);
    Ok(rows.into_iter().flat_map(|(_, row)| row).copied().collect())
}

/// The XML-escaped state of each row, if every row is deterministic.
fn find_resulting_states(table: &Table) -> Option<Vec<String>> {
    let find_certain_state = |row: &[f64]| {
        let mut possible = table.states.iter().zip(row).filter(|&(_, &p)| p > 0.0);
        possible.next().filter(|_| possible.next().is_none()).map(|(state, _)| xml::escape_text(state))
    };
    table.rows.chunks_exact(table.states.len()).map(find_certain_state).collect()
}

/// Copies a text while replacing spans of it, which must come in increasing order.
struct TextEditor<'a> {
    text: &'a str,
    output: String,
    copied_offset: usize,
}

impl TextEditor<'_> {
    fn replace(&mut self, span: Span, replacement: &str) {
        self.output.extend([&self.text[self.copied_offset..span.start], replacement]);
        self.copied_offset = span.end;
    }

    fn set_numbers(&mut self, element: &Element, numbers: &[f64]) -> Result<(), ParseError> {
        if element.parse_numbers()? != numbers {
            self.replace(element.content_span.clone(), &NumberList(numbers, " ").to_string());
        }
        Ok(())
    }

    fn convert_to_cpt(&mut self, node: &Element, definition: &Element, rows: &[f64]) {
        self.replace(node.span.clone(), "<cpt");
        for child in &node.children {
            if child.span == definition.span {
                let table = format!("<probabilities>{}</probabilities>", NumberList(rows, " "));
                self.replace(child.span.start..child.end, &table);
            } else if child.has_tag("strengths") {
                self.replace(self.text[..child.span.start].trim_ascii_end().len()..child.end, "");
            }
        }
        self.replace(node.content_span.end..node.end, "</cpt>");
    }
}
