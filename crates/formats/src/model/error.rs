//! Validation errors, and the second pass that maps an error's path to a span of the source text.

use std::ops::Range;

use bagwatch_ingest::InputError;
use bagwatch_ingest::text::error::quote_text;
use serde_saphyr::granit_parser::{Event, Parser, Span};

/// One step of the path from the document root to a value.
#[derive(Clone, Copy, Debug)]
pub(super) enum PathSegment {
    /// The value under this key.
    Key(&'static str),
    /// An item of a list, or the value of a mapping's entry, by index.
    Item(usize),
    /// The key of a mapping's entry, by index.
    KeyOf(usize),
}

impl From<&'static str> for PathSegment {
    fn from(key: &'static str) -> Self {
        Self::Key(key)
    }
}

impl From<usize> for PathSegment {
    fn from(index: usize) -> Self {
        Self::Item(index)
    }
}

#[derive(Debug)]
pub(super) struct ValidationError {
    /// Innermost segment first.
    path: Vec<PathSegment>,
    message: String,
    help: Help,
}

#[derive(Debug)]
enum Help {
    Fixed(String),
    /// Computed from the value's source text, which only the second pass has.
    FromSourceText(fn(&str) -> String),
}

/// Extends an error's path as it propagates to the root.
pub(super) trait ErrorPath {
    fn with_path(self, segment: impl Into<PathSegment>) -> Self;
}

impl ErrorPath for ValidationError {
    fn with_path(mut self, segment: impl Into<PathSegment>) -> Self {
        self.path.push(segment.into());
        self
    }
}

impl<T> ErrorPath for Result<T, ValidationError> {
    fn with_path(self, segment: impl Into<PathSegment>) -> Self {
        self.map_err(|error| error.with_path(segment))
    }
}

/// Converts each item, and adds its index to the path of an error. Reuses the allocation where `U` fits in `T`.
pub(super) fn convert_items<T, U>(
    items: Vec<T>,
    mut convert: impl FnMut(T) -> Result<U, ValidationError>,
) -> Result<Vec<U>, ValidationError> {
    let converted = items.into_iter().enumerate().map(|(index, item)| convert(item).with_path(index));
    let mut converted = converted.collect::<Result<Vec<U>, ValidationError>>()?;
    converted.shrink_to_fit();
    Ok(converted)
}

/// The index and text of the first name that repeats an earlier one.
pub(super) fn find_first_duplicate<'a>(names: impl IntoIterator<Item = &'a str>) -> Option<(usize, &'a str)> {
    let mut visited = foldhash::HashSet::default();
    names.into_iter().enumerate().find(|&(_, name)| !visited.insert(name))
}

impl ValidationError {
    pub fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { path: Vec::new(), message: message.into(), help: Help::Fixed(help.into()) }
    }

    /// An error about a scalar. Its source text is appended to `message` and passed to `help`.
    pub fn invalid_scalar(message: String, help: fn(&str) -> String) -> Self {
        Self { path: Vec::new(), message, help: Help::FromSourceText(help) }
    }

    /// A repeated name. `kind` is a noun, such as `node`.
    pub fn duplicate(kind: &str, name: &str) -> Self {
        Self::new(format!("the {kind} {} appears twice", quote_text(name)), "rename or remove one of the two")
    }

    /// Finds the value in `text`, the contents of the file `name`.
    pub fn locate(mut self, text: &str, name: &str) -> InputError {
        self.path.reverse();
        let located = locate_value(text, &self.path);
        let (message, help) = match (self.help, located.scalar.as_deref().unwrap_or_default()) {
            (Help::Fixed(help), _) => (self.message, help),
            (Help::FromSourceText(help), "") => (self.message, help("")),
            (Help::FromSourceText(help), value) => {
                (format!("{}, not {}", self.message, quote_text(value)), help(value))
            }
        };
        let label = if located.is_exact { "here" } else { "in this entry" };
        InputError::new(name, message).with_help(help).with_excerpt(text, 1, located.span).with_label(label)
    }
}

/// The value at a path, or its nearest ancestor that is present in the text.
#[derive(Default)]
pub(super) struct LocatedValue {
    pub span: Range<usize>,
    /// The text of the value itself, if it was reached and is a scalar.
    pub scalar: Option<String>,
    is_exact: bool,
}

pub(super) fn locate_value(text: &str, path: &[PathSegment]) -> LocatedValue {
    let mut events = Parser::new_from_str(text).map_while(Result::ok);
    let Some(mut current) = events.find(|(event, _)| event.is_node()) else { return LocatedValue::default() };
    let mut is_exact = true;
    for &segment in path {
        let Some(inner) = enter_collection(&mut events, &current.0, segment) else {
            is_exact = false;
            break;
        };
        current = inner;
    }
    let span = current.1.byte_range().unwrap_or_default();
    match current.0.scalar() {
        Some((value, _)) => LocatedValue { span, scalar: Some(value.to_owned()), is_exact: true },
        None => LocatedValue { span: span.start..text.len(), scalar: None, is_exact },
    }
}

/// Advances to the child `segment` of the collection that `start` opens, and returns the child's first event.
fn enter_collection<'a>(
    events: &mut impl Iterator<Item = (Event<'a>, Span)>,
    start: &Event,
    segment: PathSegment,
) -> Option<(Event<'a>, Span)> {
    let is_mapping = matches!(start, Event::MappingStart { .. });
    if get_depth_delta(start) != 1 {
        return None;
    }
    for index in 0.. {
        let mut next = events.next().filter(|(event, _)| get_depth_delta(event) >= 0)?;
        let is_match = match segment {
            PathSegment::Key(key) => is_mapping && next.0.scalar().is_some_and(|(text, _)| text == key),
            PathSegment::Item(item_index) | PathSegment::KeyOf(item_index) => item_index == index,
        };
        if is_mapping && !(is_match && matches!(segment, PathSegment::KeyOf(_))) {
            skip_value(events, &next.0)?;
            next = events.next()?;
        }
        if is_match {
            return Some(next);
        }
        skip_value(events, &next.0)?;
    }
    None
}

/// Consumes the remaining events of the value that begins with `start`.
fn skip_value<'a>(events: &mut impl Iterator<Item = (Event<'a>, Span)>, start: &Event) -> Option<()> {
    let mut depth = get_depth_delta(start);
    while depth > 0 {
        depth += get_depth_delta(&events.next()?.0);
    }
    Some(())
}

fn get_depth_delta(event: &Event) -> i32 {
    match event {
        Event::MappingStart { .. } | Event::SequenceStart { .. } => 1,
        Event::MappingEnd { .. } | Event::SequenceEnd { .. } => -1,
        _ => 0,
    }
}
