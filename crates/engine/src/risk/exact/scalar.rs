//! Term-by-term circuit evaluation over any semiring.

use super::circuit::{Circuit, NodeAxis, Product};
use super::offsets::Offsets;
use crate::simd::Line;

pub(super) trait Semiring: Copy {
    const ZERO: Self;
    fn times(self, other: Self) -> Self;
    fn plus(self, other: Self) -> Self;
}

impl Semiring for f64 {
    const ZERO: Self = 0.0;

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        self * other
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self + other
    }
}

/// Eight independent evaluations.
impl Semiring for Line {
    const ZERO: Self = Self::splat(0.0);

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        self.zip_with(other, |a, b| a * b)
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.zip_with(other, |a, b| a + b)
    }
}

/// `ln(exp(a) + exp(b))` without underflow. At least one argument must be finite.
#[inline]
pub(crate) fn log_add_exp(a: f64, b: f64) -> f64 {
    a.max(b) + (-(a - b).abs()).exp().ln_1p()
}

/// A probability stored as its natural logarithm: slow, but it cannot underflow.
#[derive(Clone, Copy)]
pub(super) struct LogProbability(pub f64);

impl Semiring for LogProbability {
    const ZERO: Self = Self(f64::NEG_INFINITY);

    fn times(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }

    fn plus(self, other: Self) -> Self {
        let (low, high) = (self.0.min(other.0), self.0.max(other.0));
        Self(if low == f64::NEG_INFINITY { high } else { high + (low - high).exp().ln_1p() })
    }
}

impl Circuit {
    #[inline(always)]
    fn for_each_term(&self, product: &Product, mut visit: impl FnMut([usize; 3])) {
        let mut unlisted = (Offsets::default(), Offsets::default());
        let (outer, inner): (&[_], &[_]) = if product.terms.is_empty() {
            let (outer_axes, inner_axes) = product.axes.split_at(product.axes.len() / 2);
            unlisted.0.set_axes(outer_axes.iter().map(|axis| (axis.size, axis.strides)));
            unlisted.1.set_axes(inner_axes.iter().map(|axis| (axis.size, axis.strides)));
            (&unlisted.0, &unlisted.1)
        } else {
            (&[[0; 3]], &self.terms[product.terms.clone()])
        };
        for start in outer {
            for term in inner {
                visit([(start[0] + term[0]) as usize, (start[1] + term[1]) as usize, (start[2] + term[2]) as usize]);
            }
        }
    }

    #[inline(always)]
    pub(super) fn multiply<N: Semiring>(&self, product: &Product, tables: &mut [N]) {
        let ([a, b], out) = product.split_tables(tables);
        out.fill(N::ZERO);
        self.for_each_term(
            product,
            #[inline(always)]
            |[i, j, k]| out[k] = out[k].plus(a[i].times(b[j])),
        );
    }

    /// Propagates the gradient stored in a product's result table to its operands.
    #[inline(always)]
    pub(super) fn backpropagate<N: Semiring>(&self, product: &Product, tables: &mut [N], scratch: &mut Vec<N>) {
        let ([a, b], out) = product.split_tables(tables);
        scratch.clear();
        scratch.resize(a.len() + b.len(), N::ZERO);
        let (gradient_a, gradient_b) = scratch.split_at_mut(a.len());
        self.for_each_term(
            product,
            #[inline(always)]
            |[i, j, k]| {
                gradient_a[i] = gradient_a[i].plus(out[k].times(b[j]));
                gradient_b[j] = gradient_b[j].plus(out[k].times(a[i]));
            },
        );
        self.store_gradient(product.operands[0].start, a, gradient_a);
        self.store_gradient(product.operands[1].start, b, gradient_b);
    }

    /// Replaces an intermediate table by its gradient. A factor is multiplied by its gradient instead, which gives
    /// each entry's posterior probability.
    #[inline(always)]
    pub(super) fn store_gradient<N: Semiring>(&self, start: usize, operand: &mut [N], derivative: &[N]) {
        if start < self.parameter_indices.len() {
            operand.iter_mut().zip(derivative).for_each(
                #[inline(always)]
                |(entry, &gradient)| *entry = entry.times(gradient),
            );
        } else {
            operand.copy_from_slice(derivative);
        }
    }
}

impl Product {
    #[inline(always)]
    pub fn split_tables<'a, N>(&self, tables: &'a mut [N]) -> ([&'a mut [N]; 2], &'a mut [N]) {
        let ranges = [self.operands[0].clone(), self.operands[1].clone(), self.result.clone()];
        let [a, b, out] = tables.get_disjoint_mut(ranges).expect("tables do not overlap");
        ([a, b], out)
    }
}

impl NodeAxis {
    /// Multiplies the factor by a likelihood of each state.
    #[inline(always)]
    pub fn apply_likelihood<N: Semiring>(&self, tables: &mut [N], likelihood: &[N]) {
        for (run, &state) in tables[self.table.clone()].chunks_mut(self.stride).zip(self.states.iter().cycle()) {
            for entry in run {
                *entry = entry.times(likelihood[state as usize]);
            }
        }
    }

    /// After the backward pass, sums the entry posteriors of each state into `marginal`.
    #[inline(always)]
    pub fn read_marginal<N: Semiring>(&self, tables: &[N], marginal: &mut [N]) {
        marginal.fill(N::ZERO);
        for (run, &state) in tables[self.table.clone()].chunks(self.stride).zip(self.states.iter().cycle()) {
            let mut sum = marginal[state as usize];
            for &entry in run {
                sum = sum.plus(entry);
            }
            marginal[state as usize] = sum;
        }
    }
}
