//! Estimates the level tables from labelled nodes.

use std::array;

use super::tables::{Level, normalize_weights};
use crate::model::{LEVEL_COUNT, LevelTables};

/// The entry is the step with the highest level in the hour up to its label, since an attack starts with alerts.
const ENTRY_WINDOW_STEPS: usize = 12;
/// The fraction of entries that look clean. Assumed, because labelled logs hold only detected attacks.
const UNDETECTED_ENTRY_FRACTION: f64 = 0.01;
/// An intruder raises alerts in one step a week, which also sets the rate at which silence clears a node.
/// Assumed, because labelled logs end soon after the attack.
const ACTIVE_STEP_FRACTION: f64 = 1.0 / (7.0 * 288.0);
/// Levels up to this one are background noise, which must not accumulate to a compromise on a busy node.
const MAX_BACKGROUND_LEVEL: Level = 4;
/// The decay per level of the geometric kernel that smooths the counts, since compromised nodes are few.
const SMOOTHING_DECAY: f64 = 0.3;
/// The first level that no clean node reached counts once, and each further one is this much rarer.
const TAIL_DECAY: f64 = 0.05;

/// How often each level was seen in steps of five minutes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LevelCounts {
    /// Steps of clean nodes.
    pub clean: [u64; LEVEL_COUNT],
    /// Steps in which a node was compromised.
    pub entry: [u64; LEVEL_COUNT],
    /// Steps after the entry.
    pub ongoing: [u64; LEVEL_COUNT],
}

impl LevelCounts {
    /// Adds one node's level in each step. The node is clean before the index `compromised_from`, if there is one.
    pub fn add_node(&mut self, levels: &[Option<Level>], compromised_from: Option<usize>) {
        let add_counts = |counts: &mut [u64; LEVEL_COUNT], levels: &[Option<Level>]| {
            levels.iter().flatten().for_each(|&level| counts[level] += 1);
        };
        let Some(label_step) = compromised_from.filter(|&label_step| label_step < levels.len()) else {
            return add_counts(&mut self.clean, levels);
        };
        let start = label_step.saturating_sub(ENTRY_WINDOW_STEPS);
        let entry = (start..=label_step).rev().max_by_key(|&step| levels[step]).unwrap_or(label_step);
        add_counts(&mut self.clean, &levels[..start]);
        add_counts(&mut self.entry, &levels[entry..=entry]);
        add_counts(&mut self.ongoing, &levels[entry + 1..]);
    }

    /// `None` unless the counts include a clean step at level 0, an entry above level 0, and a compromised step
    /// above the background levels.
    pub fn fit_tables(&self) -> Option<LevelTables> {
        if self.clean[0] == 0 {
            return None;
        }
        let mut pseudocount = 1.0 / TAIL_DECAY;
        let clean = normalize_weights(self.clean.map(|count| {
            pseudocount = if count > 0 { 1.0 / TAIL_DECAY } else { pseudocount * TAIL_DECAY };
            if count > 0 { count as f64 } else { pseudocount }
        }));
        let mix = |weight: f64, attack_distribution: [f64; LEVEL_COUNT]| {
            array::from_fn(|level| (1.0 - weight) * clean[level] + weight * attack_distribution[level])
        };
        // Entries count as activity too, so that there is some even if every compromised node stayed silent.
        let activity = array::from_fn(|level| self.entry[level] + self.ongoing[level]);
        Some(LevelTables {
            clean,
            entry: mix(1.0 - UNDETECTED_ENTRY_FRACTION, smooth_counts(&self.entry, 1)?),
            ongoing: mix(ACTIVE_STEP_FRACTION, smooth_counts(&activity, MAX_BACKGROUND_LEVEL + 1)?),
        })
    }
}

/// The distribution over the levels from `min_level` up; `None` if none of them was seen.
fn smooth_counts(counts: &[u64; LEVEL_COUNT], min_level: Level) -> Option<[f64; LEVEL_COUNT]> {
    let weights: [f64; LEVEL_COUNT] = array::from_fn(|level| {
        let contribution = |source_level: Level| {
            counts[source_level] as f64 * SMOOTHING_DECAY.powi(source_level.abs_diff(level) as i32)
        };
        if level < min_level { 0.0 } else { (min_level..LEVEL_COUNT).map(contribution).sum() }
    });
    (weights[min_level] > 0.0).then(|| normalize_weights(weights))
}
