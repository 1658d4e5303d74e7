//! Suricata's EVE log.

use std::sync::LazyLock;

use bagwatch_engine::model::TrafficEnd;
use memchr::memmem::Finder;

use super::signatures::{Signature, is_likely_reply, parse_priority};
use crate::alert::{DecodedLine, Traffic};
use crate::decoder::Decoder;
use crate::json::{Field, FieldExtractor, INVALID_JSON_REASON};

pub(super) struct EveDecoder;

const FIELD_PATHS: [&str; 17] = [
    "timestamp",
    "@timestamp",
    "event_type",
    "src_ip",
    "src_port",
    "dest_ip",
    "dest_port",
    "proto",
    "direction",
    "alert.signature",
    "alert.gid",
    "alert.signature_id",
    "alert.category",
    "alert.severity",
    "alert.action",
    "alert.target.ip",
    "verdict.action",
];

static FIELD_EXTRACTOR: LazyLock<FieldExtractor> = LazyLock::new(|| FieldExtractor::new(FIELD_PATHS));
static MARKER_EXTRACTOR: LazyLock<FieldExtractor> =
    LazyLock::new(|| FieldExtractor::new(["event_type", "alert.signature", "flow_id", "stats", "engine"]));
static SUBSTRING_FINDERS: LazyLock<[Finder; 2]> = LazyLock::new(|| ["\"event_type\":\"", "\"alert\""].map(Finder::new));

impl Decoder for EveDecoder {
    fn tool_name(&self) -> Option<&str> {
        Some("Suricata EVE")
    }

    fn matches_line(&self, line: &str) -> bool {
        let markers = MARKER_EXTRACTOR.extract_fields::<5>(line).map(|markers| markers.map(Field::is_present));
        markers.is_some_and(|[event_type, signature, others @ ..]| signature || event_type && others.contains(&true))
    }

    fn decode_line<'a>(&self, line: &'a str) -> DecodedLine<'a> {
        if is_non_alert_record(line.as_bytes()) {
            return DecodedLine::NonAlert;
        }
        FIELD_EXTRACTOR.extract_fields(line).map_or(DecodedLine::Malformed(INVALID_JSON_REASON), decode_fields)
    }
}

/// Most lines are flows and lookups. One with one `event_type`, no `"alert"` and balanced braces is not parsed.
fn is_non_alert_record(line: &[u8]) -> bool {
    let [event_type, alert] = &*SUBSTRING_FINDERS;
    let Some(offset) = event_type.find(line) else { return false };
    line.starts_with(b"{")
        && line.ends_with(b"}")
        && alert.find(line).is_none()
        && event_type.find(&line[offset + 1..]).is_none()
        && line.iter().map(|&byte| i32::from(byte == b'{') - i32::from(byte == b'}')).sum::<i32>() == 0
}

/// The record that Wazuh has put under `data`.
pub(super) fn decode_forwarded(line: &str) -> Option<DecodedLine<'_>> {
    static FORWARDED_EXTRACTOR: LazyLock<FieldExtractor> = LazyLock::new(|| {
        FieldExtractor::new(FIELD_PATHS.map(|path| format!("data.{path}")).iter().map(String::as_str))
    });
    FORWARDED_EXTRACTOR.extract_fields(line).map(decode_fields)
}

fn decode_fields(fields: [Field; FIELD_PATHS.len()]) -> DecodedLine {
    let [time, indexed_time, event_type, source, source_port, destination, destination_port, rest @ ..] = fields;
    let [protocol, direction, message, generator, id, class, priority, action, target, verdict] = rest;
    match (&*event_type.to_text(), message.or(id).is_present()) {
        (kind, true) if kind.is_empty() || kind.eq_ignore_ascii_case("alert") => {}
        ("alert", false) => return DecodedLine::Malformed("an alert with no rule"),
        ("", false) => return DecodedLine::Malformed("not an EVE record"),
        _ => return DecodedLine::NonAlert,
    }
    let is_reply = match &*direction.to_text() {
        "" => {
            !protocol.to_text().contains("ICMP") && is_likely_reply(&source_port.to_text(), &destination_port.to_text())
        }
        direction => direction == "to_client",
    };
    let (source, destination, target) = (source.to_text(), destination.to_text(), target.to_text());
    let victim = [(&destination, TrafficEnd::Destination), (&source, TrafficEnd::Source)]
        .into_iter()
        .find_map(|(address, endpoint)| (!target.is_empty() && *address == target).then_some(endpoint));
    let signature = Signature {
        message: message.to_text(),
        generator: generator.to_text(),
        id: id.to_text(),
        class: class.to_text(),
        severity: parse_priority(&priority.to_text()),
        // Another rule may have dropped the packet.
        is_blocked: action.to_text() == "blocked" || verdict.to_text() == "drop",
    };
    let traffic = Traffic { source, destination, is_reply, victim };
    DecodedLine::Alert(signature.into_alert(time.or(indexed_time).to_text(), traffic))
}
