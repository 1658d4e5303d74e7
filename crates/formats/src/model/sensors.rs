//! The `sensors` and `ignore` sections.

use std::net::IpAddr;

use bagwatch_engine::model::{Endpoint, IgnoreRule, Sensor, SensorCoverage, SourcePattern};
use bagwatch_engine::time::Micros;
use bagwatch_ingest::text::error::quote_text;
use bagwatch_ingest::text::times::TimeReader;
use ipnet::IpNet;

use super::error::{ErrorPath, ValidationError, convert_items, find_first_duplicate};
use super::file::{IgnoreEntry, SensorEntry};
use super::scope::Scope;
use super::values::{self, Text};

const MAX_SENSORS: usize = 10_000;

pub(super) fn read_sensors(entries: Vec<SensorEntry>, scope: &Scope) -> Result<Vec<Sensor>, ValidationError> {
    if entries.len() > MAX_SENSORS {
        let help = "let sensors with the same rates share one entry, which `watches` all their nodes";
        let message = format!("`sensors` has {} entries, and the limit is {MAX_SENSORS}", entries.len());
        return Err(ValidationError::new(message, help).with_path(MAX_SENSORS));
    }
    if let Some((index, id)) = find_first_duplicate(entries.iter().map(|entry| &*entry.id)) {
        return Err(ValidationError::duplicate("sensor", id).with_path("id").with_path(index));
    }
    convert_items(entries, |entry| {
        if &*entry.id == Sensor::GRADED {
            let help = "choose another id; the built-in sensor is set up in the model's `graded` section";
            return Err(ValidationError::new("`graded` is the id of a built-in sensor", help).with_path("id"));
        }
        Ok(Sensor {
            id: entry.id.into_name().with_path("id")?,
            false_alarm: entry.false_alarm.to_probability("false_alarm").with_path("false_alarm")?,
            miss: entry.miss.to_probability("miss").with_path("miss")?,
            entry_miss: values::validate_probability(entry.entry_miss, "entry_miss")?,
            coverage: scope.resolve_watches(entry.watches, SensorCoverage::Only(Vec::new())).with_path("watches")?,
        })
    })
}

pub(super) fn read_ignore_rules(entries: Vec<IgnoreEntry>, scope: &Scope) -> Result<Vec<IgnoreRule>, ValidationError> {
    convert_items(entries, |entry| {
        let resolve_node =
            |name: Text| find_endpoint_by_alias(&name, scope).map_or_else(|| scope.resolve_endpoint(&name), Ok);
        let rule = IgnoreRule {
            source: entry.source.map(|name| parse_source_pattern(name, scope)).transpose().with_path("source")?,
            node: entry.node.map(resolve_node).transpose().with_path("node")?,
            rule: entry.rule.map(Text::into_trimmed_name).transpose().with_path("rule")?,
            since: entry.since.map(parse_timestamp).transpose().with_path("since")?,
            until: entry.until.map(parse_timestamp).transpose().with_path("until")?,
        };
        if rule == IgnoreRule::default() {
            let help = "give at least one of `source`, `node`, `rule`, `since` and `until`";
            return Err(ValidationError::new("this entry would ignore every alert", help));
        }
        if rule.since.zip(rule.until).is_some_and(|(since, until)| until <= since) {
            let help = "`until` is the first instant that no longer matches; for one whole day, give the next day";
            return Err(ValidationError::new("`until` must be later than `since`", help).with_path("until"));
        }
        Ok(rule)
    })
}

/// A group, or a node under any name that a log could use for it.
fn find_endpoint_by_alias(name: &str, scope: &Scope) -> Option<Endpoint> {
    scope.find_endpoint(name).or_else(|| scope.names.find_by_any_name(name).map(Endpoint::Node))
}

fn parse_source_pattern(name: Text, scope: &Scope) -> Result<SourcePattern, ValidationError> {
    if let Some(endpoint) = scope.find_endpoint(&name) {
        return Ok(SourcePattern::Endpoint(endpoint));
    }
    let address = |text: &str| text.trim().parse::<IpAddr>().map(|address| address.to_canonical());
    if let Some(network) = name.trim().parse::<IpNet>().ok().or(address(&name).ok().map(IpNet::from)) {
        return Ok(SourcePattern::Network(network));
    }
    if let Some(endpoint) = find_endpoint_by_alias(&name, scope) {
        return Ok(SourcePattern::Endpoint(endpoint));
    }
    let is_numeric = name.contains('.') && name.chars().all(|c| c.is_ascii_digit() || "./-, x".contains(c));
    if is_numeric || name.contains('*') || name.split_once('/').is_some_and(|(start, _)| address(start).is_ok()) {
        let help = "write one address, such as `10.0.9.9`, or a CIDR range, such as `10.0.9.0/24`";
        return Err(ValidationError::new(format!("{} is not an address or a range", quote_text(&name)), help));
    }
    name.into_trimmed_name().map(SourcePattern::Name)
}

fn parse_timestamp(text: Text) -> Result<Micros, ValidationError> {
    TimeReader::default().read(text.trim()).map_err(|error| {
        ValidationError::new(format!("{} {}", quote_text(&text), error.message()), "write it as `2025-03-01T08:00:00Z`")
    })
}
