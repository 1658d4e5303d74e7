//! The response policies: which hosts to reimage and which nodes to inspect.

use std::cmp::Ordering;
use std::sync::Arc;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::{SliceRandom, index};

use super::{InspectPolicy, ReimagePolicy, Scenario, SimulateError};
use crate::advice::{Adviser, Suggestion, compute_default_horizon};
use crate::detection::{Filter, FilterPlan, NodeEvidence, Sensors};
use crate::model::{Gate, Model, NodeIndex};
use crate::units::format_count;

pub(super) struct ResponsePolicy {
    scenario: Scenario,
    node_count: usize,
    /// The hosts that may be reimaged, each with all of its nodes.
    hosts: Vec<Vec<NodeIndex>>,
    /// Set if either policy is `Advised`.
    adviser: Option<Adviser>,
    horizon: u64,
}

impl ResponsePolicy {
    pub fn new(
        model: &Model,
        sensors: &Arc<Sensors>,
        plan: Option<&Arc<FilterPlan>>,
        scenario: Scenario,
    ) -> Result<Self, SimulateError> {
        let node_count = model.nodes.len();
        let (mut hosts, mut is_assigned) = (Vec::new(), vec![false; node_count]);
        for node in 0..node_count as NodeIndex {
            if !is_assigned[node as usize] && scenario.reimage_only.is_none_or(|gate| model.node(node).gate == gate) {
                let host: Vec<_> = sensors.iter_host_nodes(node).collect();
                host.iter().for_each(|&node| is_assigned[node as usize] = true);
                hosts.push(host);
            }
        }
        let check_count = |action, requested_count, available_count, noun, qualifier| {
            let available = format_count(available_count, noun) + qualifier;
            let error = SimulateError::TooManyActions { action, requested_count, available };
            if requested_count > available_count { Err(error) } else { Ok(()) }
        };
        let qualifier = match scenario.reimage_only {
            None => "",
            Some(Gate::And) => " with an AND node",
            Some(Gate::Or) => " with an OR node",
        };
        check_count("inspect", scenario.inspections_per_step, node_count, "node", "")?;
        check_count("reimage", scenario.reimages_per_step, hosts.len(), "host", qualifier)?;
        let needs_adviser =
            scenario.inspect_policy == InspectPolicy::Advised || scenario.reimage_policy == ReimagePolicy::Advised;
        let adviser = plan.filter(|_| needs_adviser).map(|plan| Adviser::new(model, plan.clone(), sensors.clone()));
        let horizon = scenario.horizon.unwrap_or(compute_default_horizon(model));
        Ok(Self { scenario, node_count, hosts, adviser, horizon })
    }

    fn query_adviser(&self, query: impl FnOnce(&Adviser) -> Vec<Suggestion>) -> Vec<NodeIndex> {
        let adviser = self.adviser.as_ref().expect("an advised policy with a filter has an adviser");
        query(adviser).iter().map(|suggestion| suggestion.node).collect()
    }

    /// One node of each host to reimage in the step after `belief`.
    pub fn select_reimage_targets(&self, belief: Option<&Filter>, rng: &mut Xoshiro256PlusPlus) -> Vec<NodeIndex> {
        let count = self.scenario.reimages_per_step;
        let hosts = match (self.scenario.reimage_policy, belief) {
            _ if count == 0 => Vec::new(),
            (ReimagePolicy::Random, _) | (_, None) => index::sample(rng, self.hosts.len(), count).into_vec(),
            (ReimagePolicy::Advised, Some(belief)) => {
                let candidates: Vec<_> = self.hosts.iter().map(|host| host[0]).collect();
                let query = |adviser: &Adviser| adviser.suggest_reimages(belief, &[], count, self.horizon, &candidates);
                return self.query_adviser(query);
            }
            (ReimagePolicy::Likely, Some(belief)) => {
                let get_probability = |&node: &NodeIndex| belief.probabilities()[node as usize];
                let scores = self.hosts.iter().map(|host| host.iter().map(get_probability).fold(0.0, f64::max));
                select_top_indices(scores, count, rng)
            }
        };
        hosts.into_iter().map(|host| self.hosts[host][0]).collect()
    }

    /// The nodes to inspect in the step after `belief`. `survival` holds each node's survival probability under
    /// `reimage_targets`.
    pub fn select_inspection_targets(
        &self,
        belief: Option<&Filter>,
        reimage_targets: &[NodeIndex],
        survival: &[f64],
        rng: &mut Xoshiro256PlusPlus,
    ) -> Vec<NodeIndex> {
        let count = self.scenario.inspections_per_step;
        let nodes = match (self.scenario.inspect_policy, belief) {
            _ if count == 0 => Vec::new(),
            (InspectPolicy::Random, _) | (_, None) => index::sample(rng, self.node_count, count).into_vec(),
            (InspectPolicy::Advised, Some(belief)) => {
                return self.query_adviser(|adviser| adviser.suggest_inspections(belief, reimage_targets, count));
            }
            (InspectPolicy::Uncertain, Some(belief)) => {
                let to_evidence = |&survival_probability| NodeEvidence { survival_probability, ..NodeEvidence::NONE };
                let mut forecast = belief.clone();
                forecast.step_without_observations(&survival.iter().map(to_evidence).collect::<Vec<_>>());
                select_top_indices(forecast.probabilities().iter().map(|p| p.min(1.0 - p)), count, rng)
            }
        };
        nodes.into_iter().map(|node| node as NodeIndex).collect()
    }
}

/// The indices of the `count` highest scores. Ties are broken at random, so the model's node order has no effect.
fn select_top_indices(scores: impl Iterator<Item = f64>, count: usize, rng: &mut Xoshiro256PlusPlus) -> Vec<usize> {
    let mut sorted_scores: Vec<_> = scores.enumerate().collect();
    sorted_scores.shuffle(rng);
    sorted_scores.sort_by(|a, b| b.1.partial_cmp(&a.1).unwrap_or(Ordering::Equal));
    sorted_scores[..count].iter().map(|&(index, _)| index).collect()
}
