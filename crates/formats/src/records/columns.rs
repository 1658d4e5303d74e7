//! Matching of columns to nodes.

use std::cell::OnceCell;

use bagwatch_engine::model::Node;
use bagwatch_engine::records::MISSING_STATE;
use bagwatch_ingest::InputError;
use bagwatch_ingest::text::error::quote_text;
use bagwatch_ingest::text::table::{Header, find_encoding_help, fold_case, normalize_column_name};
use foldhash::HashMap;

use super::values::StateParser;

/// The ways to compare a column's name with a node's, strictest first.
const NORMALIZERS: [fn(&str) -> String; 3] = [str::to_owned, fold_case, normalize_loosely];

/// Names of the column that labels each row, after [`normalize_column_name`].
const ROW_NAME_COLUMNS: [&str; 9] =
    ["id", "case", "name", "caseid", "casename", "scenario", "record", "recordid", "incident"];

/// Removes case, spacing and brackets. Commas and separators between digits are kept, so that
/// `ssh(1,2)` is `SSH 1 2` but not `ssh(12)`.
fn normalize_loosely(name: &str) -> String {
    let mut key = String::new();
    for token in fold_case(name).split(|c: char| c.is_whitespace() || "_-.:()[]".contains(c)) {
        if key.ends_with(char::is_numeric) && token.starts_with(char::is_numeric) {
            key.push(',');
        }
        key += token;
    }
    key
}

/// The nodes that match by id, and those that match by label.
type MatchingNodes = [Vec<usize>; 2];

pub(super) struct NodeFinder<'a> {
    pub nodes: &'a [Node],
    /// One for each of [`NORMALIZERS`], built when first needed.
    indexes: [OnceCell<HashMap<String, MatchingNodes>>; 3],
}

impl<'a> NodeFinder<'a> {
    pub fn new(nodes: &'a [Node]) -> Self {
        Self { nodes, indexes: Default::default() }
    }

    /// The best matches for `name`, which is ambiguous if there is more than one.
    pub fn find(&self, name: &str) -> &[usize] {
        let mut matches = NORMALIZERS.into_iter().zip(&self.indexes).filter_map(|(normalize, index)| {
            let key = Some(normalize(name)).filter(|key| !key.is_empty())?;
            index.get_or_init(|| self.build_index(normalize)).get(&key)
        });
        matches.next().map_or(&[], |[by_id, by_label]| if by_id.is_empty() { by_label } else { by_id })
    }

    fn build_index(&self, normalize: fn(&str) -> String) -> HashMap<String, MatchingNodes> {
        let mut index = HashMap::<_, MatchingNodes>::default();
        for (node_index, node) in self.nodes.iter().enumerate() {
            for (kind, name) in std::iter::once(&node.id).chain(&node.label).enumerate() {
                index.entry(normalize(name)).or_default()[kind].push(node_index);
            }
        }
        index
    }
}

/// A column that holds a node's states.
pub(super) struct NodeColumn {
    pub index: usize,
    pub node: usize,
    /// An index into [`RecordLayout::state_parsers`].
    pub parser_index: usize,
}

/// The role of each column of a header.
#[derive(Default)]
pub(super) struct RecordLayout<'a> {
    /// From left to right.
    pub columns: Vec<NodeColumn>,
    /// The indices of the other columns.
    pub ignored_columns: Vec<usize>,
    /// The index of the column that names each row.
    pub row_name_column: Option<usize>,
    /// Nodes with identical states share a parser.
    pub state_parsers: Vec<StateParser<'a>>,
}

impl<'a> RecordLayout<'a> {
    pub fn new(header: &Header, finder: &NodeFinder<'a>, file: &str) -> Result<Self, InputError> {
        let mut layout = Self::default();
        let mut column_by_node = vec![None; finder.nodes.len()];
        let mut parser_index_by_states = HashMap::default();
        for (index, name) in header.names.iter().enumerate() {
            let quote_node_id = |node: usize| quote_text(&finder.nodes[node].id);
            let make_error =
                |message: String, help: &str| Err(header.make_column_error(name, file, message).with_help(help));
            let node = match *finder.find(name) {
                [] => {
                    layout.ignored_columns.push(index);
                    continue;
                }
                [node] => node,
                [first_node, second_node, ..] => {
                    let (first, second) = (quote_node_id(first_node), quote_node_id(second_node));
                    let message = format!("the column {} could be {first} or {second}", quote_text(name));
                    return make_error(message, "name it by the node's exact id");
                }
            };
            if let Some(previous) = column_by_node[node].replace(index) {
                let id = quote_node_id(node);
                let message = format!("columns {} and {} both stand for {id}", previous + 1, index + 1);
                return make_error(message, "rename or remove the one that should not be read");
            }
            let states: Vec<_> = finder.nodes[node].state_names().collect();
            if states.len() > usize::from(MISSING_STATE) {
                let message = format!("{} has more than the limit of {MISSING_STATE} states", quote_node_id(node));
                return make_error(message, "merge some of its states, or remove the column");
            }
            let parser_index = *parser_index_by_states.entry(states).or_insert_with_key(|states| {
                layout.state_parsers.push(StateParser::new(states.clone()));
                layout.state_parsers.len() - 1
            });
            layout.columns.push(NodeColumn { index, node, parser_index });
        }
        let lacks_column = |(node, column_index): (&Node, &Option<usize>)| {
            column_index.is_none() && std::iter::once(&node.id).chain(&node.label).any(|name| !name.is_ascii())
        };
        if let Some((name, help)) = header.names.iter().find_map(|name| Some((name, find_encoding_help(name)?)))
            && finder.nodes.iter().zip(&column_by_node).any(lacks_column)
        {
            let message = format!("the column {} has letters that cannot be read", quote_text(name));
            return Err(header.make_column_error(name, file, message).with_help(help));
        }
        let is_row_name = |&index: &usize| ROW_NAME_COLUMNS.contains(&&*normalize_column_name(&header.names[index]));
        layout.row_name_column = layout.ignored_columns.iter().copied().find(is_row_name);
        Ok(layout)
    }
}
