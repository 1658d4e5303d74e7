//! Reduction of a directory to the objects and edges that affect which assets an attacker can reach.
//!
//! Most rights in a collection give a domain's administrator groups control of its objects. The domain's node
//! represents those groups and has one edge to all its objects, which makes these rights redundant.

use std::collections::{BTreeMap, BTreeSet};

use bagwatch_ingest::text::error::format_count;
use foldhash::HashSet;

use super::directory::{Directory, DirectoryObject, ObjectIndex, ObjectKind, Relation};
use super::rights::{self, DC_SYNC, GET_CHANGES, GET_CHANGES_ALL};
use crate::import::format_truncated_list;

/// The SID suffixes of Domain Admins, Domain Controllers, Enterprise Admins and Administrators.
const ADMIN_GROUP_SUFFIXES: [&str; 4] = ["-512", "-516", "-519", "-S-1-5-32-544"];
/// An edge to a domain with at least this probability makes its source's edges to the domain's objects redundant.
pub(super) const MIN_CONTROL_PROBABILITY: f64 = 0.9;

pub(super) struct ReducedGraph {
    pub is_retained: Vec<bool>,
    /// The most probable edge of each pair of retained objects, ordered by source and target.
    pub relations: Vec<Relation>,
    /// The probability of each edge kind; 0 for excluded kinds.
    pub probabilities: Vec<f64>,
}

impl DirectoryObject {
    /// Whether its compromise is a loss in itself. Other objects matter only as steps on a path.
    pub fn is_asset(&self) -> bool {
        self.kind <= ObjectKind::Custom && !self.is_disabled && !self.is_deleted
    }

    pub fn is_entry_point(&self) -> bool {
        self.is_asset() && self.is_collected && self.kind != ObjectKind::Domain
    }

    fn is_domain_admin_group(&self) -> bool {
        self.kind == ObjectKind::Group && ADMIN_GROUP_SUFFIXES.iter().any(|suffix| self.id.ends_with(suffix))
    }
}

pub(super) fn reduce_directory(directory: &mut Directory, warnings: &mut Vec<String>) -> ReducedGraph {
    let mut relations = merge_admin_groups(directory);
    let replication = ReplicationRights::extract_from_relations(directory, &mut relations);
    let probabilities = compute_edge_probabilities(directory, &relations, warnings);
    relations.retain(|relation| probabilities[relation.kind as usize] > 0.0);

    let is_domain = |object| directory.object(object).kind == ObjectKind::Domain;
    let is_control =
        |edge: &&Relation| probabilities[edge.kind as usize] >= MIN_CONTROL_PROBABILITY && is_domain(edge.to);
    let control_edges: HashSet<_> = relations.iter().filter(is_control).map(|edge| (edge.from, edge.to)).collect();
    let controls_object = |controller, object| {
        let domain = directory.object(object).domain;
        domain.is_some_and(|domain| controller == domain || control_edges.contains(&(controller, domain)))
    };
    relations.retain(|edge| is_domain(edge.to) || !controls_object(edge.from, edge.to));

    let mut is_reachable: Vec<_> = directory.objects.iter().map(DirectoryObject::is_asset).collect();
    // An empty group with rights in another domain is reachable from its own domain.
    for edge in &relations {
        is_reachable[edge.from as usize] |=
            directory.object(edge.from).domain.is_some_and(|domain| !controls_object(domain, edge.to));
    }
    mark_reachable(&mut is_reachable, relations.iter().map(|edge| (edge.from, edge.to)));
    replication.add_gates(directory, &mut relations, &mut is_reachable);
    let mut reaches_asset: Vec<_> = directory.objects.iter().map(DirectoryObject::is_asset).collect();
    mark_reachable(&mut reaches_asset, relations.iter().map(|edge| (edge.to, edge.from)));

    let is_retained: Vec<_> = is_reachable.into_iter().zip(reaches_asset).map(|(a, b)| a && b).collect();
    relations.retain(|edge| is_retained[edge.from as usize] && is_retained[edge.to as usize]);
    let sort_key = |edge: &Relation| {
        (edge.from, edge.to, -probabilities[edge.kind as usize], &directory.edge_kinds[edge.kind as usize].0)
    };
    relations.sort_unstable_by(|a, b| sort_key(a).partial_cmp(&sort_key(b)).unwrap_or(std::cmp::Ordering::Equal));
    relations.dedup_by_key(|edge| (edge.from, edge.to));
    ReducedGraph { is_retained, relations, probabilities }
}

fn merge_admin_groups(directory: &mut Directory) -> Vec<Relation> {
    let mut relations = std::mem::take(&mut directory.relations);
    let find_representative = |(object, index): (&DirectoryObject, _)| {
        object.domain.filter(|_| object.is_domain_admin_group()).unwrap_or(index)
    };
    let representatives: Vec<ObjectIndex> = directory.objects.iter().zip(0..).map(find_representative).collect();
    relations.retain_mut(|edge| {
        (edge.from, edge.to) = (representatives[edge.from as usize], representatives[edge.to as usize]);
        edge.from != edge.to && !directory.object(edge.from).is_deleted && !directory.object(edge.to).is_deleted
    });
    relations
}

fn compute_edge_probabilities(directory: &Directory, relations: &[Relation], warnings: &mut Vec<String>) -> Vec<f64> {
    let mut edge_counts = vec![0; directory.edge_kinds.len()];
    relations.iter().for_each(|edge| edge_counts[edge.kind as usize] += 1);
    let (mut probabilities, mut assumed_kinds, mut excluded_kinds) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for ((kind, is_opengraph), edge_count) in directory.edge_kinds.iter().zip(edge_counts) {
        let (probability, list) = match rights::get_probability(kind) {
            Some(probability) => (probability, None),
            None if *is_opengraph && !rights::is_partial(kind) => {
                (rights::UNKNOWN_KIND_PROBABILITY, Some(&mut assumed_kinds))
            }
            None => (0.0, Some(&mut excluded_kinds)),
        };
        probabilities.push(probability);
        if let Some(list) = list.filter(|_| edge_count > 0) {
            list.insert((std::cmp::Reverse(edge_count), kind));
        }
    }
    let assumption =
        format!("taken to give control of their end with the probability {}", rights::UNKNOWN_KIND_PROBABILITY);
    for (kinds, treatment) in [(assumed_kinds, assumption.as_str()), (excluded_kinds, "not followed")] {
        let names: Vec<_> = kinds.iter().map(|(edge_count, kind)| format!("{kind} ({})", edge_count.0)).collect();
        if !names.is_empty() {
            let kinds = format_count(names.len(), "kind");
            warnings.push(format!("{kinds} of edge {treatment}: {}", format_truncated_list(&names)));
        }
    }
    probabilities
}

/// Marks every object that is reachable from a marked one.
fn mark_reachable(marked: &mut [bool], edges: impl Iterator<Item = (ObjectIndex, ObjectIndex)>) {
    let mut successors = vec![Vec::new(); marked.len()];
    edges.for_each(|(from, to)| successors[from as usize].push(to as usize));
    let mut pending: Vec<_> = (0..marked.len()).filter(|&object| marked[object]).collect();
    while let Some(object) = pending.pop() {
        pending.extend(successors[object].iter().filter(|&&to| !std::mem::replace(&mut marked[to], true)));
    }
}

/// DCSync requires two rights on a domain, which may come from different groups.
struct ReplicationRights {
    /// For each domain, the holders of only the first right, and of only the second.
    holders: BTreeMap<ObjectIndex, [BTreeSet<ObjectIndex>; 2]>,
    /// The kinds of edge of the two rights, and of DCSync.
    edge_kinds: [u32; 3],
}

impl ReplicationRights {
    /// Removes both rights from `relations`, and adds a DCSync edge for each holder of both.
    fn extract_from_relations(directory: &mut Directory, relations: &mut Vec<Relation>) -> Self {
        let edge_kinds = [GET_CHANGES, GET_CHANGES_ALL, DC_SYNC].map(|kind| directory.intern_edge_kind(kind));
        let mut holders = BTreeMap::<_, [BTreeSet<_>; 2]>::new();
        relations.retain(|edge| {
            let right = edge_kinds[..2].iter().position(|&kind| kind == edge.kind);
            let right = right.filter(|_| directory.object(edge.to).kind == ObjectKind::Domain);
            right.inspect(|&right| _ = holders.entry(edge.to).or_default()[right].insert(edge.from)).is_none()
        });
        for (&to, [first, second]) in &mut holders {
            let full_holders = first.extract_if(.., |holder| second.remove(holder));
            relations.extend(full_holders.map(|from| Relation { from, to, kind: edge_kinds[2] }));
        }
        Self { holders, edge_kinds }
    }

    /// Adds a node for each right and their AND, for each domain in which both rights have a reachable holder.
    fn add_gates(self, directory: &mut Directory, relations: &mut Vec<Relation>, is_reachable: &mut Vec<bool>) {
        for (domain, mut holders) in self.holders {
            holders.iter_mut().for_each(|holders| holders.retain(|&holder| is_reachable[holder as usize]));
            if holders.iter().any(BTreeSet::is_empty) {
                continue;
            }
            let mut add_object = |right: &str, kind| {
                let name = format!("{right} on {}", directory.object(domain).name());
                directory.objects.push(DirectoryObject { id: name, kind, ..DirectoryObject::default() });
                is_reachable.push(true);
                directory.objects.len() as ObjectIndex - 1
            };
            let gate = add_object(DC_SYNC, ObjectKind::Conjunction);
            let kind = self.edge_kinds[2];
            relations.push(Relation { from: gate, to: domain, kind });
            for (right, holders) in [GET_CHANGES, GET_CHANGES_ALL].into_iter().zip(holders) {
                let to = add_object(right, ObjectKind::Other);
                relations.extend(holders.into_iter().map(|from| Relation { from, to, kind }));
                relations.push(Relation { from: to, to: gate, kind });
            }
        }
    }
}
