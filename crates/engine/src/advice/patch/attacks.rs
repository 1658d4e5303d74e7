//! Samples static attacks, recording every successful attempt so that patches can be evaluated afterwards.
//!
//! Sampling is conditioned on at least one compromise, and its cost is proportional to the compromised subgraph, so
//! rare attacks are sampled as efficiently as common ones.

use foldhash::HashMap;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;

use crate::adjacency::Adjacency;
use crate::model::{Edge, Endpoint, Gate, Model, Node, NodeIndex};

/// The number of attacks that a sample holds regardless of its work limit.
const MIN_ATTACK_COUNT: u64 = 4;
/// The `edge` of an arc that no patch can remove.
pub(super) const NO_EDGE: u32 = u32::MAX;
/// A group edge with more expected successes per target than this is sampled from the group's compromised count.
const MAX_EXPLICIT_ARCS: f64 = 4.0;

/// The condition under which a vertex is active.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ActivationRule {
    External,
    Any,
    All,
    /// An auxiliary vertex, active when at least `rank` members of a group are compromised.
    Count {
        counter: u32,
        rank: u32,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Vertex {
    pub rule: ActivationRule,
    pub value: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Arc {
    pub from: u32,
    pub to: u32,
    pub edge: u32,
    /// Whether this arc caused the compromise, in which case `to > from`. Other arcs are redundant.
    pub is_used: bool,
}

/// The disjoint union of many attacks, with one vertex per compromise.
#[derive(Debug, Default)]
pub(super) struct SampledAttacks {
    pub count: u64,
    pub vertices: Vec<Vertex>,
    pub arcs: Vec<Arc>,
    /// For each group in each attack, its [`ActivationRule::Count`] vertices by rank.
    pub counters: Vec<Vec<u32>>,
}

/// An attempt succeeds when an Exp(1) draw is below its hazard.
fn probability_to_hazard(probability: f64) -> f64 {
    (-(-probability).ln_1p()).min(40.0)
}

/// The model, indexed for forward propagation.
pub(super) struct AttackSampler<'a> {
    model: &'a Model,
    /// Prefix sums of the nodes' external hazards.
    cumulative_external_hazards: Vec<f64>,
    hazards: Vec<f64>,
    /// For each node, the outgoing edges that are sampled per source member.
    per_member_edges: Adjacency<u32>,
    /// For each group, the outgoing edges that are sampled from its compromised count.
    count_based_edges: Adjacency<u32>,
    /// For each node, its groups that have such edges.
    groups: Adjacency<u32>,
    /// For each AND node, its parents and their edges.
    and_parents: Adjacency<(NodeIndex, u32)>,
    and_children: Adjacency<NodeIndex>,
}

impl<'a> AttackSampler<'a> {
    pub fn new(model: &'a Model) -> Self {
        let (node_count, edges) = (model.nodes.len(), || model.edges.iter().zip(0u32..));
        let find_counted_group = |edge: &Edge| {
            let Endpoint::Group(group) = edge.from else { return None };
            (edge.probability.p * model.members(&edge.from).len() as f64 > MAX_EXPLICIT_ARCS).then_some(group)
        };
        let and_links = || {
            edges().flat_map(move |(edge, index)| {
                let sources = model.members(&edge.from);
                let targets = model.members(&edge.to).iter().filter(|&&to| model.node(to).gate == Gate::And);
                let pairs = targets.flat_map(move |&to| sources.iter().map(move |&from| (from, to, index)));
                pairs.filter(|(from, to, _)| from != to)
            })
        };
        let count_based_edges = Adjacency::from_pairs(model.groups.len(), || {
            edges().filter_map(|(edge, index)| Some((find_counted_group(edge)?, index)))
        });
        let accumulate_hazard = |sum: &mut f64, node: &Node| {
            *sum += probability_to_hazard(node.external.p);
            Some(*sum)
        };
        Self {
            model,
            cumulative_external_hazards: model.nodes.iter().scan(0.0, accumulate_hazard).collect(),
            hazards: model.edges.iter().map(|edge| probability_to_hazard(edge.probability.p)).collect(),
            per_member_edges: Adjacency::from_pairs(node_count, || {
                let edges = edges().filter(|(edge, _)| edge.probability.p > 0.0 && find_counted_group(edge).is_none());
                edges.flat_map(|(edge, index)| model.members(&edge.from).iter().map(move |&from| (from, index)))
            }),
            groups: Adjacency::from_pairs(node_count, || {
                let groups = model.groups.iter().zip(0..).filter(|&(_, index)| !count_based_edges[index].is_empty());
                groups.flat_map(|(group, index)| group.members.iter().map(move |&member| (member, index)))
            }),
            count_based_edges,
            and_parents: Adjacency::from_pairs(node_count, || and_links().map(|(from, to, edge)| (to, (from, edge)))),
            and_children: Adjacency::from_pairs(node_count, || and_links().map(|(from, to, _)| (from, to))),
        }
    }

    /// The probability that any node is compromised, on which samples are conditioned.
    pub fn compute_entry_probability(&self) -> f64 {
        -(-self.cumulative_external_hazards.last().unwrap_or(&0.0)).exp_m1()
    }

    /// Samples up to `max_count` attacks, stopping early once random draws plus vertices reach `max_work`.
    pub fn sample_attacks(&self, max_count: u64, max_work: usize, seed: u64) -> SampledAttacks {
        let node_count = self.model.nodes.len();
        let mut propagator = AttackPropagator {
            sampler: self,
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            draw_count: 0,
            attacks: SampledAttacks::default(),
            compromised: Vec::new(),
            vertex_by_node: vec![None; node_count],
            compromised_parent_counts: vec![0; node_count],
            pending_thresholds: HashMap::default(),
        };
        let needs_more = |AttackPropagator { attacks, draw_count, .. }: &AttackPropagator| {
            let work = draw_count + attacks.vertices.len();
            attacks.count < MIN_ATTACK_COUNT || attacks.count < max_count && work < max_work
        };
        while self.compute_entry_probability() > 0.0 && needs_more(&propagator) {
            propagator.sample_attack();
        }
        propagator.attacks
    }
}

/// `(compromised members required, target, edge)`, in descending order.
type Thresholds = Vec<(usize, NodeIndex, u32)>;

struct AttackPropagator<'a> {
    sampler: &'a AttackSampler<'a>,
    rng: Xoshiro256PlusPlus,
    draw_count: usize,
    attacks: SampledAttacks,
    /// This and the following fields describe the current attack.
    compromised: Vec<NodeIndex>,
    vertex_by_node: Vec<Option<u32>>,
    /// For each AND node, the number of its compromised parents.
    compromised_parent_counts: Vec<usize>,
    /// For each group with a compromised member, its counter index and the thresholds not yet reached.
    pending_thresholds: HashMap<u32, (usize, Thresholds)>,
}

impl AttackPropagator<'_> {
    fn sample_exponential(&mut self) -> f64 {
        self.draw_count += 1;
        self.rng.sample(Exp1)
    }

    /// The number of failed attempts along `edge` before the first success (geometric).
    fn sample_failure_count(&mut self, edge: u32) -> usize {
        (self.sample_exponential() / self.sampler.hazards[edge as usize]).min(f64::from(u32::MAX)) as usize
    }

    fn sample_attack(&mut self) {
        let sampler = self.sampler;
        let mut hazard_threshold = -(-self.rng.random::<f64>() * sampler.compute_entry_probability()).ln_1p();
        while let node = sampler.cumulative_external_hazards.partition_point(|&sum| sum <= hazard_threshold)
            && node < sampler.cumulative_external_hazards.len()
        {
            self.mark_compromised(node as NodeIndex, ActivationRule::External);
            hazard_threshold = sampler.cumulative_external_hazards[node] + self.sample_exponential();
        }
        let mut next_index = 0;
        while let Some(&node) = self.compromised.get(next_index) {
            next_index += 1;
            let from = self.vertex_by_node[node as usize].expect("a compromised node has a vertex");
            for &edge in &sampler.per_member_edges[node] {
                let mut targets = sampler.model.members(&sampler.model.edges[edge as usize].to).iter();
                while targets.len() > 0
                    && let Some(&target) = targets.nth(self.sample_failure_count(edge))
                {
                    self.record_success(from, target, edge);
                }
            }
            sampler.groups[node].iter().for_each(|&group| self.record_compromised_member(from, group));
            sampler.and_children[node].iter().for_each(|&child| self.record_compromised_parent(child));
        }
        for node in self.compromised.drain(..) {
            self.vertex_by_node[node as usize] = None;
            sampler.and_children[node].iter().for_each(|&child| self.compromised_parent_counts[child as usize] = 0);
        }
        self.pending_thresholds.clear();
        self.attacks.count += 1;
    }

    fn add_vertex(&mut self, rule: ActivationRule, value: f64) -> u32 {
        self.attacks.vertices.push(Vertex { rule, value });
        self.attacks.vertices.len() as u32 - 1
    }

    fn mark_compromised(&mut self, node: NodeIndex, rule: ActivationRule) -> u32 {
        self.compromised.push(node);
        let vertex = self.add_vertex(rule, self.sampler.model.node(node).loss());
        *self.vertex_by_node[node as usize].insert(vertex)
    }

    /// Records a successful attempt, which affects only OR nodes.
    fn record_success(&mut self, from: u32, target: NodeIndex, edge: u32) {
        let (to, is_used) = match self.vertex_by_node[target as usize] {
            None if self.sampler.model.node(target).gate == Gate::Or => {
                (self.mark_compromised(target, ActivationRule::Any), true)
            }
            Some(to) if to != from && self.attacks.vertices[to as usize].rule == ActivationRule::Any => (to, false),
            _ => return,
        };
        self.attacks.arcs.push(Arc { from, to, edge, is_used });
    }

    fn record_compromised_parent(&mut self, child: NodeIndex) {
        let (sampler, parents) = (self.sampler, &self.sampler.and_parents[child]);
        self.compromised_parent_counts[child as usize] += 1;
        if self.compromised_parent_counts[child as usize] == parents.len()
            && self.vertex_by_node[child as usize].is_none()
            && parents.iter().all(|&(_, edge)| self.sample_exponential() < sampler.hazards[edge as usize])
        {
            let to = self.mark_compromised(child, ActivationRule::All);
            for &(parent, edge) in parents {
                let from = self.vertex_by_node[parent as usize].expect("every parent is compromised");
                self.attacks.arcs.push(Arc { from, to, edge, is_used: true });
            }
        }
    }

    /// Members are exchangeable, so each target needs one draw: the number of members whose attempts fail.
    fn record_compromised_member(&mut self, member: u32, group: u32) {
        let model = self.sampler.model;
        let (counter, mut thresholds) = self.pending_thresholds.remove(&group).unwrap_or_else(|| {
            let mut thresholds = Thresholds::new();
            for &edge in &self.sampler.count_based_edges[group] {
                let targets = model.members(&model.edges[edge as usize].to);
                thresholds.extend(targets.iter().map(|&target| (self.sample_failure_count(edge) + 1, target, edge)));
            }
            thresholds.sort_unstable_by(|a, b| b.cmp(a));
            self.attacks.counters.push(Vec::new());
            (self.attacks.counters.len() - 1, thresholds)
        });
        let rank = self.attacks.counters[counter].len() + 1;
        let to = self.add_vertex(ActivationRule::Count { counter: counter as u32, rank: rank as u32 }, 0.0);
        let inputs = self.attacks.counters[counter].last().copied().into_iter().chain([member]);
        self.attacks.arcs.extend(inputs.map(|from| Arc { from, to, edge: NO_EDGE, is_used: true }));
        self.attacks.counters[counter].push(to);
        while let Some((_, target, edge)) = thresholds.pop_if(|threshold| threshold.0 <= rank) {
            self.record_success(to, target, edge);
        }
        self.pending_thresholds.insert(group, (counter, thresholds));
    }
}
