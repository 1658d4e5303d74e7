//! Counts and warnings from reading a records file.

use bagwatch_engine::model::Node;
use bagwatch_engine::suggest::find_closest_match;
use bagwatch_ingest::text::error::{format_count, format_name_list, quote_text};
use bagwatch_ingest::text::table::Header;

use super::columns::RecordLayout;
use super::header::MAX_SUGGESTIONS;

const MAX_LISTED_NAMES: usize = 10;

/// What a records file contained, and what the reader ignored.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecordDiagnostics {
    /// The number of records passed to the visitor.
    pub record_count: u64,
    /// Indexed by node. A node without a column is missing from every record.
    pub has_column: Vec<bool>,
    /// By record, the text of its `id`, `case` or `name` column. Empty if the file has no such column,
    /// or was not read with [`super::read_with_names`].
    pub names: Vec<String>,
    pub(super) warnings: Vec<String>,
}

impl RecordDiagnostics {
    pub(super) fn new(header: &Header, layout: &RecordLayout, nodes: &[Node]) -> Self {
        let mut has_column = vec![false; nodes.len()];
        for column in &layout.columns {
            has_column[column.node] = true;
        }
        let absent_nodes = nodes.iter().zip(&has_column).filter(|(_, is_present)| !**is_present).map(|(node, _)| node);
        let absent_names = absent_nodes.clone().flat_map(|node| std::iter::once(&node.id).chain(&node.label));

        let (mut warnings, mut unmatched_columns) = (Vec::new(), Vec::new());
        let ignored = layout.ignored_columns.iter().filter(|&&index| Some(index) != layout.row_name_column);
        let ignored = ignored.map(|&index| header.names[index].as_str()).filter(|name| !name.is_empty());
        for (index, name) in ignored.enumerate() {
            let suggestion =
                (index < MAX_SUGGESTIONS).then(|| find_closest_match(name, absent_names.clone().map(String::as_str)));
            match suggestion.flatten().map(quote_text) {
                Some(id) => {
                    warnings.push(format!("the column {} is ignored; rename it if you meant {id}", quote_text(name)))
                }
                None => unmatched_columns.push(name),
            }
        }
        if !unmatched_columns.is_empty() {
            let count = format_count(unmatched_columns.len(), "column");
            warnings.push(format!("ignored {count} named after no node: {}", format_quoted_names(unmatched_columns)));
        }
        let ids: Vec<_> = absent_nodes.map(|node| node.id.as_str()).collect();
        if !ids.is_empty() {
            warnings.push(format!("no column for {}: {}", format_count(ids.len(), "node"), format_quoted_names(ids)));
        }
        Self { has_column, warnings, ..Self::default() }
    }

    /// The warnings, one line each.
    pub fn format_messages(&self) -> Vec<String> {
        let empty_warning = (self.record_count == 0).then(|| "there are no records below the header".to_owned());
        self.warnings.iter().cloned().chain(empty_warning).collect()
    }
}

/// The first few of `names`, and how many more there are.
pub(super) fn format_quoted_names<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    format_name_list(names.into_iter().map(quote_text), MAX_LISTED_NAMES)
}
