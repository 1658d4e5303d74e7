//! Exponentially decayed counts of how often each rule fires on each node.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::node_map::NodeMap;
use crate::model::NodeIndex;
use crate::time::{DAY, HOUR, MINUTE, Micros};

/// Rates and level tables are stated per tick, so that they mean the same at any step length.
const TICK: Micros = 5 * MINUTE;
const TICKS_PER_DAY: f64 = (DAY / TICK) as f64;
/// The age at which a firing's weight has decayed to 1/e.
const DECAY_TIME_CONSTANT: Micros = 30 * DAY;
/// The cap on a rate's denominator, so that a weekly job accumulates a routine rate.
const MAX_EXPOSURE: Micros = 4 * DAY;
/// The longest that a suspect node's rates are frozen. Without a limit, a false flag would sustain itself.
const MAX_FREEZE_DURATION: Micros = 7 * DAY;
/// Firings of a rule on several nodes within this time are assumed to have one cause.
const COINCIDENCE_WINDOW: Micros = 15 * MINUTE;
/// A streak of firings ends at a gap longer than this.
const MAX_STREAK_GAP: Micros = HOUR;
/// A rule is persistent once its streak has this many firing steps, and they total this many ticks.
const MIN_PERSISTENT_STREAK: f64 = 6.0;
/// Added to every firing count, so that a new rule has a positive rate.
const FIRING_PSEUDOCOUNT: f64 = 0.1;
/// A count that has decayed below this is pruned.
const MIN_RETAINED_COUNT: f64 = 0.01;

/// The step length and the decay per step.
#[derive(Clone, Copy, Debug)]
pub(super) struct DecayParameters {
    /// The step length in ticks.
    pub ticks_per_step: f64,
    /// The factor by which a count is multiplied in each step.
    decay_factor: f64,
}

impl DecayParameters {
    /// A step without a length is one tick. Lengths are clamped to the range in which rates are meaningful.
    pub fn new(step: Option<Micros>) -> Self {
        let step = step.unwrap_or(TICK).clamp(crate::time::SECOND, DAY) as f64;
        Self { ticks_per_step: step / TICK as f64, decay_factor: (-step / DECAY_TIME_CONSTANT as f64).exp() }
    }

    fn count_steps(self, duration: Micros) -> u64 {
        ((duration / TICK) as f64 / self.ticks_per_step).round().max(1.0) as u64
    }
}

/// A node's role in an alert.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum AlertRole {
    Target,
    Source,
}

/// The key of a firing rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FiringKey<'a> {
    pub rule: &'a str,
    pub role: AlertRole,
    pub node: NodeIndex,
}

/// The graded sensor's learned state, as plain data. A tick is five minutes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GradedHistory {
    /// The number of graded steps.
    pub step: u64,
    /// Indexed by node.
    pub nodes: Vec<NodeHistory>,
    /// The observed ticks, summed over all nodes and decayed.
    pub exposure: f64,
    /// By rule name: the history of nodes as the alert's target, then as its source.
    pub rules: BTreeMap<String, [RuleHistory; 2]>,
}

/// How long one node has been observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeHistory {
    /// The node's counts decay per observed step, so that an outage preserves them.
    pub observed_step_count: u64,
    /// The observed ticks, decayed.
    pub exposure: f64,
    /// The number of consecutive steps in which the node has been above the threshold.
    pub suspect_step_count: u64,
}

/// The firings of one rule, for nodes in one role.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RuleHistory {
    /// The count over all nodes, which decays with [`GradedHistory::step`].
    pub total_count: DecayedCounter,
    /// The nodes on which the rule has fired.
    pub nodes: NodeMap<FiringHistory>,
    /// The latest firing step of each node on which the rule fired within the coincidence window.
    pub recent_firing_steps: BTreeMap<NodeIndex, u64>,
}

/// The firings of one rule on one node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FiringHistory {
    /// The steps with a firing, which decay with [`NodeHistory::observed_step_count`].
    pub count: DecayedCounter,
    /// The [`GradedHistory::step`] of the latest firing.
    pub latest_step: u64,
    /// The number of firing steps in the streak that ends at `latest_step`.
    pub streak: u64,
}

impl FiringHistory {
    /// The length of the streak that a firing in `step` would continue.
    fn get_streak_length(&self, step: u64, decay: DecayParameters) -> u64 {
        if self.latest_step + decay.count_steps(MAX_STREAK_GAP) >= step { self.streak } else { 0 }
    }
}

/// An exponentially decayed count. It decays lazily, so a silent rule costs nothing per step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DecayedCounter {
    /// The count at `updated_step`.
    pub value: f64,
    /// The step of the latest increment.
    pub updated_step: u64,
}

impl DecayedCounter {
    fn compute_value(self, current_step: u64, decay: DecayParameters) -> f64 {
        self.value * decay.decay_factor.powf(current_step.saturating_sub(self.updated_step) as f64)
    }

    fn increment(&mut self, current_step: u64, decay: DecayParameters) {
        *self = Self { value: self.compute_value(current_step, decay) + 1.0, updated_step: current_step };
    }
}

/// The baseline rate of a rule that fires on a node in the current step.
pub(super) struct RuleBaseline {
    /// The steps with a firing, including the prior and the pseudocount.
    firing_count: f64,
    exposure_ticks: f64,
    pub is_persistent: bool,
    /// The number of nodes, including this one, on which the rule fired within the coincidence window.
    pub coincident_node_count: usize,
}

impl RuleBaseline {
    /// Firings per tick, with `prior_ticks` of exposure without a firing added.
    pub fn compute_rate(&self, prior_ticks: f64) -> f64 {
        self.firing_count / (self.exposure_ticks + prior_ticks).min((MAX_EXPOSURE / TICK) as f64)
    }

    /// The fraction of a day for which the node has been observed, at most 1.
    pub fn compute_day_coverage(&self) -> f64 {
        (self.exposure_ticks / TICKS_PER_DAY).min(1.0)
    }
}

impl GradedHistory {
    pub(super) fn new(node_count: usize) -> Self {
        Self { step: 0, nodes: vec![NodeHistory::default(); node_count], exposure: 0.0, rules: BTreeMap::new() }
    }

    pub(super) fn matches_node_count(&self, node_count: usize) -> bool {
        let mut referenced_nodes = self.rules.values().flatten().flat_map(|rule| rule.nodes.iter());
        self.nodes.len() == node_count && referenced_nodes.all(|(node, _)| (node as usize) < node_count)
    }

    /// Reindexes the nodes. `old_indices` holds each new node's index in this history, if it has one.
    pub(in crate::detection) fn remap_nodes(mut self, old_indices: &[Option<usize>]) -> Self {
        let new_indices: HashMap<NodeIndex, NodeIndex> =
            old_indices.iter().zip(0..).filter_map(|(&old, new)| Some((old? as NodeIndex, new))).collect();
        let remap = |old: NodeIndex| new_indices.get(&old).copied();
        for rule in self.rules.values_mut().flatten() {
            rule.nodes = rule.nodes.iter().filter_map(|(old, firings)| Some((remap(old)?, firings.clone()))).collect();
            let recent_steps = rule.recent_firing_steps.iter().filter_map(|(&old, &step)| Some((remap(old)?, step)));
            rule.recent_firing_steps = recent_steps.collect();
        }
        let retained = old_indices.iter().map(|&index| self.nodes.get(index?).cloned());
        Self { nodes: retained.map(Option::unwrap_or_default).collect(), ..self }
    }

    /// Starts a step with the firings `fired`. Must precede [`Self::compute_baseline`] and [`Self::update_counts`].
    pub(super) fn begin_step<'a>(&mut self, decay: DecayParameters, fired: impl Iterator<Item = FiringKey<'a>>) {
        self.step += 1;
        if self.step.is_multiple_of(decay.count_steps(DECAY_TIME_CONSTANT)) {
            self.prune_counts(decay);
        }
        let (step, window) = (self.step, decay.count_steps(COINCIDENCE_WINDOW));
        let mut previous = None;
        for key in fired {
            let rule = &mut self.rules.entry(key.rule.to_owned()).or_default()[key.role as usize];
            // Keys come sorted, so this runs once per rule and not once per node.
            if previous.replace((key.rule, key.role)) != Some((key.rule, key.role)) {
                rule.recent_firing_steps.retain(|_, &mut latest| latest + window > step);
            }
            rule.recent_firing_steps.insert(key.node, step);
        }
    }

    pub(super) fn compute_baseline(&self, key: FiringKey, decay: DecayParameters) -> RuleBaseline {
        let node = &self.nodes[key.node as usize];
        let rule = &self.rules[key.rule][key.role as usize];
        let firing_history = rule.nodes.get(key.node);
        let node_firing_count =
            firing_history.map_or(0.0, |history| history.count.compute_value(node.observed_step_count, decay));
        let other_firing_count = (rule.total_count.compute_value(self.step - 1, decay) - node_firing_count).max(0.0);
        let other_node_rate = other_firing_count / (self.exposure - node.exposure).max(1.0);
        // The prior is one day at the other nodes' rate, capped at one firing: a rule that is common there is new here.
        // Sources get no such prior, since an attack is no less suspicious when other nodes launch it too.
        let prior_count = if key.role == AlertRole::Target { (other_node_rate * TICKS_PER_DAY).min(1.0) } else { 0.0 };
        let streak = 1 + firing_history.map_or(0, |history| history.get_streak_length(self.step, decay));
        RuleBaseline {
            firing_count: node_firing_count + prior_count + FIRING_PSEUDOCOUNT,
            exposure_ticks: node.exposure,
            is_persistent: streak as f64 * decay.ticks_per_step.min(1.0) >= MIN_PERSISTENT_STREAK,
            coincident_node_count: rule.recent_firing_steps.len(),
        }
    }

    /// Adds the step to the counts of the observed nodes that are not frozen as suspects.
    pub(super) fn update_counts<'a>(
        &mut self,
        decay: DecayParameters,
        fired: impl Iterator<Item = FiringKey<'a>>,
        is_observed: impl Fn(usize) -> bool,
        is_suspect: impl Fn(usize) -> bool,
    ) {
        let freeze_range = 1..=decay.count_steps(MAX_FREEZE_DURATION);
        let mut updated_node_count = 0_usize;
        for (index, node) in self.nodes.iter_mut().enumerate() {
            node.suspect_step_count = if is_suspect(index) { node.suspect_step_count + 1 } else { 0 };
            if is_observed(index) && !freeze_range.contains(&node.suspect_step_count) {
                node.observed_step_count += 1;
                node.exposure = node.exposure * decay.decay_factor + decay.ticks_per_step;
                updated_node_count += 1;
            }
        }
        self.exposure = self.exposure * decay.decay_factor + updated_node_count as f64 * decay.ticks_per_step;

        for key in fired {
            let node = &self.nodes[key.node as usize];
            let roles = self.rules.get_mut(key.rule).expect("begin_step adds every rule that fires");
            let rule = &mut roles[key.role as usize];
            let firings = rule.nodes.get_or_default(key.node);
            firings.streak = 1 + firings.get_streak_length(self.step, decay);
            firings.latest_step = self.step;
            if !freeze_range.contains(&node.suspect_step_count) {
                firings.count.increment(node.observed_step_count, decay);
                rule.total_count.increment(self.step, decay);
            }
        }
    }

    fn prune_counts(&mut self, decay: DecayParameters) {
        self.rules.retain(|_, roles| {
            for rule in roles.iter_mut() {
                rule.nodes.retain(|node, firings| {
                    firings.get_streak_length(self.step, decay) > 0
                        || firings.count.compute_value(self.nodes[node as usize].observed_step_count, decay)
                            >= MIN_RETAINED_COUNT
                });
            }
            roles.iter().any(|rule| !rule.nodes.is_empty())
        });
    }
}
