//! The output formats of a job's result.

use std::any::Any;
use std::io::{self, Write};

use bagwatch_api::{Provenance, Result, keyword_enum};
use bagwatch_formats::tabular::{CsvWriter, RowSink};
use serde::Serialize;

use crate::page::Page;
use crate::summary::Summary;
use crate::text;

keyword_enum! {
    /// A text format for a result.
    pub enum Format {
        /// Sentences and tables for people
        Table = "table",
        /// One line of JSON
        Json = "json",
        /// One CSV table
        Csv = "csv",
    }
}

/// A dyn-compatible counterpart of [`Serialize`].
pub trait WriteJson {
    /// Writes one line of JSON.
    fn write_json(&self, out: &mut dyn Write) -> io::Result<()>;
}

impl<T: Serialize> WriteJson for T {
    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        serde_json::to_writer(&mut *out, self)?;
        writeln!(out)
    }
}

/// Renders a job's result as terminal text, JSON, CSV or a page.
pub trait Render: WriteJson + Any + Send + Sync {
    /// The sentences and tables of the terminal output.
    fn build_summary(&self) -> Summary;

    /// Writes the table of the CSV output.
    fn write_rows(&self, sink: &mut dyn RowSink) -> io::Result<()>;

    /// The page, without the job's inputs and warnings. By default it holds only the summary.
    fn build_page(&self) -> Result<Page> {
        Ok(self.build_summary().into_page("Result"))
    }

    /// A caveat that the summary states and `format` has no field for, and that must therefore accompany it.
    fn get_format_warning(&self, _format: Format) -> Option<String> {
        None
    }

    /// Writes the result to `out`. JSON and CSV are streamed.
    fn write(&self, format: Format, out: &mut dyn Write) -> io::Result<()> {
        match format {
            Format::Table => text::write_summary(out, &self.build_summary()),
            Format::Json => self.write_json(out),
            Format::Csv => write_csv(out, |sink| self.write_rows(sink)),
        }
    }
}

pub(crate) fn write_csv(
    out: &mut dyn Write,
    write_rows: impl FnOnce(&mut dyn RowSink) -> io::Result<()>,
) -> io::Result<()> {
    let mut writer = CsvWriter::new(out);
    write_rows(&mut writer)?;
    writer.finish()
}

/// The page of `result`, with the inputs and warnings of its job.
pub fn build_annotated_page(result: &dyn Render, provenance: &Provenance) -> Result<Page> {
    let mut page = result.build_page()?;
    for (role, name) in &provenance.inputs {
        page.add_setting(&format!("{role:?}"), name);
    }
    for warning in &provenance.warnings {
        page.add_note(format!("Note: {warning}"));
    }
    Ok(page)
}
