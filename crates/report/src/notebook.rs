//! Results for embedding in a notebook: plain elements, with no style sheet, script or id.

use askama::Template;

use crate::markup::Markup;
use crate::{Block, Figure, Summary};

const MAX_ROWS: usize = 60;

#[derive(Template)]
#[template(path = "notebook.html")]
struct NotebookOutput<'a> {
    summary: &'a Summary,
    warnings: &'a [String],
    figures: &'a [Figure],
}

/// Renders a result as one `<div>`. Figures become images, so that their styles do not affect the notebook.
pub fn render_html(summary: &Summary, warnings: &[String], figures: &[Figure]) -> String {
    Markup::render(&NotebookOutput { summary, warnings, figures }).into()
}
