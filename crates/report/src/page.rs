//! A self-contained HTML page. Its sections have a fixed order: headline, figures, tables, settings.

use std::fmt::Display;

use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use crate::figure::Figure;
use crate::markup::Markup;
use crate::table::Table;

/// The style sheet of a page. A page that embeds fragments must include it.
pub const STYLE: &str = concat!(include_str!("assets/figure.css"), include_str!("assets/page.css"));
/// The script that sorts tables and drives time sliders. A page that embeds fragments must include it.
pub const SCRIPT: &str = include_str!("assets/page.js");

pub const APPROXIMATION_NOTICE: &str =
    "These probabilities are approximate; the engine is named under Inputs and settings.";

/// A report page. Every method takes plain text.
#[derive(Default)]
pub struct Page {
    title: String,
    headline: String,
    notes: Vec<String>,
    figures: Vec<Figure>,
    tables: Vec<Table>,
    settings: Vec<(String, String)>,
    command: Option<String>,
}

#[derive(Template)]
#[template(path = "page.html")]
struct Document<'a> {
    page: &'a Page,
    style: Markup,
    script: Markup,
    script_hash: String,
}

impl Page {
    /// Creates an empty page. `headline` states the result in a sentence or two.
    pub fn new(title: impl Into<String>, headline: impl Into<String>) -> Self {
        Self { title: title.into(), headline: headline.into(), ..Self::default() }
    }

    /// Adds a caveat below the headline, such as what is approximate or omitted.
    pub fn add_note(&mut self, note: impl Into<String>) -> &mut Self {
        self.notes.push(note.into());
        self
    }

    /// Appends a figure.
    pub fn add_figure(&mut self, figure: Figure) -> &mut Self {
        self.figures.push(figure);
        self
    }

    /// Appends a table.
    pub fn add_table(&mut self, table: Table) -> &mut Self {
        self.tables.push(table);
        self
    }

    /// Adds an input or setting on which the result depends.
    pub fn add_setting(&mut self, name: &str, value: impl Display) -> &mut Self {
        self.settings.push((name.into(), value.to_string()));
        self
    }

    /// Sets the command line that reproduces the result.
    pub fn set_command(&mut self, command: String) -> &mut Self {
        self.command = Some(command);
        self
    }

    /// The figures, in the order in which they were added.
    pub fn figures(&self) -> &[Figure] {
        &self.figures
    }

    /// Renders the document. It loads no external resource, and its Content-Security-Policy allows only [`SCRIPT`].
    pub fn render_html(&self) -> String {
        let [style, script] = [STYLE, SCRIPT].map(Markup::from_trusted);
        let script_hash = BASE64_STANDARD.encode(Sha256::digest(SCRIPT));
        Markup::render(&Document { page: self, style, script, script_hash }).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plot::{Axis, ChartRow, LineChart, RowChart, Series};
    use crate::{Column, Summary, notebook};

    #[test]
    fn renders_sections_in_fixed_order() {
        let mut page = Page::new("Title", "first");
        page.add_setting("Seed", "fourth").add_table(Table::new("third", &[], []));
        page.add_figure(LineChart::new(Axis::new("x"), Axis::new("y")).render_figure("second", ""));
        let html = page.render_html();
        let body = &html[html.find("<main>").unwrap()..];
        assert!(["first", "second", "third", "fourth"].map(|word| body.find(word).unwrap()).is_sorted());
    }

    #[test]
    fn escapes_text_in_every_element() {
        let text = "\"><i>\u{202e}\u{1b}";
        let axis = || Axis::new(text);
        let mut page = Page::new(text, text);
        page.add_note(text).add_setting(text, text).set_command(text.into());
        page.add_table(Table::new(text, &[Column::Text(text)], [vec![text.into()]]).with_caption(text));
        let lines = LineChart::new(axis(), axis())
            .with_series(Series::new_line(text, [(0.0, 1.0)]))
            .with_vertical_line(0.0, text);
        page.add_figure(lines.render_figure(text, text));
        page.add_figure(
            RowChart::new(axis(), text).with_row(ChartRow::bar(text, 1.0).with_group(text)).render_figure(text, text),
        );
        let mut summary = Summary::default();
        summary.add_headline(text);
        summary.add_note(text);
        summary.add_table(text, &[Column::Text(text)], [vec![text.into()]]);
        let notebook = notebook::render_html(&summary, &[text.into()], page.figures());
        let html = [page.render_html(), summary.render_fragment().into(), notebook];
        for markup in page.figures().iter().map(Figure::render_svg).chain(html) {
            assert!(markup.contains("&#34;&#62;&#60;i&#62;\u{fffd}\u{fffd}"), "{markup}");
            assert!(!markup.contains("<i>") && !markup.contains(['\u{202e}', '\u{1b}']), "{markup}");
        }
    }

    #[test]
    fn embeds_the_script_that_the_policy_hashes() {
        assert!(Page::default().render_html().contains(&format!("<script>{SCRIPT}</script>")));
    }
}
