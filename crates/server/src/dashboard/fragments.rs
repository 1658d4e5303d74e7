//! The response type of the dashboard's routes, and the fragments that several routes use.

use std::collections::BTreeMap;

use askama::Template;
use bagwatch_report::markup::Markup;

use crate::{ErrorKind, ServiceError};

/// HTML fragments, keyed by the id of the element in `index.html` that each one fills.
pub type HtmlFragments = BTreeMap<&'static str, Markup>;

#[derive(Template)]
#[template(source = "<p class={{ class }}>{{ text }}</p>", ext = "html")]
struct Paragraph<'a> {
    class: &'static str,
    text: &'a str,
}

/// Renders the placeholder for a section that has no content.
pub fn render_placeholder(text: &str) -> Markup {
    Markup::render(&Paragraph { class: "empty", text })
}

pub fn render_error(error: &ServiceError) -> Markup {
    Markup::render(&Paragraph { class: "note", text: &format_error(error) })
}

/// Formats the message and the help text as one sentence.
pub fn format_error(error: &ServiceError) -> String {
    let (first, rest) = error.message.split_at(error.message.ceil_char_boundary(1));
    format!("{}{rest}; {}.", first.to_uppercase(), error.help)
}

pub fn node_not_found_error(id: &str) -> ServiceError {
    ServiceError::new(ErrorKind::NotFound, format!("the model has no node `{id}`"), "choose one from the list")
}
