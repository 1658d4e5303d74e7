//! Compression, encodings, several inputs and mutated input.

use std::fs;
use std::io::Write;

use bagwatch_engine::events::SourceLocation;
use bagwatch_ingest::{Input, ReadOptions};
use flate2::write::GzEncoder;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::{is_well_formed_error, mutation_strategy};
use crate::{build_office_model, make_seeded_config, read_log};

const LOGS: [&str; 3] = [
    "run,step,node,event,sensor,since\n1,1,web,alert,ids,\n1,2,\"pc1\",dismiss,,1\n2,3,,outage,ids,2\n",
    "Alerts\ntime;host;rule;severity\n31/01/2024 2:05 PM +0100;web;\"a \"\"b\"\"\";low\n20240131140500;pc1;c;high\n1706709900.5;pc2;;\n",
    "{\"time\": \"2024-01-31T14:05:00Z\", \"node\": \"web\", \"rule\": \"a\\n\"}\n{\"time\": 1706709900, \"node\": \"pc1\"}\n",
];

fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn rejects_text_in_another_encoding_or_over_the_limit() {
    let error = Input::new(&b"a\ncaf\xe9\n"[..], "m").unwrap().read_text(100).unwrap_err();
    assert_eq!((error.message(), error.line()), ("the file is not UTF-8 text", Some(2)));
    let error = Input::new(&compress_gzip(&vec![b' '; 2 << 20])[..], "m").unwrap().read_text(1 << 20).unwrap_err();
    assert_eq!(error.message(), "the file holds more than the limit of 1 MiB");
}

#[test]
fn reads_every_gzip_member_and_rejects_a_truncated_one() {
    let bytes = [compress_gzip(b"step,node\n1,web\n"), compress_gzip(b"2,pc1\n")].concat();
    assert_eq!(read_log(&bytes).unwrap().0.events.len(), 2);
    let error = read_log(&bytes[..bytes.len() - 9]).unwrap_err();
    assert!(error.to_string().contains("cut off or damaged"), "{error}");
}

#[test]
fn several_files_make_one_log_on_one_clock() {
    let directory = tempfile::tempdir().unwrap();
    let paths = ["a.csv", "b.jsonl", "c.csv"].map(|name| directory.path().join(name));
    fs::write(&paths[0], "step,node,rule\n1,web,r\n").unwrap();
    fs::write(&paths[1], "{\"step\": 2, \"node\": \"pc1\", \"rule\": \"r\"}").unwrap();
    fs::write(&paths[2], "time,node\n2025-03-01T08:00:00Z,web\n").unwrap();
    let (log, _) = bagwatch_ingest::read(&paths[..2], &build_office_model(), &ReadOptions::default()).unwrap();
    let locations: Vec<_> = log.events.iter().map(|event| event.location).collect();
    assert_eq!(locations, [SourceLocation { file_index: 0, line: 2 }, SourceLocation { file_index: 1, line: 1 }]);
    assert_eq!(log.rules, ["r"]);
    let error = bagwatch_ingest::read(&paths, &build_office_model(), &ReadOptions::default()).unwrap_err();
    assert!(error.file().ends_with("c.csv") && error.line() == Some(2), "{error}");
}

proptest! {
    #![proptest_config(make_seeded_config(2000))]

    #[test]
    fn mutated_log_gives_events_or_a_located_error(bytes in mutation_strategy(select(LOGS.map(str::to_owned).to_vec()))) {
        match read_log(&bytes) {
            Ok((log, warnings)) => {
                prop_assert_eq!(log.events.len(), warnings.files[0].row_count);
                prop_assert!(log.events.is_sorted_by(|a, b| a.location.line < b.location.line));
                prop_assert!(!warnings.format_messages().concat().contains(char::is_control));
            }
            Err(error) => prop_assert!(is_well_formed_error(&error), "{}", error),
        }
    }
}
