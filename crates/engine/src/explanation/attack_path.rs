//! Traces a compromise back in time to its entry, and from there to the node that caused it.
//!
//! In each step, the probability mass of a node's compromise that began in that step moves to its possible sources, in
//! proportion to the posterior that each one's attempt succeeded.

use std::collections::BTreeMap;

use crate::detection::{ExploitPosterior, THRESHOLD, TransitionPosteriors, compute_exploit_posteriors};
use crate::model::{Endpoint, Gate, Model, NodeIndex};

/// Smaller masses are not traced.
const MIN_PROBABILITY_MASS: f64 = 1e-9;
/// The number of a group's members that are reported as origins. The others are still traced.
const MAX_REPORTED_MEMBERS: usize = 4;
const MAX_HOPS: usize = 50;

/// The cause of a node's compromise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CompromiseOrigin {
    /// The node was already compromised at step 0.
    InitialState,
    /// An attack from outside the model.
    External,
    /// An attack from another node.
    Node {
        /// The attacker.
        node: NodeIndex,
        /// An index into [`Model::edges`].
        edge: u32,
    },
}

/// The posterior mode of an entry's step, and a 90% credible interval extended to include the mode.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepInterval {
    /// The mode.
    pub most_likely: u64,
    /// The inclusive start of the interval.
    pub earliest: u64,
    /// The inclusive end of the interval.
    pub latest: u64,
}

/// One node on an attack path.
#[derive(Clone, Debug, PartialEq)]
pub struct Hop {
    /// The compromised node.
    pub node: NodeIndex,
    /// Each origin with its probability, in decreasing order. An AND node needs all its parents, so their probabilities
    /// can sum to more than 1.
    pub origins: Vec<(CompromiseOrigin, f64)>,
    /// When the entry occurred; `None` if the node was most likely compromised at step 0.
    pub entry_interval: Option<StepInterval>,
}

#[derive(Default)]
struct AttackPath {
    /// The mass that passed through this node, by the step of its entry, latest first.
    entries: Vec<(u64, f64)>,
    origins: BTreeMap<CompromiseOrigin, f64>,
}

/// The members of a group that may have caused a step's entries.
struct CandidateSources {
    /// Each member with its normalised weight, in decreasing order.
    members: Vec<(NodeIndex, f64)>,
    /// The mass attributed to the group in this step.
    mass: f64,
}

impl CandidateSources {
    fn new(members: &[NodeIndex], transitions: &TransitionPosteriors) -> Self {
        let source_weight = |&node: &NodeIndex| transitions.nodes[node as usize].previous_compromised_probability();
        let total_weight = members.iter().map(source_weight).sum::<f64>().max(f64::MIN_POSITIVE);
        let mut members: Vec<_> = members.iter().map(|node| (*node, source_weight(node) / total_weight)).collect();
        members.sort_by(|a, b| b.1.total_cmp(&a.1));
        Self { members, mass: 0.0 }
    }
}

/// An exploit with its index in a step's attempts, which is `None` if its source is always compromised.
type IncomingExploit = (ExploitPosterior, Option<usize>);

pub(super) struct AttackPathTracer<'a> {
    model: &'a Model,
    target: NodeIndex,
    /// [`Explanation::smoothed`](super::Explanation::smoothed), latest first.
    pub smoothed: Vec<[f64; 2]>,
    pub explained_step: u64,
    has_compromise: bool,
    /// The mass of the traced compromise at each node in the current step.
    mass_by_node: BTreeMap<NodeIndex, f64>,
    paths: BTreeMap<NodeIndex, AttackPath>,
    /// Indexed by target node.
    incoming_exploits: Vec<Vec<IncomingExploit>>,
}

impl<'a> AttackPathTracer<'a> {
    pub fn new(model: &'a Model, target: NodeIndex) -> Self {
        let (smoothed, explained_step, has_compromise, mass_by_node, paths, incoming_exploits) = Default::default();
        Self { model, target, smoothed, explained_step, has_compromise, mass_by_node, paths, incoming_exploits }
    }

    /// Processes one step. Call it from the last step to the first.
    pub fn process_step(&mut self, step: u64, transitions: &TransitionPosteriors) {
        let transition = transitions.nodes[self.target as usize];
        if self.smoothed.is_empty() {
            self.incoming_exploits = collect_incoming_exploits(self.model, transitions);
        }
        if self.smoothed.is_empty() || !self.has_compromise && transition.compromised_probability() > THRESHOLD {
            (self.explained_step, self.has_compromise) = (step, transition.compromised_probability() > THRESHOLD);
            (self.mass_by_node, self.paths) = ([(self.target, 1.0)].into(), BTreeMap::new());
        }
        self.smoothed.push([transition.compromised_probability(), transition.entered[1]]);
        let mut groups = BTreeMap::new();
        for (node, mass) in std::mem::take(&mut self.mass_by_node) {
            let transition = transitions.nodes[node as usize];
            if transition.compromised_probability() > 0.0 {
                let total = transition.entered[1] + transition.ongoing[1];
                self.add_mass(node, mass * transition.ongoing[1] / total);
                self.attribute_to_sources(step, node, mass * transition.entered[1] / total, transitions, &mut groups);
            }
        }
        for CandidateSources { members, mass } in groups.into_values() {
            members.into_iter().for_each(|(member, weight)| self.add_mass(member, mass * weight));
        }
    }

    fn add_mass(&mut self, node: NodeIndex, mass: f64) {
        if mass > MIN_PROBABILITY_MASS {
            *self.mass_by_node.entry(node).or_default() += mass;
        }
    }

    fn attribute_to_sources(
        &mut self,
        step: u64,
        node: NodeIndex,
        mass: f64,
        transitions: &TransitionPosteriors,
        groups: &mut BTreeMap<u32, CandidateSources>,
    ) {
        if mass <= MIN_PROBABILITY_MASS {
            return;
        }
        let (model, transition) = (self.model, transitions.nodes[node as usize]);
        let weigh_exploit = |&(exploit, index): &IncomingExploit| {
            let weight = index.map_or(transition.success_weight, |index| transitions.attempts[index].success_weight);
            (exploit, exploit.joint_probability * weight)
        };
        let incoming_exploits: Vec<_> = self.incoming_exploits[node as usize].iter().map(weigh_exploit).collect();
        let external_weight = transition.success_weight * model.compute_step_probability(model.node(node).external);
        let counted_exploit_count = if model.node(node).gate == Gate::And { 1 } else { incoming_exploits.len() };
        let internal_weight: f64 = incoming_exploits.iter().take(counted_exploit_count).map(|(_, weight)| weight).sum();
        let total = external_weight + internal_weight + f64::MIN_POSITIVE;
        let mut origins = vec![(CompromiseOrigin::External, mass * external_weight / total)];
        for (ExploitPosterior { from, edge, .. }, weight) in incoming_exploits {
            let edge_mass = mass * (weight / total).min(1.0);
            match from {
                Endpoint::Node(parent) => {
                    origins.push((CompromiseOrigin::Node { node: parent, edge }, edge_mass));
                    self.add_mass(parent, edge_mass);
                }
                Endpoint::Group(group) => {
                    let candidates =
                        groups.entry(group).or_insert_with(|| CandidateSources::new(model.members(&from), transitions));
                    let members = candidates.members.iter().filter(|&&(member, _)| member != node);
                    for &(member, weight) in members.take(MAX_REPORTED_MEMBERS) {
                        origins.push((CompromiseOrigin::Node { node: member, edge }, edge_mass * weight));
                    }
                    candidates.mass += edge_mass;
                }
            }
        }
        let path = self.paths.entry(node).or_default();
        path.entries.push((step, mass));
        for (origin, edge_mass) in origins.into_iter().filter(|&(_, edge_mass)| edge_mass > MIN_PROBABILITY_MASS) {
            *path.origins.entry(origin).or_default() += edge_mass;
        }
    }

    fn build_hop(&self, node: NodeIndex) -> Option<Hop> {
        let (empty, initial_mass) = (AttackPath::default(), self.mass_by_node.get(&node).copied().unwrap_or(0.0));
        let path = self.paths.get(&node).unwrap_or(&empty);
        let entry_mass: f64 = path.entries.iter().map(|(_, mass)| mass).sum();
        let mut origins: Vec<_> = path.origins.iter().map(|(&origin, &mass)| (origin, mass)).collect();
        origins.push((CompromiseOrigin::InitialState, initial_mass));
        origins.retain(|&(_, mass)| mass > 0.0);
        origins.iter_mut().for_each(|(_, mass)| *mass /= entry_mass + initial_mass);
        origins.sort_by(|a, b| b.1.total_cmp(&a.1));
        let quantile = |tail: f64| {
            let mut cumulative_mass = 0.0;
            path.entries.iter().find(|(_, mass)| {
                cumulative_mass += mass;
                cumulative_mass >= tail * entry_mass
            })
        };
        let most_likely = path.entries.iter().max_by(|a, b| a.1.total_cmp(&b.1)).filter(|_| entry_mass >= initial_mass);
        let build_interval = |&(most_likely, _): &(u64, f64)| {
            let (earliest, latest) = (quantile(0.95)?.0.min(most_likely), quantile(0.05)?.0.max(most_likely));
            Some(StepInterval { most_likely, earliest, latest })
        };
        (!origins.is_empty()).then(|| Hop { node, origins, entry_interval: most_likely.and_then(build_interval) })
    }

    /// The most probable attack path, from its origin to the target. Call it after all steps have been processed.
    pub fn build_route(&self) -> Vec<Hop> {
        let (mut route, mut next): (Vec<Hop>, _) = (Vec::new(), Some(self.target));
        while let Some(hop) = next.and_then(|node| self.build_hop(node)).filter(|_| route.len() < MAX_HOPS) {
            next = match hop.origins[0].0 {
                CompromiseOrigin::Node { node, .. } if route.iter().all(|hop| hop.node != node) => Some(node),
                _ => None,
            };
            route.push(hop);
        }
        route.reverse();
        route
    }

    /// A heuristic weight for each node's evidence: highest for the target, then its attack paths, then their
    /// neighbours.
    pub fn compute_relevance(&self) -> BTreeMap<NodeIndex, f64> {
        let total_mass = |path: &AttackPath| path.entries.iter().map(|(_, mass)| mass).sum::<f64>().min(1.0);
        let mut path_relevance: BTreeMap<_, _> =
            self.paths.iter().map(|(&node, path)| (node, 0.1 + 0.4 * total_mass(path))).collect();
        path_relevance.insert(self.target, 1.0);
        let (mut relevance, mut source_relevance) = (path_relevance.clone(), foldhash::HashMap::default());
        for (exploit, _) in self.incoming_exploits.iter().flatten() {
            let sources = self.model.members(&exploit.from);
            let max_source_relevance =
                || sources.iter().filter_map(|from| path_relevance.get(from)).copied().reduce(f64::max);
            if let Some(parent) = *source_relevance.entry(exploit.from).or_insert_with(max_source_relevance) {
                let score = relevance.entry(exploit.to).or_insert(0.3 * parent);
                *score = score.max(0.3 * parent);
            }
            if exploit.to == self.target {
                sources.iter().for_each(|&from| _ = relevance.entry(from).or_insert(0.1));
            }
        }
        relevance
    }
}

fn collect_incoming_exploits(model: &Model, transitions: &TransitionPosteriors) -> Vec<Vec<IncomingExploit>> {
    let pairs = transitions.attempts.iter().map(|attempts| (attempts.from, attempts.to));
    let attempt_indices: foldhash::HashMap<_, usize> = pairs.zip(0..).collect();
    let mut incoming_exploits = vec![Vec::new(); model.nodes.len()];
    for exploit in compute_exploit_posteriors(model, transitions) {
        let index = attempt_indices.get(&(exploit.from, exploit.to)).copied();
        incoming_exploits[exploit.to as usize].push((exploit, index));
    }
    incoming_exploits
}
