//! The state depends on the stored events, not on their order of arrival or on restarts.

use bagwatch_engine::time::{DAY, HOUR, SECOND};
use bagwatch_server::{EventOrigin, ModelUpdate, TimeSource, Verdict};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::{OFFICE_MODEL, START_SECONDS, ServiceFixture, format_event_line, parse_model};

/// An event that is usually recent, and sometimes very late or slightly in the future.
fn generate_random_line(rng: &mut Xoshiro256PlusPlus, now: i64, earliest: i64) -> String {
    let max_delay = *[300, 1000, 40_000].choose(rng).unwrap();
    let timestamp = (now - rng.random_range(-400..max_delay)).max(earliest);
    let node = ["web", "db", "pc", "unknown"].choose(rng).unwrap();
    let since = format!(",\"since\":{}", START_SECONDS + (timestamp - rng.random_range(0..3000)).max(earliest));
    match rng.random_range(0..20) {
        0..2 => format_event_line(timestamp, node, "reimage", ""),
        2..4 => format_event_line(timestamp, node, "clear", ""),
        4..6 => format_event_line(timestamp, node, "dismiss", &since),
        6 => format_event_line(timestamp, "", "outage", &since),
        7 => format_event_line(
            timestamp,
            node,
            "alert",
            &format!(",\"rule\":\"r{}\",\"severity\":\"high\"", rng.random_range(0..3)),
        ),
        _ => format_event_line(timestamp, node, "alert", ""),
    }
}

#[test]
fn matches_detect_with_late_duplicate_and_withdrawn_events() {
    for seed in 0..6 {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut fixture = ServiceFixture::new(OFFICE_MODEL, |settings| {
            settings.time_source = [TimeSource::WallClock, TimeSource::EventTime][seed as usize % 2]
        });
        let (mut now, mut log) = (0, format_event_line(-400, "web", "clear", ""));
        fixture.ingest_lines(&log);
        for _ in 0..40 {
            now += rng.random_range(0..900);
            fixture.set_clock(now);
            let batch: String =
                (0..rng.random_range(0..4)).map(|_| generate_random_line(&mut rng, now, i64::MIN / 2)).collect();
            assert_eq!(fixture.ingest_lines(&batch).rejected_count, 0);
            log += &batch;
            match rng.random_range(0..8) {
                0 => fixture.restart(OFFICE_MODEL),
                1 => assert_eq!(fixture.ingest_lines(&log).stored_count, 0),
                2 => {
                    let id = fixture.service.record_verdict("web", Verdict::Confirmed).unwrap();
                    fixture.get_probabilities();
                    fixture.service.set_withdrawn(id, true).unwrap();
                }
                _ => {}
            }
            fixture.assert_equals_detect(OFFICE_MODEL, &log);
        }
        fixture.assert_equals_detect(OFFICE_MODEL, &fixture.export_events());
    }
}

#[test]
fn compaction_preserves_state_and_rejects_older_events() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(9);
    let mut fixture = ServiceFixture::new(OFFICE_MODEL, |settings| settings.retention = Some(2 * HOUR));
    let (mut log, mut deleted_count) = (format_event_line(0, "web", "alert", ",\"rule\":\"first\""), 0);
    fixture.ingest_lines(&log);
    for round in 1..60 {
        fixture.set_clock(round * 1000);
        let batch: String =
            (0..5).map(|_| generate_random_line(&mut rng, round * 1000, (round * 1000 - 5000).max(1))).collect();
        fixture.ingest_lines(&batch);
        log += &batch;
        fixture.get_probabilities();
        deleted_count += fixture.service.compact().unwrap();
        if round % 7 == 0 {
            fixture.restart(OFFICE_MODEL);
        }
        fixture.assert_equals_detect(OFFICE_MODEL, &log);
    }
    assert!(deleted_count > 100 && fixture.export_events().lines().count() < 60, "{deleted_count}");
    assert!(
        fixture.ingest_lines(&format_event_line(5, "web", "alert", "")).rejected_lines[0].reason.contains("compacted")
    );
}

#[test]
fn deletes_old_events_only_with_retention_or_on_request() {
    let (model, later) = (OFFICE_MODEL.replace("5m", "12h"), 100 * DAY / SECOND);
    for (retention, expected_count) in [(None, 2), (Some(90 * DAY), 1)] {
        let fixture = ServiceFixture::new(&model, |settings| settings.retention = retention);
        for seconds in [0, later] {
            fixture.set_clock(seconds);
            fixture.ingest_lines(&format_event_line(seconds, "web", "alert", ""));
        }
        for hour in 1..=4 {
            fixture.set_clock(later + 3600 * hour);
            fixture.get_probabilities();
        }
        assert_eq!(fixture.export_events().lines().count(), expected_count);
        assert_eq!(fixture.service.compact().unwrap(), expected_count as u64 - 1);
    }
}

#[test]
fn numbered_steps_advance_and_reject_impossible_observations() {
    let chain_model = "nodes: [{id: a, external: 0.1}, {id: b}]\nedges: [{from: a, to: b, p: 0.5}]\n\
                 sensors: [{id: s, false_alarm: 0, miss: 0.5}]";
    let fixture = ServiceFixture::new(chain_model, |_| {});
    assert_eq!(fixture.service.wait_until_current().unwrap().step, 0);
    let possible = "{\"step\":3,\"node\":\"b\"}\n{\"step\":1,\"node\":\"a\"}\n";
    let result = fixture.ingest_lines(&format!(
        "{possible}{{\"step\":1,\"node\":\"b\"}}\nnonsense\n{{\"step\":1,\"node\":\"a\",\"event\":\"alret\"}}\n"
    ));
    assert_eq!(
        (result.stored_count, result.rejected_lines.iter().map(|skipped| skipped.line).collect()),
        (3, vec![4, 5])
    );
    fixture.assert_equals_detect(chain_model, possible);
    fixture.assert_equals_detect(chain_model, &fixture.export_events());
    let reasons: Vec<_> =
        fixture.service.list_rejected_records(9).unwrap().into_iter().map(|entry| entry.reason).collect();
    assert!(
        reasons[0].contains("impossible") && reasons[1].contains("did you mean") && reasons.len() == 3,
        "{reasons:?}"
    );
    assert_eq!(fixture.ingest_lines("{\"step\":5000000,\"node\":\"a\"}").rejected_count, 1);
}

#[test]
fn skips_impossible_silence() {
    let perfect_sensor_model =
        "nodes: [{id: a, external: 0.1}]\nsensors: [{id: s, false_alarm: 0, miss: 0, watches: all}]";
    let fixture = ServiceFixture::new(perfect_sensor_model, |_| {});
    fixture.ingest_lines("step,node\n1,a\n3,a\n");
    assert_eq!(fixture.get_probabilities(), [1.0]);
    assert!(fixture.service.list_rejected_records(9).unwrap()[0].reason.contains("silence"));
    fixture.ingest_lines("step,node\n2,a\n");
    fixture.get_probabilities();
    assert_eq!(fixture.service.list_rejected_records(9).unwrap(), []);
}

#[test]
fn removing_edge_keeps_earlier_compromise() {
    let patched = OFFICE_MODEL
        .replace("{from: web, to: db, p: 0.01}, ", "")
        .replace("nodes: [", "nodes: [{id: new, external: 0.01}, ");
    let mut fixture = ServiceFixture::new(OFFICE_MODEL, |_| {});
    fixture.set_clock(3000);
    let log = format_event_line(0, "web", "confirmed", "")
        + &format_event_line(2900, "db", "alert", "")
        + &format_event_line(3000, "db", "alert", "");
    fixture.ingest_lines(&log);
    let db = fixture.get_probabilities()[1];
    assert_eq!(fixture.service.set_model(parse_model(&patched)).unwrap(), ModelUpdate::FromNextStep);
    fixture.ingest_lines(&format_event_line(3001, "new", "confirmed", ""));
    assert!(db > 0.9 && fixture.get_probabilities()[2] == db);

    fixture.set_clock(6000);
    fixture.restart(&patched);
    let later = fixture.get_probabilities();
    assert!(later[0] > 0.99 && later[2] > 0.9, "{later:?}");
    let (before, after) =
        (fixture.service.load_window(Some(5), HOUR, 99).unwrap(), fixture.service.load_window(None, HOUR, 99).unwrap());
    assert!(before.ends_at_change && after.starts_at_change);
    assert_eq!(
        after.create_replay().filter_with_downsampled_history(after.run()).unwrap().0.final_probabilities(),
        later
    );

    // A late verdict is replayed under the model that applied at the time.
    let dismissal = format_event_line(6000, "db", "dismiss", "");
    fixture.ingest_lines(&dismissal);
    assert!((0.01..0.1).contains(&fixture.get_probabilities()[2]));
    assert!(
        fixture.service.set_model(parse_model(&patched.replace("5m", "1m"))).unwrap_err().help.contains("--replay")
    );
    assert_eq!(fixture.service.replay_history().unwrap(), ModelUpdate::EntireHistory);
    fixture.assert_equals_detect(&patched, &fixture.export_events());
}

#[test]
fn stores_outage_for_silent_source() {
    let fixture = ServiceFixture::new(OFFICE_MODEL, |settings| settings.silence_timeout = HOUR);
    fixture.ingest_from("east", &format_event_line(0, "web", "alert", ""));
    fixture.ingest_from("west", &format_event_line(0, "pc", "alert", ""));
    let collect_outages = |seconds| {
        fixture.set_clock(seconds);
        // Outages are stored after one pass, and applied in the next.
        (0..3).for_each(|_| _ = fixture.get_probabilities());
        fixture.assert_equals_detect(OFFICE_MODEL, &fixture.export_events());
        let entries = fixture.service.list_entries(None, EventOrigin::Sensors, 99).unwrap().into_iter();
        entries
            .filter(|entry| entry.row["event"] == "outage")
            .map(|entry| entry.row["node"].clone())
            .collect::<Vec<_>>()
    };
    assert!(collect_outages(3000).is_empty());
    fixture.ingest_from("west", "");
    assert_eq!(collect_outages(3700), ["web"]);
    assert_eq!(collect_outages(7000), ["", "", "web"]);
    fixture.ingest_from("west", "");
    assert_eq!(
        fixture.service.list_sources().unwrap().iter().map(|source| source.is_silent).collect::<Vec<_>>(),
        [true, false]
    );
    fixture.service.remove_source("east").unwrap();
    assert_eq!(collect_outages(8000).len(), 3);
}
