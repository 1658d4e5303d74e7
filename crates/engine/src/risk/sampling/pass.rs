//! One pass: the state of every node in [`SAMPLES_PER_PASS`] samples.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use super::circuit::SamplingCircuit;
use super::propagation::AttackPropagator;
use super::sample_mask::{BernoulliSampler, PerSample, SAMPLES_PER_PASS, SampleMask};
use super::tables::TableSampler;
use super::weights::SampleWeights;
use crate::model::Model;
use crate::risk::Observation;
use crate::simd::{Level, Simd, dispatch};

/// The fixed cost of a pass, and the cost per weighted observation, in Bernoulli draws.
const BASE_WORK: u64 = 500;
const OBSERVATION_WORK: u64 = 300;

/// A model and its observations, compiled for sampling.
pub(super) struct SamplingPlan<'a> {
    circuit: SamplingCircuit,
    tables: TableSampler<'a>,
    /// The OR and AND nodes, in vertex order.
    pub gates: Vec<usize>,
    /// Whether each attempt uses the same random numbers for any parameter values, which is slower.
    is_coupled: bool,
}

impl<'a> SamplingPlan<'a> {
    pub fn new(model: &'a Model, observed_states: &[Option<u32>], max_expanded_group_size: usize) -> Self {
        let circuit = SamplingCircuit::new(model, observed_states, max_expanded_group_size);
        let mut gates: Vec<_> = (0..model.nodes.len()).filter(|&j| model.nodes[j].table.is_none()).collect();
        gates.sort_unstable_by_key(|&node| circuit.vertex_by_node[node]);
        Self { circuit, tables: TableSampler::new(model, observed_states), gates, is_coupled: false }
    }

    pub fn into_coupled(self) -> Self {
        Self { is_coupled: true, ..self }
    }
}

pub(super) struct SamplingPass<'a> {
    plan: &'a SamplingPlan<'a>,
    propagator: AttackPropagator<'a>,
    columns: Vec<PerSample<u32>>,
    pub weights: SampleWeights,
}

impl<'a> SamplingPass<'a> {
    pub fn new(plan: &'a SamplingPlan<'a>) -> Self {
        let columns = vec![[0; SAMPLES_PER_PASS]; plan.tables.columns.len()];
        let propagator = AttackPropagator::new(&plan.circuit, plan.is_coupled);
        Self { plan, propagator, columns, weights: SampleWeights::new(0) }
    }

    /// Draws from a stream determined by `seed` and `index`, and accepts the first `sample_count` samples.
    pub fn run(&mut self, seed: u64, index: u64, sample_count: usize) {
        // Hashing the seed keeps consecutive seeds from sharing streams.
        let key = Xoshiro256PlusPlus::seed_from_u64(seed).next_u64();
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(key.wrapping_add(index));
        self.weights = SampleWeights::new(sample_count);
        dispatch!(Level::new(), simd => self.sample_states(simd, &mut rng));
    }

    #[inline(always)]
    fn sample_states(&mut self, simd: impl Simd, rng: &mut Xoshiro256PlusPlus) {
        self.propagator.run(&mut BernoulliSampler::new(simd, rng, self.plan.is_coupled), &mut self.weights);
        for (index, column) in self.plan.tables.columns.iter().enumerate() {
            let (previous_columns, remaining_columns) = self.columns.split_at_mut(index);
            match &column.table {
                Some(step) => step.run(previous_columns, &mut remaining_columns[0], rng, &mut self.weights),
                None => {
                    let compromised = self.propagator.compromised_mask(column.node);
                    remaining_columns[0] = std::array::from_fn(|sample| compromised.contains(sample).into());
                }
            }
        }
    }

    /// The samples in which an OR or AND node is compromised.
    #[inline(always)]
    pub fn compromised_mask(&self, node: usize) -> SampleMask {
        self.propagator.compromised_mask(node)
    }

    /// Each table node, with its state in each sample.
    pub fn table_states(&self) -> impl Iterator<Item = (usize, &PerSample<u32>)> {
        let columns = self.plan.tables.columns.iter().zip(&self.columns);
        columns.filter(|(column, _)| column.table.is_some()).map(|(column, states)| (column.node, states))
    }

    /// The approximate cost of the last run, in Bernoulli draws.
    pub fn estimate_work(&self) -> u64 {
        let observation_count = self.weights.support.len() as u64;
        BASE_WORK + self.propagator.work + self.plan.tables.estimate_work() + OBSERVATION_WORK * observation_count
    }
}

/// The observed state of each node; `None` if a node is observed in two states.
pub(super) fn index_observations_by_node(model: &Model, observations: &[Observation]) -> Option<Vec<Option<u32>>> {
    let mut observed_states = vec![None; model.nodes.len()];
    let record = |&Observation { node, state }| *observed_states[node as usize].get_or_insert(state) == state;
    observations.iter().all(record).then_some(observed_states)
}
