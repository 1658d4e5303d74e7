//! A result's sentences and tables, shared by the terminal and the page.

use askama::Template;

use crate::markup::Markup;
use crate::{Column, MAX_ROWS, Page, Table};

/// One element of a summary. The terminal prints blocks in order, and a page groups them by variant.
pub enum Block {
    /// A sentence that states the result.
    Headline(String),
    /// A caveat on the result.
    Note(String),
    /// Introduces the next table.
    Caption(String),
    /// Explains the last table.
    Footnote(String),
    /// A blank line in the terminal.
    BlankLine,
    /// A table. The terminal omits its title.
    Table(Table),
}

/// The text of a result, independent of the output format.
#[derive(Default)]
pub struct Summary {
    /// The blocks, in terminal order.
    pub blocks: Vec<Block>,
}

#[derive(Template)]
#[template(path = "summary.html")]
struct SummaryFragment<'a> {
    summary: &'a Summary,
}

impl Summary {
    pub(crate) fn add_headline(&mut self, sentence: impl Into<String>) {
        self.blocks.push(Block::Headline(sentence.into()));
    }

    pub(crate) fn add_note(&mut self, sentence: impl Into<String>) {
        self.blocks.push(Block::Note(sentence.into()));
    }

    pub(crate) fn add_caption(&mut self, sentence: impl Into<String>) {
        self.blocks.push(Block::Caption(sentence.into()));
    }

    pub(crate) fn add_footnote(&mut self, sentence: impl Into<String>) {
        self.blocks.push(Block::Footnote(sentence.into()));
    }

    pub(crate) fn add_blank_line(&mut self) {
        self.blocks.push(Block::BlankLine);
    }

    /// Only a page shows the title.
    pub(crate) fn add_table(&mut self, title: &str, columns: &[Column], rows: impl IntoIterator<Item = Vec<String>>) {
        self.blocks.push(Block::Table(Table::new(title, columns, rows)));
    }

    /// Renders the blocks in order, for embedding in another page.
    pub fn render_fragment(&self) -> Markup {
        Markup::render(&SummaryFragment { summary: self })
    }

    /// Converts the summary to a page that has no figures or settings yet.
    pub fn into_page(self, title: &str) -> Page {
        let (mut headlines, mut notes, mut captions) = (Vec::new(), Vec::new(), Vec::new());
        let mut tables: Vec<(Table, Vec<String>)> = Vec::new();
        for block in self.blocks {
            match block {
                Block::Headline(sentence) => headlines.push(sentence),
                Block::Note(sentence) => notes.push(sentence),
                Block::Caption(sentence) if sentence.ends_with(['.', ':']) => captions.push(sentence),
                Block::Caption(heading) => captions.push(heading + "."),
                Block::Footnote(sentence) => tables.last_mut().map_or(&mut notes, |last| &mut last.1).push(sentence),
                Block::Table(table) => tables.push((table, std::mem::take(&mut captions))),
                Block::BlankLine => {}
            }
        }
        let mut page = Page::new(title, headlines.join(" "));
        for note in notes {
            page.add_note(note);
        }
        for (mut table, mut captions) in tables {
            let row_count = table.rows.len();
            if row_count > MAX_ROWS {
                table.rows.truncate(MAX_ROWS);
                captions.push(format!("These are the first {MAX_ROWS} of {row_count} rows; --format csv lists all."));
            }
            page.add_table(table.with_caption(captions.join(" ")));
        }
        page
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn page_truncates_long_table_with_notice() {
        let mut summary = Summary::default();
        summary.add_table("Rows", &[Column::Number("row")], (1..=2001).map(|row| vec![row.to_string()]));
        let html = summary.into_page("Title").render_html();
        assert!(html.contains("the first 2000 of 2001 rows") && html.contains(">2000<") && !html.contains(">2001<"));
    }

    #[test]
    fn page_groups_blocks_by_variant() {
        let mut summary = Summary::default();
        summary.add_note("second");
        summary.add_caption("fourth");
        summary.add_table("third", &[Column::Text("sixth")], []);
        summary.add_footnote("fifth");
        summary.add_headline("first");
        let html = summary.into_page("Title").render_html();
        let body = &html[html.find("<main>").unwrap()..];
        let words = ["first", "second", "third", "fourth", "fifth", "sixth"];
        assert!(words.map(|word| body.find(word).unwrap()).is_sorted());
    }
}
