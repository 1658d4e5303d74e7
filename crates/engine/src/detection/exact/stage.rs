//! A whole step as a depth-first recursion, so that each block is completed while it is in cache.

use rayon::prelude::*;

use super::hazard::{BitNode, Hazard};
use super::kernels::{self, TransitionMap, TransitionWeights};
use super::marginals::{MarginalMasses, compute_masses, compute_masses_after_pass};
use super::order::{Task, count_passes};
use super::tile::{Tile, compute_growth_factor};
use crate::simd::{LANE_BITS, Level, Line, Simd, dispatch};

/// Block and task sizes for common processors. They affect speed only.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tuning {
    /// The maximum number of lines in a tile, including deferred entries.
    pub max_tile_lines: usize,
    /// The minimum work per parallel task, in line passes.
    pub min_task_work: f64,
    /// The target number of parallel tasks.
    pub task_count: usize,
}

impl Tuning {
    pub fn for_current_thread_pool() -> Self {
        let thread_count = rayon::current_num_threads();
        let task_count = if thread_count == 1 { 1 } else { 2 * thread_count };
        Self { max_tile_lines: 640, min_task_work: 8192.0, task_count }
    }

    /// The number of equal tasks to divide `work` into, which is a power of two.
    pub fn compute_task_count(&self, work: f64) -> usize {
        1 << ((work / self.min_task_work) as usize).clamp(1, self.task_count.next_power_of_two()).ilog2()
    }

    fn divide_tasks(self, task_count: usize) -> Self {
        Self { task_count: self.task_count.div_ceil(task_count), ..self }
    }
}

/// From this bit up, a deferred update runs its branches sequentially, because parallel branches triple its scratch
/// memory.
const PARALLEL_DEFER_BITS: u32 = 18;
/// A deferred node's hazard is tabulated for this many of the lowest bits.
const SPLIT_BITS: u32 = 11;

#[derive(Debug)]
pub(super) enum Stage {
    /// A block that fits the L1 cache.
    Tile(Tile),
    /// Runs `inner` on each chunk of `2^bit_count` states.
    Chunks { bit_count: u32, task_count: usize, inner: Box<Stage> },
    /// Runs two stages in order on the same block.
    Sequence(Box<Stage>, Box<Stage>),
    /// Updates the block's highest bits, up to three in one pass.
    Sweep { group: Vec<Hazard>, task_count: usize },
    /// Defers the block's highest bit while `inner` runs on the clean, entered and ongoing branches.
    Defer { hazard: Hazard, task_count: usize, has_parallel_branches: bool, inner: Box<Stage> },
}

/// The inputs that all stages of one step share.
#[derive(Clone, Copy)]
pub(super) struct StepContext<'a> {
    pub simd_level: Level,
    pub weights: &'a [TransitionWeights],
}

fn count_lines(bit_count: u32) -> usize {
    1 << (bit_count - LANE_BITS)
}

impl Stage {
    /// Compiles `tasks`, which must not be empty, for blocks of `2^bit_count` states.
    pub fn compile(nodes: &[BitNode], tasks: &[Task], bit_count: u32, tuning: Tuning) -> Self {
        let fits_in_tile = |bit_count| {
            bit_count == LANE_BITS
                || count_lines(bit_count) as f64 * compute_growth_factor(tasks) <= tuning.max_tile_lines as f64
        };
        if fits_in_tile(bit_count) {
            return Self::Tile(Tile::compile(nodes, tasks, bit_count));
        }
        let last = &tasks[tasks.len() - 1];
        let used_bits = (last.node() + 1).max(LANE_BITS);
        let size = count_lines(bit_count) as f64;
        if used_bits < bit_count {
            let chunk_bits =
                (used_bits..bit_count).rev().find(|&chunk_bits| fits_in_tile(chunk_bits)).unwrap_or(used_bits);
            let count = tuning.compute_task_count(size * count_passes(tasks)).min(1 << (bit_count - chunk_bits));
            let inner = Box::new(Self::compile(nodes, tasks, chunk_bits, tuning.divide_tasks(count)));
            return Self::Chunks { bit_count: chunk_bits, task_count: count, inner };
        }
        let (last_stage, consumed_count) = match last {
            Task::Defer(bit, inner) => (Self::compile_deferred(nodes, *bit, inner, tuning), 1),
            Task::Update(_) => {
                let updates = tasks.iter().rev().take(3);
                let count = updates.take_while(|task| matches!(task, Task::Update(LANE_BITS..))).count() as u32;
                let hazard = |bit: u32| Hazard::new(nodes, bit, (0..1 << bit_count).step_by(2 << bit), bit_count);
                let group = (bit_count - count..bit_count).map(hazard).collect();
                let task_count = tuning.compute_task_count(size * f64::from(count)).min(count_lines(bit_count - count));
                (Self::Sweep { group, task_count }, count as usize)
            }
        };
        match &tasks[..tasks.len() - consumed_count] {
            [] => last_stage,
            earlier => Self::Sequence(Box::new(Self::compile(nodes, earlier, bit_count, tuning)), Box::new(last_stage)),
        }
    }

    fn compile_deferred(nodes: &[BitNode], bit: u32, inner: &[Task], tuning: Tuning) -> Self {
        let tabulated_bits = bit.min(SPLIT_BITS);
        let hazard = Hazard::new(nodes, bit, (0..1 << tabulated_bits).step_by(1 << LANE_BITS), tabulated_bits);
        let half = count_lines(bit) as f64;
        let has_parallel_branches =
            bit < PARALLEL_DEFER_BITS && tuning.compute_task_count(3.0 * half * count_passes(inner)) > 1;
        let inner_tuning = if has_parallel_branches { tuning.divide_tasks(3) } else { tuning };
        let task_count = tuning.compute_task_count(2.0 * half).min(1 << (bit - tabulated_bits));
        let inner = Box::new(Self::compile(nodes, inner, bit, inner_tuning));
        Self::Defer { hazard, task_count, has_parallel_branches, inner }
    }

    /// The number of scratch lines that [`Stage::run`] needs.
    pub fn count_scratch_lines(&self) -> usize {
        match self {
            Self::Tile(tile) => tile.scratch_line_count,
            Self::Chunks { task_count, inner, .. } => task_count * inner.count_scratch_lines(),
            Self::Sequence(first, second) => first.count_scratch_lines().max(second.count_scratch_lines()),
            Self::Sweep { .. } => 0,
            Self::Defer { hazard, has_parallel_branches, inner, .. } => {
                count_lines(hazard.bit) + inner.count_scratch_lines() * if *has_parallel_branches { 3 } else { 1 }
            }
        }
    }

    /// Runs the whole step, and returns the masses of the new belief.
    pub fn run_and_sum(&self, step: StepContext, belief: &mut [Line], scratch: &mut [Line]) -> MarginalMasses {
        match self {
            Self::Sequence(first, second) => {
                first.run(step, 0, belief, scratch);
                second.run_and_sum(step, belief, scratch)
            }
            Self::Sweep { group, .. } => sweep_block(step, group, 0, None, belief).expect("a sweep without tasks sums"),
            _ => {
                self.run(step, 0, belief, scratch);
                compute_masses(step.simd_level, belief)
            }
        }
    }

    /// `context` holds the previous states of the bits above the block.
    fn run(&self, step: StepContext, context: u64, block: &mut [Line], scratch: &mut [Line]) {
        match self {
            Self::Tile(tile) => {
                dispatch!(step.simd_level, simd => tile.run(simd, step.weights, context, block, scratch))
            }
            Self::Chunks { bit_count, task_count, inner } => {
                inner.run_chunks(step, context, *bit_count, *task_count, block, scratch)
            }
            Self::Sequence(first, second) => {
                first.run(step, context, block, scratch);
                second.run(step, context, block, scratch);
            }
            Self::Sweep { group, task_count } => _ = sweep_block(step, group, context, Some(*task_count), block),
            Self::Defer { hazard, task_count, has_parallel_branches, inner } => {
                let [clean, ongoing] = kernels::split_rows(block, block.len() / 2);
                let (entered, scratch) = scratch.split_at_mut(clean.len());
                for_each_strip(*task_count, 0, [&mut *clean, &mut *entered], &|start, rows| {
                    let context = context | (start as u64) << LANE_BITS;
                    dispatch!(step.simd_level, simd => split_entries(simd, hazard, context, rows))
                });
                let contexts = [context, context, context | 1 << hazard.bit];
                let branches = [&mut *clean, &mut *entered, &mut *ongoing];
                if *has_parallel_branches {
                    let scratch_slices: [_; 3] = kernels::split_rows(scratch, scratch.len() / 3);
                    let work = (contexts, branches, scratch_slices).into_par_iter();
                    work.for_each(|(context, branch, scratch)| inner.run(step, context, branch, scratch));
                } else {
                    for (context, branch) in contexts.into_iter().zip(branches) {
                        inner.run(step, context, branch, scratch);
                    }
                }
                let weights = step.weights[hazard.bit as usize];
                let merge_strip = |_, rows: [&mut [Line]; 3]| {
                    let [clean, ongoing, entered] = rows;
                    dispatch!(step.simd_level, simd => kernels::merge_entries(simd, weights, clean, ongoing, entered))
                };
                for_each_strip(*task_count, 0, [clean, ongoing, entered], &merge_strip);
            }
        }
    }

    fn run_chunks(
        &self,
        step: StepContext,
        context: u64,
        bit_count: u32,
        task_count: usize,
        block: &mut [Line],
        scratch: &mut [Line],
    ) {
        if task_count == 1 {
            for (chunk, index) in block.chunks_exact_mut(count_lines(bit_count)).zip(0u64..) {
                self.run(step, context | index << bit_count, chunk, scratch);
            }
            return;
        }
        let [low, high] = kernels::split_rows(block, block.len() / 2);
        let [low_scratch, high_scratch] = kernels::split_rows(scratch, scratch.len() / 2);
        let high_context = context | (low.len() as u64) << LANE_BITS;
        rayon::join(
            || self.run_chunks(step, context, bit_count, task_count / 2, low, low_scratch),
            || self.run_chunks(step, high_context, bit_count, task_count / 2, high, high_scratch),
        );
    }
}

/// Divides rows of equal length into `task_count` strips of columns, and calls `process_strip` on each with the index
/// of its first column.
fn for_each_strip<const N: usize>(
    task_count: usize,
    start: usize,
    mut rows: [&mut [Line]; N],
    process_strip: &(impl Fn(usize, [&mut [Line]; N]) + Sync),
) {
    if task_count == 1 {
        return process_strip(start, rows);
    }
    let left = kernels::split_off_left_halves(&mut rows);
    let half = left[0].len();
    rayon::join(
        || for_each_strip(task_count / 2, start, left, process_strip),
        || for_each_strip(task_count / 2, start + half, rows, process_strip),
    );
}

/// Updates the block's highest bits in `task_count` strips. If that is `None`, also sums the result and returns it.
fn sweep_block(
    step: StepContext,
    group: &[Hazard],
    context: u64,
    task_count: Option<usize>,
    block: &mut [Line],
) -> Option<MarginalMasses> {
    match group.len() {
        1 => sweep_rows::<1, 2>(step, group, context, task_count, block),
        2 => sweep_rows::<2, 4>(step, group, context, task_count, block),
        _ => sweep_rows::<3, 8>(step, group, context, task_count, block),
    }
}

fn sweep_rows<const R: usize, const N: usize>(
    step: StepContext,
    group: &[Hazard],
    context: u64,
    task_count: Option<usize>,
    block: &mut [Line],
) -> Option<MarginalMasses> {
    let hazards: &[Hazard; R] = group.try_into().expect("the group has R nodes");
    let rows = kernels::split_rows::<N>(block, block.len() / N);
    let update = |rows: [&mut [Line]; N]| {
        dispatch!(step.simd_level, simd => {
            let maps = TransitionMap::from_hazards(simd, hazards, context, step.weights);
            kernels::update_nodes(simd, &maps, hazards, 0, rows)
        })
    };
    let Some(task_count) = task_count else {
        return Some(compute_masses_after_pass(step.simd_level, rows, &update));
    };
    for_each_strip(task_count, 0, rows, &|_, rows| update(rows));
    None
}

#[inline(always)]
fn split_entries<S: Simd>(simd: S, hazard: &Hazard, context: u64, [clean, entered]: [&mut [Line]; 2]) {
    let width = hazard.rows.len();
    for (chunk_index, (clean, entered)) in clean.chunks_mut(width).zip(entered.chunks_mut(width)).enumerate() {
        let map = TransitionMap::without_evidence(simd, hazard, context | ((chunk_index * width) as u64) << LANE_BITS);
        kernels::split_entries(simd, &map, &hazard.rows, clean, entered);
    }
}
