//! Partial evaluation of a circuit as a function of a few input parameters.
//!
//! The residual program is a list of sums of products, evaluated on eight input vectors at once, one per SIMD lane.

use std::ops::Range;

use foldhash::HashMap;

use super::circuit::{Circuit, Product};
use super::offsets::Offsets;
use super::scalar::Semiring;
use crate::model::NodeIndex;
use crate::simd::Line;

/// No tape is recorded for a circuit with more multiplications or entries than these limits.
const MAX_WORK: f64 = 2e8;
const MAX_ENTRIES: usize = 4_000_000;
/// The maximum number of multiplications that depend on the inputs.
const MAX_TERMS: usize = 2_000_000;
/// The slot that holds 1. The inputs follow it, and then one slot for each sum.
const UNIT_SLOT: u32 = 0;

/// The product of a constant weight and two slots, in ascending order.
#[derive(Clone, Copy, Debug)]
struct Term {
    slots: [u32; 2],
    weight: f64,
}

#[derive(Debug)]
pub(crate) struct Tape {
    input_count: usize,
    terms: Vec<Term>,
    /// The number of terms in each sum. The last sums are the outputs.
    lengths: Vec<u32>,
}

impl Tape {
    /// Records a tape whose inputs are the parameters at `input_indices` and whose outputs are
    /// P(`node` = state, evidence) for each state. `None` if the circuit is too large to benefit.
    pub fn record(
        circuit: &Circuit,
        parameters: &[f64],
        input_indices: &[usize],
        node: NodeIndex,
        state_count: usize,
    ) -> Option<Self> {
        if circuit.work * state_count as f64 > MAX_WORK || circuit.len > MAX_ENTRIES {
            return None;
        }
        let mut slot_by_parameter = vec![UNIT_SLOT; parameters.len()];
        input_indices.iter().zip(1..).for_each(|(&index, slot)| slot_by_parameter[index] = slot);
        let mut recorder = TapeRecorder {
            weights: vec![0.0; circuit.len],
            slots: vec![UNIT_SLOT; circuit.len],
            sums: vec![Vec::new(); 1 + input_indices.len()],
            ..TapeRecorder::default()
        };
        let mut outputs = Vec::with_capacity(state_count);
        for state in 0..state_count {
            for (entry, &parameter_index) in circuit.parameter_indices.iter().enumerate() {
                recorder.slots[entry] = slot_by_parameter[parameter_index as usize];
                recorder.weights[entry] =
                    if recorder.slots[entry] == UNIT_SLOT { parameters[parameter_index as usize] } else { 1.0 };
            }
            let likelihood: Vec<f64> = (0..state_count).map(|other| f64::from(other == state)).collect();
            circuit.node_axis(node)?.apply_likelihood(&mut recorder.weights, &likelihood);
            circuit.products.iter().try_for_each(|product| recorder.multiply(circuit, product))?;
            outputs.push(recorder.expand_entry(circuit.len - 1));
        }
        Some(Self::from_live_sums(input_indices.len(), recorder.sums, outputs))
    }

    /// Eliminates the sums on which no output depends.
    fn from_live_sums(input_count: usize, mut sums: Vec<Vec<Term>>, outputs: Vec<Vec<Term>>) -> Self {
        let mut is_live = vec![false; sums.len()];
        sums.extend(outputs);
        is_live.resize(sums.len(), true);
        for slot in (0..sums.len()).rev() {
            if is_live[slot] {
                sums[slot].iter().flat_map(|term| term.slots).for_each(|operand| is_live[operand as usize] = true);
            }
        }
        let mut tape = Self { input_count, terms: Vec::new(), lengths: Vec::new() };
        let mut new_slots: Vec<u32> = (0..sums.len() as u32).collect();
        for slot in (1 + input_count..sums.len()).filter(|&slot| is_live[slot]) {
            new_slots[slot] = tape.slot_count() as u32;
            let remap_term = |term: &Term| Term { slots: term.slots.map(|slot| new_slots[slot as usize]), ..*term };
            tape.terms.extend(sums[slot].iter().map(remap_term));
            tape.lengths.push(sums[slot].len() as u32);
        }
        tape
    }

    pub fn slot_count(&self) -> usize {
        1 + self.input_count + self.lengths.len()
    }

    /// Reads the inputs from `slots[1..]` and writes the outputs to the last slots.
    #[inline(always)]
    pub fn evaluate(&self, slots: &mut [Line]) {
        slots[UNIT_SLOT as usize] = Line::splat(1.0);
        let mut remaining = self.terms.as_slice();
        for (slot, &length) in (1 + self.input_count..).zip(&self.lengths) {
            let terms;
            (terms, remaining) = remaining.split_at(length as usize);
            let mut sum = Line::ZERO;
            for &Term { slots: [a, b], weight } in terms {
                sum = sum.plus(Line::splat(weight).times(slots[a as usize]).times(slots[b as usize]));
            }
            slots[slot] = sum;
        }
    }
}

/// Evaluates a circuit symbolically, with every entry represented as a weight times a slot.
#[derive(Default)]
struct TapeRecorder {
    weights: Vec<f64>,
    slots: Vec<u32>,
    /// Indexed by slot; empty for the unit and the inputs.
    sums: Vec<Vec<Term>>,
    /// Common subexpressions, so that the node's states share the sums that do not depend on it.
    slot_by_sum: HashMap<Vec<([u32; 2], u64)>, u32>,
    visited_term_count: usize,
    offsets: Offsets<3>,
}

impl TapeRecorder {
    fn multiply(&mut self, circuit: &Circuit, product: &Product) -> Option<()> {
        let is_constant = |table: &Range<usize>| self.slots[table.clone()].iter().all(|&slot| slot == UNIT_SLOT);
        if product.operands.iter().all(is_constant) {
            circuit.multiply(product, &mut self.weights);
            self.slots[product.result.clone()].fill(UNIT_SLOT);
            return Some(());
        }
        self.visited_term_count += product.axes.iter().map(|axis| axis.size as usize).product::<usize>();
        if self.visited_term_count > MAX_TERMS {
            return None;
        }
        self.offsets.set_axes(product.axes.iter().map(|axis| (axis.size, axis.strides)));
        let mut results = vec![Vec::new(); product.result.len()];
        for &[i, j, k] in self.offsets.iter() {
            let (i, j) = (product.operands[0].start + i as usize, product.operands[1].start + j as usize);
            let (a, b, weight) = (self.slots[i], self.slots[j], self.weights[i] * self.weights[j]);
            if weight > 0.0 {
                results[k as usize].push(Term { slots: [a.min(b), a.max(b)], weight });
            }
        }
        for (entry, terms) in product.result.clone().zip(results) {
            (self.weights[entry], self.slots[entry]) = self.intern_sum(merge_like_terms(terms));
        }
        Some(())
    }

    fn intern_sum(&mut self, terms: Vec<Term>) -> (f64, u32) {
        match terms[..] {
            [] => (0.0, UNIT_SLOT),
            [Term { slots: [UNIT_SLOT, slot], weight }] => (weight, slot),
            _ => {
                let key = terms.iter().map(|term| (term.slots, term.weight.to_bits())).collect();
                let slot = self.slot_by_sum.entry(key).or_insert_with(|| {
                    self.sums.push(terms);
                    self.sums.len() as u32 - 1
                });
                (1.0, *slot)
            }
        }
    }

    /// Expands an entry into one sum. The circuit is linear above its last product of two variable slots, so that
    /// part folds into constant weights.
    fn expand_entry(&self, entry: usize) -> Vec<Term> {
        let (mut weights, mut terms) = (vec![0.0; self.sums.len()], Vec::new());
        weights[self.slots[entry] as usize] = self.weights[entry];
        for (slot, sum) in self.sums.iter().enumerate().rev() {
            let weight = weights[slot];
            if weight == 0.0 {
                continue;
            }
            if sum.is_empty() {
                terms.push(Term { slots: [UNIT_SLOT, slot as u32], weight });
            }
            for term in sum {
                match term.slots {
                    [UNIT_SLOT, operand_slot] => weights[operand_slot as usize] += weight * term.weight,
                    slots => terms.push(Term { slots, weight: weight * term.weight }),
                }
            }
        }
        merge_like_terms(terms)
    }
}

fn merge_like_terms(mut terms: Vec<Term>) -> Vec<Term> {
    terms.sort_by_key(|term| term.slots);
    terms.dedup_by(|later, retained| {
        let has_same_slots = later.slots == retained.slots;
        if has_same_slots {
            retained.weight += later.weight;
        }
        has_same_slots
    });
    terms
}
