//! A table, which is sortable in a page.

use askama::Template;
use askama::filters::HtmlSafe;

/// Cells of up to this many characters, such as names and times, are never wrapped.
const MAX_UNWRAPPED_LENGTH: usize = 40;

/// The row limit of a table in a page. A browser sorts this many rows without noticeable delay.
pub const MAX_ROWS: usize = 2000;

/// The caption of a truncated node table; empty if `omitted_count` is 0.
pub fn describe_omitted_rows(omitted_count: usize) -> String {
    match omitted_count {
        0 => String::new(),
        _ => format!("The {omitted_count} lowest are left out; --format csv lists every node."),
    }
}

/// The type and heading of a column.
#[derive(Clone, Copy)]
pub enum Column<'a> {
    /// Left-aligned, and sorted as text.
    Text(&'a str),
    /// Right-aligned, and sorted by the first number in each cell.
    Number(&'a str),
}

pub(crate) struct Heading {
    pub text: String,
    pub is_numeric: bool,
}

/// A titled table of plain text. As a template, it renders a `<section>`.
#[derive(Template)]
#[template(path = "table.html")]
pub struct Table {
    title: String,
    caption: String,
    pub(crate) headings: Vec<Heading>,
    /// The cells of each row, one for each column.
    pub rows: Vec<Vec<String>>,
}

impl HtmlSafe for Table {}

impl Table {
    /// Creates a table without a caption.
    pub fn new(title: &str, columns: &[Column], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        let headings = columns.iter().map(|&column @ (Column::Text(text) | Column::Number(text))| Heading {
            text: text.into(),
            is_numeric: matches!(column, Column::Number(_)),
        });
        let rows = rows.into_iter().collect();
        Self { title: title.into(), caption: String::new(), headings: headings.collect(), rows }
    }

    /// Sets the text above the table, which says how to read it or what it omits.
    pub fn with_caption(self, caption: impl AsRef<str>) -> Self {
        Self { caption: caption.as_ref().into(), ..self }
    }

    /// The columns, from left to right.
    pub fn columns(&self) -> Vec<Column<'_>> {
        let headings = self.headings.iter();
        headings
            .map(|Heading { text, is_numeric }| if *is_numeric { Column::Number(text) } else { Column::Text(text) })
            .collect()
    }
}
