//! Wazuh's alerts.json, and exports from its indexer.

use std::net::IpAddr;
use std::sync::LazyLock;

use bagwatch_engine::events::{Category, Severity};

use super::{fast_log, suricata};
use crate::alert::{AlertSubject, DecodedAlert, DecodedLine, Text, Traffic};
use crate::decoder::Decoder;
use crate::json::{Field, FieldExtractor, INVALID_JSON_REASON};
use crate::record::Record;

pub(super) struct WazuhDecoder;

const FIELD_PATHS: [&str; 15] = [
    "timestamp",
    "@timestamp",
    "rule.level",
    "rule.id",
    "rule.description",
    "rule.groups",
    "data.alert.signature",
    "data.srcip",
    "data.win.eventdata.ipAddress",
    "full_log",
    "agent.id",
    "agent.name",
    "agent.ip",
    "predecoder.hostname",
    "location",
];
const MANAGER_AGENT_ID: &str = "000";

static FIELD_EXTRACTOR: LazyLock<FieldExtractor> = LazyLock::new(|| FieldExtractor::new(FIELD_PATHS));

impl Decoder for WazuhDecoder {
    fn tool_name(&self) -> Option<&str> {
        Some("Wazuh")
    }

    fn matches_line(&self, line: &str) -> bool {
        let fields = FIELD_EXTRACTOR.extract_fields::<{ FIELD_PATHS.len() }>(line);
        fields.is_some_and(|[_, _, level, id, ..]| level.to_text().parse::<u8>().is_ok() && id.is_present())
    }

    fn decode_line<'a>(&self, line: &'a str) -> DecodedLine<'a> {
        let Some(fields) = FIELD_EXTRACTOR.extract_fields::<{ FIELD_PATHS.len() }>(line) else {
            return DecodedLine::Malformed(INVALID_JSON_REASON);
        };
        let [time, indexed_time, level, id, description, groups, rest @ ..] = fields;
        let [signature, remote, windows_remote, full_log, machine_fields @ ..] = rest;
        let (time, groups) = (time.or(indexed_time).to_text(), groups.iter_texts().collect::<Vec<_>>());
        let has_any_group = |expected_groups: &[&str]| groups.iter().any(|group| expected_groups.contains(&&**group));
        let Ok(level) = level.to_text().parse::<u8>() else {
            // archives.json also holds the events that no rule matched.
            return if machine_fields[0].is_present() {
                DecodedLine::NonAlert
            } else {
                DecodedLine::Malformed("not a Wazuh alert")
            };
        };
        // The agent that forwards a network sensor's alert is neither of its endpoints.
        if signature.is_present()
            && let Some(DecodedLine::Alert(alert)) = suricata::decode_forwarded(line)
        {
            return DecodedLine::Alert(DecodedAlert { time, ..alert });
        }
        if has_any_group(&["ids"])
            && let Some(alert) = fast_log::parse_alert(&full_log.to_text())
            && let AlertSubject::Traffic(traffic) = alert.subject
        {
            let copy_text = |text: &Text| Text::Owned(str::to_owned(text));
            let (source, destination) = (copy_text(&traffic.source), copy_text(&traffic.destination));
            let traffic = Traffic { source, destination, is_reply: traffic.is_reply, victim: traffic.victim };
            let (record, rule_number) = (alert.record.map_text(copy_text), copy_text(&alert.rule_number));
            return DecodedLine::Alert(DecodedAlert::new(record, time, rule_number, AlertSubject::Traffic(traffic)));
        }
        if has_any_group(&["vulnerability-detector", "sca", "oscap", "ciscat"]) {
            return DecodedLine::ComplianceFinding;
        }
        let category = match level {
            // Every HTTP 404 is in the group `attack`, at level 5.
            ..6 => None,
            _ if has_any_group(&["recon", "web_scan"]) => Some(Category::Reconnaissance),
            _ if has_any_group(&["attack", "attacks", "exploit_attempt", "sql_injection"]) => Some(Category::Exploit),
            _ => None,
        };
        let severity = Some(convert_level_to_severity(level));
        let record = Record { rule: description.to_text(), severity, category, ..Record::default() };
        let subject = build_subject(machine_fields, remote.or(windows_remote).to_text());
        DecodedLine::Alert(DecodedAlert::new(record, time, id.to_text(), subject))
    }
}

fn convert_level_to_severity(level: u8) -> Severity {
    match level {
        ..=3 => Severity::Info,
        4..=6 => Severity::Low,
        7..=11 => Severity::Medium,
        12..=14 => Severity::High,
        15.. => Severity::Critical,
    }
}

fn build_subject<'a>(machine_fields: [Field<'a>; 5], remote: Text<'a>) -> AlertSubject<'a> {
    let [id, name, address, logged_name, location] = machine_fields.map(Field::to_text);
    let (names, agent) = if location.parse::<IpAddr>().is_ok() {
        // Syslog that was sent to the manager has its sender's address as its location.
        (vec![logged_name, location.clone()], location)
    } else if id == MANAGER_AGENT_ID && !logged_name.is_empty() {
        (vec![logged_name.clone(), name], logged_name)
    } else {
        (vec![name, address], id)
    };
    let names = names.into_iter().filter(|name| !name.is_empty() && name != "any").collect();
    AlertSubject::Machine { names, agent, remote }
}
