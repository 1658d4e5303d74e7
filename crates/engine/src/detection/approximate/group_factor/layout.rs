//! Selects the edges that become group factors, and the pairs of factors that keep a joint table.

use std::collections::BTreeMap;

use petgraph::unionfind::UnionFind;

use crate::detection::approximate::message_graph::VertexIndex;
use crate::detection::dynamics::Dynamics;
use crate::model::{Edge, Endpoint, Gate, Model, NodeIndex};

/// Smaller groups, and edges with fewer targets, are represented as pairs, which is more accurate for them.
pub(super) const MIN_MEMBERS: usize = 3;
const MIN_TARGETS: usize = 3;
const MIN_PAIRS: usize = 50;
/// Factors that are more links apart than this are treated as independent.
const MAX_PATH_LENGTH: usize = 8;

pub(crate) fn uses_group_factor(model: &Model, edge: &Edge) -> bool {
    is_large_group(model.members(&edge.from).len(), model.members(&edge.to).len())
}

/// For each edge, whether a group factor represents it instead of pairs.
pub(crate) fn flag_group_edges(model: &Model) -> Vec<bool> {
    model.edges.iter().map(|edge| uses_group_factor(model, edge)).collect()
}

pub(super) fn is_large_group(member_count: usize, target_count: usize) -> bool {
    member_count >= MIN_MEMBERS && target_count >= MIN_TARGETS && member_count * target_count >= MIN_PAIRS
}

/// Nodes that all attack each of `targets`, with one probability per target.
pub(crate) struct ImpliedGroup {
    pub members: Vec<NodeIndex>,
    pub targets: Vec<(NodeIndex, f64)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct FactorVertex {
    pub index: usize,
    /// An index into [`GroupFactor::escape_probabilities`].
    pub escape_index: usize,
    /// Whether its evidence reaches this factor by a [`TreeLink`], from the factor that it is a member of.
    pub is_linked: bool,
}

#[derive(Debug)]
pub(super) struct GroupFactor {
    /// The model's group, or `None` for an implied group.
    pub group: Option<u32>,
    /// The members, and then the other targets.
    pub vertices: Vec<FactorVertex>,
    pub member_count: usize,
    /// The distinct probabilities that one compromised member fails against a target in one step.
    pub escape_probabilities: Vec<f64>,
}

/// Two factors, of which at least one attacks the other, with a joint table.
#[derive(Debug)]
pub(super) struct TreeLink {
    /// The parent in the spanning forest, then the child.
    pub factors: [usize; 2],
    /// For each side, its members that the other attacks, as indices into [its own, the other's] `vertices`.
    pub attacked_members: [Vec<[usize; 2]>; 2],
}

/// A sequence of links, each with the side at which the path enters it.
type TreePath = Vec<(usize, usize)>;

/// An attack between two factors that would close a cycle of links. Their joint table is derived along the tree path.
#[derive(Debug)]
pub(super) struct NonTreeLink {
    /// The attacked factor and the attacker.
    pub factors: [usize; 2],
    /// The path from the first to the second.
    pub path: TreePath,
    /// As in a [`TreeLink`].
    pub attacked_members: Vec<[usize; 2]>,
}

/// The members of an implied group, or else a group of the model.
type AttackerGroup<'a> = (&'a [NodeIndex], Option<u32>);

/// Builds one factor for each source group of the edges in `is_group_edge`, and for each `implied` group. Only OR nodes
/// that have a vertex index are targets.
pub(super) fn build_factors(
    dynamics: &Dynamics,
    is_group_edge: &[bool],
    implied: &[ImpliedGroup],
    vertex_indices: &[VertexIndex],
) -> Vec<GroupFactor> {
    let model = dynamics.model;
    let get_vertex_index = |node: &u32| Some(vertex_indices[*node as usize]).filter(|&i| i != VertexIndex::MAX);
    let mut escapes_by_group = BTreeMap::<AttackerGroup, BTreeMap<VertexIndex, f64>>::new();
    for (edge, _) in model.edges.iter().zip(is_group_edge).filter(|(_, is_group_edge)| **is_group_edge) {
        let probability = model.compute_step_probability(edge.probability);
        let (Endpoint::Group(group), f64::MIN_POSITIVE..) = (edge.from, probability) else { continue };
        let eligible_targets =
            model.members(&edge.to).iter().filter(|&&to| model.node(to).gate == Gate::Or && dynamics.is_uncertain(to));
        for target in eligible_targets.filter_map(get_vertex_index) {
            *escapes_by_group.entry((&[], Some(group))).or_default().entry(target).or_insert(1.0) *= 1.0 - probability;
        }
    }
    for ImpliedGroup { members, targets } in implied {
        let escapes = escapes_by_group.entry((members, None)).or_default();
        for (target, probability) in targets.iter().filter_map(|(to, p)| Some((get_vertex_index(to)?, p))) {
            *escapes.entry(target).or_insert(1.0) *= 1.0 - probability;
        }
    }
    let build_factor = |((implied, group), mut targets): (AttackerGroup, BTreeMap<VertexIndex, f64>)| {
        let members = group.map_or(implied, |group| &model.groups[group as usize].members);
        let members = members.iter().filter_map(get_vertex_index);
        let mut vertices: Vec<_> = members.map(|index| (index, targets.remove(&index).unwrap_or(1.0))).collect();
        let member_count = vertices.len();
        vertices.extend(targets);
        let mut escapes: Vec<f64> = vertices.iter().map(|&(_, escape)| escape).collect();
        escapes.sort_by(f64::total_cmp);
        escapes.dedup();
        let create_vertex = |&(index, escape): &(VertexIndex, f64)| {
            let escape_index = escapes.partition_point(|&other| other < escape);
            FactorVertex { index: index as usize, escape_index, is_linked: false }
        };
        let vertices = vertices.iter().map(create_vertex).collect();
        GroupFactor { group, vertices, member_count, escape_probabilities: escapes }
    };
    escapes_by_group.into_iter().map(build_factor).collect()
}

/// Builds a maximum spanning forest of links, on which no evidence is counted twice. Parents precede children.
pub(super) fn build_links(factors: &mut [GroupFactor]) -> (Vec<TreeLink>, Vec<NonTreeLink>) {
    // A member of several factors is owned by the smallest.
    let (mut owners, mut by_size) = (foldhash::HashMap::default(), (0..factors.len()).collect::<Vec<_>>());
    by_size.sort_by_key(|&factor| std::cmp::Reverse(factors[factor].member_count));
    for factor in by_size {
        let members = factors[factor].vertices[..factors[factor].member_count].iter().enumerate();
        owners.extend(members.map(|(member, vertex)| (vertex.index, (factor, member))));
    }
    let mut candidates = BTreeMap::<[usize; 2], (f64, [Vec<[usize; 2]>; 2])>::new();
    for (attacker, factor) in factors.iter().enumerate() {
        for (index, vertex) in factor.vertices.iter().enumerate().skip(factor.member_count) {
            if let Some(&(owner, member)) = owners.get(&vertex.index) {
                let (strength, attacked_members) =
                    candidates.entry([owner.min(attacker), owner.max(attacker)]).or_default();
                *strength += (1.0 - factor.escape_probabilities[vertex.escape_index]) * factor.member_count as f64;
                attacked_members[usize::from(owner > attacker)].push([member, index]);
            }
        }
    }
    let mut candidates: Vec<_> = candidates.into_iter().collect();
    candidates.sort_by(|a, b| b.1.0.total_cmp(&a.1.0));
    let (mut components, mut adjacency) = (UnionFind::new(factors.len()), vec![Vec::new(); factors.len()]);
    let (tree_candidates, non_tree_candidates): (Vec<_>, Vec<_>) =
        candidates.into_iter().partition(|&([low, high], _)| components.union(low, high));
    for ([low, high], (_, [low_members, high_members])) in tree_candidates {
        adjacency[low].push((high, [low_members.clone(), high_members.clone()]));
        adjacency[high].push((low, [high_members, low_members]));
    }
    let mut links = Vec::new();
    let mut pending: Vec<_> = (0..factors.len()).map(|root| (root, usize::MAX)).collect();
    while let Some((parent, grandparent)) = pending.pop() {
        let neighbours = std::mem::take(&mut adjacency[parent]);
        for (child, attacked_members) in neighbours.into_iter().filter(|&(child, _)| child != grandparent) {
            for (attacker, members) in [child, parent].into_iter().zip(&attacked_members) {
                members.iter().for_each(|&[_, index]| factors[attacker].vertices[index].is_linked = true);
            }
            links.push(TreeLink { factors: [parent, child], attacked_members });
            pending.push((child, parent));
        }
    }
    let mut parent_links = vec![None; factors.len()];
    links.iter().enumerate().for_each(|(index, link)| parent_links[link.factors[1]] = Some(index));
    let attacks = non_tree_candidates.into_iter().flat_map(|([low, high], (_, [low_members, high_members]))| {
        [([low, high], low_members), ([high, low], high_members)]
    });
    let build_non_tree_link = |(factors, attacked_members)| {
        Some(NonTreeLink { factors, path: find_tree_path(&links, &parent_links, factors)?, attacked_members })
    };
    let non_tree_links = attacks.filter(|(_, members)| !members.is_empty()).filter_map(build_non_tree_link).collect();
    (links, non_tree_links)
}

/// The links between two factors of one tree. `parent_links` holds each factor's link to its parent.
fn find_tree_path(links: &[TreeLink], parent_links: &[Option<usize>], mut ends: [usize; 2]) -> Option<TreePath> {
    let mut paths = [Vec::new(), Vec::new()];
    while ends[0] != ends[1] {
        // A parent's link precedes its child's, so the end with the later link is not an ancestor of the other.
        let side = usize::from(parent_links[ends[1]] > parent_links[ends[0]]);
        let link = parent_links[ends[side]].filter(|_| paths[0].len() + paths[1].len() < MAX_PATH_LENGTH)?;
        paths[side].push((link, 1 - side));
        ends[side] = links[link].factors[0];
    }
    let [up, down] = paths;
    Some(up.into_iter().chain(down.into_iter().rev()).collect())
}
