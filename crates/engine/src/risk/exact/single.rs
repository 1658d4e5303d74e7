//! Evaluates one evidence set at a time, with rescaling and a log-space fallback against underflow.

use super::blocked::BlockedContractor;
use super::circuit::Circuit;
use super::scalar::{LogProbability, Semiring};
use crate::interrupt;
use crate::model::NodeIndex;
use crate::simd::{AlignedBuffer, Level};

/// A table whose entries are all below this is rescaled.
const RESCALE_THRESHOLD: f64 = 1e-30;

/// Evidence added at evaluation time: nodes, each with the likelihood of each of its states.
pub(crate) type Likelihoods<'a> = [(NodeIndex, &'a [f64])];

pub(crate) struct Evaluator<'a> {
    circuit: &'a Circuit,
    tables: AlignedBuffer,
    /// The factor by which each product's result was rescaled.
    scales: Vec<f64>,
    contractor: BlockedContractor,
    scratch: Vec<f64>,
    gradient_buffers: [AlignedBuffer; 2],
}

impl<'a> Evaluator<'a> {
    pub fn new(circuit: &'a Circuit) -> Self {
        let mut tables = AlignedBuffer::zeroed(0);
        tables.grow_to(circuit.len);
        let (scales, gradient_buffers) = (vec![1.0; circuit.products.len()], [0; 2].map(AlignedBuffer::zeroed));
        let contractor = BlockedContractor::new(Level::new());
        Self { circuit, tables, scales, contractor, scratch: Vec::new(), gradient_buffers }
    }

    /// Runs both passes and returns ln P(evidence), or `None` if the evidence is impossible.
    pub fn evaluate(&mut self, parameters: &[f64], evidence: &Likelihoods) -> Option<f64> {
        interrupt::unwind_if_cancelled();
        self.load_factors(parameters, evidence);
        let root = self.run_forward_pass(|result| {
            if result.iter().any(|&entry| entry > RESCALE_THRESHOLD) {
                return 1.0;
            }
            let largest = result.iter().fold(0.0, |a, &b| b.max(a));
            let scale = (1.0 / largest).min(1e300);
            result.iter_mut().for_each(|entry| *entry *= scale);
            scale
        });
        // An underflowed entry matters only if its derivative overflows, which makes the backward sum non-finite.
        if root > 0.0 && self.run_backward_pass(root).is_finite() {
            return Some(root.ln() - self.scales.iter().map(|scale| scale.ln()).sum::<f64>());
        }
        self.is_possible(parameters, evidence).then(|| self.evaluate_in_log_space(parameters, evidence))
    }

    /// Whether the evidence has positive probability, evaluated in the Boolean semiring.
    pub fn is_possible(&mut self, parameters: &[f64], evidence: &Likelihoods) -> bool {
        let to_flags = |table: &mut [f64]| {
            table.iter_mut().for_each(|entry| *entry = f64::from(*entry > 0.0));
            1.0
        };
        to_flags(self.load_factors(parameters, evidence));
        self.run_forward_pass(to_flags) > 0.0
    }

    /// After [`Evaluator::evaluate`], writes the posterior marginal of a node in the query.
    pub fn read_marginal(&self, node: NodeIndex, marginal: &mut [f64]) {
        self.circuit.node_axis(node).expect("the node is in the query").read_marginal(self.tables.values(), marginal);
        let total: f64 = marginal.iter().sum();
        marginal.iter_mut().for_each(|posterior| *posterior /= total);
    }

    /// After [`Evaluator::evaluate`], the posterior probability of each entry of the factors.
    pub(super) fn entry_posteriors(&self) -> &[f64] {
        &self.tables.values()[..self.circuit.parameter_indices.len()]
    }

    fn load_factors(&mut self, parameters: &[f64], evidence: &Likelihoods) -> &mut [f64] {
        let factors = &mut self.tables.values_mut()[..self.circuit.parameter_indices.len()];
        for (entry, &index) in factors.iter_mut().zip(&self.circuit.parameter_indices) {
            *entry = parameters[index as usize];
        }
        for &(node, likelihood) in evidence {
            self.circuit.node_axis(node).inspect(|axis| axis.apply_likelihood(factors, likelihood));
        }
        factors
    }

    /// Returns the root. `rescale` may scale each product's result, and returns the factor.
    fn run_forward_pass(&mut self, rescale: impl Fn(&mut [f64]) -> f64) -> f64 {
        let tables = self.tables.values_mut();
        for (product, scale) in self.circuit.products.iter().zip(&mut self.scales) {
            if product.terms.is_empty() {
                interrupt::unwind_if_cancelled();
                let ([a, b], out) = product.split_tables(tables);
                self.contractor.contract(&product.axes, [0, 1, 2], [a, b], out);
            } else {
                self.circuit.multiply(product, tables);
            }
            *scale = rescale(&mut tables[product.result.clone()]);
        }
        tables[self.circuit.len - 1]
    }

    /// Returns the sum of the factor entries' posteriors.
    fn run_backward_pass(&mut self, root: f64) -> f64 {
        let (circuit, tables) = (self.circuit, self.tables.values_mut());
        tables[circuit.len - 1] = 1.0 / root;
        for (product, &scale) in circuit.products.iter().zip(&self.scales).rev() {
            if scale != 1.0 {
                tables[product.result.clone()].iter_mut().for_each(|entry| *entry *= scale);
            }
            if !product.terms.is_empty() {
                circuit.backpropagate(product, tables, &mut self.scratch);
                continue;
            }
            interrupt::unwind_if_cancelled();
            let ([a, b], out) = product.split_tables(tables);
            let [gradient_a, gradient_b] = &mut self.gradient_buffers;
            let gradient_b = gradient_b.grow_to(b.len());
            self.contractor.contract(&product.axes, [2, 0, 1], [out, a], gradient_b);
            if product.operands[0].start < circuit.parameter_indices.len() {
                let gradient_a = gradient_a.grow_to(a.len());
                self.contractor.contract(&product.axes, [2, 1, 0], [out, b], gradient_a);
                circuit.store_gradient(product.operands[0].start, a, gradient_a);
            } else {
                self.contractor.contract(&product.axes, [2, 1, 0], [out, b], a);
            }
            circuit.store_gradient(product.operands[1].start, b, gradient_b);
        }
        tables[..circuit.parameter_indices.len()].iter().sum()
    }

    /// Computes the same entry posteriors as the linear-space passes, and returns ln P(evidence).
    pub(super) fn evaluate_in_log_space(&mut self, parameters: &[f64], evidence: &Likelihoods) -> f64 {
        let circuit = self.circuit;
        let mut tables: Vec<LogProbability> =
            self.load_factors(parameters, evidence).iter().map(|entry| LogProbability(entry.ln())).collect();
        tables.resize(circuit.len, LogProbability::ZERO);
        circuit.products.iter().for_each(|product| circuit.multiply(product, &mut tables));
        let LogProbability(root) = tables[circuit.len - 1];
        tables[circuit.len - 1] = LogProbability(-root);
        let mut scratch = Vec::new();
        circuit.products.iter().rev().for_each(|product| circuit.backpropagate(product, &mut tables, &mut scratch));
        let entry_posteriors = &tables[..circuit.parameter_indices.len()];
        self.tables.values_mut().iter_mut().zip(entry_posteriors).for_each(|(to, log)| *to = log.0.exp());
        root
    }
    /// After [`Evaluator::evaluate`], each parameter times the derivative of ln P(evidence) with respect to it.
    pub fn compute_expected_counts(&self, parameter_count: usize) -> Vec<f64> {
        let mut counts = vec![0.0; parameter_count];
        for (&index, posterior) in self.circuit.parameter_indices.iter().zip(self.entry_posteriors()) {
            counts[index as usize] += posterior;
        }
        counts
    }
}
