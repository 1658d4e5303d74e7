//! The stream decoder, fed in pieces with its state serialised between them.

use bagwatch_engine::model::Model;
use bagwatch_ingest::live::RecordReader;
use bagwatch_ingest::{
    EventRecord, Input, InputFormat, Mapping, NameIndex, PieceEnd, ReadDiagnostics, ReadOptions, StreamState, parse,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::make_seeded_config;
use crate::tool_logs::{ECS, EVE, FAST_LOG, HAYABUSA, SNORT_JSON, WAZUH, WAZUH_CSV, ZEEK, build_model};

const NATIVE_CSV: &str = "Alerts\r\n\r\ntime;node;event;rule;notes\r\n31/01/2024 14:05;web;alert;\"a\r\n\"\"\u{e9}\"\"\";\r\n\
                          01/02/2024 14:05;pc;alert;\"unclosed\r\n01/02/2024 14:06;pc;reimgae;;\r\n\
                          01/02/2024 14:07;pc;alert\r\n01/02/2024 14:08;web;alert;b";
const NATIVE_JSON: &str =
    "node\":\"web\"}\n{\"step\":1,\"host\":\"web\",\"rule\":\"\u{1f600}\"}\r{\n\n{\"step\":2,\"host\":\"pc\"}";
const YEARLESS_FAST_LOG: &str = "12/31-23:59:59.000000  [**] [1:7:1] A [**] [Priority: 1] {TCP} 10.0.0.9:1 -> 10.0.0.5:80\n\
                                 01/01-00:00:01.000000  [**] [1:7:1] A [**] [Priority: 1] {TCP} 10.0.0.9:1 -> 10.0.0.5:80\n";
const ZEEK_JSON: &str = "{\"ts\":1740816001,\"note\":\"Scan::Port_Scan\",\"src\":\"10.0.0.9\"}\n";
const TIMESKETCH: &str =
    "datetime,timestamp_desc,message,Level,Computer\n2025-03-01T08:00:01Z,hayabusa,Spray,med,WEB\n";
const DOCUMENT: &str = "[\n  {\n    \"ts\": 1740816001,\n    \"note\": \"A::B\",\n    \"src\": \"10.0.0.9\"\n  }\n]\n";
const MAPPED_CSV: &str = "seen,box\n1740816001,pc\n1740816002,web\n";

/// Each log with its format's name and its number of records.
const LOGS: [(&str, &str, usize); 15] = [
    (NATIVE_CSV, "csv", 3),
    (NATIVE_JSON, "jsonl", 2),
    (EVE, "suricata-eve", 1),
    (FAST_LOG, "fast-log", 1),
    (YEARLESS_FAST_LOG, "fast-log", 2),
    (SNORT_JSON, "snort-json", 1),
    (WAZUH, "wazuh", 1),
    (WAZUH_CSV, "wazuh-csv", 2),
    (ZEEK, "zeek", 2),
    (ZEEK_JSON, "zeek-json", 1),
    (DOCUMENT, "zeek-json", 1),
    (HAYABUSA, "hayabusa", 1),
    (TIMESKETCH, "hayabusa-timesketch", 1),
    (ECS, "ecs", 2),
    (MAPPED_CSV, "csv", 2),
];

/// The records of a stream as JSON, and the numbers of its skipped lines.
#[derive(Debug, Default, PartialEq)]
struct Output {
    records: Vec<String>,
    skipped_lines: Vec<usize>,
}

impl Output {
    fn add_record(&mut self, record: &EventRecord) {
        self.records.push(serde_json::to_string(record).unwrap());
    }

    fn add_diagnostics(&mut self, diagnostics: &ReadDiagnostics) {
        self.skipped_lines.extend(diagnostics.files[0].first_skipped_lines.iter().map(|skipped| skipped.line));
    }
}

struct StreamFixture {
    model: Model,
    options: ReadOptions,
    state: StreamState,
    output: Output,
}

impl StreamFixture {
    fn new() -> Self {
        let mappings = vec![Mapping::parse("time: seen\nhost: box", "own").unwrap()];
        let options = ReadOptions { year: Some(2023), mappings, ..ReadOptions::default() };
        Self { model: build_model(""), options, state: StreamState::default(), output: Output::default() }
    }

    /// Reads `bytes` as a piece, or as a whole batch if `end` is `None`.
    fn read(&mut self, bytes: &[u8], end: Option<PieceEnd>) {
        let reader =
            RecordReader { model: &self.model, names: &NameIndex::new(&self.model.nodes), options: &self.options };
        let input = Input::from_utf8(bytes, "log");
        let mut handler = |record: &EventRecord, _: &_| {
            self.output.add_record(record);
            Ok(())
        };
        let diagnostics = match end {
            Some(end) => reader.read_piece(input, &mut self.state, end, &mut handler),
            None => reader.read_batch(input, &mut handler),
        };
        self.output.add_diagnostics(&diagnostics.unwrap());
        self.state = serde_json::from_str(&serde_json::to_string(&self.state).unwrap()).unwrap();
    }

    fn feed(&mut self, text: &str, end: PieceEnd) -> usize {
        self.read(text.as_bytes(), Some(end));
        self.output.records.len()
    }
}

fn read_whole(log: &str) -> Output {
    let mut fixture = StreamFixture::new();
    fixture.read(log.as_bytes(), None);
    fixture.output
}

fn read_pieces<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Output {
    let mut fixture = StreamFixture::new();
    pieces.into_iter().for_each(|piece| fixture.read(piece, Some(PieceEnd::More)));
    fixture.read(&[], Some(PieceEnd::Final));
    fixture.output
}

fn split_at_indices<'a>(bytes: &'a [u8], indices: &[Index]) -> Vec<&'a [u8]> {
    let mut offsets: Vec<_> =
        indices.iter().map(|index| index.index(bytes.len() + 1)).chain([0, bytes.len()]).collect();
    offsets.sort_unstable();
    offsets.windows(2).map(|range| &bytes[range[0]..range[1]]).collect()
}

#[test]
fn one_byte_per_piece_gives_the_records_of_the_whole_log() {
    for (log, _, record_count) in LOGS {
        let expected = read_whole(log);
        assert_eq!(expected.records.len(), record_count, "{log}");
        assert_eq!(read_pieces(log.as_bytes().chunks(1)), expected, "{log}");
    }
}

#[test]
fn date_order_and_year_carry_over_between_pieces() {
    let read_by_line = |log: &str| read_pieces(log.split_inclusive('\n').map(str::as_bytes)).records;
    assert!(read_by_line(NATIVE_CSV)[1].contains("2024-02-01T14:07:00Z"));
    assert!(read_by_line(YEARLESS_FAST_LOG)[1].contains("2024-01-01T00:00:01Z"));
}

#[test]
fn unclosed_quote_delays_later_rows_only_until_the_stream_is_idle() {
    let mut stream = StreamFixture::new();
    assert_eq!(stream.feed("step,node,rule\n1,web,a\n2,web,\"b\n3,web,c\n4,we", PieceEnd::More), 1);
    assert_eq!(stream.feed("", PieceEnd::Idle), 2);
    assert_eq!(stream.feed("b,d\n", PieceEnd::More), 3);
    assert_eq!(stream.output.skipped_lines, [3]);
}

#[test]
fn unrecognised_lines_do_not_fix_the_format() {
    let mut stream = StreamFixture::new();
    for text in ["garbage\n", "# comment\n", "{\"other\":1}\n", "step,node,Node\n"] {
        assert_eq!(stream.feed(text, PieceEnd::Idle), 0);
        assert_eq!((&stream.state.format.name, &stream.state.format.header), (&None, &None));
    }
    assert_eq!(stream.feed(EVE, PieceEnd::Idle), 1);
    assert_eq!(stream.state.format.name.as_deref(), Some("suricata-eve"));
    assert_eq!(stream.output.skipped_lines, [1, 3, 4]);
}

#[test]
fn skips_lines_over_4_mib_wherever_the_pieces_end() {
    let make_row = |length: usize| format!("1,web,{}\n", "x".repeat(length - "1,web,".len()));
    let log = format!("step,node,notes\n{}{}2,pc,\n3\n", make_row(4 << 20), make_row((4 << 20) + 1));
    for piece_bytes in [3_000_000, log.len()] {
        let output = read_pieces(log.as_bytes().chunks(piece_bytes));
        assert_eq!((output.records.len(), output.skipped_lines), (2, vec![3, 5]));
    }
}

#[test]
fn every_format_can_be_named() {
    let (model, mut options) = (build_model(""), StreamFixture::new().options);
    options.date_order = Some("day-first".parse().unwrap());
    for name in InputFormat::list_names() {
        let (log, _, record_count) = LOGS.into_iter().find(|(_, format, _)| *format == name).unwrap();
        options.input_format = Some(name.parse().unwrap());
        let (log, _) = parse(log.replace("reimgae;;", "alert;;;x").as_bytes(), "log", &model, &options).unwrap();
        assert_eq!(log.events.len(), record_count, "{name}");
    }
    let error = "eve".parse::<InputFormat>().unwrap_err();
    assert!(error.starts_with("unknown input format `eve`; use one of jsonl, csv, wazuh, suricata-eve"), "{error}");
}

#[test]
fn named_format_overrides_detection_and_rejects_other_input() {
    let read = |log: &str, name: &str| {
        let options = ReadOptions { input_format: name.parse().ok(), ..ReadOptions::default() };
        parse(log.as_bytes(), "log", &build_model(""), &options).map(|(log, _)| log.rules)
    };
    assert_eq!(read(HAYABUSA, "hayabusa").unwrap(), ["Dump, LSASS"]);
    assert_eq!(read(HAYABUSA, "csv").unwrap(), [""; 0]);
    // Without a name, only the first hundred lines are searched.
    assert_eq!(
        read(&("{\"agent\":{\"id\":\"1\"}}\n".repeat(200) + WAZUH), "wazuh").unwrap(),
        ["Brute force [rule 5712]"]
    );
    assert_eq!(
        read(EVE, "ecs").unwrap_err().format_summary(),
        "the log is not in the format `ecs` of `--input-format`; it looks like `suricata-eve`; name that format, or omit `--input-format`"
    );
    assert_eq!(read("garbage\n", "csv").unwrap_err().line(), Some(1));
}

proptest! {
    #![proptest_config(make_seeded_config(1000))]

    #[test]
    fn any_split_gives_the_records_of_the_whole_log(
        (log, ..) in select(&LOGS[..]),
        repeat_count in 1..4_usize,
        indices in vec(any::<Index>(), 0..8),
    ) {
        let log = log.repeat(repeat_count);
        prop_assert_eq!(read_pieces(split_at_indices(log.as_bytes(), &indices)), read_whole(&log));
    }

    #[test]
    fn any_split_of_arbitrary_csv_rows_gives_the_records_of_the_whole_log(
        rows in vec("[1-3],(web|pc|x),[a\u{e9},\"\r\n]{0,6}(\n|\r\n|\r)", 0..12),
        indices in vec(any::<Index>(), 0..20),
    ) {
        let log = format!("step,node,rule\n{}", rows.concat());
        prop_assert_eq!(read_pieces(split_at_indices(log.as_bytes(), &indices)), read_whole(&log));
    }
}
