//! Truth files in several CSV dialects.

use bagwatch_engine::events::EventLog;
use bagwatch_engine::truth::{CompromiseRecord, GroundTruth};
use bagwatch_ingest::{InputError, ReadOptions};
use proptest::prelude::*;
use proptest::sample::select;

use crate::mutation::{is_well_formed_error, mutation_strategy};
use crate::{build_office_model, make_seeded_config, read_log};

/// Each has `web` compromised in steps 2 and 3.
const EQUIVALENT_TRUTH_FILES: [&str; 6] = [
    "step,node\n2,web\n3,web\n",
    "\u{feff}Drill\r\n\r\nHost;Step\r\nWEB;2,0\r\n;\r\nHost;Step\r\n10.0.1.5;3\r\n",
    "node,since,time\nweb,2025-03-01T08:05Z,2025-03-01T08:14Z\n",
    "Node;Start;End\nweb;01.03.2025 08:05;1. März 2025 08:14\n",
    "step,node,compromised\n1,web,false\n2,web,TRUE\n3,web,1\n3,pc1,0\n",
    "step\tnode\tstate\n1\tweb\tclean\n2\tweb\tcompromised\n3\tweb\tCompromised\n",
];

fn read_truth_for_log(log: &EventLog, bytes: impl AsRef<[u8]>) -> Result<GroundTruth, InputError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    bagwatch_formats::truth::read_truth(file.path(), &build_office_model(), log, &ReadOptions::default())
}

fn read_truth(bytes: impl AsRef<[u8]>) -> Result<GroundTruth, InputError> {
    read_truth_for_log(&read_log("time,node\n2025-03-01T08:00:00Z,web\n").unwrap().0, bytes)
}

#[test]
fn dialects_give_the_same_truth() {
    let expected = [2, 3].map(|step| CompromiseRecord { run: 0, step, node: 0 });
    for text in EQUIVALENT_TRUTH_FILES {
        assert_eq!(read_truth(text).unwrap().compromised, expected, "{text}");
    }
}

#[test]
fn errors_name_the_fault_or_its_fix() {
    for (bytes, expected_message) in [
        (&b"time,node\n01/03/2025 08:05,web\n"[..], "--date-order"),
        (b"time;node\n45717,34;web\n", "yyyy-mm-dd"),
        (b"node,time\nweb,2025-03-01 08:05, PM\n", "more cells than the header"),
        (b"step,node\n1,\"web\n2,web\n", "do not pair up"),
        (b"step,until,node\n1,5,web\n", "either `step` or `until`"),
        (b"step,node,compromised\n1,web,\n", "write 1 or 0"),
        (b"step,node\n1,B\xfcro\n", "UTF-8"),
        (b"step,node\n1,wbe\n", "did you mean `web`?"),
        (b"since,step,node\n1,99999999,web\n", "end each row where the log ends"),
    ] {
        let error = read_truth(bytes).unwrap_err().to_string();
        assert!(error.contains(expected_message), "{error}");
    }
}

#[test]
fn shares_the_runs_of_the_log() {
    let log = EventLog { runs: vec!["a".into(), "b".into()], ..EventLog::default() };
    let truth = read_truth_for_log(&log, "Run;Step;Node\nquiet;1;web\nb;2;pc1\nb;2;pc1\n").unwrap();
    assert_eq!(truth.runs, ["a", "b", "quiet"]);
    assert_eq!(
        truth.compromised,
        [CompromiseRecord { run: 1, step: 2, node: 2 }, CompromiseRecord { run: 2, step: 1, node: 0 }]
    );
    let error = read_truth_for_log(&log, "step,node\n1,web\n").unwrap_err();
    assert_eq!(error.message(), "there are several runs, but a row names none");
}

proptest! {
    #![proptest_config(make_seeded_config(1000))]

    #[test]
    fn a_mutated_file_gives_a_valid_truth_or_a_located_error(
        bytes in mutation_strategy(select(&EQUIVALENT_TRUTH_FILES[..]).prop_map(str::to_owned)),
    ) {
        match read_truth(bytes) {
            Ok(truth) => {
                prop_assert!(truth.compromised.is_sorted_by(|a, b| a < b));
                prop_assert!(truth.compromised.iter().all(|entry| entry.step >= 0 && entry.node < 5));
            }
            Err(error) => prop_assert!(is_well_formed_error(&error), "{}", error),
        }
    }
}
