//! Detection of the header row.

use std::collections::BTreeSet;

use bagwatch_engine::suggest::find_closest_match;
use bagwatch_ingest::InputError;
use bagwatch_ingest::text::error::quote_text;
use bagwatch_ingest::text::input::LineReader;
use bagwatch_ingest::text::table::{self, Header};

use super::columns::NodeFinder;

/// The maximum argument count of an id such as `link(0,1)`.
const MAX_ARGUMENTS: usize = 8;
/// Each suggestion is a pass over the model's nodes, so only this many columns get one.
pub(super) const MAX_SUGGESTIONS: usize = 50;

/// Reads up to the first row that names a node, unless that is a title.
pub(super) fn find(lines: &mut LineReader, finder: &NodeFinder) -> Result<Option<Header>, InputError> {
    let Some(mut header) = Header::find(lines, |names| !find_named_nodes(names, finder).is_empty())? else {
        return Ok(None);
    };
    // A title such as `Target:,web` is skipped if a later row names a strict superset of its nodes.
    if header.names.iter().filter(|name| !name.is_empty()).count() <= 2 {
        let title_nodes = find_named_nodes(&header.names, finder);
        let has_more_nodes = |names: &[String]| {
            let named = find_named_nodes(names, finder);
            named.len() > title_nodes.len() && named.is_superset(&title_nodes)
        };
        header = Header::find(lines, has_more_nodes)?.unwrap_or(header);
    }
    header.names = rejoin_split_names(&header.names, finder);
    Ok(Some(header))
}

pub(super) fn find_named_nodes(names: &[String], finder: &NodeFinder) -> BTreeSet<usize> {
    rejoin_split_names(names, finder).iter().filter_map(|name| finder.find(name).first().copied()).collect()
}

/// Rejoins unquoted names such as `link(0,1)` that were split at their commas.
pub(super) fn rejoin_split_names(mut cells: &[String], finder: &NodeFinder) -> Vec<String> {
    let count_depth_change = |cell: &str| cell.matches('(').count() as isize - cell.matches(')').count() as isize;
    let mut names = Vec::new();
    while let Some(first) = cells.first() {
        let mut open_count = 0;
        let closes_parentheses = |cell: &String| {
            open_count += count_depth_change(cell);
            open_count <= 0
        };
        let is_split =
            count_depth_change(first) > 0 && finder.find(first).iter().all(|&node| finder.nodes[node].id != *first);
        let last = if is_split { cells.iter().take(MAX_ARGUMENTS).position(closes_parentheses) } else { None };
        let (parts, rest) = cells.split_at(last.unwrap_or(0) + 1);
        names.push(parts.join(","));
        cells = rest;
    }
    names
}

/// The error for when [`find`] returns `None`.
pub(super) fn make_missing_header_error(lines: &LineReader, finder: &NodeFinder) -> InputError {
    let text = lines.unread_text();
    let Some(names) = table::guess_header(text) else {
        return InputError::new(lines.name(), "the file is empty").with_line(1).with_help(format_header_help(finder));
    };
    let ids = finder.nodes.iter().map(|node| node.id.as_str());
    let typo = names.iter().take(MAX_SUGGESTIONS).find_map(|name| Some((name, find_closest_match(name, ids.clone())?)));
    let help = match typo {
        _ if text.contains(['\0', char::REPLACEMENT_CHARACTER]) => {
            "save it as xlsx, or as CSV with the encoding UTF-8".to_owned()
        }
        Some((name, id)) => format!("rename {} if you meant {}", quote_text(name), quote_text(id)),
        None => format_header_help(finder),
    };
    let start = names.first().and_then(|name| text.find(name)).unwrap_or(0);
    InputError::new(lines.name(), "no column is named after a node of the model")
        .with_excerpt(text, lines.line(), start..text.len())
        .with_help(help)
}

pub(super) fn format_header_help(finder: &NodeFinder) -> String {
    let ids: Vec<_> = finder.nodes.iter().take(3).map(|node| quote_text(&node.id)).collect();
    format!("start with a row that gives each column a node's id or label, such as {}", ids.join(", "))
}
