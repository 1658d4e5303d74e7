//! The lowest bits of a step, compiled to a flat list of loops over a block that fits the L1 cache.
//!
//! A deferred update appends its entries to the block, so the loops inside it run over a longer array.

use super::hazard::{BitNode, Hazard};
use super::kernels::{self, TransitionMap, TransitionWeights};
use super::order::Task;
use crate::simd::{LANE_BITS, Line, Simd};

#[derive(Debug)]
enum Operation {
    /// Up to three nodes on consecutive bits, either all in the lanes or all above them.
    Update(Vec<Hazard>),
    Split(Hazard),
    Merge {
        bit: u32,
    },
}

#[derive(Debug)]
pub(super) struct Tile {
    /// Each loop with the number of lines that it covers, excluding those that it appends or merges.
    operations: Vec<(Operation, usize)>,
    /// The scratch lines that deferred updates need. If it is 0, the tile works in place.
    pub scratch_line_count: usize,
}

/// The factor by which a block grows while `tasks` run on it.
pub(super) fn compute_growth_factor(tasks: &[Task]) -> f64 {
    let compute_task_growth = |task: &Task| match task {
        Task::Update(_) => 1.0,
        Task::Defer(bit, inner) => compute_growth_factor(inner) * if *bit < LANE_BITS { 2.0 } else { 1.5 },
    };
    tasks.iter().map(compute_task_growth).fold(1.0, f64::max)
}

impl Tile {
    pub fn compile(nodes: &[BitNode], tasks: &[Task], bit_count: u32) -> Self {
        let mut tile = Self { operations: Vec::new(), scratch_line_count: 0 };
        let states: Vec<u64> = (0..1 << bit_count).step_by(1 << LANE_BITS).collect();
        tile.append_tasks(nodes, tasks, bit_count, &states);
        tile
    }

    /// `states` holds the previous state that corresponds to each line of the array.
    fn append_tasks(&mut self, nodes: &[BitNode], tasks: &[Task], bit_count: u32, states: &[u64]) {
        for task in tasks {
            let bit = task.node();
            match task {
                Task::Update(_) => {
                    let lines_per_row = 1 << (bit + 1).saturating_sub(LANE_BITS);
                    let hazard = Hazard::new(nodes, bit, states.iter().copied().step_by(lines_per_row), bit_count);
                    match self.operations.last_mut() {
                        Some((Operation::Update(group), _)) if bit != LANE_BITS && group.len() < 3 => {
                            group.push(hazard);
                        }
                        _ => self.operations.push((Operation::Update(vec![hazard]), states.len())),
                    }
                }
                Task::Defer(_, inner) => {
                    let clean = states.iter().copied().filter(|state| state >> bit & 1 == 0);
                    let hazard = Hazard::new(nodes, bit, clean.clone(), bit_count);
                    self.operations.push((Operation::Split(hazard), states.len()));
                    let extended_states: Vec<u64> = states.iter().copied().chain(clean).collect();
                    self.scratch_line_count = self.scratch_line_count.max(extended_states.len());
                    self.append_tasks(nodes, inner, bit_count, &extended_states);
                    self.operations.push((Operation::Merge { bit }, states.len()));
                }
            }
        }
    }

    #[inline(always)]
    pub fn run<S: Simd>(
        &self,
        simd: S,
        weights: &[TransitionWeights],
        context: u64,
        block: &mut [Line],
        scratch: &mut [Line],
    ) {
        let size = block.len();
        let array = if self.scratch_line_count == 0 {
            &mut *block
        } else {
            scratch[..size].copy_from_slice(block);
            &mut *scratch
        };
        for (operation, len) in &self.operations {
            let (lines, appended) = array.split_at_mut(*len);
            match operation {
                Operation::Update(group) => update_group(simd, group, weights, context, lines),
                Operation::Split(hazard) => split_entries(simd, hazard, context, lines, appended),
                Operation::Merge { bit } => merge_entries(simd, *bit, weights[*bit as usize], lines, appended),
            }
        }
        if self.scratch_line_count > 0 {
            block.copy_from_slice(&scratch[..size]);
        }
    }
}

#[inline(always)]
fn update_group<S: Simd>(simd: S, group: &[Hazard], weights: &[TransitionWeights], context: u64, lines: &mut [Line]) {
    if group[0].bit < LANE_BITS {
        if let Ok(hazards) = group.try_into() {
            let maps = TransitionMap::from_hazards(simd, hazards, context, weights);
            return kernels::update_lanes(simd, &maps, hazards, lines);
        }
        for hazard in group {
            let map = TransitionMap::new(simd, hazard, context, weights[hazard.bit as usize]);
            match hazard.bit {
                0 => kernels::update_lane::<S, 0>(simd, &map, &hazard.rows, lines),
                1 => kernels::update_lane::<S, 1>(simd, &map, &hazard.rows, lines),
                _ => kernels::update_lane::<S, 2>(simd, &map, &hazard.rows, lines),
            }
        }
        return;
    }
    match group.len() {
        1 => update_rows::<S, 1, 2>(simd, group, weights, context, lines),
        2 => update_rows::<S, 2, 4>(simd, group, weights, context, lines),
        _ => update_rows::<S, 3, 8>(simd, group, weights, context, lines),
    }
}

#[inline(always)]
fn update_rows<S: Simd, const R: usize, const N: usize>(
    simd: S,
    group: &[Hazard],
    weights: &[TransitionWeights],
    context: u64,
    lines: &mut [Line],
) {
    let hazards: &[Hazard; R] = group.try_into().expect("the group has R nodes");
    let maps = TransitionMap::from_hazards(simd, hazards, context, weights);
    let width = 1 << (hazards[0].bit - LANE_BITS);
    // Width 1 is specialised, so that the compiler eliminates the inner loop.
    if width == 1 {
        for (chunk, lines) in lines.as_chunks_mut::<N>().0.iter_mut().enumerate() {
            kernels::update_nodes::<S, R, N>(simd, &maps, hazards, chunk, kernels::split_rows(lines, 1));
        }
    } else {
        for (chunk, lines) in lines.chunks_mut(N * width).enumerate() {
            kernels::update_nodes::<S, R, N>(simd, &maps, hazards, chunk, kernels::split_rows(lines, width));
        }
    }
}

#[inline(always)]
fn split_entries<S: Simd>(simd: S, hazard: &Hazard, context: u64, lines: &mut [Line], entered: &mut [Line]) {
    let map = TransitionMap::without_evidence(simd, hazard, context);
    if hazard.bit < LANE_BITS {
        return kernels::split_lane(simd, &map, hazard, lines, entered);
    }
    let width = 1 << (hazard.bit - LANE_BITS);
    let chunks = lines.chunks_exact_mut(2 * width).zip(entered.chunks_exact_mut(width));
    for ((pair, entered), factors) in chunks.zip(hazard.rows.chunks_exact(width)) {
        kernels::split_entries(simd, &map, factors, &mut pair[..width], entered);
    }
}

#[inline(always)]
fn merge_entries<S: Simd>(simd: S, bit: u32, weights: TransitionWeights, lines: &mut [Line], entered: &[Line]) {
    match bit {
        0 => kernels::merge_lane::<S, 0>(simd, weights, lines, entered),
        1 => kernels::merge_lane::<S, 1>(simd, weights, lines, entered),
        2 => kernels::merge_lane::<S, 2>(simd, weights, lines, entered),
        _ => {
            let width = 1 << (bit - LANE_BITS);
            for (pair, entered) in lines.chunks_exact_mut(2 * width).zip(entered.chunks_exact(width)) {
                let (clean, ongoing) = pair.split_at_mut(width);
                kernels::merge_entries(simd, weights, clean, ongoing, entered);
            }
        }
    }
}
