//! Observations, and the resolution of node and state names.

use super::RiskError;
use crate::model::{Model, Node, NodeIndex};
use crate::records::MISSING_STATE;
use crate::suggest::find_closest_match;

/// The observed state of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Observation {
    /// The observed node.
    pub node: NodeIndex,
    /// An index into the node's states. For an OR or AND node, 0 is clean and 1 is compromised.
    pub state: u32,
}

/// The index of the name equal to `input`, or else of the only case-insensitive match.
fn find_name_index<'a>(input: &str, mut names: impl Iterator<Item = &'a str> + Clone) -> Option<u32> {
    let mut folded_matches = (0..).zip(names.clone()).filter(|(_, name)| name.eq_ignore_ascii_case(input.trim()));
    let exact = names.position(|name| name == input).map(|index| index as u32);
    exact.or_else(|| folded_matches.next().filter(|_| folded_matches.next().is_none()).map(|(index, _)| index))
}

fn lookup_node(model: &Model, name: &str) -> Option<NodeIndex> {
    let labels = || model.nodes.iter().map(|node| node.label.as_deref().unwrap_or(&node.id));
    find_name_index(name, model.nodes.iter().map(|node| node.id.as_str())).or_else(|| find_name_index(name, labels()))
}

fn format_name_suggestions<'a>(input: &str, names: impl Iterator<Item = &'a str> + Clone) -> String {
    match find_closest_match(input, names.clone()) {
        Some(name) => format!("did you mean `{name}`?"),
        None => {
            let suffix = if names.clone().nth(12).is_some() { " and others" } else { "" };
            format!("it has `{}`{suffix}", names.take(12).collect::<Vec<_>>().join("`, `"))
        }
    }
}

/// Finds a node by id, or else by label.
pub fn find_node(model: &Model, name: &str) -> Result<NodeIndex, RiskError> {
    lookup_node(model, name).ok_or_else(|| RiskError::UnknownNode {
        name: name.to_owned(),
        help: format_name_suggestions(name, model.nodes.iter().map(|node| node.id.as_str())),
    })
}

impl Observation {
    /// Parses `NODE=STATE`, split at the last `=` that follows a node name. A bare name means `compromised`, or the
    /// first state of a table node.
    pub fn parse(model: &Model, text: &str) -> Result<Self, RiskError> {
        if let Some(node) = lookup_node(model, text) {
            return Ok(Self { node, state: model.node(node).table.is_none().into() });
        }
        let mut splits = text.rmatch_indices('=').map(|(index, _)| (&text[..index], &text[index + 1..]));
        let known_split = splits.clone().find(|(name, _)| lookup_node(model, name).is_some());
        let (name, state) = known_split.or_else(|| splits.next()).unwrap_or((text, ""));
        let node = find_node(model, name)?;
        Ok(Self { node, state: find_state(model.node(node), state)? })
    }

    /// The non-missing cells of `record`.
    pub(crate) fn iter_from_record(record: &[u16]) -> impl Iterator<Item = Self> {
        let cells = (0..).zip(record).filter(|&(_, &state)| state != MISSING_STATE);
        cells.map(|(node, &state)| Self { node, state: state.into() })
    }

    /// Formats the observation as `NODE=STATE`.
    pub fn describe(self, model: &Model) -> String {
        let node = model.node(self.node);
        format!("{}={}", node.id, node.state_name(self.state as usize))
    }
}

fn find_state(node: &Node, name: &str) -> Result<u32, RiskError> {
    find_name_index(name, node.state_names()).ok_or_else(|| RiskError::UnknownState {
        node: node.id.clone(),
        name: name.to_owned(),
        help: format_name_suggestions(name, node.state_names()),
    })
}
