//! Sentences and tables as plain text. Control characters are replaced, so that no input can drive a terminal.

use std::io::{self, Write};

use bagwatch_ingest::text::error::sanitize_text;
use comfy_table::{CellAlignment, ContentArrangement, presets};

use crate::summary::{Block, Summary};
use crate::table::Column;

/// Writes `sentence`, sanitised, and a newline.
pub fn write_line(out: &mut dyn Write, sentence: &str) -> io::Result<()> {
    writeln!(out, "{}", sanitize_text(sentence))
}

/// Writes a table after a blank line. On a terminal, long cells wrap to its width.
fn write_table(out: &mut dyn Write, columns: &[Column], rows: &[Vec<String>]) -> io::Result<()> {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.set_header(columns.iter().map(|(Column::Text(heading) | Column::Number(heading))| sanitize_text(heading)));
    table.add_rows(rows.iter().map(|row| row.iter().map(|cell| sanitize_text(cell))));
    for (layout, column) in table.column_iter_mut().zip(columns) {
        layout.set_padding((0, 2));
        if let Column::Number(_) = column {
            layout.set_cell_alignment(CellAlignment::Right);
        }
    }
    writeln!(out, "\n{}", table.trim_fmt())
}

pub(crate) fn write_summary(out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
    summary.blocks.iter().try_for_each(|block| match block {
        Block::Headline(text) | Block::Note(text) | Block::Caption(text) | Block::Footnote(text) => {
            write_line(out, text)
        }
        Block::BlankLine => writeln!(out),
        Block::Table(table) => write_table(out, &table.columns(), &table.rows),
    })
}
