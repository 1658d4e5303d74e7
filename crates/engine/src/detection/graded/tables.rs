//! The likelihood of each level on a clean, a newly compromised and a still compromised node.

use std::array;

use crate::detection::Likelihood;
use crate::model::{LEVEL_COUNT, LevelTables};

/// The anomaly level of a node in one step, from 0 (silent or routine) to `LEVEL_COUNT - 1`.
pub type Level = usize;

/// Each level's likelihoods for a step of `ticks_per_step` times five minutes.
///
/// A longer step has the maximum level of its ticks, so a day of silence is equal evidence at any step length.
pub(super) fn compute_step_likelihoods(tables: &LevelTables, ticks_per_step: f64) -> [Likelihood; LEVEL_COUNT] {
    let [clean, entry, ongoing] = [tables.clean, tables.entry, tables.ongoing].map(normalize_weights);
    let entry = compute_max_distribution(&[(entry, 1.0), (clean, (ticks_per_step - 1.0).max(0.0))]);
    let [clean, ongoing] = [clean, ongoing].map(|table| compute_max_distribution(&[(table, ticks_per_step)]));
    array::from_fn(|level| Likelihood { clean: clean[level], entry: entry[level], ongoing: ongoing[level] })
}

pub(super) fn normalize_weights(weights: [f64; LEVEL_COUNT]) -> [f64; LEVEL_COUNT] {
    let total: f64 = weights.iter().sum();
    weights.map(|weight| weight / total)
}

/// The distribution of the highest level among independent draws, given each table and its number of draws.
fn compute_max_distribution(draws: &[([f64; LEVEL_COUNT], f64)]) -> [f64; LEVEL_COUNT] {
    // Far enough from underflow that a filter can multiply several.
    const MIN_PROBABILITY: f64 = 1e-100;
    array::from_fn(|level| {
        // P(highest = level) = P(highest <= level) * (1 - P(highest < level | highest <= level)), in logs,
        // because a difference of two sums near 1 would lose the rare levels.
        let (mut log_cumulative, mut log_conditional_below) = (0.0, 0.0);
        for (table, draw_count) in draws.iter().filter(|(_, draw_count)| *draw_count > 0.0) {
            let cumulative: f64 = table[..=level].iter().sum();
            log_cumulative += draw_count * cumulative.ln();
            log_conditional_below += draw_count * (-table[level] / cumulative).ln_1p();
        }
        (log_cumulative.exp() * -log_conditional_below.exp_m1()).max(MIN_PROBABILITY)
    })
}
