//! Event and alert logs. One entry point recognises them all, so their targets differ in seeds and dictionary.

use bagwatch_ingest::live::RecordReader;
use bagwatch_ingest::{FormatState, FramingState, Input, Mapping, NameIndex, PieceEnd, ReadOptions, StreamState};

use crate::common::{OFFICE_MODEL, assert_printable, check_result, select_read_options};
use crate::imports;

pub fn fuzz_log(bytes: &[u8]) {
    check_log(bytes, &select_read_options(bytes));
}

/// As evidence, and as the source of a starter model.
pub fn fuzz_alerts(bytes: &[u8]) {
    fuzz_log(bytes);
    imports::fuzz_import(bytes);
}

/// A mapping, a form feed, and a log.
pub fn fuzz_mapping(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (mapping, log) = text.split_once('\x0c').unwrap_or((&text, ""));
    if let Some(mapping) = check_result(Mapping::parse(mapping, "mapping")) {
        check_log(log.as_bytes(), &ReadOptions { mappings: vec![mapping], ..select_read_options(bytes) });
    }
}

fn check_log(bytes: &[u8], options: &ReadOptions) {
    check_stream(bytes, options);
    let Some((log, diagnostics)) = check_result(bagwatch_ingest::parse(bytes, "log", &OFFICE_MODEL, options)) else {
        return;
    };
    assert!(log.events.iter().all(|event| (event.run as usize) < log.runs.len().max(1)));
    assert!(log.events.is_sorted_by_key(|event| event.location.line));
    assert_printable(diagnostics.format_messages());
}

/// Detection may depend on where the pieces end, but the records of a known format must not.
fn check_stream(bytes: &[u8], options: &ReadOptions) {
    let reader = RecordReader { model: &OFFICE_MODEL, names: &NameIndex::new(&OFFICE_MODEL.nodes), options };
    let read_pieces = |piece_bytes: usize, format: FormatState| {
        let mut state = StreamState { framing: FramingState::default(), format };
        let (mut records, mut skipped_line_count) = (Vec::new(), 0);
        let pieces = bytes.chunks(piece_bytes).map(|piece| (piece, PieceEnd::More));
        for (piece, end) in pieces.chain([(&[][..], PieceEnd::Final)]) {
            let diagnostics = reader.read_piece(Input::from_utf8(piece, "log"), &mut state, end, &mut |record, _| {
                records.push(format!("{record:?}"));
                Ok(())
            });
            skipped_line_count += diagnostics.unwrap().files[0].skipped_line_count;
        }
        assert!(state.framing.deferred_lines.is_empty() && state.framing.partial_line.is_empty());
        (records, skipped_line_count, state.format)
    };
    let piece_bytes = 1 + bytes.len() / 16;
    read_pieces(piece_bytes, FormatState::default());
    let FormatState { name, header, .. } = read_pieces(usize::MAX, FormatState::default()).2;
    // An invalid `#fields` line discards the rest of its piece.
    if name.is_some() && bytes.windows(7).filter(|window| window == b"#fields").count() <= 1 {
        let format = FormatState { name, header, ..FormatState::default() };
        assert_eq!(read_pieces(piece_bytes, format.clone()), read_pieces(usize::MAX, format));
    }
}
