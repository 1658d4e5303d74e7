//! Locking, insertion and queries.

use bagwatch_server::{ErrorKind, EventOrigin, Service};
use rusqlite::Connection;

use crate::{OFFICE_MODEL, ServiceFixture, format_event_line, parse_model};

#[test]
fn rejects_locked_directory_and_newer_schema() {
    let fixture = ServiceFixture::new(OFFICE_MODEL, |_| {});
    let open_error = || Service::open(parse_model(OFFICE_MODEL), false, fixture.settings.clone()).err().unwrap();
    assert!(open_error().message.contains("another bagwatch"));
    fixture.service.stop();
    Connection::open(fixture.settings.data_directory.join("bagwatch.db"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    assert!(open_error().message.contains("newer bagwatch") && open_error().kind == ErrorKind::Conflict);
}

#[test]
fn batches_of_any_length_store_each_event_once() {
    let fixture = ServiceFixture::new(OFFICE_MODEL, |_| {});
    fixture.set_clock(50_000);
    let mut stored_times = std::collections::BTreeSet::new();
    for (length, stride) in [(1, 1), (49, 7), (50, 7), (51, 7), (100, 3), (149, 250), (500, 1), (120, 1)] {
        let times: Vec<i64> = (0..length).rev().map(|row| 100 * (row * stride % 500)).collect();
        let new_count = times.iter().filter(|&&timestamp| stored_times.insert(timestamp)).count();
        let result = fixture.ingest_lines(
            &times.iter().map(|&timestamp| format_event_line(timestamp, "web", "alert", "")).collect::<String>(),
        );
        assert_eq!((result.stored_count, result.duplicate_count), (new_count, times.len() - new_count));
        assert_eq!(fixture.export_events().lines().count(), stored_times.len());
        fixture.assert_equals_detect(
            OFFICE_MODEL,
            &stored_times.iter().map(|&timestamp| format_event_line(timestamp, "web", "alert", "")).collect::<String>(),
        );
    }
}

#[test]
fn alert_search_respects_search_limit() {
    let fixture = ServiceFixture::new(OFFICE_MODEL, |_| {});
    fixture.ingest_lines("step,node\n1,pc\n2,pc\n3,web\n4,web\n5,pc\n");
    let all_entries = fixture.service.list_entries(Some("pc"), EventOrigin::Sensors, 9).unwrap();
    assert_eq!(all_entries.iter().map(|entry| &entry.row["step"]).collect::<Vec<_>>(), [5, 2, 1]);
    for (search_limit, expected_count, has_earlier) in [(3, 1, true), (4, 2, true), (5, 3, false)] {
        assert_eq!(
            fixture.service.list_recent_alerts("pc", 9, search_limit).unwrap(),
            (all_entries[..expected_count].to_vec(), has_earlier)
        );
    }
}

/// A dump of a compacted store of schema 1, whose checkpoint is in a format that no version reads.
#[test]
fn opens_schema_1_dump_without_rule_history() {
    let mut fixture = ServiceFixture::new(OFFICE_MODEL, |_| {});
    fixture.service.stop();
    fixture.settings.data_directory.push("old");
    std::fs::create_dir(&fixture.settings.data_directory).unwrap();
    Connection::open(fixture.settings.data_directory.join("bagwatch.db"))
        .unwrap()
        .execute_batch(include_str!("store_1.sql"))
        .unwrap();
    fixture.set_clock(9000);
    fixture.restart(OFFICE_MODEL);
    let retained_line = format_event_line(8000, "pc", "alert", ",\"rule\":\"r\",\"severity\":\"low\"");
    assert_eq!((fixture.ingest_lines(&retained_line).duplicate_count, fixture.export_events().lines().count()), (1, 1));
    assert_eq!(
        (fixture.service.wait_until_current().unwrap().step, fixture.get_flagged_nodes()),
        (31, vec!["web".to_owned()])
    );
    assert!(fixture.get_probabilities()[0] > 0.999);
}
