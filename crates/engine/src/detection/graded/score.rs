//! From a step's alerts to a level for each node that they concern.
//!
//! A rule's score is its surprisal `-ln(rate)`, capped at [`MAX_SURPRISAL`], minus [`BASELINE_SURPRISAL`], times a
//! weight. A node's level is that of the sum over its distinct rules, and at least [`MIN_SEVERE_LEVEL`] if a rule is
//! severe.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::alert::GradedAlert;
use super::history::{AlertRole, DecayParameters, FiringKey, GradedHistory, RuleBaseline};
use super::tables::Level;
use crate::events::{Category, RuleName, Severity};
use crate::model::{GradedSettings, LEVEL_COUNT, NodeIndex};

/// If one rule has more external sources than this on one node in one step, they count as one source. Probes are
/// not counted. Aggregation may therefore drop the names after the first `MAX_EXTERNAL_SOURCES + 1`.
pub(crate) const MAX_EXTERNAL_SOURCES: usize = 16;
/// The score at which each level after 0 begins.
const LEVEL_THRESHOLDS: [f64; LEVEL_COUNT - 1] = [1.0, 3.0, 6.0, 9.0, 12.5, 16.5, 20.5, 25.0];
/// A rule that fires in at least one step of 150 scores zero, however many such rules fire together.
const BASELINE_SURPRISAL: f64 = 5.0;
/// A new rule reaches this after three days, so levels mean the same from then on.
const MAX_SURPRISAL: f64 = 9.0;
/// The maximum that probes add to their target's score.
const MAX_PROBE_SURPRISAL: f64 = 2.0;
/// A rule that fires on this many nodes together is a sweep.
const MIN_SWEEP_NODES: usize = 3;
/// An alert without a rule represents many rules, and is unusual while it fires at less than this rate.
const MAX_UNNAMED_RULE_RATE: f64 = 0.015;

/// The minimum level of a node with a severe rule. With the default tables, a few steps at it flag the node.
const MIN_SEVERE_LEVEL: Level = 5;

/// The distinct ways in which each rule fired on each node.
pub(super) type Firings<'a> = BTreeMap<FiringKey<'a>, Vec<AlertVariant<'a>>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct AlertVariant<'a> {
    severity: Option<Severity>,
    category: Option<Category>,
    peer: Peer<'a>,
}

/// The other end of an alert.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Peer<'a> {
    None,
    Internal(NodeIndex),
    External(&'a str),
}

/// Drops duplicates, applies the model's overrides, and also attributes each internal attack to its source.
pub(super) fn group_firings<'a>(alerts: &[GradedAlert<'a>], settings: &GradedSettings) -> Firings<'a> {
    let mut firings = Firings::new();
    let mut unique_alerts = HashSet::default();
    for &GradedAlert { node, rule, severity, category, source, source_node } in alerts {
        let peer = match (source_node, source) {
            (Some(source), _) if source != node => Peer::Internal(source),
            (None, Some(name)) if !name.is_empty() => Peer::External(name),
            _ => Peer::None,
        };
        if !unique_alerts.insert((node, rule, AlertVariant { severity, category, peer })) {
            continue;
        }
        let (rule_override, rule) = (settings.find_override(rule), RuleName(rule).stable_id());
        let variant = AlertVariant {
            severity: rule_override.severity.or(severity),
            category: rule_override.category.or(category),
            peer,
        };
        // A node that is its own source attacked something that the model lacks.
        if source_node == Some(node) && variant.category.is_some() && variant.is_attack() {
            firings.entry(FiringKey { rule, role: AlertRole::Source, node }).or_default().push(variant);
            continue;
        }
        firings.entry(FiringKey { rule, role: AlertRole::Target, node }).or_default().push(variant);
        if let Peer::Internal(source) = peer
            && variant.is_attack()
        {
            let outbound = AlertVariant { peer: Peer::Internal(node), ..variant };
            firings.entry(FiringKey { rule, role: AlertRole::Source, node: source }).or_default().push(outbound);
        }
    }
    for variants in firings.values_mut().filter(|variants| variants.len() > MAX_EXTERNAL_SOURCES) {
        merge_external_sources(variants);
    }
    firings
}

/// Makes the score independent of the source names that aggregation drops.
fn merge_external_sources(variants: &mut [AlertVariant]) {
    let is_external = |variant: &AlertVariant| matches!(variant.peer, Peer::External(_)) && !variant.is_probe();
    let external_sources: HashSet<_> =
        variants.iter().copied().filter(is_external).map(|variant| variant.peer).collect();
    if external_sources.len() > MAX_EXTERNAL_SOURCES {
        let external_variants = variants.iter_mut().filter(|variant| is_external(variant));
        external_variants.for_each(|variant| variant.peer = Peer::External(""));
    }
}

pub(super) fn compute_levels(
    firings: &Firings,
    history: &GradedHistory,
    decay: DecayParameters,
) -> impl Iterator<Item = (NodeIndex, Level)> {
    let mut scores = BTreeMap::<NodeIndex, NodeScore>::new();
    for (&key, variants) in firings {
        let firing = Firing { key, variants, baseline: history.compute_baseline(key, decay), decay };
        let score = scores.entry(key.node).or_default();
        match key.role {
            AlertRole::Target => firing.score_target(score),
            AlertRole::Source => firing.score_source(score),
        }
    }
    scores.into_iter().map(|(node, score)| (node, score.compute_level()))
}

/// Whether the score of such an alert depends on which external source raised it. That of a probe does not.
pub(crate) fn distinguishes_external_sources(severity: Option<Severity>, category: Option<Category>) -> bool {
    !AlertVariant { severity, category, peer: Peer::External("") }.is_probe()
}

impl AlertVariant<'_> {
    fn has_severity_at_most(self, severity: Severity) -> bool {
        self.severity.is_some_and(|actual| actual <= severity)
    }

    /// Whether the alert is evidence about its source. Logins and other low-severity events are not.
    fn is_attack(self) -> bool {
        match self.category {
            Some(category) => category != Category::Compromise,
            None => !self.has_severity_at_most(Severity::Low),
        }
    }

    /// Without a category, a remote alert of at most medium severity counts as a probe.
    fn is_probe(self) -> bool {
        match self.category {
            Some(category) => category == Category::Reconnaissance,
            None => self.peer != Peer::None && self.has_severity_at_most(Severity::Medium),
        }
    }
}

/// A score in millionths. Integer addition is associative, so the order of names cannot change a level.
type FixedPointScore = u64;

fn to_fixed_point(surprisal: f64) -> FixedPointScore {
    (surprisal * 1e6) as FixedPointScore
}

/// One node's evidence in one step.
#[derive(Default)]
struct NodeScore<'a> {
    local_score: FixedPointScore,
    probe_score: FixedPointScore,
    /// Unrelated external sources do not add up to a compromise, so only the maximum counts.
    external_source_scores: HashMap<&'a str, FixedPointScore>,
    has_severe_alert: bool,
}

impl NodeScore<'_> {
    fn compute_level(&self) -> Level {
        let external_score = self.external_source_scores.values().max().unwrap_or(&0);
        let total = self.local_score + external_score + self.probe_score.min(to_fixed_point(MAX_PROBE_SURPRISAL));
        let level = LEVEL_THRESHOLDS.partition_point(|&threshold| to_fixed_point(threshold) <= total);
        if self.has_severe_alert { level.max(MIN_SEVERE_LEVEL) } else { level }
    }
}

/// One rule on one node in one step.
struct Firing<'a, 'b> {
    key: FiringKey<'a>,
    variants: &'b [AlertVariant<'a>],
    baseline: RuleBaseline,
    decay: DecayParameters,
}

impl<'a> Firing<'a, '_> {
    /// The weight of the surprisal, and the number of silent ticks that are assumed before the log begins.
    fn compute_weight_and_prior(&self, variant: AlertVariant) -> (f64, f64) {
        const DAY_PRIOR_TICKS: f64 = 300.0;
        let (weight, prior_ticks) = match variant.severity {
            Some(Severity::Info) => (0.25, 1.0),
            Some(Severity::Low) => (0.5, 10.0),
            Some(Severity::Medium) => (1.0, 20.0),
            Some(Severity::High | Severity::Critical) => (1.25, DAY_PRIOR_TICKS),
            None if variant.category.is_some() || self.key.rule.is_empty() => (1.0, 20.0),
            // Rarity is the only signal, and every rule is rare until a whole day has been observed.
            None => return (0.5 + 0.5 * self.baseline.compute_day_coverage(), 1.0),
        };
        // An internal attack, or an alert that represents all rules, weighs more than one ordinary rule.
        if self.key.role == AlertRole::Source || self.key.rule.is_empty() {
            (2.0 * weight, DAY_PRIOR_TICKS)
        } else {
            (weight, prior_ticks)
        }
    }

    fn compute_surprisal(&self, variant: AlertVariant) -> f64 {
        let (weight, prior_ticks) = self.compute_weight_and_prior(variant);
        // A rule that fires in every step is routine, even if steps are longer than half a day.
        let baseline_surprisal = BASELINE_SURPRISAL.max(self.decay.ticks_per_step.ln() + 1.0);
        weight * ((-self.baseline.compute_rate(prior_ticks).ln()).min(MAX_SURPRISAL) - baseline_surprisal).max(0.0)
    }

    fn score_target(&self, score: &mut NodeScore<'a>) {
        // Nodes on which a rule fires together share its surprisal: a scan or an update is one event.
        let node_count = if self.key.rule.is_empty() { 1 } else { self.baseline.coincident_node_count };
        let (mut local_score, mut probe_score) = (0, 0);
        let mut external_scores = HashMap::<&str, FixedPointScore>::default();
        for &variant in self.variants {
            let max_score = match variant.peer {
                _ if variant.is_probe() => &mut probe_score,
                Peer::External(source) => external_scores.entry(source).or_default(),
                _ => &mut local_score,
            };
            *max_score = to_fixed_point(self.compute_surprisal(variant) / node_count as f64).max(*max_score);
            score.has_severe_alert |= self.is_severe_for_target(variant);
        }
        // The rule counts once, however many sources triggered it.
        score.local_score += local_score;
        score.probe_score += probe_score
            .saturating_sub(external_scores.values().fold(local_score, |maximum, &other| maximum.max(other)));
        for (source, surprisal) in external_scores {
            *score.external_source_scores.entry(source).or_default() += surprisal.saturating_sub(local_score);
        }
    }

    fn is_severe_for_target(&self, variant: AlertVariant) -> bool {
        if variant.category == Some(Category::Compromise) && !variant.has_severity_at_most(Severity::Low) {
            return true;
        }
        let is_sweep =
            matches!(variant.peer, Peer::Internal(_)) && self.baseline.coincident_node_count >= MIN_SWEEP_NODES;
        match variant.severity {
            _ if variant.is_probe() || is_sweep => false,
            // Any server on the internet is attacked from outside all day.
            Some(Severity::High) if matches!(variant.peer, Peer::External(_)) => false,
            None if self.key.rule.is_empty() => {
                self.baseline.is_persistent
                    && self.baseline.compute_rate(self.compute_weight_and_prior(variant).1) < MAX_UNNAMED_RULE_RATE
            }
            _ => self.is_severe(variant),
        }
    }

    fn is_severe(&self, variant: AlertVariant) -> bool {
        variant.severity >= Some(if self.baseline.is_persistent { Severity::High } else { Severity::Critical })
    }

    fn score_source(&self, score: &mut NodeScore) {
        let targets: HashSet<_> = self.variants.iter().map(|variant| variant.peer).collect();
        let fan_out_factor = 1.0 + (targets.len() as f64).ln();
        let surprisals =
            self.variants.iter().map(|&variant| to_fixed_point(self.compute_surprisal(variant) * fan_out_factor));
        score.local_score += surprisals.max().unwrap_or(0);
        score.has_severe_alert |= self.variants.iter().any(|&variant| self.is_severe(variant));
    }
}
