//! The service without HTTP. `detect` on the same events is the oracle.

mod flags;
mod golden;
mod history;
mod store;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use bagwatch_engine::detection::{DetectOptions, InferenceLimits, TimelineEnd, TimelineOptions, detect};
use bagwatch_engine::model::Model;
use bagwatch_engine::time::{Micros, SECOND};
use bagwatch_ingest::ReadOptions;
use bagwatch_server::{Batch, IngestResult, Service, Settings};
use tempfile::TempDir;

/// 2025-03-01, in seconds.
const START_SECONDS: i64 = 1_740_787_200;

const OFFICE_MODEL: &str = "step: 5m
nodes: [{id: web, external: 0.001, host: rack}, {id: db, host: rack}, {id: pc, external: 0.0001}]
edges: [{from: web, to: db, p: 0.01}, {from: db, to: pc, p: 0.01}]
sensors: [{id: ids, false_alarm: 0.001, miss: 0.99, entry_miss: 0.3, watches: all}]
";

fn parse_model(model_text: &str) -> Model {
    bagwatch_formats::model::parse(model_text, "model").unwrap()
}

/// A service with a clock that the test sets.
struct ServiceFixture {
    service: Arc<Service>,
    settings: Settings,
    clock: Arc<AtomicI64>,
    _directory: TempDir,
}

impl ServiceFixture {
    fn new(model_text: &str, configure: impl FnOnce(&mut Settings)) -> Self {
        let (directory, clock) = (TempDir::new().unwrap(), Arc::new(AtomicI64::new(START_SECONDS * SECOND)));
        let (mut settings, shared_clock) = (Settings::new(directory.path().join("data")), clock.clone());
        settings.now = Arc::new(move || shared_clock.load(Ordering::SeqCst));
        settings.silence_timeout = Micros::MAX / 2;
        configure(&mut settings);
        Self {
            service: Service::open(parse_model(model_text), false, settings.clone()).unwrap(),
            settings,
            clock,
            _directory: directory,
        }
    }

    fn restart(&mut self, model_text: &str) {
        self.service.stop();
        self.service = Service::open(parse_model(model_text), false, self.settings.clone()).unwrap();
    }

    fn set_clock(&self, seconds_from_start: i64) {
        self.clock.store((START_SECONDS + seconds_from_start) * SECOND, Ordering::SeqCst);
    }

    fn ingest_from(&self, source: &str, lines: &str) -> IngestResult {
        self.service.ingest(Batch { bytes: lines.as_bytes(), source, ..Batch::default() }).unwrap()
    }

    fn ingest_lines(&self, lines: &str) -> IngestResult {
        self.ingest_from("test", lines)
    }

    fn get_probabilities(&self) -> Vec<f64> {
        self.service.wait_until_current().unwrap().probabilities.clone()
    }

    fn get_flagged_nodes(&self) -> Vec<String> {
        self.service.wait_until_current().unwrap().flags.iter().map(|flag| flag.node.clone()).collect()
    }

    fn export_events(&self) -> String {
        let mut text = Vec::new();
        self.service.export_events(&mut text).unwrap().unwrap();
        String::from_utf8(text).unwrap()
    }

    #[track_caller]
    fn assert_equals_detect(&self, model_text: &str, log: &str) {
        let (model, snapshot) = (parse_model(model_text), self.service.wait_until_current().unwrap());
        let log = bagwatch_ingest::parse(log.as_bytes(), "log", &model, &ReadOptions::default()).unwrap().0;
        let timeline_options = TimelineOptions { end: TimelineEnd::Step(snapshot.step), allow_gaps: false };
        let options =
            DetectOptions { timeline_options, keeps_history: false, forecast: None, limit: InferenceLimits::default() };
        let expected = detect(&model, log, options, &mut |_, _| {}).unwrap();
        assert_eq!(snapshot.grid, expected.timeline.runs[0].grid);
        let pairs = snapshot.probabilities.iter().zip(expected.runs[0].final_probabilities());
        assert!(
            pairs.clone().all(|(actual, reference)| (actual - reference).abs() < 1e-12),
            "{:?}",
            pairs.collect::<Vec<_>>()
        );
    }
}

impl Drop for ServiceFixture {
    fn drop(&mut self) {
        self.service.stop();
    }
}

/// A JSON line at `seconds` after `START_SECONDS`. `extra_fields` is empty or starts with a comma.
fn format_event_line(seconds: i64, node: &str, event: &str, extra_fields: &str) -> String {
    format!("{{\"time\":{},\"node\":\"{node}\",\"event\":\"{event}\"{extra_fields}}}\n", START_SECONDS + seconds)
}
