//! Monte Carlo estimate of each node's time to compromise, with no observations and no reimaging.
//!
//! Without reimaging, compromise is absorbing. One sample is therefore a shortest-path search in which each exploit
//! takes a geometrically distributed number of steps.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use super::dynamics::{Dynamics, TransitionModel};
use crate::adjacency::Adjacency;
use crate::interrupt;
use crate::model::{Gate, Model, NodeIndex};

/// The approximate number of random draws over all samples.
const RANDOM_DRAW_BUDGET: u64 = 20_000_000;
/// The maximum number of exploits, with groups expanded.
const MAX_LINKS: u64 = 20_000_000;
const NEVER: u64 = u64::MAX;

/// The result of [`estimate_time_to_compromise`].
#[derive(Clone, Debug, PartialEq)]
pub struct TimeToCompromise {
    /// The number of Monte Carlo samples.
    pub sample_count: u64,
    /// Each node's median step of compromise; `None` if it stays clean in most samples.
    pub median_steps: Vec<Option<u64>>,
}

/// Estimates the median time to compromise. Returns `None` if `model` has more than 20 million links.
pub fn estimate_time_to_compromise(model: &Model, seed: u64) -> Option<TimeToCompromise> {
    let link_count = model.link_count();
    if link_count > MAX_LINKS {
        return None;
    }
    let (dynamics, node_count) = (Dynamics::new(model), model.nodes.len());
    let transitions: Vec<_> = (0..node_count as NodeIndex).map(|node| dynamics.build_transition_model(node)).collect();
    let children = Adjacency::from_pairs(node_count, || {
        let parents = transitions.iter().map(|transition| &transition.parents).zip(0..);
        parents.flat_map(|(parents, child)| parents.iter().map(move |&(parent, p)| (parent, (child, p))))
    });
    let sample_count = (RANDOM_DRAW_BUDGET / (link_count + 10 * node_count as u64 + 1)).clamp(9, 2000) | 1;
    let draw_sample = |index| {
        interrupt::unwind_if_cancelled();
        sample_compromise_steps(model, &transitions, &children, Xoshiro256PlusPlus::seed_from_u64(seed ^ index << 32))
    };
    let samples: Vec<_> = (0..sample_count).into_par_iter().map(draw_sample).collect();
    let compute_median = |node: usize| {
        let mut steps: Vec<u64> = samples.iter().map(|sample| sample[node]).collect();
        Some(*steps.select_nth_unstable(samples.len() / 2).1).filter(|&step| step != NEVER)
    };
    Some(TimeToCompromise { sample_count, median_steps: (0..node_count).into_par_iter().map(compute_median).collect() })
}

fn sample_compromise_steps(
    model: &Model,
    transitions: &[TransitionModel],
    children: &Adjacency<(NodeIndex, f64)>,
    mut rng: Xoshiro256PlusPlus,
) -> Vec<u64> {
    let mut compromise_steps = Vec::with_capacity(transitions.len());
    for (transition, node) in transitions.iter().zip(0..) {
        let is_compromised = rng.random_bool(model.node_prior(node));
        compromise_steps.push(if is_compromised { 0 } else { sample_geometric(transition.external, &mut rng) });
    }
    let mut queue: BinaryHeap<_> =
        compromise_steps.iter().copied().zip(0..).filter(|&(step, _)| step != NEVER).map(Reverse).collect();
    let mut clean_parent_counts: Vec<usize> = transitions.iter().map(|transition| transition.parents.len()).collect();
    while let Some(Reverse((step, node))) = queue.pop() {
        if step > compromise_steps[node as usize] {
            continue;
        }
        for &(child, edge_probability) in &children[node] {
            let transition = &transitions[child as usize];
            let clean_parent_count = &mut clean_parent_counts[child as usize];
            *clean_parent_count -= 1;
            let probability = match transition.gate {
                Gate::Or if compromise_steps[child as usize] > step + 1 => edge_probability,
                Gate::And if *clean_parent_count == 0 => transition.parents.iter().map(|&(_, p)| p).product(),
                _ => continue,
            };
            let compromise_step = step.saturating_add(sample_geometric(probability, &mut rng));
            if compromise_step < compromise_steps[child as usize] {
                compromise_steps[child as usize] = compromise_step;
                queue.push(Reverse((compromise_step, child)));
            }
        }
    }
    compromise_steps
}

/// The number of Bernoulli trials up to and including the first success.
fn sample_geometric(probability: f64, rng: &mut Xoshiro256PlusPlus) -> u64 {
    if probability == 0.0 {
        return NEVER;
    }
    (((1.0 - rng.random::<f64>()).ln() / (-probability).ln_1p()) as u64).saturating_add(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::detection::NodeEvidence;
    use crate::detection::oracle::DenseFilter;
    use crate::testing::{create_rng, generate_random_graph};

    #[test]
    fn median_matches_step_at_which_prediction_crosses_one_half() {
        for seed in 0..30 {
            let model = generate_random_graph(6, 12, true, &mut create_rng(seed));
            let medians = estimate_time_to_compromise(&model, seed).unwrap().median_steps;
            let mut filter = DenseFilter::new(&model);
            for step in 0..40 {
                for (probability, median) in filter.compute_marginals().into_iter().zip(&medians) {
                    let is_past_median = median.is_some_and(|median| step >= median);
                    // With 2,001 samples, the probability at the sample median is within 0.05 of one half.
                    assert!(
                        if is_past_median { probability > 0.45 } else { probability < 0.55 },
                        "seed {seed}, step {step}"
                    );
                }
                filter.step(&[NodeEvidence::NONE; 6]);
            }
        }
    }
}
