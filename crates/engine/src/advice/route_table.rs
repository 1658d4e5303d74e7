//! The attack routes into each node, flattened for the reimage forecast.

use std::ops::Range;

use crate::detection::{Dynamics, flag_group_edges};
use crate::model::{Gate, Model, NodeIndex};

/// An `external`, an edge into an OR node, or all the edges into an AND node.
#[derive(Debug)]
pub(super) struct AttackRoute {
    /// The probability of failure in a step in which all its parents are compromised.
    pub failure_probability: f64,
    /// A range of [`RouteTable::parents`].
    pub parents: Range<u32>,
}

/// The routes in groups: one group per node, then one per group edge, which that edge's targets share.
#[derive(Debug, Default)]
pub(super) struct RouteTable {
    pub routes: Vec<AttackRoute>,
    pub parents: Vec<NodeIndex>,
    /// Ranges of `routes`.
    pub route_groups: Vec<Range<usize>>,
    /// Pairs of a node and a shared route group that attacks it.
    pub shared_groups: Vec<(usize, usize)>,
}

impl RouteTable {
    pub fn new(model: &Model) -> Self {
        let (dynamics, is_group_edge, mut table) = (Dynamics::new(model), flag_group_edges(model), Self::default());
        for node in 0..model.nodes.len() as NodeIndex {
            let transition = dynamics.build_transition_model_excluding(node, &is_group_edge);
            let (parents, probabilities): (Vec<_>, Vec<f64>) = transition.parents.into_iter().unzip();
            table.add_route(transition.external, &[]);
            match transition.gate {
                Gate::And => table.add_route(probabilities.iter().product(), &parents),
                Gate::Or => parents.iter().zip(probabilities).for_each(|(&parent, p)| table.add_route(p, &[parent])),
            }
            table.finish_group();
        }
        for (edge, _) in model.edges.iter().zip(is_group_edge).filter(|&(_, is_group_edge)| is_group_edge) {
            let probability = model.compute_step_probability(edge.probability);
            model.members(&edge.from).iter().for_each(|&parent| table.add_route(probability, &[parent]));
            let targets = model.members(&edge.to).iter().filter(|&&node| model.node(node).gate == Gate::Or);
            let group = table.route_groups.len();
            table.shared_groups.extend(targets.map(|&node| (node as usize, group)));
            table.finish_group();
        }
        table
    }

    fn add_route(&mut self, probability: f64, parents: &[NodeIndex]) {
        if probability > 0.0 {
            let first = self.parents.len() as u32;
            self.parents.extend(parents);
            let parents = first..self.parents.len() as u32;
            self.routes.push(AttackRoute { failure_probability: 1.0 - probability, parents });
        }
    }

    fn finish_group(&mut self) {
        self.route_groups.push(self.route_groups.last().map_or(0, |last| last.end)..self.routes.len());
    }
}
