//! Rendered HTML or SVG, and text measurement for figures.
//!
//! All markup comes from askama templates, which escape every value that is not itself a template or a [`Markup`].

use std::fmt;

use askama::Template;
use askama::filters::HtmlSafe;
use bagwatch_ingest::text::error::sanitize_text;
use serde::Serialize;

/// HTML or SVG in which all text is escaped. Templates insert it unchanged, and it serialises as a string.
#[derive(Clone, Debug, Serialize)]
pub struct Markup(String);

impl Markup {
    /// Renders `template`, and replaces the control and bidirectional formatting characters that escaping preserves.
    /// They are invalid in XML, or can reorder the surrounding text.
    pub fn render(template: &impl Template) -> Self {
        let markup = template.render().expect("no template has a fallible expression");
        Self(markup.split('\n').map(sanitize_text).collect::<Vec<_>>().join("\n"))
    }

    /// Wraps an embedded asset, or the output of plotters, which escapes text itself.
    pub(crate) fn from_trusted(markup: impl Into<String>) -> Self {
        Self(markup.into())
    }

    /// Replaces each attribute value that equals `from`. Quotes in text are escaped, so text never matches.
    pub(crate) fn replace_attribute_value(&mut self, from: &str, to: &str) {
        self.0 = self.0.replace(&format!("\"{from}\""), &format!("\"{to}\""));
    }
}

impl fmt::Display for Markup {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl HtmlSafe for Markup {}

impl From<Markup> for String {
    fn from(markup: Markup) -> Self {
        markup.0
    }
}

/// Shortens `text` to `max_length` characters. It removes the middle, because names often differ only at their ends.
pub(crate) fn truncate_middle(text: &str, max_length: usize) -> String {
    let characters: Vec<char> = sanitize_text(text).chars().collect();
    if characters.len() <= max_length {
        return characters.into_iter().collect();
    }
    let tail_length = (max_length - 1) / 2;
    let (start, end) = (&characters[..max_length - 1 - tail_length], &characters[characters.len() - tail_length..]);
    start.iter().chain(&['…']).chain(end).collect()
}

/// An upper estimate of the width in pixels, since the browser's font is unknown.
pub(crate) fn estimate_text_width(text: &str) -> f64 {
    let width = |character| match character {
        'i' | 'j' | 'l' | '.' | ',' | ':' | ' ' | '\'' => 4.4,
        'f' | 'r' | 't' | '-' | '(' | ')' | '/' => 5.4,
        'm' | 'w' | 'M' | 'W' | '%' | '@' | '…' | '\u{2e80}'.. => 13.0,
        'A'..='Z' | '<' | '>' | '=' | '&' | '+' => 10.0,
        _ => 8.2,
    };
    text.chars().map(width).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn truncation_keeps_both_ends() {
        assert_eq!(truncate_middle("workstation-0042", 9), "work…0042");
        assert_eq!(truncate_middle("größe", 5), "größe");
    }
}
