//! Selects the hosts to reimage that minimise the expected compromised `value` over a horizon, with no other response.

use std::mem::replace;

use super::adviser::{Adviser, Suggestion, predict_next_step};
use super::forecast::Forecast;
use crate::detection::Filter;
use crate::model::NodeIndex;

/// The budget, per selection, for running the filter to the horizon once per host.
const TRIAL_BUDGET_SECONDS: f64 = 0.05;
/// The cost of a step beyond the plan's estimate, which dominates on the smallest models.
const STEP_OVERHEAD_SECONDS: f64 = 2e-7;
/// The maximum number of times that marginal gains are recomputed. Longer lists take several hosts per round.
const MAX_ROUNDS: usize = 16;
/// A gain below this fraction of the loss is rounding error.
const RELATIVE_TOLERANCE: f64 = 1e-12;

impl Adviser {
    /// Up to `count` hosts to reimage in the next step, among those of the `allowed` nodes and excluding those of
    /// `pending`. `horizon` is in steps, starting with the next. Hosts with no gain are omitted.
    pub fn suggest_reimages(
        &self,
        filter: &Filter,
        pending: &[NodeIndex],
        count: usize,
        horizon: u64,
        allowed: &[NodeIndex],
    ) -> Vec<Suggestion> {
        let mut is_listed = vec![false; self.values.len()];
        let mut is_new = |&node: &NodeIndex| !replace(&mut is_listed[self.host_by_node[node as usize] as usize], true);
        pending.iter().for_each(|node| _ = is_new(node));
        let candidates: Vec<_> = allowed.iter().copied().filter(is_new).collect();
        if count == 0 || horizon == 0 {
            Vec::new()
        } else if self.are_reimage_gains_exact(horizon) {
            self.select_by_trials(filter, pending, count, horizon, candidates)
        } else {
            self.select_by_forecast(filter, pending, count, horizon, candidates)
        }
    }

    /// Whether the gains from [`Adviser::suggest_reimages`] are exact, rather than forecast estimates.
    pub fn are_reimage_gains_exact(&self, horizon: u64) -> bool {
        let step_count = self.values.len() as f64 * horizon as f64;
        self.plan.partition.approximated_node_count == 0
            && step_count * (self.plan.estimate_cost().seconds_per_step + STEP_OVERHEAD_SECONDS) <= TRIAL_BUDGET_SECONDS
    }

    fn select_by_trials(
        &self,
        filter: &Filter,
        pending: &[NodeIndex],
        count: usize,
        horizon: u64,
        mut candidates: Vec<NodeIndex>,
    ) -> Vec<Suggestion> {
        let unobserved_step = self.build_unobserved_step(&[]);
        let compute_loss_after = |reimaged_nodes: &[NodeIndex]| {
            let compute_step_loss = |ahead: &Filter| {
                ahead.probabilities().iter().zip(&self.values).map(|(p, value)| p * value).sum::<f64>()
            };
            let mut ahead = predict_next_step(filter, &self.build_unobserved_step(reimaged_nodes));
            let mut sum = compute_step_loss(&ahead);
            for _ in 1..horizon {
                ahead.step_without_observations(&unobserved_step);
                sum += compute_step_loss(&ahead);
            }
            sum / horizon as f64
        };
        let (mut suggestions, mut reimaged_nodes) = (Vec::new(), pending.to_vec());
        let mut loss = compute_loss_after(pending);
        while suggestions.len() < count {
            let losses = candidates.iter().map(|&node| compute_loss_after(&[&reimaged_nodes[..], &[node]].concat()));
            let best = losses.enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
            let Some((index, new_loss)) = best.filter(|best| loss - best.1 > RELATIVE_TOLERANCE * loss) else { break };
            let node = candidates.remove(index);
            suggestions.push(Suggestion { node, gain: loss - new_loss });
            reimaged_nodes.push(node);
            loss = new_loss;
        }
        suggestions
    }

    pub(super) fn select_by_forecast(
        &self,
        filter: &Filter,
        pending: &[NodeIndex],
        count: usize,
        horizon: u64,
        mut candidates: Vec<NodeIndex>,
    ) -> Vec<Suggestion> {
        let mut forecast = Forecast::new(self, &predict_next_step(filter, &self.build_unobserved_step(&[])), horizon);
        pending.iter().for_each(|&node| forecast.mark_reimaged(self.host_nodes(node)));
        let (mut suggestions, mut loss) = (Vec::new(), forecast.compute_loss());
        for remaining_rounds in (1..=MAX_ROUNDS).rev() {
            let round_size = (count.min(self.values.len()) - suggestions.len()).div_ceil(remaining_rounds);
            if round_size == 0 {
                break;
            }
            let gains = forecast.compute_marginal_gains();
            let host_gain = |node| self.host_nodes(node).iter().map(|&member| gains[member as usize]).sum::<f64>();
            let mut round: Vec<_> = candidates.iter().map(|&node| Suggestion { node, gain: host_gain(node) }).collect();
            round.sort_by(|a, b| b.gain.total_cmp(&a.gain));
            let min_gain = RELATIVE_TOLERANCE * loss;
            let selected_count = round.iter().take(round_size).take_while(|host| host.gain > min_gain).count();
            if selected_count == 0 {
                break;
            }
            candidates = round.drain(selected_count..).map(|remaining| remaining.node).collect();
            round.iter().for_each(|suggestion| forecast.mark_reimaged(self.host_nodes(suggestion.node)));
            // Marginal gains ignore interactions, so they are rescaled to sum to the round's actual loss reduction.
            let new_loss = forecast.compute_loss();
            let scale = (loss - new_loss) / round.iter().map(|suggestion| suggestion.gain).sum::<f64>();
            suggestions.extend(round.iter().map(|&host| Suggestion { gain: host.gain * scale, ..host }));
            loss = new_loss;
        }
        suggestions.retain(|suggestion| suggestion.gain > 0.0);
        suggestions
    }
}
