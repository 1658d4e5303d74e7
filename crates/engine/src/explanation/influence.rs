//! The effect of each range of evidence on a posterior, measured by ablation: filtering the log again without it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rayon::prelude::*;

use crate::detection::{DetectError, Filter, FilterScratch, Likelihood, NodeEvidence, Replay, Run, Timeline};
use crate::events::{Event, EventKind, Severity};
use crate::model::NodeIndex;

/// The number of candidates that are ablated, in order of heuristic score.
const MAX_CANDIDATES: usize = 24;
/// Observations at most this many steps apart belong to one candidate.
const MAX_BURST_GAP_STEPS: u64 = 12;
/// Smaller changes in the log-odds are not reported.
const MIN_LOG_ODDS_CHANGE: f64 = 0.02;

/// The type of evidence in an [`Influence`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InfluenceKind {
    /// Observations that favour a compromise.
    Alerts,
    /// A `confirmed` event.
    Confirmed,
    /// An explicit `clear` event.
    Clear,
    /// No alerts, or only routine ones.
    Quiet,
    /// A reimage of the node's host.
    Reimage,
}

/// The effect of one node's evidence of one kind, over a range of steps.
#[derive(Clone, Debug, PartialEq)]
pub struct Influence {
    /// The node that the evidence is about.
    pub node: NodeIndex,
    /// The type of the evidence.
    pub kind: InfluenceKind,
    /// The first to the last step of the evidence.
    pub steps: RangeInclusive<u64>,
    /// The probability of the explained node without this evidence.
    pub ablated_probability: f64,
    /// The log-odds of the explained node with this evidence, minus those without it.
    pub log_odds_change: f64,
    /// The alerts in `steps`. Empty unless `kind` is [`InfluenceKind::Alerts`].
    pub rule_counts: Vec<RuleCount>,
}

/// The alerts of one rule.
#[derive(Clone, Debug, PartialEq)]
pub struct RuleCount {
    /// An index into the log's rules; `None` for alerts without a rule.
    pub rule: Option<u32>,
    /// The highest severity among the alerts.
    pub severity: Option<Severity>,
    /// The number of alerts, including repeats.
    pub alert_count: u64,
}

pub(super) struct InfluenceCandidate {
    node: NodeIndex,
    kind: InfluenceKind,
    /// In increasing order.
    steps: Vec<u64>,
    score: f64,
}

/// The kind of the observation of `node` in a step with these `events`, and its likelihood ratio.
fn classify_observation(
    node: NodeIndex,
    likelihood: Likelihood,
    events: &[Event],
    has_clear: bool,
) -> Option<(InfluenceKind, f64)> {
    let compromise_ratio = likelihood.entry.max(likelihood.ongoing) / likelihood.clean;
    let clean_ratio = likelihood.clean / likelihood.ongoing;
    let is_confirmed = |event: &Event| event.kind == EventKind::Confirmed { node };
    let is_clear = |event: &Event| matches!(event.kind, EventKind::Clear { node: cleared, .. } if cleared == node);
    Some(match compromise_ratio {
        _ if likelihood == Likelihood::NEUTRAL => return None,
        _ if likelihood.clean == 0.0 && events.iter().any(is_confirmed) => (InfluenceKind::Confirmed, compromise_ratio),
        1.5.. => (InfluenceKind::Alerts, compromise_ratio),
        _ if has_clear && events.iter().any(is_clear) => (InfluenceKind::Clear, clean_ratio),
        _ => (InfluenceKind::Quiet, clean_ratio.max(1.01)),
    })
}

/// Groups the evidence up to `last_step` on the nodes in `relevance_by_node` into candidates, and keeps those with the
/// highest scores. Also returns the current probabilities at the end of the run.
pub(super) fn select_candidates(
    replay: &Replay,
    run: &Run,
    last_step: u64,
    relevance_by_node: &BTreeMap<NodeIndex, f64>,
    report_progress: &mut impl FnMut(),
) -> Result<(Vec<f64>, Vec<InfluenceCandidate>), DetectError> {
    let (mut open_candidates, mut candidates) = (BTreeMap::<_, InfluenceCandidate>::new(), Vec::new());
    let session = replay.start_session(run).advance(run.step_count, |step, detector, events| {
        report_progress();
        let has_clear = events.events.iter().any(|event| matches!(event.kind, EventKind::Clear { .. }));
        for (&node, &relevance) in relevance_by_node.iter().filter(|_| step <= last_step) {
            let NodeEvidence { survival_probability, likelihood } = detector.evidence()[node as usize];
            let observation = classify_observation(node, likelihood, events.events, has_clear);
            let reimage = (survival_probability < 1.0).then(|| (InfluenceKind::Reimage, 1.0 / survival_probability));
            for (kind, likelihood_ratio) in observation.into_iter().chain(reimage) {
                let create_candidate = || InfluenceCandidate { node, kind, steps: Vec::new(), score: 0.0 };
                let candidate = open_candidates.entry((node, kind)).or_insert_with(create_candidate);
                let is_after_gap = candidate.steps.last().is_some_and(|&last| step - last > MAX_BURST_GAP_STEPS);
                if kind != InfluenceKind::Quiet && is_after_gap {
                    candidates.push(std::mem::replace(candidate, create_candidate()));
                }
                candidate.steps.push(step);
                // Later evidence tends to have more effect. The cap keeps the score finite for conclusive evidence.
                let weight = relevance * (0.5 + 0.5 * step as f64 / last_step as f64);
                candidate.score = (candidate.score + weight * likelihood_ratio.ln().abs()).min(weight * 30.0);
            }
        }
    })?;
    candidates.extend(open_candidates.into_values());
    candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
    candidates.truncate(MAX_CANDIDATES);
    Ok((session.compute_current_estimate().probabilities, candidates))
}

/// Returns the filtered probability of `target` at `last_step`, and the influence of each significant candidate on it.
pub(super) fn measure_influences(
    replay: &Replay,
    run: &Run,
    (target, last_step): (NodeIndex, u64),
    candidates: Vec<InfluenceCandidate>,
    max_filter_count: usize,
    report_progress: &mut impl FnMut(),
) -> Result<(f64, Vec<Influence>), DetectError> {
    let (mut influences, mut filtered_probability) = (Vec::new(), 0.0);
    for batch in candidates.chunks(max_filter_count).chain(candidates.is_empty().then_some(&[][..])) {
        let mut session = replay.start_session(run);
        // Each ablated filter is forked at its candidate's first step, and dropped if later evidence is impossible.
        let mut filters: Vec<Option<Filter>> = vec![None; batch.len()];
        let mut scratches = vec![FilterScratch::default(); rayon::current_num_threads()];
        for step in 1..=last_step {
            for (filter, _) in filters.iter_mut().zip(batch).filter(|(_, candidate)| candidate.steps[0] == step) {
                *filter = Some(session.detector().filter().clone());
            }
            session = session.advance(step, |_, _, _| {})?;
            let evidence = session.detector().evidence();
            let mut active: Vec<_> = filters.iter_mut().zip(batch).filter(|(filter, _)| filter.is_some()).collect();
            let chunk_size = active.len().div_ceil(scratches.len()).max(1);
            active.par_chunks_mut(chunk_size).zip(&mut scratches).for_each(|(chunk, scratch)| {
                for (filter, candidate) in chunk {
                    let evidence = candidate.ablate_evidence(step, evidence);
                    filter.take_if(|filter| filter.step_with_scratch(scratch, &evidence).is_err());
                }
            });
            report_progress();
        }
        filtered_probability = session.detector().filter().probabilities()[target as usize];
        for (&InfluenceCandidate { node, kind, ref steps, .. }, filter) in batch.iter().zip(filters) {
            let Some(filter) = filter else { continue };
            let ablated_probability = filter.probabilities()[target as usize];
            let log_odds_change = log_odds(filtered_probability) - log_odds(ablated_probability);
            if log_odds_change.abs() >= MIN_LOG_ODDS_CHANGE {
                let steps = steps[0]..=steps[steps.len() - 1];
                let rule_counts = match kind {
                    InfluenceKind::Alerts => count_alerts_by_rule(replay.timeline, run, node, steps.clone()),
                    _ => Vec::new(),
                };
                influences.push(Influence { node, kind, steps, ablated_probability, log_odds_change, rule_counts });
            }
        }
    }
    influences.sort_by(|a, b| b.log_odds_change.abs().total_cmp(&a.log_odds_change.abs()));
    Ok((filtered_probability, influences))
}

impl InfluenceCandidate {
    fn ablate_evidence<'a>(&self, step: u64, evidence: &'a [NodeEvidence]) -> Cow<'a, [NodeEvidence]> {
        let mut evidence = Cow::Borrowed(evidence);
        if self.steps.binary_search(&step).is_ok() {
            match (self.kind, &mut evidence.to_mut()[self.node as usize]) {
                (InfluenceKind::Reimage, node_evidence) => node_evidence.survival_probability = 1.0,
                (_, node_evidence) => node_evidence.likelihood = Likelihood::NEUTRAL,
            }
        }
        evidence
    }
}

/// The odds are clamped to between 1e-12 and 1e12.
fn log_odds(probability: f64) -> f64 {
    let probability = probability.clamp(1e-12, 1.0 - 1e-12);
    (probability / (1.0 - probability)).ln()
}

/// Counts the alerts on or from `node` in `steps` by rule, sorted by decreasing severity and then count.
pub(super) fn count_alerts_by_rule(
    timeline: &Timeline,
    run: &Run,
    node: NodeIndex,
    steps: RangeInclusive<u64>,
) -> Vec<RuleCount> {
    let events = timeline.run_events(run);
    let find_step_start = |step| events.partition_point(|event| run.grid.timestamp_to_step(event.timestamp) < step);
    let mut counts = BTreeMap::new();
    for event in &events[find_step_start(*steps.start())..find_step_start(steps.end() + 1)] {
        if let EventKind::Alert(alert) = event.kind
            && (alert.node == node || timeline.log.get_source_node(&alert) == Some(node))
        {
            let rule = alert.rule;
            let count = counts.entry(rule).or_insert(RuleCount { rule, severity: None, alert_count: 0 });
            count.severity = count.severity.max(alert.severity);
            count.alert_count += alert.count();
        }
    }
    let mut counts: Vec<_> = counts.into_values().collect();
    counts.sort_by_key(|count| std::cmp::Reverse((count.severity, count.alert_count)));
    counts
}
