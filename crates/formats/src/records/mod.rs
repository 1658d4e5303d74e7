//! Records files: one column per node and one row per observed period or attempt, in CSV or xlsx.

mod blocks;
mod columns;
mod diagnostics;
mod fast_path;
mod header;
mod rows;
mod values;
mod workbook;

use std::path::Path;

use bagwatch_engine::model::Model;
use bagwatch_engine::records::RecordBlock;
use bagwatch_ingest::InputError;
use bagwatch_ingest::text::input::{self, Input, LineReader};
use columns::NodeFinder;
pub use diagnostics::RecordDiagnostics;
use rows::RowOptions;
pub(crate) use values::parse_binary_state;

/// Passes the records of `path`, or of standard input for `-`, to `visit` in order, a block at a time.
/// An error can come after some blocks have been visited.
pub fn read_records(
    path: &Path,
    model: &Model,
    visit: &mut dyn FnMut(RecordBlock),
) -> Result<RecordDiagnostics, InputError> {
    read_with_options(path, model, RowOptions::default(), visit)
}

/// Like [`read_records`], and fills [`RecordDiagnostics::names`]. It does not use the fast path, so it is slower,
/// and serves as the test oracle for it.
pub fn read_with_names(
    path: &Path,
    model: &Model,
    visit: &mut dyn FnMut(RecordBlock),
) -> Result<RecordDiagnostics, InputError> {
    read_with_options(path, model, RowOptions { keep_names: true, ..RowOptions::default() }, visit)
}

/// Like [`read_records`], or with `keep_names` like [`read_with_names`], for an open CSV input or a data frame.
pub fn read_input(
    input: Input,
    model: &Model,
    keep_names: bool,
    visit: &mut dyn FnMut(RecordBlock),
) -> Result<RecordDiagnostics, InputError> {
    let options = RowOptions { keep_names, ..RowOptions::default() };
    rows::read(&mut LineReader::new(input), &NodeFinder::new(&model.nodes), options, visit)
}

fn read_with_options(
    path: &Path,
    model: &Model,
    options: RowOptions,
    visit: &mut dyn FnMut(RecordBlock),
) -> Result<RecordDiagnostics, InputError> {
    let finder = NodeFinder::new(&model.nodes);
    if workbook::is_workbook(path) {
        return workbook::read(path, &finder, options, visit);
    }
    rows::read(&mut LineReader::new(input::open(path)?), &finder, options, visit)
}
