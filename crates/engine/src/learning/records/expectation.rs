//! The E-step on a circuit: record likelihoods and expected counts under noise and selection.

use super::component::{CompiledModel, NOISE_ENTRY_COUNT};
use crate::records::MISSING_STATE;
use crate::risk::Observation;
use crate::risk::exact::{BatchEvaluator, log_add_exp};
use crate::simd::Line;

/// Marks a cell that is known only to differ from the state in its remaining bits.
pub const NEGATED_STATE_FLAG: u16 = 1 << 15;
/// A smaller fraction of a probability is indistinguishable from rounding error.
const ROUNDING_TOLERANCE: f64 = 1e-13;

/// Up to eight records under the noise model.
struct NoisyLanes<'a> {
    compiled: &'a CompiledModel,
    values: &'a [f64],
    lanes: BatchEvaluator<'a>,
    flip_rate: f64,
    junk_rate: f64,
    /// The posterior probability that each record is not junk.
    non_junk_posterior: Line,
}

/// The probabilities that a node in `state` is recorded as `cell` without a flip, and with one.
#[inline(always)]
fn compute_emissions(cell: u16, state: u16, state_count: usize, flip_rate: f64) -> [f64; 2] {
    if cell == MISSING_STATE || state_count == 1 {
        return [1.0, 0.0];
    }
    let other_count = (state_count - 1) as f64;
    let is_named = f64::from(u8::from(cell & !NEGATED_STATE_FLAG == state));
    let (is_match, match_count) =
        if cell < NEGATED_STATE_FLAG { (is_named, 1.0) } else { (1.0 - is_named, other_count) };
    [is_match * (1.0 - flip_rate), (match_count - is_match) * flip_rate / other_count]
}

impl<'a> NoisyLanes<'a> {
    fn new(compiled: &'a CompiledModel, values: &'a [f64]) -> Self {
        let [flip_rate, junk_rate] = [0, 2].map(|offset| values[values.len() - NOISE_ENTRY_COUNT + offset]);
        let lanes = BatchEvaluator::new(&compiled.model, &compiled.circuit);
        Self { compiled, values, lanes, flip_rate, junk_rate, non_junk_posterior: Line::splat(1.0) }
    }

    /// The logarithm of each record's probability.
    fn compute_log_probabilities(&mut self, records: &[u16]) -> Line {
        let (flip_rate, nodes) = (self.flip_rate, &self.compiled.model.nodes);
        let is_hard =
            flip_rate == 0.0 && records.iter().all(|&cell| cell == MISSING_STATE || cell < NEGATED_STATE_FLAG);
        let log_probabilities = if is_hard {
            self.lanes.evaluate(self.values, records)
        } else {
            let likelihood = |cell, state, count| compute_emissions(cell, state, count, flip_rate).iter().sum();
            self.lanes.evaluate_with_soft_evidence(self.values, records, likelihood)
        };
        let mut log_probabilities = Line(log_probabilities.map(|log| log.unwrap_or(f64::NEG_INFINITY)));
        if self.junk_rate > 0.0 {
            for (lane, record) in records.chunks(nodes.len()).enumerate() {
                let observed_cells = record.iter().zip(nodes).filter(|&(&cell, _)| cell != MISSING_STATE);
                let uniform_logs = observed_cells.map(|(&cell, node)| {
                    let uniform_probability = 1.0 / node.state_count() as f64;
                    if cell < NEGATED_STATE_FLAG { uniform_probability.ln() } else { (-uniform_probability).ln_1p() }
                });
                let log_non_junk = log_probabilities.0[lane] + (-self.junk_rate).ln_1p();
                let log_junk = self.junk_rate.ln() + uniform_logs.sum::<f64>();
                log_probabilities.0[lane] = log_add_exp(log_non_junk, log_junk);
                self.non_junk_posterior.0[lane] = (log_non_junk - log_probabilities.0[lane]).exp();
            }
        }
        log_probabilities
    }

    /// Adds the expected counts of `records`, which must have just been evaluated.
    fn add_counts(&mut self, records: &[u16], weights: Line, counts: &mut [Line]) {
        let non_junk_weights = weights.zip_with(self.non_junk_posterior, |weight, fraction| weight * fraction);
        self.lanes.add_expected_counts(non_junk_weights, counts);
        let [flipped_counts, unflipped_counts, junk_counts, non_junk_counts] =
            counts.last_chunk_mut().expect("the noise rates are the last parameters");
        let marginals = if self.flip_rate > 0.0 { self.lanes.compute_marginals() } else { &[] };
        for (lane, record) in records.chunks(self.compiled.model.nodes.len()).enumerate() {
            junk_counts.0[lane] += weights.0[lane] - non_junk_weights.0[lane];
            non_junk_counts.0[lane] += non_junk_weights.0[lane];
            let mut remaining_marginals = marginals;
            for (&cell, node) in record.iter().zip(&self.compiled.model.nodes) {
                let Some(marginal) = remaining_marginals.split_off(..node.state_count()) else { break };
                let unflipped = match cell {
                    _ if cell == MISSING_STATE || marginal.len() == 1 => continue,
                    ..NEGATED_STATE_FLAG => marginal[usize::from(cell)].0[lane],
                    _ => {
                        let named = cell & !NEGATED_STATE_FLAG;
                        let [kept, flipped] =
                            compute_emissions(cell, u16::from(named == 0), marginal.len(), self.flip_rate);
                        (1.0 - marginal[usize::from(named)].0[lane]) * kept / (kept + flipped)
                    }
                };
                unflipped_counts.0[lane] += non_junk_weights.0[lane] * unflipped;
                flipped_counts.0[lane] += non_junk_weights.0[lane] * (1.0 - unflipped);
            }
        }
    }
}

/// Scores up to eight records, each jointly with the event that it satisfied the selection.
///
/// If missing cells leave that event open, the probability is P(record) - P(record, selection not satisfied).
pub struct CircuitScorer<'a> {
    records: NoisyLanes<'a>,
    unselected_records: Option<NoisyLanes<'a>>,
    selection: &'a [Observation],
}

pub fn matches_selection(selection: &[Observation], record: &[u16]) -> bool {
    selection.is_empty()
        || selection.iter().any(|&Observation { node, state }| u32::from(record[node as usize]) == state)
}

/// Constrains the missing cells of `record` so that they do not satisfy the selection.
pub fn mark_unselected(selection: &[Observation], record: &mut [u16]) {
    for observation in selection {
        let cell = &mut record[observation.node as usize];
        if *cell == MISSING_STATE {
            *cell = NEGATED_STATE_FLAG | observation.state as u16;
        }
    }
}

impl<'a> CircuitScorer<'a> {
    /// `values` is the component's local parameter vector.
    pub fn new(compiled: &'a CompiledModel, values: &'a [f64], selection: &'a [Observation]) -> Self {
        Self { records: NoisyLanes::new(compiled, values), unselected_records: None, selection }
    }

    /// Adds each record's expected counts to its lane, and returns its log-probability.
    pub fn score_records(&mut self, records: &[u16], weights: &[f64], counts: &mut [Line]) -> Line {
        let NoisyLanes { compiled, values, .. } = self.records;
        let mut log_probabilities = self.records.compute_log_probabilities(records);
        let mut weights = Line(std::array::from_fn(|lane| weights.get(lane).copied().unwrap_or(0.0)));
        let width = compiled.model.nodes.len();
        let is_ambiguous = |(_, record): &(usize, &[u16])| !matches_selection(self.selection, record);
        let mut ambiguous_records = records.chunks(width).enumerate().filter(is_ambiguous).peekable();
        if ambiguous_records.peek().is_some() {
            let unselected_lanes = self.unselected_records.get_or_insert_with(|| NoisyLanes::new(compiled, values));
            let mut unselected_cells = records.to_vec();
            unselected_cells.chunks_mut(width).for_each(|record| mark_unselected(self.selection, record));
            let unselected_logs = unselected_lanes.compute_log_probabilities(&unselected_cells);
            let mut correction_weights = Line::default();
            for (lane, _) in ambiguous_records {
                let fraction = -(unselected_logs.0[lane] - log_probabilities.0[lane]).exp_m1();
                let is_possible = fraction > ROUNDING_TOLERANCE;
                let (log, scale) = if is_possible { (fraction.ln(), 1.0 / fraction) } else { (f64::NEG_INFINITY, 0.0) };
                log_probabilities.0[lane] += log;
                correction_weights.0[lane] = weights.0[lane] * (1.0 - scale).min(0.0);
                weights.0[lane] *= scale;
            }
            unselected_lanes.add_counts(&unselected_cells, correction_weights, counts);
        }
        self.records.add_counts(records, weights, counts);
        log_probabilities
    }
}
