//! Flags persist until an analyst acts, and each threshold crossing is queued once.

use bagwatch_server::{ErrorKind, EventOrigin, Verdict};

use crate::{OFFICE_MODEL, ServiceFixture, format_event_line};

fn ingest_alerts(fixture: &ServiceFixture, node: &str, start_seconds: i64) {
    fixture.set_clock(start_seconds + 900);
    fixture.ingest_lines(
        &(0..4).map(|step| format_event_line(start_seconds + 300 * step, node, "alert", "")).collect::<String>(),
    );
}

#[test]
fn flag_persists_until_closed() {
    let mut fixture = ServiceFixture::new(OFFICE_MODEL, |_| {});
    ingest_alerts(&fixture, "pc", 0);
    assert_eq!(fixture.get_flagged_nodes(), ["pc"]);
    assert_eq!(fixture.service.close_flag("pc").unwrap_err().kind, ErrorKind::Conflict);
    fixture.set_clock(900_000);
    fixture.restart(OFFICE_MODEL);
    assert!(fixture.get_probabilities()[2] < 0.5 && fixture.get_flagged_nodes() == ["pc"]);
    fixture.service.close_flag("pc").unwrap();
    assert!(fixture.get_flagged_nodes().is_empty());
    ingest_alerts(&fixture, "pc", 900_000);
    assert_eq!(fixture.get_flagged_nodes(), ["pc"]);
}

#[test]
fn reimage_or_dismissal_closes_flag_until_withdrawn() {
    for (node, verdict) in [("db", Verdict::Reimage), ("web", Verdict::Dismiss)] {
        let fixture = ServiceFixture::new(OFFICE_MODEL, |_| {});
        ingest_alerts(&fixture, "web", 0);
        let before = fixture.get_probabilities();
        let id = fixture.service.record_verdict(node, verdict).unwrap();
        assert!(before[0] > 0.9 && fixture.get_probabilities()[0] < 0.06 && fixture.get_flagged_nodes().is_empty());
        assert_eq!(fixture.service.list_entries(Some(node), EventOrigin::People, 9).unwrap()[0].id, id.to_string());
        fixture.service.set_withdrawn(id.to_string().parse().unwrap(), true).unwrap();
        assert_eq!((fixture.get_probabilities(), fixture.get_flagged_nodes()), (before, vec!["web".into()]));
    }
}

#[test]
fn crossing_is_queued_once_and_retried() {
    let mut fixture = ServiceFixture::new(OFFICE_MODEL, |settings| {
        (settings.notify, settings.monitored) = (true, vec!["web".into()])
    });
    let count_pending = |fixture: &ServiceFixture| {
        fixture.service.wait_until_current().and_then(|_| fixture.service.count_pending_deliveries()).unwrap()
    };
    ingest_alerts(&fixture, "pc", 0);
    assert_eq!(count_pending(&fixture), 0);
    ingest_alerts(&fixture, "web", 0);
    assert_eq!(count_pending(&fixture), 1);
    fixture.restart(OFFICE_MODEL);
    ingest_alerts(&fixture, "web", 1200);
    assert_eq!(count_pending(&fixture), 1);

    let delivery = fixture.service.find_due_delivery().unwrap().unwrap();
    assert!(delivery.body.contains("\"node\":\"web\""));
    fixture.service.record_attempt(&delivery, false).unwrap();
    assert_eq!(fixture.service.find_due_delivery().unwrap(), None);
    fixture.set_clock(2102);
    assert_eq!(fixture.service.find_due_delivery().unwrap().map(|retried| retried.id), Some(delivery.id));
    fixture.service.record_attempt(&delivery, true).unwrap();

    fixture.service.record_verdict("web", Verdict::Reimage).unwrap();
    assert_eq!(count_pending(&fixture), 0);
    ingest_alerts(&fixture, "web", 3000);
    assert_eq!(count_pending(&fixture), 1);
}
