//! The model's transition dynamics, with deterministic nodes eliminated, and its independent components.

use petgraph::unionfind::UnionFind;

use crate::adjacency::Adjacency;
use crate::model::{Gate, Model, NodeIndex};

/// Whether a node can be compromised: never, in every step, or with a probability that has to be inferred.
#[derive(Clone, Copy, PartialEq)]
enum Reachability {
    Never,
    Always,
    Uncertain,
}

/// The probability that one clean node becomes compromised in a step. Deterministic parents are folded in.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TransitionModel {
    pub gate: Gate,
    pub external: f64,
    /// Distinct parents in increasing order, each with its probability per step. An AND gate has at least two.
    pub parents: Vec<(NodeIndex, f64)>,
}

/// The probability of the union of two independent events.
#[inline(always)]
pub(super) fn noisy_or(a: f64, b: f64) -> f64 {
    a + (1.0 - a) * b
}

pub(crate) struct Dynamics<'a> {
    pub model: &'a Model,
    /// Each edge's probability per step.
    edge_probabilities: Vec<f64>,
    /// The edges into each node.
    incoming_edges: Adjacency<u32>,
    reachability: Vec<Reachability>,
}

impl<'a> Dynamics<'a> {
    pub fn new(model: &'a Model) -> Self {
        let edge_probabilities = model.edges.iter().map(|e| model.compute_step_probability(e.probability)).collect();
        let incoming_edges = model.build_incoming_edges();
        let mut dynamics = Self { model, edge_probabilities, incoming_edges, reachability: Vec::new() };
        dynamics.reachability = dynamics.compute_reachability();
        dynamics
    }

    /// A group edge counts as usable once any source is reachable, which errs conservatively towards `Uncertain`.
    fn compute_reachability(&self) -> Vec<Reachability> {
        let model = self.model;
        let nodes = 0..model.nodes.len() as NodeIndex;
        let outgoing = Adjacency::from_pairs(model.nodes.len(), || {
            let usable_edges =
                model.edges.iter().zip(0u32..).filter(|&(_, index)| self.edge_probabilities[index as usize] > 0.0);
            usable_edges.flat_map(|(edge, index)| model.members(&edge.from).iter().map(move |&from| (from, index)))
        });
        let is_entry_node = |&node: &NodeIndex| model.node_prior(node) > 0.0 || self.external_probability(node) > 0.0;
        let mut frontier: Vec<NodeIndex> = nodes.clone().filter(is_entry_node).collect();
        let mut reachability = vec![Reachability::Never; model.nodes.len()];
        for &node in &frontier {
            let is_constant = model.is_always_compromised(node);
            reachability[node as usize] = if is_constant { Reachability::Always } else { Reachability::Uncertain };
        }
        let count_required_edges =
            |node| if model.node(node).gate == Gate::And { self.incoming_edges[node].len() } else { 1 };
        let mut remaining_edge_counts: Vec<usize> = nodes.map(count_required_edges).collect();
        let mut is_visited = vec![false; model.edges.len()];
        while let Some(node) = frontier.pop() {
            for &edge in &outgoing[node] {
                if std::mem::replace(&mut is_visited[edge as usize], true) {
                    continue;
                }
                for &target in model.members(&model.edges[edge as usize].to) {
                    if reachability[target as usize] == Reachability::Never {
                        let remaining_count = &mut remaining_edge_counts[target as usize];
                        *remaining_count = remaining_count.saturating_sub(1);
                        if *remaining_count == 0 {
                            reachability[target as usize] = Reachability::Uncertain;
                            frontier.push(target);
                        }
                    }
                }
            }
        }
        reachability
    }

    fn external_probability(&self, node: NodeIndex) -> f64 {
        self.model.compute_step_probability(self.model.node(node).external)
    }

    pub fn is_unreachable(&self, node: NodeIndex) -> bool {
        self.reachability[node as usize] == Reachability::Never
    }

    pub fn is_uncertain(&self, node: NodeIndex) -> bool {
        self.reachability[node as usize] == Reachability::Uncertain
    }

    /// The connected components among uncertain nodes, each in increasing order. Some lists are empty.
    pub fn find_components(&self) -> Adjacency<NodeIndex> {
        let model = self.model;
        let mut sets = UnionFind::<NodeIndex>::new(model.nodes.len());
        let is_uncertain = |&&node: &&NodeIndex| self.is_uncertain(node);
        for (edge, _) in model.edges.iter().zip(&self.edge_probabilities).filter(|&(_, &p)| p > 0.0) {
            let [mut sources, mut targets] =
                [&edge.from, &edge.to].map(|endpoint| model.members(endpoint).iter().filter(is_uncertain).peekable());
            if let (Some(&&first), Some(_)) = (sources.peek(), targets.peek()) {
                sources.chain(targets).for_each(|&node| _ = sets.union(first, node));
            }
        }
        let labels = sets.into_labeling();
        Adjacency::from_pairs(labels.len(), || labels.iter().copied().zip(0..))
    }

    pub fn build_transition_model(&self, node: NodeIndex) -> TransitionModel {
        self.build_transition_model_excluding(node, &[])
    }

    /// Omits the edges marked in `is_excluded`, unless `node` is an AND node.
    pub fn build_transition_model_excluding(&self, node: NodeIndex, is_excluded: &[bool]) -> TransitionModel {
        let mut transition =
            TransitionModel { gate: Gate::Or, external: self.external_probability(node), parents: Vec::new() };
        if self.reachability[node as usize] != Reachability::Uncertain || self.incoming_edges[node].is_empty() {
            return transition;
        }
        let gate = self.model.node(node).gate;
        let combine = |a: f64, b: f64| if gate == Gate::And { a * b } else { noisy_or(a, b) };
        // The combined probability from deterministic parents.
        let mut constant = if gate == Gate::And { 1.0 } else { 0.0 };
        let mut parents = Vec::new();
        let is_included = |&&edge: &&u32| gate == Gate::And || is_excluded.get(edge as usize) != Some(&true);
        for &edge in self.incoming_edges[node].iter().filter(is_included) {
            let probability = self.edge_probabilities[edge as usize];
            let sources = self.model.members(&self.model.edges[edge as usize].from);
            for &parent in sources.iter().filter(|&&parent| parent != node) {
                match self.reachability[parent as usize] {
                    Reachability::Uncertain if probability > 0.0 => parents.push((parent, probability)),
                    Reachability::Always => constant = combine(constant, probability),
                    _ => constant = combine(constant, 0.0),
                }
            }
        }
        parents.sort_by_key(|&(parent, _)| parent);
        parents.dedup_by(|current, previous| {
            let is_duplicate = current.0 == previous.0;
            if is_duplicate {
                previous.1 = combine(previous.1, current.1);
            }
            is_duplicate
        });
        match (gate, parents.first_mut()) {
            (Gate::And, _) if constant == 0.0 => return transition,
            (Gate::And, Some((_, probability))) => *probability *= constant,
            _ => transition.external = noisy_or(transition.external, constant),
        }
        transition.gate = if parents.len() > 1 { gate } else { Gate::Or };
        transition.parents = parents;
        transition
    }
}
