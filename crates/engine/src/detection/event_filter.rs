//! Removes dismissed alerts, ignored alerts and events after the last step.

use foldhash::HashMap;

use super::Run;
use crate::events::{Alert, AlertSource, Event, EventKind, EventLog, RuleName, TimeBase};
use crate::model::{IgnoreRule, Model, NodeIndex, SensorCoverage, SourcePattern};
use crate::time::Micros;
use crate::units::format_count;

/// The number of events removed from a timeline, by reason.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExcludedEventCounts {
    /// Events after the last step of their run.
    pub after_end: u64,
    /// Alerts covered by a `dismiss` event.
    pub dismissed: u64,
    /// The alerts matched by each of the model's `ignore` rules.
    pub ignored: Vec<u64>,
}

impl ExcludedEventCounts {
    /// One warning for each reason that applies.
    pub fn format_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.after_end > 0 {
            warnings.push(format!("left out {} after the last step", format_count(self.after_end, "row")));
        }
        if self.dismissed > 0 {
            warnings.push(format!("left out {}", format_count(self.dismissed, "dismissed alert")));
        }
        for (rule_number, &alert_count) in (1..).zip(&self.ignored) {
            warnings.push(format!("`ignore` rule {rule_number} left out {}", format_count(alert_count, "alert")));
        }
        warnings
    }
}

/// An `ignore` rule resolved to masks over the log's nodes, rules and sources.
struct IgnoreRuleMatcher<'a> {
    rule: &'a IgnoreRule,
    node_mask: Option<Vec<bool>>,
    rule_mask: Option<Vec<bool>>,
    source_mask: Option<Vec<bool>>,
}

impl<'a> IgnoreRuleMatcher<'a> {
    fn new(model: &Model, log: &EventLog, rule: &'a IgnoreRule) -> Self {
        let build_source_mask = |source_pattern: &SourcePattern| {
            log.sources.iter().map(|AlertSource { name, node }| source_pattern.matches(model, name, *node)).collect()
        };
        let build_rule_mask =
            |rule_name| log.rules.iter().map(|name| RuleName(name).aliases().contains(&rule_name)).collect();
        Self {
            rule,
            node_mask: rule.node.map(|endpoint| SensorCoverage::Only(vec![endpoint]).to_mask(model)),
            rule_mask: rule.rule.as_deref().map(build_rule_mask),
            source_mask: rule.source.as_ref().map(build_source_mask),
        }
    }

    fn matches(&self, alert: &Alert, time: Option<Micros>) -> bool {
        let matches_mask = |mask: &Option<Vec<bool>>, index: Option<u32>| {
            mask.as_ref().is_none_or(|mask| index.is_some_and(|index| mask[index as usize]))
        };
        matches_mask(&self.node_mask, Some(alert.node))
            && matches_mask(&self.rule_mask, alert.rule)
            && matches_mask(&self.source_mask, alert.source)
            && self.rule.since.is_none_or(|since| time.is_some_and(|time| time >= since))
            && self.rule.until.is_none_or(|until| time.is_some_and(|time| time < until))
    }
}

/// For each run, node and rule, the closed intervals that were dismissed: disjoint and in order.
struct DismissedIntervals<'a>(HashMap<(u32, NodeIndex, Option<&'a str>), Intervals>);
type Intervals = Vec<(Micros, Micros)>;

impl<'a> DismissedIntervals<'a> {
    fn new<'e>(sorted_events: impl Iterator<Item = &'e Event>, rules: &'a [String]) -> Self {
        let mut intervals_by_key = HashMap::<_, Intervals>::default();
        for event in sorted_events {
            if let EventKind::Dismiss { node, rule, mut since } = event.kind {
                let rule = rule.map(|rule| rules[rule as usize].as_str());
                let intervals = intervals_by_key.entry((event.run, node, rule)).or_default();
                while let Some((start, _)) = intervals.pop_if(|&mut (_, end)| end >= since) {
                    since = since.min(start);
                }
                intervals.push((since, event.timestamp));
            }
        }
        Self(intervals_by_key)
    }

    fn contains_alert(&self, event: &Event, alert: &Alert, rules: &'a [String]) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let aliases = alert.rule.into_iter().flat_map(|rule| RuleName(&rules[rule as usize]).aliases());
        aliases.map(Some).chain([None]).filter_map(|rule| self.0.get(&(event.run, alert.node, rule))).any(|intervals| {
            let next = intervals.partition_point(|&(_, end)| end < event.timestamp);
            intervals.get(next).is_some_and(|&(start, _)| start <= event.timestamp)
        })
    }
}

pub(super) fn remove_excluded_events(model: &Model, log: &mut EventLog, runs: &[Run]) -> ExcludedEventCounts {
    let is_before_end = |event: &Event| {
        let run = &runs[event.run as usize];
        event.timestamp < run.grid.first_timestamp_after(run.step_count)
    };
    let dismissals = DismissedIntervals::new(log.events.iter().filter(|event| is_before_end(event)), &log.rules);
    let matchers: Vec<_> = model.ignore.iter().map(|rule| IgnoreRuleMatcher::new(model, log, rule)).collect();
    let has_timestamps = log.time_base == TimeBase::Time;
    let mut counts = ExcludedEventCounts { ignored: vec![0; matchers.len()], ..ExcludedEventCounts::default() };
    log.events.retain(|event| {
        let time = has_timestamps.then_some(event.timestamp);
        let counter = match &event.kind {
            _ if !is_before_end(event) => &mut counts.after_end,
            EventKind::Alert(alert) => match matchers.iter().position(|matcher| matcher.matches(alert, time)) {
                Some(rule) => &mut counts.ignored[rule],
                None if dismissals.contains_alert(event, alert, &log.rules) => &mut counts.dismissed,
                None => return true,
            },
            _ => return true,
        };
        *counter += if let EventKind::Alert(alert) = event.kind { alert.count() } else { 1 };
        false
    });
    counts
}
