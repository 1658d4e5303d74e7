//! Propagates an attack through a circuit to its fixed point, in all samples of a pass at once.

use std::ops::Range;

use super::circuit::SamplingCircuit;
use super::graph::{ActivationRule, CLEAN_ACCUMULATOR, hazard_to_probability, probability_to_hazard};
use super::sample_mask::{
    BernoulliSampler, BitSlicedProbabilities, PerSample, SAMPLES_PER_PASS, SampleMask, Threshold,
};
use super::weights::SampleWeights;
use crate::simd::Simd;

/// The cost of updating one accumulator, in Bernoulli draws.
const ACCUMULATOR_WORK: u64 = 8;
/// The cost of converting per-sample hazards to [`BitSlicedProbabilities`], in Bernoulli draws.
const PROBABILITY_CONVERSION_WORK: u64 = 80;

#[derive(Clone, Copy)]
struct VertexState {
    compromised: SampleMask,
    /// The samples in which its outgoing arcs have been attempted.
    propagated: SampleMask,
}

pub(super) struct AttackPropagator<'a> {
    circuit: &'a SamplingCircuit,
    vertex_states: Vec<VertexState>,
    /// The samples in which each [`ActivationRule::All`] vertex has made its single attempt.
    attempted: Vec<SampleMask>,
    accumulators: Vec<PerSample<f64>>,
    /// The cumulative hazard of each relay if draws are coupled, and empty otherwise. A coupled draw repeats the same
    /// uniform variate, which must therefore be compared with the cumulative hazard.
    relayed_hazards: Vec<PerSample<f64>>,
    /// A bit set of the vertices with pending updates.
    worklist: Vec<u64>,
    probabilities: Box<BitSlicedProbabilities>,
    /// The approximate cost of the last run, in Bernoulli draws.
    pub work: u64,
}

impl<'a> AttackPropagator<'a> {
    pub fn new(circuit: &'a SamplingCircuit, is_coupled: bool) -> Self {
        let len = circuit.vertices.len();
        Self {
            circuit,
            vertex_states: vec![VertexState { compromised: SampleMask::NONE, propagated: SampleMask::NONE }; len],
            attempted: vec![SampleMask::NONE; len],
            accumulators: vec![[0.0; SAMPLES_PER_PASS]; circuit.accumulator_count],
            relayed_hazards: vec![[0.0; SAMPLES_PER_PASS]; if is_coupled { circuit.accumulator_count } else { 0 }],
            worklist: vec![0; len.div_ceil(64)],
            probabilities: Box::new(BitSlicedProbabilities::ZERO),
            work: 0,
        }
    }

    #[inline(always)]
    pub fn compromised_mask(&self, node: usize) -> SampleMask {
        self.vertex_states[self.circuit.vertex_by_node[node] as usize].compromised
    }

    #[inline(always)]
    pub fn run(&mut self, sampler: &mut BernoulliSampler<impl Simd>, weights: &mut SampleWeights) {
        let circuit = self.circuit;
        self.work = circuit.vertices.len() as u64 + ACCUMULATOR_WORK * circuit.accumulator_count as u64;
        self.accumulators.as_flattened_mut().fill(0.0);
        self.relayed_hazards.as_flattened_mut().fill(0.0);
        for (index, vertex) in circuit.vertices.iter().enumerate() {
            self.vertex_states[index] = VertexState { compromised: SampleMask::NONE, propagated: SampleMask::NONE };
            if let ActivationRule::All { .. } = vertex.rule {
                self.attempted[index] = SampleMask::NONE;
            }
            if vertex.external > 0.0 {
                self.attempt_compromise(index, vertex.stream_id, SampleMask::ALL, vertex.external, sampler);
            }
        }
        for stage in &circuit.stages {
            let mut deferred = stage.deferred.as_ref();
            loop {
                self.run_to_fixed_point(&stage.vertices, sampler);
                let Some(deferred) = deferred.take() else { break };
                // A cycle cannot compromise itself, so only the attempts made so far can be the cause.
                let hazards = &self.accumulators[deferred.accumulator_index as usize];
                weights.apply_likelihood(deferred.max_probability, |sample| hazard_to_probability(hazards[sample]));
                self.mark_compromised(deferred.vertex as usize, SampleMask::ALL);
            }
        }
        weights.apply_survival(&self.accumulators[CLEAN_ACCUMULATOR as usize]);
        for &vertex in &circuit.required_vertices {
            weights.accepted = weights.accepted & self.vertex_states[vertex as usize].compromised;
        }
    }

    /// Alternates ascending and descending sweeps, so that a chain in either direction takes one sweep.
    #[inline(always)]
    fn run_to_fixed_point(&mut self, stage: &Range<usize>, sampler: &mut BernoulliSampler<impl Simd>) {
        let (mut cursor, mut is_ascending, mut is_sweep_start) = (stage.start, true, true);
        loop {
            let remaining = if is_ascending { cursor..stage.end } else { stage.start..cursor };
            match self.dequeue_vertex(remaining, is_ascending) {
                Some(vertex) => {
                    self.process_vertex(vertex, sampler);
                    (cursor, is_sweep_start) = (vertex, false);
                }
                None if is_sweep_start => return,
                None => {
                    cursor = if is_ascending { stage.end } else { stage.start };
                    (is_ascending, is_sweep_start) = (!is_ascending, true);
                }
            }
        }
    }

    /// Removes the first pending vertex of `range`, or the last unless `from_start`.
    #[inline(always)]
    fn dequeue_vertex(&mut self, mut range: Range<usize>, from_start: bool) -> Option<usize> {
        while !range.is_empty() {
            let end = if from_start { range.start } else { range.end - 1 };
            let (word, bit) = (self.worklist[end / 64], end % 64);
            let gap = if from_start { (word >> bit).trailing_zeros() } else { (word << (63 - bit)).leading_zeros() };
            match (gap as usize, from_start) {
                (64, true) => range.start += 64 - bit,
                (64, false) => range.end -= bit + 1,
                (gap, _) if gap >= range.len() => break,
                (gap, _) => {
                    let vertex = if from_start { end + gap } else { end - gap };
                    self.worklist[vertex / 64] &= !(1 << (vertex % 64));
                    return Some(vertex);
                }
            }
        }
        None
    }

    #[inline(always)]
    fn enqueue_vertex(&mut self, vertex: usize) {
        self.worklist[vertex / 64] |= 1 << (vertex % 64);
    }

    #[inline(always)]
    fn mark_compromised(&mut self, vertex: usize, mask: SampleMask) {
        let compromised = &mut self.vertex_states[vertex].compromised;
        *compromised = *compromised | mask;
        self.worklist[vertex / 64] |= u64::from(mask.any()) << (vertex % 64);
    }

    #[inline(always)]
    fn attempt_compromise(
        &mut self,
        vertex: usize,
        stream_id: u32,
        mask: SampleMask,
        probability: f64,
        sampler: &mut BernoulliSampler<impl Simd>,
    ) {
        match self.circuit.vertices[vertex].accumulator_index {
            Some(accumulator) => self.accumulate_hazard(vertex, accumulator, mask, probability_to_hazard(probability)),
            None => {
                let clean = mask & !self.vertex_states[vertex].compromised;
                self.mark_compromised(vertex, sampler.sample_bernoulli(stream_id, clean, probability));
            }
        }
    }

    #[inline(always)]
    fn accumulate_hazard(&mut self, vertex: usize, accumulator_index: u32, mask: SampleMask, hazard: f64) {
        mask.add_to(&mut self.accumulators[accumulator_index as usize], hazard);
        self.work += ACCUMULATOR_WORK;
        self.enqueue_vertex(vertex);
    }

    #[inline(always)]
    fn process_vertex(&mut self, index: usize, sampler: &mut BernoulliSampler<impl Simd>) {
        let circuit = self.circuit;
        let (vertex, arcs) = (&circuit.vertices[index], &circuit.arcs[index as u32]);
        self.work += 1 + arcs.len() as u64;
        match (vertex.rule, vertex.accumulator_index) {
            (ActivationRule::Relay, Some(accumulator)) => return self.relay_hazard(index, accumulator, sampler),
            (ActivationRule::All { probability, allows_one_missing }, _) => {
                let ready = self.compute_ready_mask(index, allows_one_missing);
                if ready.any() {
                    self.attempted[index] = self.attempted[index] | ready;
                    self.attempt_compromise(index, vertex.stream_id + 1, ready, probability, sampler);
                }
            }
            _ => {}
        }
        let state = &mut self.vertex_states[index];
        let newly_compromised = state.compromised & !state.propagated;
        state.propagated = state.compromised;
        if !newly_compromised.any() {
            return;
        }
        for arc in arcs {
            let to = arc.to as usize;
            match (circuit.vertices[to].rule, circuit.vertices[to].accumulator_index) {
                (ActivationRule::All { .. }, _) => self.enqueue_vertex(to),
                (_, Some(accumulator)) => self.accumulate_hazard(to, accumulator, newly_compromised, arc.hazard),
                (_, None) => {
                    let attempts = newly_compromised & !self.vertex_states[to].compromised;
                    self.mark_compromised(to, sampler.sample_bernoulli(arc.stream_id, attempts, arc.probability));
                }
            }
        }
    }

    /// The samples in which an [`ActivationRule::All`] vertex has its inputs and has not yet made its attempt.
    #[inline(always)]
    fn compute_ready_mask(&mut self, vertex: usize, allows_one_missing: bool) -> SampleMask {
        let inputs = &self.circuit.inputs[vertex as u32];
        if inputs.is_empty() {
            return SampleMask::NONE;
        }
        let mut ready = !self.attempted[vertex];
        let mut can_skip_input = if allows_one_missing { SampleMask::ALL } else { SampleMask::NONE };
        for &input in inputs {
            let compromised = self.vertex_states[input as usize].compromised;
            (ready, can_skip_input) = (ready & (compromised | can_skip_input), can_skip_input & compromised);
            self.work += 1;
            if !ready.any() {
                break;
            }
        }
        ready
    }

    #[inline(always)]
    fn relay_hazard(&mut self, vertex: usize, accumulator_index: u32, sampler: &mut BernoulliSampler<impl Simd>) {
        let circuit = self.circuit;
        let amounts = std::mem::replace(&mut self.accumulators[accumulator_index as usize], [0.0; SAMPLES_PER_PASS]);
        let active = SampleMask::from_predicate(|sample| amounts[sample] > 0.0);
        let sampled_hazards = self.relayed_hazards.get_mut(accumulator_index as usize).map_or(amounts, |totals| {
            totals.iter_mut().zip(&amounts).for_each(|(total, amount)| *total += amount);
            *totals
        });
        let mut cached_hazard = None;
        for arc in &circuit.arcs[vertex as u32] {
            let to = arc.to as usize;
            // A certain exploit has an infinite hazard, which must not be multiplied by 0.
            let scale_hazard = |amount: f64| if amount > 0.0 { amount * arc.hazard } else { 0.0 };
            if let Some(accumulator_index) = circuit.vertices[to].accumulator_index {
                let totals = self.accumulators[accumulator_index as usize].iter_mut();
                totals.zip(&amounts).for_each(|(total, &amount)| *total += scale_hazard(amount));
                self.work += ACCUMULATOR_WORK;
                self.enqueue_vertex(to);
                continue;
            }
            let uncompromised = active & !self.vertex_states[to].compromised;
            if uncompromised.any() {
                if cached_hazard.replace(arc.hazard) != Some(arc.hazard) {
                    self.probabilities.set_from_hazards(|sample| scale_hazard(sampled_hazards[sample]));
                    self.work += PROBABILITY_CONVERSION_WORK;
                }
                let threshold = Threshold::PerSample(&self.probabilities);
                let successes = sampler.sample_below_threshold(arc.stream_id, uncompromised, threshold);
                self.mark_compromised(to, successes);
            }
        }
    }
}
