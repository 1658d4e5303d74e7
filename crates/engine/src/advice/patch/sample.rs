//! The loss reduction of patch sets on a fixed sample of attacks.
//!
//! Evaluation is incremental (delete and rederive): the descendants of a patched edge are removed, and then restored
//! where a redundant arc still reaches them. Its cost is proportional to the affected vertices.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use super::attacks::{ActivationRule, Arc, AttackSampler, NO_EDGE, SampledAttacks, Vertex};
use super::search::{PatchObjective, PatchSet};
use crate::adjacency::Adjacency;
use crate::interrupt;
use crate::model::Model;
use crate::risk::sampling::SampleSettings;

/// Each batch has its own random stream, so results do not depend on threads. Their variance gives the standard error.
const BATCH_COUNT: usize = 16;
const WORK_PER_BATCH: usize = 120_000;
/// Bounds memory to about 1 GB for any requested sample count.
const MAX_WORK_PER_BATCH: usize = 16 * WORK_PER_BATCH;
/// The search considers this many single edges, plus the edges of `MAX_CANDIDATE_GROUPS` groups.
const MAX_CANDIDATE_EDGES: usize = 16;
const MAX_CANDIDATE_GROUPS: usize = 4;
/// Filling a candidate list evaluates at most this many times its length.
const MAX_CANDIDATE_CHUNKS: usize = 8;
/// The number of vertex removals that one search may perform.
const MAX_SEARCH_WORK: f64 = 2e6;

pub(super) struct SampledObjective {
    batches: Vec<AttackBatch>,
    edge_count: usize,
    max_trials: usize,
}

impl SampledObjective {
    pub fn from_model(model: &Model, SampleSettings { seed, samples }: SampleSettings) -> Self {
        let (max_attacks, max_work) = samples
            .map_or((u64::MAX, WORK_PER_BATCH), |total| (total.div_ceil(BATCH_COUNT as u64), MAX_WORK_PER_BATCH));
        let (sampler, mut seeds) = (AttackSampler::new(model), Xoshiro256PlusPlus::seed_from_u64(seed));
        let entry_probability = sampler.compute_entry_probability();
        let sample_batch =
            |seed| AttackBatch::new(sampler.sample_attacks(max_attacks, max_work, seed), entry_probability);
        let batches = seeds.random::<[u64; BATCH_COUNT]>().into_par_iter().map(sample_batch).collect();
        Self { batches, edge_count: model.edges.len(), max_trials: 0 }
    }

    pub fn attack_count(&self) -> u64 {
        self.batches.iter().map(|batch| batch.attack_count).sum()
    }

    pub fn compute_reductions_by_batch(&self, sets: &[PatchSet]) -> Vec<Vec<f64>> {
        self.batches.par_iter().map(|batch| batch.compute_loss_reductions(sets)).collect()
    }

    /// Shortlists edges and edge groups for the search, and sets `max_trials` from their evaluation cost.
    pub fn select_candidates(&mut self, edges: &[u32], edge_groups: Vec<PatchSet>) -> (Vec<u32>, Vec<PatchSet>) {
        let mut loss_bounds = vec![LossUpperBound::default(); self.edge_count];
        self.batches.iter().for_each(|batch| batch.add_loss_bounds(&mut loss_bounds));
        let select_best = |sets: Vec<PatchSet>, len: usize| -> Vec<PatchSet> {
            let compute_bound = |set: &PatchSet| {
                set.iter().map(|&edge| loss_bounds[edge as usize].value).sum::<f64>() / BATCH_COUNT as f64
            };
            let mut candidates: Vec<_> =
                sets.into_iter().map(|set| (compute_bound(&set), set)).filter(|candidate| candidate.0 > 0.0).collect();
            candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
            let mut evaluated: Vec<(f64, PatchSet)> = Vec::new();
            for chunk in candidates.chunks(len).take(MAX_CANDIDATE_CHUNKS) {
                if evaluated.get(len - 1).is_some_and(|last| last.0 >= chunk[0].0) {
                    break;
                }
                evaluated.extend(self.rank_sets(chunk.iter().map(|(_, set)| set.clone())));
                evaluated.sort_by(|a, b| b.0.total_cmp(&a.0));
            }
            evaluated.into_iter().take(len).map(|(_, set)| set).collect()
        };
        let singles = select_best(edges.iter().map(|&edge| vec![edge]).collect(), MAX_CANDIDATE_EDGES);
        let edge_groups = select_best(edge_groups, MAX_CANDIDATE_GROUPS);
        let mut edges: Vec<u32> = singles.iter().chain(&edge_groups).flatten().copied().collect();
        edges.sort_unstable();
        edges.dedup();
        let affected_vertex_count: f64 = edges.iter().map(|&edge| loss_bounds[edge as usize].vertex_count).sum();
        self.max_trials = (MAX_SEARCH_WORK * edges.len() as f64 / (3.0 * affected_vertex_count + 1.0)) as usize;
        (edges, edge_groups)
    }
}

impl PatchObjective for SampledObjective {
    fn baseline_loss(&self) -> f64 {
        self.batches.iter().map(|batch| batch.weight * batch.total_value).sum::<f64>() / BATCH_COUNT as f64
    }

    fn compute_loss_reductions(&self, sets: &[PatchSet]) -> Vec<f64> {
        let batches = self.compute_reductions_by_batch(sets);
        (0..sets.len()).map(|set| batches.iter().map(|batch| batch[set]).sum::<f64>() / BATCH_COUNT as f64).collect()
    }

    fn max_trials(&self) -> usize {
        self.max_trials
    }
}

/// An upper bound on the value and number of the vertices compromised through an edge or a vertex.
#[derive(Clone, Copy, Default)]
struct LossUpperBound {
    value: f64,
    vertex_count: f64,
}

struct AttackBatch {
    attack_count: u64,
    /// The probability mass that each attack represents.
    weight: f64,
    /// The sum of all vertex values.
    total_value: f64,
    vertices: Vec<Vertex>,
    counters: Vec<Vec<u32>>,
    incoming: Adjacency<Arc>,
    outgoing: Adjacency<Arc>,
    /// The edge and target of each used arc, sorted by edge.
    used_arcs: Vec<(u32, u32)>,
}

impl AttackBatch {
    fn new(SampledAttacks { count, vertices, arcs, counters }: SampledAttacks, entry_probability: f64) -> Self {
        interrupt::unwind_if_cancelled();
        let patchable = arcs.iter().filter(|arc| arc.is_used && arc.edge != NO_EDGE);
        let mut used_arcs: Vec<_> = patchable.map(|arc| (arc.edge, arc.to)).collect();
        used_arcs.sort_unstable_by_key(|&(edge, _)| edge);
        Self {
            attack_count: count,
            weight: entry_probability / count.max(1) as f64,
            total_value: vertices.iter().fold(0.0, |sum, vertex| sum + vertex.value),
            incoming: Adjacency::from_pairs(vertices.len(), || arcs.iter().map(|&arc| (arc.to, arc))),
            outgoing: Adjacency::from_pairs(vertices.len(), || arcs.iter().map(|&arc| (arc.from, arc))),
            vertices,
            counters,
            used_arcs,
        }
    }

    fn add_loss_bounds(&self, by_edge: &mut [LossUpperBound]) {
        let mut descendant_bounds = vec![LossUpperBound::default(); self.vertices.len()];
        for (index, vertex) in self.vertices.iter().enumerate().rev() {
            let mut bound = LossUpperBound { value: vertex.value, vertex_count: 1.0 };
            for arc in self.outgoing[index as u32].iter().filter(|arc| arc.is_used) {
                bound.value += descendant_bounds[arc.to as usize].value;
                bound.vertex_count += descendant_bounds[arc.to as usize].vertex_count;
            }
            // An AND node is counted once per parent, so an unclamped bound can grow exponentially.
            descendant_bounds[index] = LossUpperBound {
                value: bound.value.min(self.total_value),
                vertex_count: bound.vertex_count.min(descendant_bounds.len() as f64),
            };
        }
        for &(edge, target) in &self.used_arcs {
            by_edge[edge as usize].value += self.weight * descendant_bounds[target as usize].value;
            by_edge[edge as usize].vertex_count += descendant_bounds[target as usize].vertex_count;
        }
    }

    /// The counter that `arc` increments, if it leads from a group member to a count vertex.
    fn find_counter(&self, arc: &Arc) -> Option<usize> {
        match [arc.from, arc.to].map(|end| self.vertices[end as usize].rule) {
            [ActivationRule::Count { .. }, _] => None,
            [_, ActivationRule::Count { counter, .. }] => Some(counter as usize),
            _ => None,
        }
    }

    fn compute_loss_reductions(&self, sets: &[PatchSet]) -> Vec<f64> {
        let mut is_removed = vec![false; self.vertices.len()];
        let mut member_counts: Vec<usize> = self.counters.iter().map(Vec::len).collect();
        sets.iter().map(|set| self.weight * self.compute_saving(set, &mut is_removed, &mut member_counts)).collect()
    }

    /// The value that `set` saves. On entry and exit, `is_removed` is all false and `member_counts` holds each
    /// counter's full length.
    fn compute_saving(&self, set: &PatchSet, is_removed: &mut [bool], member_counts: &mut [usize]) -> f64 {
        interrupt::unwind_if_cancelled();
        let (mut pending, mut invalidated) = (Vec::new(), Vec::new());
        for &edge in set {
            let edge_arcs = self.used_arcs[self.used_arcs.partition_point(|used| used.0 < edge)..].iter();
            pending.extend(edge_arcs.take_while(|used| used.0 == edge).map(|used| used.1));
        }
        while let Some(vertex) = pending.pop() {
            if !std::mem::replace(&mut is_removed[vertex as usize], true) {
                invalidated.push(vertex);
                for arc in self.outgoing[vertex].iter().filter(|arc| arc.is_used) {
                    self.find_counter(arc).inspect(|&counter| member_counts[counter] -= 1);
                    pending.push(arc.to);
                }
            }
        }
        pending.extend(invalidated.iter().rev());
        while let Some(vertex) = pending.pop() {
            let is_active = |arc: &Arc| !is_removed[arc.from as usize] && !set.contains(&arc.edge);
            let is_restored = is_removed[vertex as usize]
                && match self.vertices[vertex as usize].rule {
                    ActivationRule::External | ActivationRule::Any => self.incoming[vertex].iter().any(is_active),
                    ActivationRule::All => self.incoming[vertex].iter().all(is_active),
                    ActivationRule::Count { counter, rank } => member_counts[counter as usize] >= rank as usize,
                };
            if is_restored {
                is_removed[vertex as usize] = false;
                for arc in &self.outgoing[vertex] {
                    pending.push(self.find_counter(arc).map_or(arc.to, |counter| {
                        member_counts[counter] += 1;
                        self.counters[counter][member_counts[counter] - 1]
                    }));
                }
            }
        }
        let mut saved_value = 0.0;
        for vertex in invalidated.into_iter().filter(|&vertex| std::mem::take(&mut is_removed[vertex as usize])) {
            saved_value += self.vertices[vertex as usize].value;
            let counters = self.outgoing[vertex].iter().filter_map(|arc| self.find_counter(arc));
            counters.for_each(|counter| member_counts[counter] += 1);
        }
        saved_value
    }
}
