//! The most probable attack routes to a node in the static model.
//!
//! Each search is Dijkstra's algorithm on `-ln p`, where an AND node costs the sum of its edges. Further routes come
//! from repeating the search with one attempt of a known route excluded.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use super::Observation;
use crate::adjacency::Adjacency;
use crate::interrupt;
use crate::model::{Gate, Model, NodeIndex};

/// The total number of nodes and links that all searches may visit.
const MAX_WORK: u64 = 30_000_000;
const MAX_SEARCHES: u64 = 5_000;

/// One exploit attempt on a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Attempt {
    /// The attacking node and the index into [`Model::edges`]; `None` for an external attack.
    pub from: Option<(NodeIndex, u32)>,
    /// The attacked node.
    pub to: NodeIndex,
}

/// A minimal set of attempts whose joint success compromises the target.
#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    /// In topological order, from the entry points to the target.
    pub attempts: Vec<Attempt>,
    /// The probability that all attempts succeed.
    pub probability: f64,
}

/// The result of [`find_most_probable_routes`].
#[derive(Clone, Debug, PartialEq)]
pub struct RouteSearchResult {
    /// In descending order of probability.
    pub routes: Vec<Route>,
    /// False if a more probable route may exist: the search exhausted its budget, or stopped early in a graph with
    /// AND nodes, where it overestimates the cost of branches that share an attempt.
    pub is_proven: bool,
}

/// Finds up to `max_routes` routes through OR and AND nodes. A route starts with an external attack or at another
/// node observed as compromised, and avoids nodes observed as clean.
pub fn find_most_probable_routes(
    model: &Model,
    observations: &[Observation],
    target: NodeIndex,
    max_routes: usize,
) -> RouteSearchResult {
    let mut remaining_searches = (MAX_WORK / (model.link_count() + model.nodes.len() as u64)).min(MAX_SEARCHES);
    if remaining_searches == 0 {
        return RouteSearchResult { routes: Vec::new(), is_proven: false };
    }
    let search = RouteSearch::new(model, observations, target);
    let has_and = model.nodes.iter().any(|node| node.gate == Gate::And);
    let candidate_limit = if has_and { 4 * max_routes } else { max_routes };
    let (mut found, mut visited) = (Vec::<Route>::new(), BTreeSet::new());
    let (mut queue, mut next) = (BinaryHeap::new(), vec![BTreeSet::new()]);
    let mut is_truncated = false;
    while found.len() < candidate_limit {
        for excluded in next.drain(..).filter(|excluded| visited.insert(excluded.clone())) {
            interrupt::unwind_if_cancelled();
            is_truncated |= remaining_searches == 0;
            if !is_truncated {
                remaining_searches -= 1;
                let route = search.find_cheapest_route(&excluded);
                queue.extend(route.map(|(cost, attempts)| (Reverse(cost), attempts, excluded)));
            }
        }
        let Some((_, attempts, excluded)) = queue.pop() else { break };
        next.extend(attempts.iter().map(|&attempt| &excluded | &BTreeSet::from([attempt])));
        if found.iter().all(|route| route.attempts != attempts) {
            let probability = attempts.iter().map(|&attempt| get_attempt_probability(model, attempt)).product();
            found.push(Route { attempts, probability });
        }
    }
    let is_proven = !is_truncated && (!has_and || found.len() < candidate_limit);
    found.sort_by(|a, b| b.probability.total_cmp(&a.probability));
    found.truncate(max_routes);
    RouteSearchResult { routes: found, is_proven }
}

fn get_attempt_probability(model: &Model, attempt: Attempt) -> f64 {
    attempt.from.map_or(model.node(attempt.to).external.p, |(_, edge)| model.edges[edge as usize].probability.p)
}

/// How a node was reached.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Predecessor {
    Observed,
    SingleAttempt(Attempt),
    AllEdges,
}

struct RouteSearch<'a> {
    model: &'a Model,
    target: NodeIndex,
    start_nodes: Vec<NodeIndex>,
    is_blocked: Vec<bool>,
    outgoing: Adjacency<Attempt>,
    incoming: Adjacency<Attempt>,
}

impl<'a> RouteSearch<'a> {
    fn new(model: &'a Model, observations: &[Observation], target: NodeIndex) -> Self {
        let mut is_blocked: Vec<_> = model.nodes.iter().map(|node| node.table.is_some()).collect();
        observations.iter().for_each(|observation| is_blocked[observation.node as usize] |= observation.state == 0);
        let observed_nodes = observations.iter().map(|observation| observation.node);
        let start_nodes = observed_nodes.filter(|&node| node != target && !is_blocked[node as usize]);
        let attempts =
            || model.iter_links().map(|link| (link.from, Attempt { from: Some((link.from, link.edge)), to: link.to }));
        let outgoing = Adjacency::from_pairs(is_blocked.len(), attempts);
        let incoming = Adjacency::from_pairs(is_blocked.len(), || {
            attempts().map(|(_, attempt)| (attempt.to, attempt)).filter(|&(to, _)| model.node(to).gate == Gate::And)
        });
        Self { model, target, start_nodes: start_nodes.collect(), is_blocked, outgoing, incoming }
    }

    /// The cheapest route without the `excluded` attempts. Non-negative costs sort like their bit patterns.
    fn find_cheapest_route(&self, excluded: &BTreeSet<Attempt>) -> Option<(u64, Vec<Attempt>)> {
        let cost = |attempt: Attempt| {
            let probability = get_attempt_probability(self.model, attempt);
            let is_usable = probability > 0.0 && !self.is_blocked[attempt.to as usize];
            (is_usable && !excluded.contains(&attempt)).then(|| probability.ln().abs())
        };
        let node_count = self.is_blocked.len();
        let external = (0..node_count as NodeIndex).filter_map(|to| {
            let attempt = Attempt { from: None, to };
            Some(Reverse((cost(attempt)?.to_bits(), Predecessor::SingleAttempt(attempt), to)))
        });
        let observed = self.start_nodes.iter().map(|&node| Reverse((0, Predecessor::Observed, node)));
        let mut heap: BinaryHeap<_> = external.chain(observed).collect();
        let (mut predecessors, mut and_totals) = (vec![None; node_count], vec![(0, 0.0); node_count]);
        while let Some(Reverse((bits, predecessor, node))) = heap.pop() {
            if predecessors[node as usize].is_some() {
                continue;
            }
            predecessors[node as usize] = Some(predecessor);
            if node == self.target {
                return Some((bits, self.backtrack_route(predecessors)));
            }
            for &attempt in self.outgoing[node].iter().filter(|attempt| predecessors[attempt.to as usize].is_none()) {
                let Some(total) = cost(attempt).map(|cost| cost + f64::from_bits(bits)) else { continue };
                let (edge_count, sum) = &mut and_totals[attempt.to as usize];
                (*edge_count, *sum) = (*edge_count + 1, *sum + total);
                match self.incoming[attempt.to].len() {
                    0 => heap.push(Reverse((total.to_bits(), Predecessor::SingleAttempt(attempt), attempt.to))),
                    len if len == *edge_count => heap.push(Reverse((sum.to_bits(), Predecessor::AllEdges, attempt.to))),
                    _ => {}
                }
            }
        }
        None
    }

    /// The attempts that lead to the target, in topological order.
    fn backtrack_route(&self, mut predecessors: Vec<Option<Predecessor>>) -> Vec<Attempt> {
        let (mut attempts, mut stack) = (Vec::new(), vec![(self.target, false)]);
        while let Some((node, is_expanded)) = stack.pop() {
            let node_attempts = match &predecessors[node as usize] {
                None | Some(Predecessor::Observed) => continue,
                Some(Predecessor::SingleAttempt(attempt)) => std::slice::from_ref(attempt),
                Some(Predecessor::AllEdges) => &self.incoming[node],
            };
            if is_expanded {
                attempts.extend_from_slice(node_attempts);
                predecessors[node as usize] = None;
            } else {
                stack.push((node, true));
                stack.extend(node_attempts.iter().rev().filter_map(|attempt| Some((attempt.from?.0, false))));
            }
        }
        attempts
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, build_graph, create_rng, generate_random_graph};

    /// The probability of every minimal set of attempts that compromises node 0, by enumeration.
    fn enumerate_route_probabilities(model: &Model) -> Vec<f64> {
        let nodes = 0..model.nodes.len() as NodeIndex;
        let links = model.iter_links().map(|link| Attempt { from: Some((link.from, link.edge)), to: link.to });
        let attempts: Vec<_> = nodes.clone().map(|to| Attempt { from: None, to }).chain(links).collect();
        let members = |set: usize| (0..attempts.len()).filter(move |index| set >> index & 1 == 1);
        let reaches = |set: usize| {
            let mut compromised = vec![false; nodes.len()];
            for node in nodes.clone().cycle().take(nodes.len().pow(2)) {
                let edges = attempts.iter().enumerate().filter(|(_, candidate)| candidate.to == node);
                let edges = edges.filter_map(|(index, candidate)| Some((index, candidate.from?.0 as usize)));
                let successes: Vec<_> = edges.map(|(index, from)| set >> index & 1 == 1 && compromised[from]).collect();
                let gate = model.node(node).gate == Gate::Or || !successes.contains(&false);
                compromised[node as usize] = set >> node & 1 == 1 || gate && successes.contains(&true);
            }
            compromised[0]
        };
        let minimal_sets = (0..1 << attempts.len())
            .filter(|&set| reaches(set) && members(set).all(|member| !reaches(set ^ 1 << member)));
        let probabilities =
            minimal_sets.map(|set| members(set).map(|index| get_attempt_probability(model, attempts[index])).product());
        let mut probabilities: Vec<f64> = probabilities.filter(|&probability| probability > 0.0).collect();
        probabilities.sort_by(|a, b| b.total_cmp(a));
        probabilities
    }

    #[test]
    fn routes_match_enumeration() {
        let mut multi_route_count = 0;
        for seed in 0..150 {
            let model = generate_random_graph(4, 8, true, &mut create_rng(seed));
            if model.link_count() > 8 {
                continue;
            }
            let (found, mut expected) =
                (find_most_probable_routes(&model, &[], 0, 4), enumerate_route_probabilities(&model));
            expected.truncate(4);
            let probabilities: Vec<_> = found.routes.iter().map(|route| route.probability).collect();
            assert_close(&probabilities, &expected, 1e-12, seed);
            multi_route_count += usize::from(expected.len() > 2 && found.is_proven);
        }
        assert!(multi_route_count > 10, "{multi_route_count}");
    }

    #[test]
    fn routes_start_at_compromised_nodes_and_avoid_clean_ones() {
        let model = build_graph(&[0.1, 0.9, 0.0], &[(0, 2, 0.5), (1, 2, 0.5)]);
        let observations = [(0, 1), (1, 0), (2, 1)].map(|(node, state)| Observation { node, state });
        let expected_route = Route { attempts: vec![Attempt { from: Some((0, 0)), to: 2 }], probability: 0.5 };
        assert_eq!(
            find_most_probable_routes(&model, &observations, 2, 3),
            RouteSearchResult { routes: vec![expected_route], is_proven: true }
        );
    }
}
