//! The table layer against the `csv` crate.

use bagwatch_formats::tabular::{Cell, CsvWriter, RowSink};
use bagwatch_ingest::text::input::{Input, LineReader};
use bagwatch_ingest::text::table::Header;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::make_seeded_config;

/// Each row's line and cells.
fn read_table(bytes: &[u8]) -> Vec<(usize, Vec<String>)> {
    let mut lines = LineReader::new(Input::new(bytes, "table").unwrap());
    let header = Header::find(&mut lines, |names| names == ["a", "b", "c"]).unwrap().unwrap();
    let mut rows = Vec::new();
    let collect_row = |row: &bagwatch_ingest::text::table::Row| {
        rows.push((row.line, (0..row.width()).map(|index| row.cell(index).to_owned()).collect()));
        Ok(())
    };
    header.for_each_row(&mut lines, collect_row).unwrap();
    rows
}

proptest! {
    #![proptest_config(make_seeded_config(300))]

    #[test]
    fn formula_escaping_round_trips(cells in vec("[a'=+@\",-]{1,4}", 3)) {
        let mut bytes = Vec::new();
        let mut sheet = CsvWriter::new(&mut bytes);
        sheet.write_header(&["a", "b", "c"]).unwrap();
        sheet.write_row(&cells.iter().map(|cell| Cell::Text(cell)).collect::<Vec<_>>()).unwrap();
        sheet.finish().unwrap();
        prop_assert_eq!(read_table(&bytes), [(2, cells)]);
    }

    #[test]
    fn reads_what_the_csv_crate_writes(
        rows in vec(vec("[ab,;\t|\" \n\u{e9}\u{a0}]{0,5}|[a-z]{0,20}", 3), 0..12),
        delimiter in prop::sample::select(&b",;\t|"[..]),
        uses_crlf in any::<bool>(),
        // A long title moves the edge of the reader's 64 KiB window through the rows.
        title_length in 65_400..65_540usize,
    ) {
        let terminator = if uses_crlf { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') };
        let mut writer = csv::WriterBuilder::new()
            .delimiter(delimiter)
            .terminator(terminator)
            .from_writer(format!("{}\n", "t".repeat(title_length)).into_bytes());
        writer.write_record(["a", "b", "c"]).unwrap();
        let (mut expected, mut line) = (Vec::new(), 3);
        for row in &rows {
            writer.write_record(row).unwrap();
            let cells: Vec<_> = row.iter().map(|cell| cell.trim().to_owned()).collect();
            if !cells.concat().is_empty() {
                expected.push((line, cells));
            }
            line += 1 + row.concat().matches('\n').count();
        }
        prop_assert_eq!(read_table(&writer.into_inner().unwrap()), expected);
    }
}
