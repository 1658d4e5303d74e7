//! Scores records on a component, using its gate scorer or its circuit.

use rayon::prelude::*;

use super::component::{ModelComponent, ScoringMethod};
use super::expectation::CircuitScorer;
use super::gates::GateScorer;
use super::patterns::{PatternChunk, RecordPatterns};
use crate::risk::Observation;
use crate::simd::{LANES, Line};

impl ModelComponent {
    /// The minimum number of records per parallel task. In a large SCC, a single record can be expensive.
    fn get_min_chunk_size(&self) -> usize {
        if matches!(&self.method, ScoringMethod::Gates(gates) if gates.kinds.len() > LANES) { 1 } else { 256 }
    }

    /// Adds the expected counts of `patterns`, with no selection, to `counts`. Returns their log-likelihood.
    pub fn add_expected_counts(&self, values: &[f64], patterns: &RecordPatterns, counts: &mut [f64]) -> f64 {
        let (log_likelihood, local_counts) = self.compute_local_counts(values, &[], patterns);
        self.scatter_counts(&local_counts, counts);
        log_likelihood
    }

    /// The log-likelihood of `patterns` and their expected counts, indexed by local parameter.
    pub fn compute_local_counts(
        &self,
        values: &[f64],
        selection: &[Observation],
        patterns: &RecordPatterns,
    ) -> (f64, Vec<f64>) {
        let values = self.gather_values(values);
        let process_chunk = |chunk| self.score_chunk(&values, selection, chunk);
        let chunk_results: Vec<_> = match patterns.split_into_chunks(self.get_min_chunk_size()) {
            single_chunk if single_chunk.len() == 1 => return process_chunk(single_chunk[0]),
            chunks => chunks.into_par_iter().map(process_chunk).collect(),
        };
        let mut counts = vec![0.0; values.len()];
        for (_, local_counts) in &chunk_results {
            counts.iter_mut().zip(local_counts).for_each(|(count, local_counts)| *count += local_counts);
        }
        (chunk_results.iter().map(|(log_likelihood, _)| log_likelihood).sum(), counts)
    }

    fn score_chunk(&self, values: &[f64], selection: &[Observation], chunk: PatternChunk) -> (f64, Vec<f64>) {
        let (cells, weights) = chunk;
        let (width, mut log_likelihood) = (self.nodes.len(), 0.0);
        let counts = match &self.method {
            ScoringMethod::Gates(gates) => {
                let (mut scorer, mut counts) = (GateScorer::new(gates, values), vec![0.0; values.len()]);
                for (record, &weight) in cells.chunks(width).zip(weights).filter(|&(_, &weight)| weight > 0.0) {
                    log_likelihood += weight * scorer.score_record(record, weight, &mut counts);
                }
                counts
            }
            ScoringMethod::Circuit(compiled) => {
                let mut scorer = CircuitScorer::new(compiled, values, selection);
                let mut counts = vec![Line::default(); values.len()];
                for (records, weights) in cells.chunks(LANES * width).zip(weights.chunks(LANES)) {
                    let log_probabilities = scorer.score_records(records, weights, &mut counts);
                    let used = weights.iter().zip(log_probabilities.0).filter(|&(&weight, _)| weight > 0.0);
                    log_likelihood += used.map(|(weight, log)| weight * log).sum::<f64>();
                }
                counts.iter().map(|line| line.0.iter().sum()).collect()
            }
        };
        (log_likelihood, counts)
    }

    /// Calls `visit` with each record's log-probability and expected counts. `values` is the local parameter vector.
    pub fn score_each_record(
        &self,
        values: &[f64],
        selection: &[Observation],
        cells: &[u16],
        mut visit: impl FnMut(f64, &[f64]),
    ) {
        let (width, mut counts) = (self.nodes.len(), vec![0.0; values.len()]);
        match &self.method {
            ScoringMethod::Gates(gates) => {
                let mut scorer = GateScorer::new(gates, values);
                for record in cells.chunks(width) {
                    counts.fill(0.0);
                    visit(scorer.score_record(record, 1.0, &mut counts), &counts);
                }
            }
            ScoringMethod::Circuit(compiled) => {
                let mut scorer = CircuitScorer::new(compiled, values, selection);
                let mut lanes = vec![Line::default(); values.len()];
                for records in cells.chunks(LANES * width) {
                    let weights = &[1.0; LANES][..records.len() / width];
                    lanes.fill(Line::default());
                    let log_probabilities = scorer.score_records(records, weights, &mut lanes);
                    for lane in 0..weights.len() {
                        counts.iter_mut().zip(&lanes).for_each(|(count, line)| *count = line.0[lane]);
                        visit(log_probabilities.0[lane], &counts);
                    }
                }
            }
        }
    }

    /// Whether each record has positive probability.
    pub fn compute_possibility_flags(&self, values: &[f64], selection: &[Observation], records: &[u16]) -> Vec<bool> {
        let (values, chunk_length) = (self.gather_values(values), self.get_min_chunk_size() * self.nodes.len());
        let process_chunk = |cells: &[u16]| {
            let mut is_possible = Vec::new();
            self.score_each_record(&values, selection, cells, |log, _| is_possible.push(log.is_finite()));
            is_possible
        };
        match records.len() <= chunk_length {
            true => process_chunk(records),
            false => records.par_chunks(chunk_length).flat_map_iter(process_chunk).collect(),
        }
    }
}
