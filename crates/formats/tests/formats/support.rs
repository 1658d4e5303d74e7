//! Fixtures and strategies, which the tests of `bagwatch-ingest` include too.

use bagwatch_engine::events::EventLog;
use bagwatch_engine::model::Model;
use bagwatch_ingest::{InputError, ReadDiagnostics, ReadOptions};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

/// A model that uses every section.
pub const OFFICE_MODEL: &str = r#"version: 1
step: 5m
nodes:
  - id: web
    external: 0.01
    external_per_day: 0.1
    addresses: [10.0.1.5, web01.example.org, "2001:db8::1"]
    host: rack
  - {id: root, gate: and, host: rack, value: 10}
  - {id: pc1, prior: 0.1}
  - {id: pc2}
  - {id: loss, states: [low, high], parents: [root], table: [[1, 0], [0.25, 0.75]]}
groups:
  office: [pc1, pc2]
edges:
  - {from: web, to: office, p: 0.2}
  - {id: sudo, from: web, to: root, p: 0.8, per_day: 0.05, source: "CVE-2021-3156, CVSS 3"}
sensors:
  - {id: ids, false_alarm: 0.01, miss: 0.95, entry_miss: 0.4, watches: all}
graded:
  watches: [office]
ignore:
  - {source: 10.0.9.0/24, since: 2025-03-01, until: "2025-03-02T01:00:00+01:00"}
  - {source: WEB01.example.org, node: office, rule: 2001219}
  - {source: scanner}
"#;

pub fn build_office_model() -> Model {
    bagwatch_formats::model::parse(OFFICE_MODEL, "model.yaml").unwrap()
}

pub fn read_log(text: impl AsRef<[u8]>) -> Result<(EventLog, ReadDiagnostics), InputError> {
    bagwatch_ingest::parse(text.as_ref(), "log", &build_office_model(), &ReadOptions::default())
}

pub fn make_seeded_config(case_count: u32) -> Config {
    Config { cases: case_count, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

const MUTATION_TOKENS: [&str; 26] = [
    "",
    "\"",
    ",",
    ";",
    ":",
    "\n",
    "\r",
    " ",
    "\t",
    "[",
    "]",
    "{",
    "}",
    "-",
    ".",
    "#",
    "&a ",
    "*a",
    "\\",
    "\0",
    "\x1b",
    "\u{e9}",
    "\u{feff}",
    "0",
    "99999999999999999999",
    "null",
];

/// `original` with a few ranges replaced.
pub fn mutation_strategy(original: impl Strategy<Value = String>) -> impl Strategy<Value = Vec<u8>> {
    let edit = (any::<Index>(), prop_oneof![4 => 0..3usize, 1 => 0..60usize], select(&MUTATION_TOKENS[..]));
    (original, vec(edit, 1..4)).prop_map(|(original, edits)| {
        let mut bytes = original.into_bytes();
        for (index, removed_count, token) in edits {
            let start = index.index(bytes.len() + 1);
            bytes.splice(start..(start + removed_count).min(bytes.len()), token.bytes());
        }
        bytes
    })
}

pub fn is_well_formed_error(error: &InputError) -> bool {
    let text = error.to_string();
    error.line().is_some() && text.contains("help: ") && !text.contains(|c: char| c.is_control() && c != '\n')
}
