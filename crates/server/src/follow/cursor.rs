//! The stored form of a followed log's cursor. Existing versions of these structs must not change.

use std::time::SystemTime;

use bagwatch_ingest::text::times::DateOrder;
use bagwatch_ingest::{FormatState, FramingState, StreamState};
use serde::{Deserialize, Serialize};

use super::position::FilePosition;

/// How far a followed path and its rotated files were read. It is stored with each batch.
#[derive(Debug, PartialEq)]
pub(super) struct Cursor {
    pub positions: Vec<FilePosition>,
    /// A rotated file that was last modified before this time holds nothing new.
    pub since: SystemTime,
}

impl Cursor {
    /// `None` if `text` is corrupt or of an unknown version. The log is then read again from its start.
    pub fn parse(text: &str) -> Option<Self> {
        fn parse_as<P: for<'de> Deserialize<'de> + Into<FilePosition>>(text: &str, version: u32) -> Option<Cursor> {
            let stored =
                serde_json::from_str::<StoredCursor<P>>(text).ok().filter(|stored| stored.version == version)?;
            Some(Cursor { positions: stored.positions.into_iter().map(P::into).collect(), since: stored.since })
        }
        parse_as::<PositionV1>(text, 1).or_else(|| parse_as::<PositionV0>(text, 0))
    }

    /// The JSON of the current version.
    pub fn serialize(self) -> String {
        let positions = self.positions.into_iter().map(PositionV1::from).collect();
        serde_json::to_string(&StoredCursor { version: 1, positions, since: self.since }).unwrap_or_default()
    }
}

#[derive(Serialize, Deserialize)]
struct StoredCursor<P> {
    /// Version 0 did not write this key.
    #[serde(default)]
    version: u32,
    positions: Vec<P>,
    since: SystemTime,
}

/// Its offset is at the start of a line, unless `is_skipping` is set. The decoder infers the format from `header`,
/// or else from the next lines.
#[derive(Deserialize)]
struct PositionV0 {
    id: String,
    offset: u64,
    #[serde(rename = "edges")]
    fingerprint: u64,
    progress: ProgressV0,
}

#[derive(Deserialize)]
struct ProgressV0 {
    lines: usize,
    header: Option<String>,
    is_skipping: bool,
}

impl From<PositionV0> for FilePosition {
    fn from(PositionV0 { id, offset, fingerprint, progress }: PositionV0) -> Self {
        let mut stream = StreamState::default();
        stream.framing.line_count = progress.lines;
        stream.framing.is_skipping_line = progress.is_skipping;
        stream.format.header = progress.header;
        Self { id, offset, fingerprint, stream }
    }
}

/// Its offset is after `deferred_lines` and `partial_line`.
#[derive(Serialize, Deserialize)]
struct PositionV1 {
    id: String,
    offset: u64,
    fingerprint: u64,
    line_count: usize,
    deferred_lines: String,
    /// One character per byte, as in Latin-1, since the bytes may end inside a UTF-8 sequence.
    partial_line: String,
    is_skipping_line: bool,
    format: Option<String>,
    header: Option<String>,
    has_short_rows: bool,
    is_day_first: Option<bool>,
    year_month: Option<(i16, i8)>,
}

impl From<FilePosition> for PositionV1 {
    fn from(FilePosition { id, offset, fingerprint, stream: StreamState { framing, format } }: FilePosition) -> Self {
        Self {
            id,
            offset,
            fingerprint,
            line_count: framing.line_count,
            deferred_lines: framing.deferred_lines,
            partial_line: framing.partial_line.into_iter().map(char::from).collect(),
            is_skipping_line: framing.is_skipping_line,
            format: format.name,
            header: format.header,
            has_short_rows: format.has_short_rows,
            is_day_first: format.date_order.map(|order| order == DateOrder::DayFirst),
            year_month: format.year_month,
        }
    }
}

impl From<PositionV1> for FilePosition {
    fn from(stored: PositionV1) -> Self {
        let PositionV1 { id, offset, fingerprint, line_count, deferred_lines, is_skipping_line, .. } = stored;
        let PositionV1 { format: name, header, has_short_rows, is_day_first, year_month, .. } = stored;
        let partial_line = stored.partial_line.chars().map(|character| character as u8).collect();
        let date_order = is_day_first.map(|is_set| if is_set { DateOrder::DayFirst } else { DateOrder::MonthFirst });
        let framing = FramingState { line_count, deferred_lines, partial_line, is_skipping_line };
        let format = FormatState { name, header, has_short_rows, date_order, year_month };
        Self { id, offset, fingerprint, stream: StreamState { framing, format } }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use bagwatch_ingest::live::RecordReader;
    use bagwatch_ingest::{Input, NameIndex, PieceEnd, ReadOptions};

    use super::*;

    const JSON_LINE: &str = "{\"time\":\"2025-03-01T08:00:00Z\",\"node\":\"web\"}\n";

    /// Checks that `cursor` matches the file `log`. Returns the records of `next_lines`, and the lines skipped in them.
    fn resume(cursor: &str, log: &str, next_lines: &str) -> (String, Vec<usize>) {
        let mut position = Cursor::parse(cursor).unwrap().positions.remove(0);
        let (mut file, text) = (tempfile::tempfile().unwrap(), format!("{log}{next_lines}"));
        file.write_all(text.as_bytes()).unwrap();
        assert!(position.matches_file(&file).unwrap());

        let model = bagwatch_formats::model::parse("step: 5m\nnodes: [{id: web, addresses: [10.0.0.1]}]", "").unwrap();
        let reader =
            RecordReader { model: &model, names: &NameIndex::new(&model.nodes), options: &ReadOptions::default() };
        let input = Input::from_utf8(&text.as_bytes()[position.offset as usize..], "log");
        let mut records = String::new();
        let diagnostics = reader.read_piece(input, &mut position.stream, PieceEnd::More, &mut |record, _| {
            records += &serde_json::to_string(record).unwrap();
            Ok(())
        });
        (records, diagnostics.unwrap().files[0].first_skipped_lines.iter().map(|skipped| skipped.line).collect())
    }

    const EXPECTED_ALERT: &str = r#"{"time":"2025-03-01T08:00:00Z","node":"web","event":"alert"}"#;

    // The version 0 cursors are as the release binary of commit 3f3ef0d stored them.

    #[test]
    fn resumes_headerless_log_from_version_0() {
        let cursor = r#"{"positions":[{"id":"Inode { device_id: 65024, inode_number: 10723409 }","offset":45,"edges":17071273086041919544,"progress":{"lines":1,"header":null,"is_skipping":false}}],"since":{"secs_since_epoch":1799568909,"nanos_since_epoch":244479372}}"#;
        assert_eq!(resume(cursor, JSON_LINE, &format!("{JSON_LINE}{{\n")), (EXPECTED_ALERT.into(), vec![3]));
    }

    #[test]
    fn resumes_csv_from_version_0() {
        let cursor = r#"{"positions":[{"id":"Inode { device_id: 65024, inode_number: 10723410 }","offset":42,"edges":6478865814751361266,"progress":{"lines":3,"header":"node;time","is_skipping":false}}],"since":{"secs_since_epoch":1799568909,"nanos_since_epoch":246915320}}"#;
        let log = "Alerts\nnode;time\nweb;2025-03-01T08:00:00Z\n";
        assert_eq!(resume(cursor, log, "web;2025-03-01T08:00:00Z\nweb\n"), (EXPECTED_ALERT.into(), vec![5]));
    }

    #[test]
    fn resumes_zeek_from_version_0() {
        let cursor = r##"{"positions":[{"id":"Inode { device_id: 65024, inode_number: 10723412 }","offset":90,"edges":15487856321018394080,"progress":{"lines":3,"header":"#fields\tts\tdst\tsrc\tnote","is_skipping":false}}],"since":{"secs_since_epoch":1799568909,"nanos_since_epoch":251010389}}"##;
        let log =
            "#separator \\x09\n#fields\tts\tdst\tsrc\tnote\n1740816000.0\t10.0.0.1\t203.0.113.9\tScan::Port_Scan\n";
        let expected =
            r#"{"time":"2025-03-01T08:00:01Z","node":"web","event":"alert","rule":"A::B","source":"203.0.113.9"}"#;
        assert_eq!(resume(cursor, log, "x\n1740816001.0\t10.0.0.1\t203.0.113.9\tA::B\n"), (expected.into(), vec![4]));
    }

    #[test]
    fn resumes_inside_overlong_line_from_version_0() {
        let cursor = r#"{"positions":[{"id":"Inode { device_id: 65024, inode_number: 10723413 }","offset":4194349,"edges":7517503993115123438,"progress":{"lines":1,"header":null,"is_skipping":true}}],"since":{"secs_since_epoch":1799568909,"nanos_since_epoch":251747601}}"#;
        let log = format!("{JSON_LINE}{}", "x".repeat(4_500_000));
        assert_eq!(resume(cursor, &log, &format!("\n{JSON_LINE}{{\n")), (EXPECTED_ALERT.into(), vec![4]));
    }

    #[test]
    fn version_1_round_trips_and_later_versions_are_ignored() {
        let text = r#"{"version":1,"positions":[{"id":"a","offset":30,"fingerprint":7,"line_count":2,"deferred_lines":"1,\"a\n","partial_line":"bÃ","is_skipping_line":false,"format":"csv","header":"time,node","has_short_rows":true,"is_day_first":false,"year_month":[2024,12]}],"since":{"secs_since_epoch":5,"nanos_since_epoch":6}}"#;
        let cursor = Cursor::parse(text).unwrap();
        let StreamState { framing, format } = &cursor.positions[0].stream;
        assert_eq!((&framing.partial_line[..], format.date_order), (&b"b\xc3"[..], Some(DateOrder::MonthFirst)));
        assert_eq!(cursor.serialize(), text);
        assert_eq!(Cursor::parse(&text.replace("\"version\":1", "\"version\":2")), None);
    }
}
