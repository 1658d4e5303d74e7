//! Construction of the model from a reduced directory.

use std::collections::BTreeMap;

use bagwatch_engine::model::{Edge, Endpoint, ExploitProbability, Gate, Group, Model, Node, NodeIndex};
use bagwatch_ingest::text::error::format_count;
use foldhash::HashMap;

use super::directory::{Directory, DirectoryObject, ObjectKind};
use super::reduce::{MIN_CONTROL_PROBABILITY, ReducedGraph};
use super::rights::MEMBER_OF;
use crate::import::unique::UniqueNames;
use crate::import::{Assumptions, round_significant};

const DOMAIN_VALUE: f64 = 100.0;
const HIGH_VALUE: f64 = 10.0;
/// The minimum number of endpoints that are written as a group.
const MIN_GROUP_SIZE: usize = 3;

pub(super) fn build_model(
    directory: &Directory,
    reduced: &ReducedGraph,
    assumptions: &Assumptions,
    warnings: &mut Vec<String>,
) -> Model {
    let objects = directory.objects.iter().zip(0..);
    let mut order: Vec<_> = objects.filter(|&(_, index): &(_, usize)| reduced.is_retained[index]).collect();
    order.sort_by_key(|(object, _)| (!object.is_asset(), object.kind, object.name(), &object.id));
    let mut node_indices = vec![0; directory.objects.len()];
    order.iter().zip(0..).for_each(|(&(_, index), node)| node_indices[index] = node);
    let objects: Vec<&DirectoryObject> = order.into_iter().map(|(object, _)| object).collect();

    let entry_point_count = objects.iter().filter(|object| object.is_entry_point()).count();
    let (names, model) = (UniqueNames::default(), assumptions.create_empty_model());
    let mut builder = ModelBuilder { directory, reduced, assumptions, objects, node_indices, names, model };
    builder.add_nodes(entry_point_count);
    builder.add_edges();
    builder.add_values();

    warnings.push(format!(
        "one foothold is assumed, shared among {}: so is --outside-per-day, and --unseen-per-day is not used",
        format_count(entry_point_count, "entry point")
    ));
    let objects = directory.objects.iter().zip(&reduced.is_retained);
    let dropped_count = objects.filter(|&(object, &is_retained)| object.is_collected && !is_retained).count();
    if dropped_count > 0 {
        warnings.push(format!(
            "folded or left out {}: a domain's node stands for its administrators' groups, and other groups, \
             containers and disabled accounts stay only where they lead somewhere",
            format_count(dropped_count, "object")
        ));
    }
    builder.model
}

struct ModelBuilder<'a> {
    directory: &'a Directory,
    reduced: &'a ReducedGraph,
    assumptions: &'a Assumptions,
    /// The object of each node.
    objects: Vec<&'a DirectoryObject>,
    /// The node of each retained object.
    node_indices: Vec<NodeIndex>,
    names: UniqueNames,
    model: Model,
}

/// Identifies edges that are written as one: the memberships of a group, or one source's edges of one kind.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum EdgeGroupKey<'a> {
    Members { owner: NodeIndex },
    Targets { owner: NodeIndex, kind: &'a str },
    Domain(NodeIndex),
}

impl EdgeGroupKey<'_> {
    /// The endpoint that the edges share.
    fn shared_node(self) -> NodeIndex {
        let (Self::Members { owner } | Self::Targets { owner, .. } | Self::Domain(owner)) = self;
        owner
    }
}

impl<'a> ModelBuilder<'a> {
    fn add_nodes(&mut self, entry_point_count: usize) {
        // The total external rate is independent of the directory's size.
        let fraction = 1.0 / entry_point_count as f64;
        let entry_probability = ExploitProbability {
            p: round_significant(fraction),
            per_day: Some(round_significant(self.assumptions.outside_per_day * fraction)),
        };
        for object in &self.objects {
            let id = self.names.allocate_name(object.name());
            self.model.nodes.push(Node {
                gate: if object.kind == ObjectKind::Conjunction { Gate::And } else { Gate::Or },
                external: if object.is_entry_point() { entry_probability } else { ExploitProbability::default() },
                // An account has no host, so that reimaging a computer does not clean it.
                host: (object.kind == ObjectKind::Computer).then(|| id.clone()),
                id,
                ..Node::default()
            });
        }
        let get_short_name = |node: &Node| Some(node.host.as_ref()?.split_once('.')?.0.to_uppercase());
        let mut name_counts = HashMap::<_, usize>::default();
        self.model.nodes.iter().filter_map(get_short_name).for_each(|name| *name_counts.entry(name).or_default() += 1);
        for node in &mut self.model.nodes {
            let short_name = get_short_name(node).filter(|name| name_counts[name] == 1);
            node.addresses.extend(short_name.filter(|name| self.names.try_reserve_address(name)));
        }
    }

    fn add_edges(&mut self) {
        let mut edge_groups = BTreeMap::<EdgeGroupKey<'a>, (f64, Vec<NodeIndex>)>::new();
        let mut target_counts = vec![0usize; self.objects.len()];
        let mut add_edge = |key: EdgeGroupKey<'a>, p, from: NodeIndex, member| {
            // In a corrupt collection an object can be its own domain, and a model allows no self-loops.
            if key.shared_node() == member {
                return;
            }
            edge_groups.entry(key).or_insert((p, Vec::new())).1.push(member);
            target_counts[from as usize] += 1;
        };
        for edge in &self.reduced.relations {
            let (from, to) = (self.node_indices[edge.from as usize], self.node_indices[edge.to as usize]);
            let p = self.reduced.probabilities[edge.kind as usize];
            match self.directory.edge_kinds[edge.kind as usize].0.as_str() {
                MEMBER_OF => add_edge(EdgeGroupKey::Members { owner: to }, p, from, from),
                kind => add_edge(EdgeGroupKey::Targets { owner: from, kind }, p, from, to),
            }
        }
        for (object, node) in self.objects.iter().zip(0..).filter(|(object, _)| object.kind != ObjectKind::Domain) {
            if let Some(domain) = object.domain.filter(|&domain| self.reduced.is_retained[domain as usize]) {
                let domain = self.node_indices[domain as usize];
                add_edge(EdgeGroupKey::Domain(domain), 1.0, domain, node);
            }
        }
        for (key, (p, mut members)) in edge_groups {
            members.sort_unstable();
            self.add_edge_group(key, p, members, &target_counts);
        }
    }

    /// `target_counts` is, for each node, the number of targets among which its attempts are divided.
    fn add_edge_group(&mut self, key: EdgeGroupKey, p: f64, members: Vec<NodeIndex>, target_counts: &[usize]) {
        let owner = key.shared_node();
        let id = &self.model.node(owner).id;
        let (name, kind) = match key {
            EdgeGroupKey::Members { .. } if self.objects[owner as usize].kind == ObjectKind::Domain => {
                (format!("administrators of {id}"), "MemberOf a group that rules the domain")
            }
            EdgeGroupKey::Members { .. } => (format!("members of {id}"), MEMBER_OF),
            EdgeGroupKey::Targets { kind, .. } => (format!("{kind} targets of {id}"), kind),
            EdgeGroupKey::Domain(_) => (format!("all of {id}"), "control of the domain"),
        };
        let endpoints = if members.len() < MIN_GROUP_SIZE {
            members.into_iter().map(Endpoint::Node).collect()
        } else {
            self.model.groups.push(Group { name: self.names.allocate_name(&name), members });
            vec![Endpoint::Group(self.model.groups.len() as u32 - 1)]
        };
        for endpoint in endpoints {
            let (from, to) = match key {
                EdgeGroupKey::Members { .. } => (endpoint, Endpoint::Node(owner)),
                _ => (Endpoint::Node(owner), endpoint),
            };
            // An edge has one rate for all members, so the member with the most targets determines it.
            let counts = self.model.members(&from).iter().map(|&node| target_counts[node as usize]);
            let max_target_count = counts.max().unwrap_or(1);
            let probability = match to {
                Endpoint::Node(node) if self.model.node(node).gate == Gate::And => p.into(),
                _ => self.assumptions.compute_lateral_probability(p, 1.0 / max_target_count as f64),
            };
            // A re-import compares this text with that of stored models, so its wording is fixed.
            let source = Some(format!("BloodHound: {kind}, assumed chance"));
            self.model.edges.push(Edge { id: None, from, to, probability, source });
        }
    }

    fn add_values(&mut self) {
        let mut is_high_value: Vec<_> = self.objects.iter().map(|object| object.is_high_value).collect();
        for edge in &self.reduced.relations {
            let is_control = self.reduced.probabilities[edge.kind as usize] >= MIN_CONTROL_PROBABILITY;
            let controls_domain = is_control && self.directory.object(edge.to).kind == ObjectKind::Domain;
            is_high_value[self.node_indices[edge.from as usize] as usize] |= controls_domain;
        }
        for ((node, object), is_high_value) in self.model.nodes.iter_mut().zip(&self.objects).zip(is_high_value) {
            node.value = match object.kind {
                _ if !object.is_asset() => Some(0.0),
                ObjectKind::Domain => Some(DOMAIN_VALUE),
                _ => is_high_value.then_some(HIGH_VALUE),
            };
        }
    }
}
