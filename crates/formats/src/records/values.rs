//! Parsing of a cell as a state.

use bagwatch_engine::records::MISSING_STATE;
use bagwatch_ingest::text::error::{format_suggestion, quote_text};
use bagwatch_ingest::text::table;
use foldhash::HashMap;

use super::diagnostics::format_quoted_names;

/// Literals for false and true, besides 0 and 1. Excel localises them.
const BOOLEAN_LITERALS: [[&str; 2]; 8] = [
    ["false", "true"],
    ["no", "yes"],
    ["f", "t"],
    ["n", "y"],
    ["falsch", "wahr"],
    ["nein", "ja"],
    ["faux", "vrai"],
    ["non", "oui"],
];
/// Other state names that mean false and true.
const BINARY_STATE_NAMES: [[&str; 2]; 4] =
    [["clean", "compromised"], ["off", "on"], ["absent", "present"], ["negative", "positive"]];

/// Maps cell text to an index in one list of states.
pub(super) struct StateParser<'a> {
    states: Vec<&'a str>,
    exact_names: HashMap<&'a str, u16>,
    /// Keyed by [`normalize_state_name`]. `None` marks a key that several states share.
    normalized_names: HashMap<String, Option<u16>>,
    /// The indices of the false and true states, if the node is binary.
    boolean_states: Option<[u16; 2]>,
}

impl<'a> StateParser<'a> {
    pub fn new(states: Vec<&'a str>) -> Self {
        let exact_names = states.iter().copied().zip(0..=MISSING_STATE).collect();
        let mut normalized_names = HashMap::default();
        for (name, index) in states.iter().map(|state| normalize_state_name(state)).zip(0..=MISSING_STATE) {
            normalized_names.entry(name).and_modify(|owner| *owner = None).or_insert(Some(index));
        }
        let boolean_states = match states[..] {
            [first, second] => match (parse_binary_state(first), parse_binary_state(second)) {
                (Some(0), Some(1)) => Some([0, 1]),
                (Some(1), Some(0)) => Some([1, 0]),
                _ => None,
            },
            _ => None,
        };
        Self { states, exact_names, normalized_names, boolean_states }
    }

    /// The state index of `cell`, or [`MISSING_STATE`]. A state's name takes precedence over any other meaning.
    pub fn parse_state(&self, cell: &str) -> Option<u16> {
        if cell.is_empty() {
            return Some(MISSING_STATE);
        }
        if let Some(&state) = self.exact_names.get(cell) {
            return Some(state);
        }
        let normalized = normalize_state_name(cell);
        match self.normalized_names.get(&normalized) {
            Some(&state) => state,
            None if is_missing(&normalized) => Some(MISSING_STATE),
            None => Some(self.boolean_states?[parse_boolean(&normalized)?]),
        }
    }

    /// The help for a cell that [`Self::parse_state`] rejects.
    pub fn format_help(&self, cell: &str) -> String {
        let normalized = normalize_state_name(cell);
        let format_choices = || format!("use one of {}", format_quoted_names(self.states.iter().copied()));
        if let Some(help) = table::find_encoding_help(cell) {
            help.to_owned()
        } else if self.normalized_names.contains_key(&normalized) {
            let candidates = self.states.iter().filter(|state| normalize_state_name(state) == normalized);
            let candidates: Vec<_> = candidates.map(|state| quote_text(state)).collect();
            format!("it could be {}; write the one you mean exactly", candidates.join(" or "))
        } else if table::is_missing(cell) {
            format!("it could mean a state or no observation; write `?` if it is unknown, or {}", format_choices())
        } else if parse_number(cell).is_some() && self.boolean_states.is_none() {
            format!("a number could count the states from 0 or from 1, in any order; {}", format_choices())
        } else if parse_number(cell).is_some() {
            format!("write 0 or 1, or {}", format_choices())
        } else {
            format_suggestion(cell, &self.states)
        }
    }
}

/// The canonical form of a state name. A number gets its shortest representation, since spreadsheets reformat
/// numbers. Other names are case-folded, with spaces for underscores.
fn normalize_state_name(name: &str) -> String {
    let name = table::fold_case(name);
    match parse_number(&name) {
        // Adding zero turns -0 into 0.
        Some(number) => (number + 0.0).to_string(),
        None => name.replace(|c: char| c == '_' || c.is_whitespace(), " "),
    }
}

/// Treats a comma as a decimal separator, unless three digits follow, as in `1,000`.
fn parse_number(text: &str) -> Option<f64> {
    let number = match text.split_once(',') {
        Some((_, fraction)) if fraction.len() != 3 => text.replace(',', ".").parse(),
        _ => text.parse::<f64>(),
    };
    number.ok().filter(|number| number.is_finite())
}

/// Excludes `none` and `-`, which in incident records often mean that nothing happened.
fn is_missing(normalized: &str) -> bool {
    normalized == "<na>" || table::is_missing(normalized) && !matches!(normalized, "none" | "-")
}

/// 0 for any spelling of false or clean, and 1 for true or compromised.
pub(crate) fn parse_binary_state(text: &str) -> Option<usize> {
    let normalized = normalize_state_name(text);
    parse_boolean(&normalized).or_else(|| find_index_in_pairs(&normalized, &BINARY_STATE_NAMES))
}

fn parse_boolean(normalized: &str) -> Option<usize> {
    find_index_in_pairs(normalized, &[["0", "1"]]).or_else(|| find_index_in_pairs(normalized, &BOOLEAN_LITERALS))
}

fn find_index_in_pairs(keyword: &str, pairs: &[[&str; 2]]) -> Option<usize> {
    pairs.iter().find_map(|pair| pair.iter().position(|candidate| *candidate == keyword))
}
