//! Data that released versions stored must keep its meaning. `tests/golden/README.md` describes the files.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use bagwatch_engine::detection::Engine;
use bagwatch_engine::time::DAY;
use bagwatch_formats::model::{self, Format};
use bagwatch_server::{EventOrigin, ModelUpdate, Settings, TimeSource};
use bagwatch_store::{Checkpoint, Store, StoreError};
use rusqlite::Connection;
use rusqlite::types::FromSql;
use serde_json::Value;

use crate::{ServiceFixture, parse_model};

const STORE_NAMES: [&str; 3] = ["full", "compacted", "approximate"];
/// The timestamp of the checkpoint in `compacted`.
const CUTOFF: i64 = 1_772_971_200_000_000;
const UNUSABLE_CHECKPOINT_SQL: [&str; 3] = [
    "UPDATE checkpoints SET format = 0",
    "UPDATE checkpoints SET state = x'ffffffffffffffffffffffff'",
    "UPDATE checkpoints SET state = substr(state, 1, 1000)",
];

fn get_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden/schema-1").join(name)
}

fn read_text(name: &str) -> String {
    fs::read_to_string(get_path(name)).unwrap()
}

fn connect(directory: &Path) -> Connection {
    Connection::open(directory.join("bagwatch.db")).unwrap()
}

fn query_value<T: FromSql>(directory: &Path, sql: &str) -> T {
    connect(directory).query_row(sql, [], |row| row.get(0)).unwrap()
}

/// Copies the store `name` into `directory`, and runs `sql` on the copy.
fn unpack_store(name: &str, directory: &Path, sql: &str) {
    fs::create_dir_all(directory).unwrap();
    let mut database = flate2::read::GzDecoder::new(File::open(get_path(name).join("bagwatch.db.gz")).unwrap());
    std::io::copy(&mut database, &mut File::create(directory.join("bagwatch.db")).unwrap()).unwrap();
    connect(directory).execute_batch(sql).unwrap();
}

fn open_store(name: &str, sql: &str) -> ServiceFixture {
    let is_approximate = name == "approximate";
    let model_text = read_text(if is_approximate { "approximate/model.yaml" } else { "model.yaml" });
    let fixture = ServiceFixture::new(&model_text, |settings: &mut Settings| {
        unpack_store(name, &settings.data_directory, sql);
        settings.time_source = TimeSource::EventTime;
        settings.retention = Some(3 * DAY);
        settings.limit.engine = is_approximate.then_some(Engine::Approximate);
    });
    assert_eq!(fixture.service.initial_model_update(), ModelUpdate::Unchanged, "the model JSON of `{name}` differs");
    fixture
}

/// The largest difference between corresponding numbers; infinite if anything else differs.
fn compute_difference(actual: &Value, expected: &Value) -> f64 {
    let differences: Vec<f64> = match (actual, expected) {
        (Value::Number(a), Value::Number(b)) => vec![(a.as_f64().unwrap() - b.as_f64().unwrap()).abs()],
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).map(|(a, b)| compute_difference(a, b)).collect()
        }
        (Value::Object(a), Value::Object(b)) if a.len() == b.len() && a.keys().all(|key| b.contains_key(key)) => {
            a.iter().map(|(key, value)| compute_difference(value, &b[key])).collect()
        }
        _ => vec![if actual == expected { 0.0 } else { f64::INFINITY }],
    };
    differences.into_iter().fold(0.0, f64::max)
}

fn get_state(fixture: &ServiceFixture) -> Value {
    serde_json::from_slice(&fixture.service.wait_until_current().unwrap().to_json()).unwrap()
}

#[track_caller]
fn assert_state(fixture: &ServiceFixture, name: &str) {
    let (actual, expected) = (get_state(fixture), serde_json::from_str(&read_text(name)).unwrap());
    assert!(compute_difference(&actual, &expected) < 1e-12, "{name}: {actual} differs from {expected}");
}

#[track_caller]
fn assert_contents(fixture: &ServiceFixture, name: &str, state_file: &str) {
    assert_state(fixture, &format!("{name}/{state_file}"));
    assert_eq!(fixture.export_events(), read_text(&format!("{name}/events.jsonl")));
}

#[test]
fn stores_open_with_their_state_and_events() {
    for name in STORE_NAMES {
        assert_contents(&open_store(name, ""), name, "state.json");
        // Without usable marginals, the state can only come from the postcard checkpoint.
        assert_contents(&open_store(name, "UPDATE checkpoints SET beliefs = 'garbage'"), name, "state.json");
    }
}

#[test]
fn stores_keep_their_flags_and_withdrawn_events() {
    for name in ["full", "compacted"] {
        let fixture = open_store(name, "");
        assert_eq!(fixture.get_flagged_nodes(), ["jump-host"]);
        let entries = fixture.service.list_entries(Some("historian"), EventOrigin::People, 9).unwrap();
        let expected_id = format!("{:x}-{:016x}", 1_773_230_400_000_000_i64, 477_066_151_999_678_785_i64);
        assert_eq!((entries.len(), &entries[0].id, entries[0].withdrawn), (1, &expected_id, true));
    }
}

#[test]
fn stores_keep_their_state_after_replay() {
    for (name, state_file) in [("full", "state.json"), ("compacted", "state_from_marginals.json")] {
        let fixture = open_store(name, "");
        assert_eq!(fixture.service.replay_history().unwrap(), ModelUpdate::Unchanged);
        assert_contents(&fixture, name, "state.json");
        // A model change in between gives the model a new id, which invalidates every postcard checkpoint.
        let model_text = read_text("model.yaml");
        fixture.service.set_model(parse_model(&model_text.replace("failure: 0.05", "failure: 0.5"))).unwrap();
        fixture.service.set_model(parse_model(&model_text)).unwrap();
        assert_eq!(fixture.service.replay_history().unwrap(), ModelUpdate::EntireHistory);
        assert_contents(&fixture, name, state_file);
    }
}

#[test]
fn stores_open_with_unusable_checkpoints() {
    let directory = tempfile::tempdir().unwrap();
    unpack_store("compacted", directory.path(), "");
    let state: String = query_value(directory.path(), "SELECT hex(state) FROM checkpoints");
    for sql in UNUSABLE_CHECKPOINT_SQL {
        assert_contents(&open_store("compacted", sql), "compacted", "state_from_marginals.json");
        // `full` has no checkpoint of its own.
        let sql = format!("INSERT INTO checkpoints VALUES ({CUTOFF}, 1, NULL, x'{state}'); {sql}");
        assert_contents(&open_store("full", &sql), "full", "state.json");
    }
}

#[test]
fn compacted_rule_history_scores_later_alerts() {
    let ingest_later_alerts = |sql| {
        let fixture = open_store("compacted", sql);
        assert_eq!(fixture.ingest_lines(&read_text("compacted/later_alerts.jsonl")).stored_count, 3);
        fixture
    };
    assert_state(&ingest_later_alerts(""), "compacted/later_state.json");
    let with_history = ingest_later_alerts(UNUSABLE_CHECKPOINT_SQL[0]);
    assert_state(&with_history, "compacted/later_state_from_marginals.json");
    let without_history = ingest_later_alerts(
        "UPDATE checkpoints SET format = 0, beliefs = json_set(beliefs, '$.graded.rules', json('{}'))",
    );
    let difference = compute_difference(&get_state(&without_history), &get_state(&with_history));
    assert!(difference > 5e-4, "the rule history changes the state by only {difference}");
}

#[test]
fn exported_events_keep_their_digests() {
    for name in STORE_NAMES {
        let events = read_text(&format!("{name}/events.jsonl"));
        let result = open_store(name, "").ingest_lines(&events);
        assert_eq!((result.stored_count, result.duplicate_count), (0, events.lines().count()), "{name}");
    }
}

#[test]
fn compaction_writes_version_1_marginals() {
    let (fixture, golden) = (open_store("full", ""), open_store("compacted", ""));
    assert_eq!(fixture.service.compact().unwrap(), 78);
    let [actual, mut expected] = [&fixture, &golden].map(|fixture| {
        let sql = format!("SELECT beliefs FROM checkpoints WHERE at = {CUTOFF}");
        serde_json::from_str::<Value>(&query_value::<String>(&fixture.settings.data_directory, &sql)).unwrap()
    });
    expected["version"] = 1.into();
    assert!(compute_difference(&actual, &expected) < 1e-10, "{actual}");
}

#[test]
fn checkpoint_layout_matches_its_format_number() {
    const HELP: &str = "after a layout change, raise FORMAT_VERSION and add golden stores of the new format";
    for name in ["compacted", "approximate"] {
        let directory = tempfile::tempdir().unwrap();
        unpack_store(name, directory.path(), "");
        let timestamp = query_value(directory.path(), "SELECT at FROM checkpoints");
        let expected: Vec<u8> = query_value(directory.path(), "SELECT state FROM checkpoints");
        let store = Store::open_writer(directory.path()).unwrap();
        let checkpoint: Checkpoint = store.load_checkpoint(timestamp).unwrap().expect(HELP);
        assert!(postcard::to_stdvec(&checkpoint).unwrap() == expected, "{name}: {HELP}");
        let Checkpoint { model_id, priors, graded, has_graded_alerts, .. } = checkpoint;
        assert_eq!((model_id, priors, graded, has_graded_alerts), (1, None, false, true), "{name}: {HELP}");
    }
}

#[test]
fn rejects_unknown_codes_and_versions() {
    for (sql, column) in [
        ("UPDATE events SET verb = 9", "events.verb"),
        ("UPDATE events SET severity = 9", "events.severity"),
        ("UPDATE events SET category = 9", "events.category"),
        ("UPDATE checkpoints SET format = 9, beliefs = '{\"version\": 9}'", "checkpoints.beliefs.version"),
    ] {
        let error = open_store("compacted", sql).service.wait_until_current().err().unwrap();
        assert_eq!(
            error.message,
            format!("the stored `{column}` is 9, which this version of bagwatch does not support")
        );
        assert!(error.help.contains("upgrade"));
    }
    let directory = tempfile::tempdir().unwrap();
    unpack_store("full", directory.path(), "UPDATE facts SET value = 9 WHERE name = 'clock'");
    let error = Store::open_writer(directory.path()).unwrap().read_extent().unwrap_err();
    assert_eq!(error, StoreError::Unsupported("facts.clock", 9));
}

/// The service compares this text with the stored model's to detect a change, so even its whitespace matters.
#[test]
fn model_json_with_every_key_round_trips() {
    let expected = read_text("../model-1.json");
    let (parsed, mut actual) = (parse_model(&expected), Vec::new());
    model::write(&parsed, Format::Json, &mut actual).unwrap();
    assert_eq!(String::from_utf8(actual).unwrap(), expected);
}
