//! Searches for a variable elimination order, which determines the size of every table.
//!
//! Simplicial and degree-2 variables are eliminated first. The remaining core is ordered by repeated greedy searches
//! with several heuristics and random noise, while the search is cheap relative to the best order found.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashSet;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::factors::Variable;
use crate::interrupt;

/// Eliminating a variable of higher degree is infeasible, so its cost need not be exact.
const MAX_DEGREE: usize = 40;
/// The search stops after this many lookups per table entry of the best order, or `MAX_WORK` in total.
const SEARCH_WORK_RATIO: f64 = 0.1;
const MAX_WORK: f64 = 1e8;
/// Up to this many variables, adjacency is stored as a bit matrix.
const MAX_DENSE_VARIABLES: usize = 4096;

#[derive(Clone)]
enum EdgeSet {
    Dense { stride: usize, bits: Vec<u64> },
    Sparse(HashSet<(Variable, Variable)>),
}

impl EdgeSet {
    #[inline]
    fn contains(&self, a: Variable, b: Variable) -> bool {
        match self {
            Self::Dense { stride, bits } => bits[a as usize * stride + b as usize / 64] >> (b % 64) & 1 == 1,
            Self::Sparse(set) => set.contains(&(a.min(b), a.max(b))),
        }
    }

    fn insert(&mut self, a: Variable, b: Variable) {
        match self {
            Self::Dense { stride, bits } => {
                bits[a as usize * *stride + b as usize / 64] |= 1 << (b % 64);
                bits[b as usize * *stride + a as usize / 64] |= 1 << (a % 64);
            }
            Self::Sparse(set) => _ = set.insert((a.min(b), a.max(b))),
        }
    }
}

/// The interaction graph: variables that share a table are adjacent.
#[derive(Clone)]
struct EliminationGraph {
    sizes: Vec<f64>,
    /// May still contain eliminated variables.
    neighbours: Vec<Vec<Variable>>,
    degrees: Vec<usize>,
    edges: EdgeSet,
    is_eliminated: Vec<bool>,
    work: f64,
}

/// The cost of eliminating a variable.
#[derive(Clone, Copy)]
struct EliminationCost {
    entry_count: f64,
    /// The number of fill edges. `weighted_fill` weights each by the product of its endpoints' sizes.
    fill: f64,
    weighted_fill: f64,
}

impl EliminationGraph {
    fn new(sizes: Vec<f64>) -> Self {
        let (count, stride) = (sizes.len(), sizes.len().div_ceil(64));
        let edges = match count {
            ..=MAX_DENSE_VARIABLES => EdgeSet::Dense { stride, bits: vec![0; count * stride] },
            _ => EdgeSet::Sparse(HashSet::default()),
        };
        let (neighbours, degrees) = (vec![Vec::new(); count], vec![0; count]);
        Self { sizes, neighbours, degrees, edges, is_eliminated: vec![false; count], work: 0.0 }
    }

    /// Makes `variables` a clique, calling `on_new` for each added edge.
    fn connect(&mut self, variables: &[Variable], mut on_new: impl FnMut(&Self, Variable, Variable)) {
        for (index, &a) in variables.iter().enumerate() {
            for &b in &variables[..index] {
                if !self.edges.contains(a, b) {
                    on_new(self, a, b);
                    self.edges.insert(a, b);
                    for (endpoint, other) in [(a, b), (b, a)] {
                        self.neighbours[endpoint as usize].push(other);
                        self.degrees[endpoint as usize] += 1;
                    }
                }
            }
        }
    }

    fn prune_neighbours(&mut self, variable: Variable) {
        self.neighbours[variable as usize].retain(|&other| !self.is_eliminated[other as usize]);
    }

    fn compute_elimination_cost(&mut self, variable: Variable) -> EliminationCost {
        let degree = self.degrees[variable as usize];
        if degree > MAX_DEGREE {
            return EliminationCost { entry_count: 1e200, fill: 1e200, weighted_fill: 1e200 };
        }
        self.prune_neighbours(variable);
        self.work += (20 + degree * degree / 2) as f64;
        let mut cost = EliminationCost { entry_count: self.sizes[variable as usize], fill: 0.0, weighted_fill: 0.0 };
        let neighbours = &self.neighbours[variable as usize];
        for (index, &a) in neighbours.iter().enumerate() {
            let (mut fill_count, mut sizes) = (0u32, 0.0);
            for &b in &neighbours[..index] {
                let is_fill_edge = !self.edges.contains(a, b);
                fill_count += u32::from(is_fill_edge);
                sizes += f64::from(u8::from(is_fill_edge)) * self.sizes[b as usize];
            }
            cost.entry_count *= self.sizes[a as usize];
            cost.fill += f64::from(fill_count);
            cost.weighted_fill += sizes * self.sizes[a as usize];
        }
        cost
    }

    /// Removes `variable`, and adds to `affected` every variable whose clique has changed.
    fn eliminate(&mut self, variable: Variable, affected: &mut Vec<Variable>) {
        interrupt::unwind_if_cancelled();
        self.prune_neighbours(variable);
        self.is_eliminated[variable as usize] = true;
        let neighbours = std::mem::take(&mut self.neighbours[variable as usize]);
        neighbours.iter().for_each(|&other| self.degrees[other as usize] -= 1);
        self.connect(&neighbours, |graph, a, b| {
            let (sparse, dense) = if graph.degrees[a as usize] < graph.degrees[b as usize] { (a, b) } else { (b, a) };
            let is_common =
                |&&other: &&Variable| !graph.is_eliminated[other as usize] && graph.edges.contains(other, dense);
            affected.extend(graph.neighbours[sparse as usize].iter().filter(is_common));
        });
        affected.extend(neighbours);
        self.work += 2.0 * affected.len() as f64;
    }

    /// Eliminates simplicial variables, and degree-2 variables at least as large as both neighbours.
    /// Returns the total size of their cliques.
    fn eliminate_simplicial(&mut self, order: &mut Vec<Variable>) -> f64 {
        let (mut entry_count, mut pending): (f64, Vec<Variable>) = (0.0, (0..self.sizes.len() as Variable).collect());
        while let Some(variable) = pending.pop() {
            if self.is_eliminated[variable as usize] {
                continue;
            }
            let (cost, size) = (self.compute_elimination_cost(variable), self.sizes[variable as usize]);
            let neighbours = &self.neighbours[variable as usize];
            if cost.fill == 0.0
                || neighbours.len() == 2 && neighbours.iter().all(|&other| self.sizes[other as usize] <= size)
            {
                entry_count += cost.entry_count;
                order.push(variable);
                self.eliminate(variable, &mut pending);
            }
        }
        entry_count
    }

    /// The subgraph of the remaining variables, and the original index of each.
    fn extract_core(&self) -> (Self, Vec<Variable>) {
        let remaining: Vec<Variable> =
            (0..).zip(&self.is_eliminated).filter(|(_, is_eliminated)| !**is_eliminated).map(|(v, _)| v).collect();
        let mut core = Self::new(remaining.iter().map(|&variable| self.sizes[variable as usize]).collect());
        for (core_index, &variable) in (0..).zip(&remaining) {
            let neighbours = self.neighbours[variable as usize].iter();
            for other in neighbours.filter_map(|other| remaining.binary_search(other).ok()) {
                core.connect(&[core_index, other as Variable], |_, _, _| {});
            }
        }
        (core, remaining)
    }

    /// One greedy order and its total clique size; `None` once that reaches `max_entries`.
    fn find_greedy_order(&mut self, trial: u64, max_entries: f64) -> Option<(Vec<Variable>, f64)> {
        let count = self.sizes.len();
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(trial);
        let noise_scale =
            if trial < HEURISTIC_COUNT { 0.0 } else { [0.05, 0.3, 0.8][(trial / HEURISTIC_COUNT % 3) as usize] };
        let noise: Vec<f64> = (0..count).map(|_| 1.0 + noise_scale * rng.random::<f64>()).collect();
        let (mut keys, mut last_scored_step) = (vec![0; count], vec![usize::MAX; count]);
        let (mut heap, mut order, mut entry_count) = (BinaryHeap::new(), Vec::with_capacity(count), 0.0);
        let mut affected: Vec<Variable> = (0..count as Variable).collect();
        while order.len() < count {
            for variable in affected.drain(..) {
                let index = variable as usize;
                if std::mem::replace(&mut last_scored_step[index], order.len()) != order.len() {
                    let cost = self.compute_elimination_cost(variable);
                    keys[index] = (compute_score(trial, cost, self.sizes[index]) * noise[index]).to_bits();
                    heap.push(Reverse((keys[index], variable)));
                }
            }
            let Reverse((key, variable)) = heap.pop()?;
            if !self.is_eliminated[variable as usize] && key == keys[variable as usize] {
                entry_count += self.compute_elimination_cost(variable).entry_count;
                if entry_count >= max_entries {
                    return None;
                }
                order.push(variable);
                self.eliminate(variable, &mut affected);
            }
        }
        Some((order, entry_count))
    }
}

const HEURISTIC_COUNT: u64 = 4;

/// The heuristic score of a candidate: non-negative, and lower is better.
fn compute_score(trial: u64, cost: EliminationCost, size: f64) -> f64 {
    let tie_break = 1e-3 * cost.entry_count.log2();
    match trial % HEURISTIC_COUNT {
        0 => cost.weighted_fill + tie_break,
        1 => cost.fill + tie_break,
        2 => cost.weighted_fill / size + tie_break,
        _ => cost.entry_count * cost.fill.min(1e50),
    }
}

/// Finds an order whose cliques have fewer than `max_entries` entries in total.
/// The search effort is proportional to `expected_evaluations`.
pub(super) fn find_elimination_order<'a>(
    sizes: &[u32],
    scopes: impl Iterator<Item = &'a [Variable]>,
    max_entries: f64,
    expected_evaluations: f64,
) -> Option<Vec<Variable>> {
    let mut graph = EliminationGraph::new(sizes.iter().map(|&size| size.into()).collect());
    scopes.for_each(|scope| graph.connect(scope, |_, _, _| {}));
    let mut order = Vec::with_capacity(sizes.len());
    let mut min_entries = Some(max_entries - graph.eliminate_simplicial(&mut order)).filter(|&rest| rest > 0.0)?;
    let (core, original_variables) = graph.extract_core();
    let (mut best, mut work) = (None, 0.0);
    for trial in 0.. {
        let mut graph = core.clone();
        if let Some((candidate, entry_count)) = graph.find_greedy_order(trial, min_entries) {
            (best, min_entries) = (Some(candidate), entry_count);
        }
        work += graph.work + 30.0 * original_variables.len() as f64;
        let is_infeasible = best.is_none() && trial >= 4 * HEURISTIC_COUNT;
        if is_infeasible || work >= (SEARCH_WORK_RATIO * min_entries * expected_evaluations).min(MAX_WORK) {
            break;
        }
    }
    order.extend(best?.into_iter().map(|variable| original_variables[variable as usize]));
    Some(order)
}
