//! Records in xlsx. A sheet is streamed as CSV text, one line per row, so that one reader serves both.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Write};
use std::path::Path;

use bagwatch_engine::records::RecordBlock;
use bagwatch_ingest::InputError;
use bagwatch_ingest::text::error::quote_text;
use bagwatch_ingest::text::input::{Input, LineReader};
use calamine::{Data, DataRef, Reader, SheetType, SheetVisible, Xlsx, XlsxError};

use super::columns::NodeFinder;
use super::diagnostics::format_quoted_names;
use super::rows::{self, RowOptions};
use super::{RecordDiagnostics, header};

/// The limit on a workbook's decompressed size, and on a sheet's size as CSV.
const MAX_UNPACKED_BYTES: u64 = 1 << 30;
/// The format's own limits on rows and columns.
const MAX_CELL_POSITION: (u32, u32) = (1 << 20, 1 << 14);

/// A zero-based row and column, and the cell's text.
type Cell = ((u32, u32), String);
type Workbook = Xlsx<BufReader<File>>;

/// Checks only a regular file, since reading the prefix of a pipe would consume it.
pub(super) fn is_workbook(path: &Path) -> bool {
    let mut magic = [0; 4];
    path != Path::new("-")
        && path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == *b"PK\x03\x04"
}

pub(super) fn read(
    path: &Path,
    finder: &NodeFinder,
    options: RowOptions,
    visit: &mut dyn FnMut(RecordBlock),
) -> Result<RecordDiagnostics, InputError> {
    let file = path.display().to_string();
    let mut workbook = open_workbook(path).map_err(|error| make_read_error(&file, &error))?;
    let sheets = workbook.sheets_metadata().iter();
    let sheets = sheets.filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible);
    let sheets: Vec<_> = sheets.map(|sheet| sheet.name.clone()).collect();

    let mut matching_sheets = Vec::new();
    for sheet in &sheets {
        if let Some(header) = with_sheet_lines(&mut workbook, &file, sheet, |lines| header::find(lines, finder))? {
            matching_sheets.push((sheet.as_str(), header::find_named_nodes(&header.names, finder).len()));
        }
    }
    // A cover sheet or legend may name one node in a row, but rarely two.
    let best_sheet = matching_sheets.iter().find(|(_, node_count)| *node_count > 1).or(matching_sheets.first());
    let Some(&(sheet, _)) = best_sheet else {
        let message = "no visible sheet has a column that is named after a node of the model";
        return Err(InputError::new(&file, message).with_help(header::format_header_help(finder)));
    };
    let options = RowOptions { is_sheet: true, ..options };
    let mut diagnostics =
        with_sheet_lines(&mut workbook, &file, sheet, |lines| rows::read(lines, finder, options, visit))?;
    if sheets.len() > 1 {
        let other_sheets = format_quoted_names(sheets.iter().map(String::as_str).filter(|other| *other != sheet));
        diagnostics.warnings.insert(0, format!("read the sheet {}, and not {other_sheets}", quote_text(sheet)));
    }
    Ok(diagnostics)
}

fn open_workbook(path: &Path) -> io::Result<Workbook> {
    // The declared sizes are untrusted, so each entry is decompressed and measured.
    let mut archive = zip::ZipArchive::new(BufReader::new(File::open(path)?))?;
    let mut unpacked_bytes = 0;
    for index in 0..archive.len() {
        unpacked_bytes +=
            io::copy(&mut archive.by_index(index)?.take(MAX_UNPACKED_BYTES + 1 - unpacked_bytes), &mut io::sink())?;
        check_size(unpacked_bytes)?;
    }
    Xlsx::new(archive.into_inner()).map_err(io::Error::other)
}

fn check_size(byte_count: u64) -> io::Result<()> {
    if byte_count > MAX_UNPACKED_BYTES {
        return Err(io::Error::other(format!("it unpacks to more than the limit of {} GiB", MAX_UNPACKED_BYTES >> 30)));
    }
    Ok(())
}

fn make_read_error(file: &str, error: &dyn std::error::Error) -> InputError {
    InputError::new(file, format!("cannot read the file as an xlsx workbook: {error}"))
        .with_help("copy it again if it was cut off, or save the sheet as CSV")
}

fn with_sheet_lines<T>(
    workbook: &mut Workbook,
    file: &str,
    sheet: &str,
    read: impl FnOnce(&mut LineReader) -> Result<T, InputError>,
) -> Result<T, InputError> {
    let name = format!("{file}[{sheet}]");
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(|error| make_read_error(&name, &error))?;
    let next_cell = || {
        Ok(cells.next_cell_with_formula()?.map(|cell| match (cell.value, cell.formula) {
            // An uncalculated formula must not be read as a missing value.
            (DataRef::Empty, Some(formula)) => (cell.pos, format!("={formula}")),
            (value, _) => (cell.pos, Data::from(value).to_string()),
        }))
    };
    let mut text = SheetCsvReader {
        next_cell,
        pending: Cursor::default(),
        last_position: None,
        byte_count: 0,
        has_ended: false,
        error: None,
    };
    let result = Input::new(&mut text, &name).and_then(|input| read(&mut LineReader::new(input)));
    text.error.map_or(result, |error| Err(make_read_error(&name, &error)))
}

struct SheetCsvReader<F> {
    next_cell: F,
    pending: Cursor<Vec<u8>>,
    /// The row and column of the last cell written.
    last_position: Option<(u32, u32)>,
    byte_count: u64,
    has_ended: bool,
    /// Stored here, because `LineReader` would report it as an error in a text file.
    error: Option<io::Error>,
}

impl<F: FnMut() -> Result<Option<Cell>, XlsxError>> SheetCsvReader<F> {
    /// Fills `pending` with the next non-empty cell, preceded by the line breaks and commas that position it.
    fn refill_buffer(&mut self) -> io::Result<()> {
        let ((row, column), value) = loop {
            match (self.next_cell)().map_err(io::Error::other)? {
                Some((_, value)) if value.is_empty() => {}
                Some(cell) => break cell,
                None => {
                    self.has_ended = true;
                    return Ok(());
                }
            }
        };
        if self.last_position >= Some((row, column)) || row >= MAX_CELL_POSITION.0 || column >= MAX_CELL_POSITION.1 {
            return Err(io::Error::other("its cells are out of order or out of range"));
        }
        let (last_row, last_column) = self.last_position.replace((row, column)).unwrap_or_default();
        let mut text = std::mem::take(&mut self.pending).into_inner();
        text.clear();
        text.resize((row - last_row) as usize, b'\n');
        text.resize(text.len() + (column - if row == last_row { last_column } else { 0 }) as usize, b',');
        let value = value.replace(['\n', '\r'], " ");
        if value.contains([',', ';', '\t', '|', '"']) {
            write!(text, "\"{}\"", value.replace('"', "\"\""))?;
        } else {
            text.extend(value.bytes());
        }
        self.byte_count += text.len() as u64;
        self.pending = Cursor::new(text);
        check_size(self.byte_count)
    }
}

impl<F: FnMut() -> Result<Option<Cell>, XlsxError>> Read for SheetCsvReader<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.has_ended
            && self.pending.position() == self.pending.get_ref().len() as u64
            && let Err(error) = self.refill_buffer()
        {
            self.error = Some(error);
            return Err(io::ErrorKind::Other.into());
        }
        self.pending.read(buffer)
    }
}
