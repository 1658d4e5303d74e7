//! Vectorised contraction of two large tables.
//!
//! A few axes form a contiguous inner *run*. Each table either ends in exactly those axes, has none of them, or is
//! first transposed into that layout. The choice of axes trades the cost of copying against that of short runs.

use rayon::prelude::*;

use super::circuit::Axis;
use super::offsets::Offsets;
use crate::interrupt;
use crate::simd::{AlignedBuffer, LANES, Level, Simd, SimdBase, SimdFloat, dispatch, f64x8};

const OUT: usize = 2;
const MAX_RUN_LENGTH: f64 = 256.0;
/// The minimum work per parallel task, in entries or terms.
const TASK_GRAIN_SIZE: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
enum RunAlignment {
    Absent,
    Aligned,
    Copied,
}

/// Scratch buffers that are reused across products.
pub(super) struct BlockedContractor {
    level: Level,
    copies: [AlignedBuffer; 3],
    axes: Vec<Axis>,
    blocks: Offsets<2>,
    summed: Offsets<2>,
    outer: Offsets<1>,
    inner: Offsets<1>,
}

fn select_axes(axes: &[Axis], axis_mask: u64) -> impl DoubleEndedIterator<Item = &Axis> {
    axes.iter().enumerate().filter(move |(index, _)| axis_mask >> index & 1 == 1).map(|(_, axis)| axis)
}

fn count_entries(axes: &[Axis], axis_mask: u64) -> f64 {
    select_axes(axes, axis_mask).map(|axis| f64::from(axis.size)).product()
}

fn classify_alignments(axis_masks: [u64; 3], run: u64) -> [RunAlignment; 3] {
    let mut alignments = axis_masks.map(|table_mask| match table_mask & run {
        0 => RunAlignment::Absent,
        _ if table_mask >> run.trailing_zeros() == run >> run.trailing_zeros() => RunAlignment::Aligned,
        _ => RunAlignment::Copied,
    });
    // The kernels support at most one table without the run.
    if alignments.iter().filter(|&&alignment| alignment == RunAlignment::Absent).count() > 1 {
        alignments[if alignments[1] == RunAlignment::Absent { 1 } else { 0 }] = RunAlignment::Copied;
    }
    alignments
}

/// The axes of the cheapest run, as a bit mask.
fn choose_run(axes: &[Axis], axis_masks: [u64; 3]) -> u64 {
    let [a, b, out] = axis_masks;
    let term_count = count_entries(axes, !0);
    let mut best = (f64::INFINITY, 0);
    for mut candidates in [a, b, out, a & out & !b, b & out & !a, a & b & out, a & b & !out] {
        let (mut run, mut length) = (0, 1.0);
        while candidates != 0 && length < MAX_RUN_LENGTH {
            let last = candidates.ilog2();
            (candidates, run) = (candidates ^ 1 << last, run | 1 << last);
            length *= f64::from(axes[last as usize].size);
            // Costs are in approximate nanoseconds.
            let per_run = if length < LANES as f64 { 0.7 * length } else { 0.6 * (length / LANES as f64).ceil() };
            let mut cost = term_count / length * (1.0 + per_run) + 3.0 * count_entries(axes, out & !run);
            let tables = axis_masks.into_iter().zip(classify_alignments(axis_masks, run));
            for (table_mask, _) in tables.filter(|&(_, alignment)| alignment == RunAlignment::Copied) {
                cost += count_entries(axes, table_mask & !run) * (2.0 + 0.7 * length);
            }
            if cost < best.0 {
                best = (cost, run);
            }
        }
    }
    best.1
}

/// Calls `job` on matching chunks of `values` and `offsets`, in parallel if `work` is large.
fn for_each_chunk<T: Sync>(values: &mut [f64], offsets: &[T], work: usize, job: impl Fn(&mut [f64], &[T]) + Sync) {
    if work < 2 * TASK_GRAIN_SIZE {
        return job(values, offsets);
    }
    let (length, per_task) = (values.len() / offsets.len(), offsets.len().div_ceil(work / TASK_GRAIN_SIZE));
    values.par_chunks_mut(per_task * length).zip(offsets.par_chunks(per_task)).for_each(|(values, offsets)| {
        interrupt::unwind_if_cancelled();
        job(values, offsets)
    });
}

impl BlockedContractor {
    pub fn new(level: Level) -> Self {
        let (copies, (blocks, summed, outer, inner)) = ([0; 3].map(AlignedBuffer::zeroed), Default::default());
        Self { level, copies, axes: Vec::new(), blocks, summed, outer, inner }
    }

    /// Contracts `operands` into `out`. `roles` holds the index into [`Axis::strides`] of each operand and of `out`.
    pub fn contract(&mut self, axes: &[Axis], roles: [usize; 3], operands: [&[f64]; 2], out: &mut [f64]) {
        self.axes.clear();
        self.axes.extend(axes.iter().map(|axis| Axis { strides: roles.map(|role| axis.strides[role]), ..*axis }));
        let compute_axis_mask =
            |table: usize| (0..).zip(&self.axes).map(|(index, axis)| u64::from(axis.strides[table] > 0) << index).sum();
        let axis_masks: [u64; 3] = [0, 1, OUT].map(compute_axis_mask);
        let run = choose_run(&self.axes, axis_masks);
        let (alignments, length) = (classify_alignments(axis_masks, run), count_entries(&self.axes, run) as usize);
        let mut lens = [0; 3];
        for table in (0..3).filter(|&table| alignments[table] == RunAlignment::Copied) {
            lens[table] = self.reshape(table, axis_masks[table] & !run, run);
            if let Some(operand) = operands.get(table) {
                let (inner, copy) = (&self.inner, &mut self.copies[table].values_mut()[..lens[table]]);
                for_each_chunk(copy, &self.outer, lens[table], |copy, outer| {
                    for (copy, &[start]) in copy.chunks_exact_mut(length).zip(outer) {
                        let from = &operand[start as usize..];
                        copy.iter_mut().zip(inner.iter()).for_each(|(to, &[index])| *to = from[index as usize]);
                    }
                });
            }
        }
        let iter_axes = |axis_mask| {
            select_axes(&self.axes, axis_mask & !run).map(|axis| (axis.size, [axis.strides[0], axis.strides[1]]))
        };
        self.blocks.set_axes(iter_axes(axis_masks[OUT]));
        self.summed.set_axes(iter_axes(!axis_masks[OUT]));
        let [first, second, result] = &mut self.copies;
        let select_operand = |table: usize, copy| {
            if alignments[table] == RunAlignment::Copied { AlignedBuffer::values(copy) } else { operands[table] }
        };
        let operands = [select_operand(0, first), select_operand(1, second)];
        let kernel = ContractionKernel { operands, summed: &self.summed, length, alignments };
        let target =
            if alignments[OUT] == RunAlignment::Copied { &mut result.values_mut()[..lens[OUT]] } else { &mut *out };
        let (level, work) = (self.level, self.blocks.len() * self.summed.len() * length / 4);
        let run_kernel = |target: &mut [f64], blocks: &[_]| dispatch!(level, simd => kernel.run(simd, blocks, target));
        for_each_chunk(target, &self.blocks, work, run_kernel);
        if alignments[OUT] == RunAlignment::Copied {
            out.fill(0.0);
            for (copy, &[start]) in result.values().chunks_exact(length).zip(self.outer.iter()) {
                let to = &mut out[start as usize..];
                copy.iter().zip(self.inner.iter()).for_each(|(value, &[index])| to[index as usize] += value);
            }
        }
    }

    /// Allocates a copy of `table` that ends in the run, switches the axes to the copy's strides, and stores the
    /// original's offsets in `self.outer` and `self.inner`. Returns the copy's length.
    fn reshape(&mut self, table: usize, outer: u64, run: u64) -> usize {
        let iter_axes = |axis_mask| select_axes(&self.axes, axis_mask).map(|axis| (axis.size, [axis.strides[table]]));
        self.outer.set_axes(iter_axes(outer));
        self.inner.set_axes(iter_axes(run));
        let mut len = self.inner.len();
        for (_, axis) in self.axes.iter_mut().enumerate().rev().filter(|(index, _)| outer >> index & 1 == 1) {
            axis.strides[table] = len as u32;
            len *= axis.size as usize;
        }
        self.copies[table].grow_to(len);
        len
    }
}

struct ContractionKernel<'a> {
    operands: [&'a [f64]; 2],
    summed: &'a [[u32; 2]],
    length: usize,
    alignments: [RunAlignment; 3],
}

impl ContractionKernel<'_> {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, blocks: &[[u32; 2]], out: &mut [f64]) {
        match self.alignments {
            [_, _, RunAlignment::Absent] => out.iter_mut().zip(blocks).for_each(
                #[inline(always)]
                |(out, &block)| *out = self.compute_dot_product(simd, block),
            ),
            [RunAlignment::Absent, ..] => self.contract_runs::<S, 0, 1>(simd, blocks, out),
            [_, RunAlignment::Absent, _] => self.contract_runs::<S, 1, 0>(simd, blocks, out),
            _ => self.contract_runs::<S, 1, 1>(simd, blocks, out),
        }
    }

    /// `A` and `B` are the operands' strides along the run.
    #[inline(always)]
    fn contract_runs<S: Simd, const A: usize, const B: usize>(&self, simd: S, blocks: &[[u32; 2]], out: &mut [f64]) {
        let length = self.length;
        for (out, &[a, b]) in out.chunks_exact_mut(length).zip(blocks) {
            let (a, b) = (&self.operands[0][a as usize..], &self.operands[1][b as usize..]);
            if length < LANES {
                for (index, out) in out.iter_mut().enumerate() {
                    *out =
                        self.summed.iter().map(|&[i, j]| a[i as usize + index * A] * b[j as usize + index * B]).sum();
                }
                continue;
            }
            let mut index = 0;
            while index + 4 * LANES <= length {
                self.contract_vectors::<S, A, B, 4>(simd, &a[index * A..], &b[index * B..], &mut out[index..]);
                index += 4 * LANES;
            }
            // The last vector may overlap the previous one, which only rewrites the same sums.
            while index < length {
                let from = index.min(length - LANES);
                self.contract_vectors::<S, A, B, 1>(simd, &a[from * A..], &b[from * B..], &mut out[from..]);
                index += LANES;
            }
        }
    }

    #[inline(always)]
    fn contract_vectors<S: Simd, const A: usize, const B: usize, const N: usize>(
        &self,
        simd: S,
        a: &[f64],
        b: &[f64],
        out: &mut [f64],
    ) {
        let mut sums = [f64x8::splat(simd, 0.0); N];
        for &[i, j] in self.summed {
            let (a, b) = (&a[i as usize..][..(A * N * LANES).max(1)], &b[j as usize..][..(B * N * LANES).max(1)]);
            for (vector, sum) in sums.iter_mut().enumerate() {
                *sum = load_vector::<S, A>(simd, a, vector).mul_add(load_vector::<S, B>(simd, b, vector), *sum);
            }
        }
        for (sum, out) in sums.iter().zip(out[..N * LANES].chunks_exact_mut(LANES)) {
            sum.store_slice(out);
        }
    }

    #[inline(always)]
    fn compute_dot_product<S: Simd>(&self, simd: S, [a, b]: [u32; 2]) -> f64 {
        let (mut vector, mut remainder) = (f64x8::splat(simd, 0.0), 0.0);
        for &[i, j] in self.summed {
            let (a, a_rest) = self.operands[0][(a + i) as usize..][..self.length].as_chunks::<LANES>();
            let (b, b_rest) = self.operands[1][(b + j) as usize..][..self.length].as_chunks::<LANES>();
            let mut partial_sum = f64x8::splat(simd, 0.0);
            for (a, b) in a.iter().zip(b) {
                partial_sum = f64x8::load_array_ref(simd, a).mul_add(f64x8::load_array_ref(simd, b), partial_sum);
            }
            vector += partial_sum;
            remainder += a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>();
        }
        vector.reduce_sum() + remainder
    }
}

#[inline(always)]
fn load_vector<S: Simd, const STRIDE: usize>(simd: S, values: &[f64], vector: usize) -> f64x8<S> {
    if STRIDE == 0 {
        f64x8::splat(simd, values[0])
    } else {
        f64x8::from_slice(simd, &values[vector * LANES..][..LANES])
    }
}
