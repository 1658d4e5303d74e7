//! The likelihood of a complete record has one factor per *family*: a strongly connected component (SCC), often a
//! single node, given its parents.
//!
//! Each family therefore needs only the distinct configurations of its own cells.

use foldhash::{HashMap, HashSet};

use super::component::{ModelComponent, NOISE_ENTRY_COUNT, ScoringMethod};
use super::free_parameters::FreeParameters;
use super::gates::{GateFamily, GateInput};
use crate::adjacency::Adjacency;
use crate::model::{Edge, Endpoint, Model, Node, NodeIndex, Table, TableForm};
use crate::risk::exact::MAX_LINKS;
use crate::risk::parameters::{ONE_INDEX, Parameters};
use crate::scc::find_sorted_components;

/// The members of each SCC.
pub fn find_family_members(model: &Model) -> Vec<Vec<NodeIndex>> {
    // A group has one source vertex and one target vertex, so that its pairs are never expanded.
    let node_count = model.nodes.len() as u32;
    let vertex = |endpoint: Endpoint, side: u32| match endpoint {
        Endpoint::Node(node) => node,
        Endpoint::Group(group) => node_count + 2 * group + side,
    };
    let group_arcs = model.groups.iter().zip((0..).map(Endpoint::Group)).flat_map(|(group, endpoint)| {
        group.members.iter().flat_map(move |&node| [(node, vertex(endpoint, 0)), (vertex(endpoint, 1), node)])
    });
    let arcs = model.edges.iter().map(|edge| (vertex(edge.from, 0), vertex(edge.to, 1))).chain(group_arcs);
    let mut components = find_sorted_components(model.nodes.len() + 2 * model.groups.len(), arcs);
    components.retain_mut(|members| {
        members.retain(|&vertex| vertex < node_count);
        members.sort_unstable();
        !members.is_empty()
    });
    components
}

/// Builds the component of each family.
pub struct FamilyBuilder<'a> {
    free_parameters: &'a FreeParameters,
    edges_into: Adjacency<u32>,
}

/// Assigns indices in order of first appearance.
struct Interner<T> {
    items: Vec<T>,
    indices: HashMap<T, u32>,
}

impl<T: Copy + Eq + std::hash::Hash> Interner<T> {
    fn from_items(items: &[T]) -> Self {
        Self { items: items.to_vec(), indices: items.iter().copied().zip(0..).collect() }
    }

    fn intern(&mut self, item: T) -> u32 {
        *self.indices.entry(item).or_insert_with(|| {
            self.items.push(item);
            self.items.len() as u32 - 1
        })
    }
}

impl<'a> FamilyBuilder<'a> {
    pub fn new(free_parameters: &'a FreeParameters) -> Self {
        Self { free_parameters, edges_into: free_parameters.folded_model.build_incoming_edges() }
    }

    /// An upper bound on the number of cells in the component of `members`.
    pub fn estimate_width(&self, members: &[NodeIndex]) -> usize {
        let model = &self.free_parameters.folded_model;
        let edges = members.iter().flat_map(|&member| &self.edges_into[member]);
        let parent_count: usize = edges.map(|&edge| model.members(&model.edges[edge as usize].from).len()).sum();
        model.nodes.len().min(members.len() + parent_count)
    }

    /// Builds the component of a family of OR and AND nodes.
    pub fn build_gate_component(&self, members: &[NodeIndex]) -> ModelComponent {
        let FreeParameters { folded_model: model, layout, .. } = self.free_parameters;
        let (mut nodes, mut edges) = (Interner::from_items(members), Interner::from_items(&[]));
        let (mut sources, mut cells, mut inputs) = (Interner::from_items(&[]), Vec::new(), Vec::new());
        let mut member_sources = HashSet::<(u32, u32)>::default();
        for (&member, member_index) in members.iter().zip(0..) {
            for &edge in &self.edges_into[member] {
                let (from, source_count) = (&model.edges[edge as usize].from, sources.items.len());
                let (source, attackers) = (sources.intern(*from), model.members(from));
                if sources.items.len() > source_count {
                    let start = cells.len();
                    cells.extend(attackers.iter().map(|&node| (source, nodes.intern(node))));
                    member_sources.extend(cells[start..].iter().filter(|cell| (cell.1 as usize) < members.len()));
                }
                let attacker_count =
                    attackers.len() as u32 - u32::from(member_sources.contains(&(source, member_index)));
                let parameter_index = 2 * (members.len() as u32 + edges.intern(edge));
                inputs.push((member_index, GateInput { source, attacker_count, parameter_index }));
            }
        }
        let edge_indices = edges.items.iter().flat_map(|&edge| (Parameters::edge_offset(edge)..).take(2));
        let parameter_indices =
            members.iter().flat_map(|&member| layout.node_range(member)).chain(edge_indices).collect();
        let gates = GateFamily {
            kinds: members.iter().map(|&member| model.node(member).gate).collect(),
            inputs: Adjacency::from_pairs(members.len(), || inputs.iter().copied()),
            sources: Adjacency::from_pairs(sources.items.len(), || cells.iter().copied()),
        };
        ModelComponent { method: ScoringMethod::Gates(gates), nodes: nodes.items, parameter_indices }
    }

    /// Builds the circuit of a table node or an SCC; `None` if it is too large. Parents become roots with weight 1 for
    /// every state. The nodes are in the same order as in [`Self::build_gate_component`].
    pub fn build_circuit_component(&self, members: &[NodeIndex]) -> Option<ModelComponent> {
        let FreeParameters { folded_model: full_model, layout, initial_values, .. } = self.free_parameters;
        let (mut nodes, mut model) = (Interner::from_items(members), Model::default());
        let mut parameter_indices = vec![0, 1];
        for (&member, member_index) in members.iter().zip(0..) {
            for &edge in &self.edges_into[member] {
                let attackers = full_model.members(&full_model.edges[edge as usize].from);
                for &attacker in attackers.iter().filter(|&&attacker| attacker != member) {
                    let [from, to] = [nodes.intern(attacker), member_index].map(Endpoint::Node);
                    model.edges.push(Edge { id: None, from, to, probability: 0.5.into(), source: None });
                    parameter_indices.extend([0, 1].map(|outcome| Parameters::edge_offset(edge) + outcome));
                }
            }
            if model.edges.len() as u64 > MAX_LINKS {
                return None;
            }
        }
        for &member in members {
            let mut node = full_model.node(member).clone();
            let parents = node.table.iter_mut().flat_map(|table| &mut table.parents);
            parents.for_each(|parent| *parent = nodes.intern(*parent));
            model.nodes.push(node);
            parameter_indices.extend(layout.node_range(member));
        }
        for parent in nodes.items[members.len()..].iter().map(|&parent| full_model.node(parent)) {
            let build_root_table = |table: &Table| {
                let (states, rows) = (table.states.clone(), vec![1.0; table.states.len()]);
                Box::new(Table { states, parents: Vec::new(), form: TableForm::Full, rows })
            };
            model.nodes.push(Node { table: parent.table.as_deref().map(build_root_table), ..Node::default() });
            parameter_indices.extend(std::iter::repeat_n(ONE_INDEX as usize, parent.state_count()));
        }
        parameter_indices.extend(initial_values.len() - NOISE_ENTRY_COUNT..initial_values.len());
        ModelComponent::compile(self.free_parameters, model, nodes.items, parameter_indices, None)
    }
}
