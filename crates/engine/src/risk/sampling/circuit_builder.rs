//! Converts edges to arcs, using proxy vertices to avoid expanding large groups into pairs.

use foldhash::{HashMap, HashSet};

use super::graph::{ActivationRule, Arc, CLEAN_ACCUMULATOR, Vertex, hazard_to_probability, probability_to_hazard};
use crate::model::{Edge, Endpoint, Gate, Model, NodeIndex};

/// An auxiliary vertex that represents a large group.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Proxy {
    /// Counts the newly compromised members.
    Count,
    /// Makes an independent attempt on each OR member.
    FanOut,
    /// Active when all members are compromised, or all but one for an AND node that belongs to the group itself.
    All { allows_one_missing: bool },
}

/// Builds the unsorted graph: one vertex per node, followed by the proxies.
pub(super) struct CircuitBuilder<'a> {
    model: &'a Model,
    max_expanded_group_size: usize,
    pub vertices: Vec<Vertex>,
    pub arcs: Vec<(u32, Arc)>,
    pub inputs: Vec<(u32, u32)>,
    pub accumulator_count: u32,
    proxies: HashMap<(Endpoint, Proxy), u32>,
    /// The AND nodes of each group.
    and_members: HashMap<Endpoint, Vec<NodeIndex>>,
    /// Pairs of a group and one of its AND nodes.
    memberships: HashSet<(Endpoint, NodeIndex)>,
}

impl<'a> CircuitBuilder<'a> {
    pub fn new(model: &'a Model, max_expanded_group_size: usize) -> Self {
        let vertices = model.nodes.iter().map(|node| Vertex {
            rule: match node.gate {
                Gate::Or => ActivationRule::Any,
                Gate::And => ActivationRule::All { probability: 1.0, allows_one_missing: false },
            },
            external: node.external.p,
            ..Vertex::default()
        });
        let mut builder = Self {
            model,
            max_expanded_group_size,
            vertices: vertices.collect(),
            arcs: Vec::new(),
            inputs: Vec::new(),
            accumulator_count: CLEAN_ACCUMULATOR + 1,
            proxies: HashMap::default(),
            and_members: HashMap::default(),
            memberships: HashSet::default(),
        };
        for group in (0..model.groups.len() as u32).map(Endpoint::Group) {
            let members: Vec<_> = filter_members(model, &group, Gate::And).collect();
            builder.memberships.extend(members.iter().map(|&member| (group, member)));
            builder.and_members.insert(group, members);
        }
        for edge in &model.edges {
            builder.add_or_targets(edge);
            let targets = match builder.and_members.get(&edge.to) {
                Some(members) => members.clone(),
                None => filter_members(model, &edge.to, Gate::And).collect(),
            };
            targets.into_iter().for_each(|target| builder.add_and_target(edge, target));
        }
        builder
    }

    fn is_large(&self, endpoint: &Endpoint) -> bool {
        self.model.members(endpoint).len() > self.max_expanded_group_size
    }

    fn add_or_targets(&mut self, edge: &Edge) {
        let targets = match self.is_large(&edge.to) {
            true => vec![self.get_or_add_proxy(edge.to, Proxy::FanOut)],
            false => filter_members(self.model, &edge.to, Gate::Or).collect(),
        };
        let sources = match self.is_large(&edge.from) {
            true => vec![self.get_or_add_proxy(edge.from, Proxy::Count)],
            false => self.model.members(&edge.from).to_vec(),
        };
        // Self-pairs through a proxy are harmless: a node attacks itself only when already compromised.
        let (probability, hazard) = (edge.probability.p, probability_to_hazard(edge.probability.p));
        for from in sources {
            let others = targets.iter().filter(|&&to| to != from);
            self.arcs.extend(others.map(|&to| (from, Arc { to, stream_id: 0, probability, hazard })));
        }
    }

    fn add_and_target(&mut self, edge: &Edge, target: NodeIndex) {
        let members = self.model.members(&edge.from);
        let allows_one_missing = edge.from == Endpoint::Node(target) || self.memberships.contains(&(edge.from, target));
        if self.is_large(&edge.from) {
            let all = self.get_or_add_proxy(edge.from, Proxy::All { allows_one_missing });
            self.add_input(target, all);
        } else {
            members.iter().filter(|&&from| from != target).for_each(|&from| self.add_input(target, from));
        }
        if let ActivationRule::All { probability, .. } = &mut self.vertices[target as usize].rule {
            *probability *= edge.probability.p.powi(members.len() as i32 - i32::from(allows_one_missing));
        }
    }

    fn add_input(&mut self, vertex: u32, input: u32) {
        self.inputs.push((vertex, input));
        self.add_unit_arc(input, vertex);
    }

    fn add_unit_arc(&mut self, from: u32, to: u32) {
        self.arcs.push((from, Arc { to, stream_id: 0, probability: hazard_to_probability(1.0), hazard: 1.0 }));
    }

    fn get_or_add_proxy(&mut self, group: Endpoint, proxy: Proxy) -> u32 {
        if let Some(&existing) = self.proxies.get(&(group, proxy)) {
            return existing;
        }
        let (model, vertex) = (self.model, self.vertices.len() as u32);
        self.proxies.insert((group, proxy), vertex);
        let (rule, accumulator_index) = match proxy {
            Proxy::All { allows_one_missing } => (ActivationRule::All { probability: 1.0, allows_one_missing }, None),
            Proxy::Count | Proxy::FanOut => (ActivationRule::Relay, Some(self.accumulator_count)),
        };
        self.accumulator_count += u32::from(accumulator_index.is_some());
        self.vertices.push(Vertex { rule, accumulator_index, ..Vertex::default() });
        let members = model.members(&group).iter();
        match proxy {
            Proxy::Count => members.for_each(|&from| self.add_unit_arc(from, vertex)),
            Proxy::FanOut => filter_members(model, &group, Gate::Or).for_each(|to| self.add_unit_arc(vertex, to)),
            Proxy::All { .. } => members.for_each(|&input| self.add_input(vertex, input)),
        }
        vertex
    }
}

fn filter_members<'a>(model: &'a Model, endpoint: &'a Endpoint, gate: Gate) -> impl Iterator<Item = NodeIndex> + 'a {
    model.members(endpoint).iter().copied().filter(move |&node| model.node(node).gate == gate)
}
