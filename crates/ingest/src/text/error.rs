//! The error that every reader returns.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
pub use bagwatch_engine::units::format_count;

use super::line_breaks::count_line_breaks;

/// How many bytes of a long line are shown on each side of the marked span, and of the span itself.
const CONTEXT_BYTES: usize = 60;

/// What is wrong with a file, where, and what to do next.
///
/// It displays as plain text that starts with the message, so the caller adds any `error:` prefix.
#[derive(Clone, Debug, PartialEq)]
pub struct InputError(Box<ErrorDetails>);

#[derive(Clone, Debug, Default, PartialEq)]
struct ErrorDetails {
    file: String,
    message: String,
    line: Option<usize>,
    excerpt: Option<Excerpt>,
    label: String,
    help: Option<String>,
}

/// The part of a line around a span.
#[derive(Clone, Debug, PartialEq)]
struct Excerpt {
    text: String,
    span: Range<usize>,
    /// Where the span starts in the whole line, in characters from 1.
    column: usize,
}

impl InputError {
    /// An error about `file` as a whole. Both arguments are sanitised.
    pub fn new(file: &str, message: impl AsRef<str>) -> Self {
        let (file, message) = (sanitize_text(file), sanitize_text(message.as_ref()));
        Self(Box::new(ErrorDetails { file, message, ..ErrorDetails::default() }))
    }

    /// Names a line, counted from 1, without showing it.
    pub fn with_line(mut self, line: usize) -> Self {
        self.0.line = Some(line);
        self
    }

    /// Shows the line of `text` on which the bytes `span` start. `text` itself starts on `first_line`.
    pub fn with_excerpt(mut self, text: &str, first_line: usize, span: Range<usize>) -> Self {
        let (before, rest) = text.split_at(text.floor_char_boundary(span.start));
        let rest = rest.split(['\n', '\r']).next().unwrap_or_default();
        let (marked, suffix) = rest.split_at(rest.floor_char_boundary(span.len().min(CONTEXT_BYTES)));
        let prefix = before.rsplit(['\n', '\r']).next().unwrap_or_default();

        let visible_prefix = &prefix[prefix.floor_char_boundary(prefix.len().saturating_sub(CONTEXT_BYTES))..];
        let visible_suffix = &suffix[..suffix.floor_char_boundary(CONTEXT_BYTES)];
        let ellipsis = |visible_text: &str, full_text: &str| {
            if visible_text.len() < full_text.len() { "..." } else { "" }
        };
        let mut text = format!("{}{}", ellipsis(visible_prefix, prefix), sanitize_text(visible_prefix));
        let start = text.len();
        text += &sanitize_text(marked);
        let span = start..text.len();
        text += &sanitize_text(visible_suffix);
        text += ellipsis(visible_suffix, suffix);

        self.0.excerpt = Some(Excerpt { text, span, column: prefix.chars().count() + 1 });
        self.with_line(first_line + count_line_breaks(before))
    }

    /// Sets a short text to print beside the span.
    pub fn with_label(mut self, label: impl AsRef<str>) -> Self {
        self.0.label = sanitize_text(label.as_ref());
        self
    }

    /// Sets the next step for the user.
    pub fn with_help(mut self, help: impl AsRef<str>) -> Self {
        self.0.help = Some(sanitize_text(help.as_ref()));
        self
    }

    /// The input's name.
    pub fn file(&self) -> &str {
        &self.0.file
    }

    /// The line of the error, from 1, if it has one.
    pub fn line(&self) -> Option<usize> {
        self.0.line
    }

    /// The message and the next step on one line, without the location.
    pub fn format_summary(&self) -> String {
        self.0.help.as_ref().map_or_else(|| self.0.message.clone(), |help| format!("{}; {help}", self.0.message))
    }

    /// What is wrong, without the location and the next step.
    pub fn message(&self) -> &str {
        &self.0.message
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ErrorDetails { file, message, line, excerpt, label, help } = &*self.0;
        let mut group = Group::with_title(Level::ERROR.no_name().primary_title(message));
        group = match (excerpt, *line) {
            (Some(excerpt), Some(line)) => {
                let annotation = AnnotationKind::Primary.span(excerpt.span.clone());
                let annotation = annotation.label((!label.is_empty()).then_some(label));
                group.element(Snippet::source(&excerpt.text).path(file).line_start(line).annotation(annotation))
            }
            (_, Some(line)) => group.element(Origin::path(file).line(line)),
            (_, None) => group.element(Origin::path(file)),
        };
        if let Some(help) = help {
            group = group.element(Level::HELP.message(help));
        }
        let mut text = Renderer::plain().term_width(5 * CONTEXT_BYTES).render(&[group]);
        if let (Some(excerpt), Some(line)) = (excerpt, line) {
            // The renderer counts columns in the clipped line.
            let format_location = |column: usize| format!("{file}:{line}:{column}\n");
            let clipped_column = excerpt.text[..excerpt.span.start].chars().count() + 1;
            text = text.replacen(&format_location(clipped_column), &format_location(excerpt.column), 1);
        }
        out.write_str(&text)
    }
}

impl std::error::Error for InputError {}

/// `text` with control characters and bidirectional overrides replaced, so that it is safe to print.
pub fn sanitize_text(text: &str) -> String {
    let sanitize_character = |character: char| match character {
        '\t' | '\n' | '\r' => ' ',
        '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ if character.is_control() => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    text.chars().map(sanitize_character).collect()
}

/// A user's text in backticks, truncated and sanitised.
pub fn quote_text(text: &str) -> String {
    let visible_text = &text[..text.floor_char_boundary(CONTEXT_BYTES)];
    format!("`{}{}`", sanitize_text(visible_text), if visible_text.len() < text.len() { "..." } else { "" })
}

/// Asks whether the nearest of `choices` was meant, or else lists them.
pub fn format_suggestion(input: &str, choices: &[&str]) -> String {
    match bagwatch_engine::suggest::find_closest_match(input, choices.iter().copied()) {
        Some(choice) => format!("did you mean {}?", quote_text(choice)),
        None => {
            let quoted_choices: Vec<_> = choices.iter().take(20).map(|choice| quote_text(choice)).collect();
            format!("use one of {}", quoted_choices.join(", "))
        }
    }
}

/// Up to `max_count` names, and how many more there are.
pub fn format_name_list(names: impl IntoIterator<Item = impl AsRef<str>>, max_count: usize) -> String {
    let mut names = names.into_iter();
    let visible_names: Vec<_> = names.by_ref().take(max_count).map(|name| name.as_ref().to_owned()).collect();
    match names.count() {
        0 => visible_names.join(", "),
        remaining_count => format!("{} and {remaining_count} more", visible_names.join(", ")),
    }
}
