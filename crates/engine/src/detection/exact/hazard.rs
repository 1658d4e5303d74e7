//! A node's hazard (its probability of an entry), factored by the bit positions of its parents.
//!
//! A state's bits form three ranges: the *lanes* of a vector, the *rows* that a kernel iterates over, and the
//! *context*, which is constant during one call. A gate is a product over parents, so each range gives one factor.
//! Lanes and rows are tabulated once per model; only the context factor is computed on each call.

use crate::model::Gate;
use crate::simd::{LANE_BITS, LANES, Line, Simd, SimdBase, SimdFloat, f64x8};

/// One node of a component, with parents identified by their bits.
#[derive(Clone, Debug)]
pub(super) struct BitNode {
    pub gate: Gate,
    pub external: f64,
    pub parents: Vec<(u32, f64)>,
}

/// A product of probabilities and its complement. Neither is computed by subtraction from 1, so both can represent
/// 1e-20.
#[derive(Clone, Copy, Debug)]
struct ProbabilityProduct {
    value: f64,
    complement: f64,
}

impl ProbabilityProduct {
    #[inline(always)]
    fn from_parents(gate: Gate, parents: &[(u32, f64)], state: u64) -> Self {
        parents.iter().fold(Self { value: 1.0, complement: 0.0 }, |product, &(bit, probability)| {
            let p = probability * (state >> bit & 1) as f64;
            let (value, complement) = if gate == Gate::And { (p, 1.0 - p) } else { (1.0 - p, p) };
            Self { value: product.value * value, complement: product.complement + product.value * complement }
        })
    }
}

/// The probabilities of an entry and of none, where bit `i` of `pattern` is the state of parent `i`.
pub(super) fn compute_entry_probabilities(node: &BitNode, pattern: u64) -> [f64; 2] {
    let state = node.parents.iter().zip(0..).map(|(&(bit, _), index)| (pattern >> index & 1) << bit).sum();
    let product = ProbabilityProduct::from_parents(node.gate, &node.parents, state);
    let RowFactor { entry, no_entry } = RowFactor::from_product(node.gate, product);
    [node.external + (1.0 - node.external) * entry, (1.0 - node.external) * no_entry]
}

/// A row's factors in the probabilities of an entry and of none.
#[derive(Clone, Copy, Debug)]
pub(super) struct RowFactor {
    pub entry: f64,
    pub no_entry: f64,
}

impl RowFactor {
    fn from_product(gate: Gate, ProbabilityProduct { value, complement }: ProbabilityProduct) -> Self {
        let (entry, no_entry) = if gate == Gate::And { (value, complement) } else { (complement, value) };
        Self { entry, no_entry }
    }
}

/// On a given row, `P(entry) = entry + slope * row.entry` and `P(no entry) = no_entry + slope * row.no_entry`.
#[derive(Clone, Copy)]
pub(super) struct HazardCoefficients<S: Simd> {
    pub entry: f64x8<S>,
    pub no_entry: f64x8<S>,
    pub slope: f64x8<S>,
}

#[derive(Clone, Debug)]
pub(super) struct Hazard {
    pub bit: u32,
    pub rows: Vec<RowFactor>,
    gate: Gate,
    external: f64,
    lane_value: Line,
    lane_complement: Line,
    context_parents: Vec<(u32, f64)>,
}

impl Hazard {
    /// `states` yields the previous state of each row, in the bits below `first_context_bit`.
    pub fn new(nodes: &[BitNode], bit: u32, states: impl Iterator<Item = u64>, first_context_bit: u32) -> Self {
        let BitNode { gate, external, ref parents } = nodes[bit as usize];
        let select_parents = |range: std::ops::Range<u32>| -> Vec<_> {
            parents.iter().copied().filter(|(parent, _)| range.contains(parent)).collect()
        };
        let (lane_parents, row_parents) = (select_parents(0..LANE_BITS), select_parents(LANE_BITS..first_context_bit));
        let lanes: [ProbabilityProduct; LANES] =
            std::array::from_fn(|lane| ProbabilityProduct::from_parents(gate, &lane_parents, lane as u64));
        let row = |state| RowFactor::from_product(gate, ProbabilityProduct::from_parents(gate, &row_parents, state));
        Self {
            bit,
            rows: states.map(row).collect(),
            gate,
            external,
            lane_value: Line(lanes.map(|product| product.value)),
            lane_complement: Line(lanes.map(|product| product.complement)),
            context_parents: select_parents(first_context_bit..u64::BITS),
        }
    }

    #[inline(always)]
    pub fn compute_coefficients<S: Simd>(&self, simd: S, context: u64) -> HazardCoefficients<S> {
        let context_product = ProbabilityProduct::from_parents(self.gate, &self.context_parents, context);
        let no_external_entry = 1.0 - self.external;
        let scale = no_external_entry * context_product.value;
        let slope = self.lane_value.load(simd) * scale;
        let complement = self.lane_complement.load(simd).mul_add(scale, no_external_entry * context_product.complement);
        let (entry, no_entry) = match self.gate {
            Gate::And => (f64x8::splat(simd, self.external), complement),
            Gate::Or => (complement + self.external, f64x8::splat(simd, 0.0)),
        };
        HazardCoefficients { entry, no_entry, slope }
    }
}
