//! Assigns each connected component to a filter and estimates the cost, before any belief is allocated.

use super::approximate::{self, ApproximatePlan};
use super::dynamics::Dynamics;
use super::exact::{ExactPlan, MAX_NODES};
use super::{DetectError, Engine, FilterCost, InferenceLimits, Timeline};
use crate::model::{Model, NodeIndex};
use crate::simd::Line;

/// The budget for exact components under automatic selection, per step on one core. It is compared with an estimate
/// from the model alone, so neither log length nor machine load changes a result.
const MAX_AUTO_EXACT_SECONDS: f64 = 0.01;
/// No larger component fits that budget.
const MAX_AUTO_EXACT_NODES: usize = 22;
/// Planning stops after this many components have exceeded the budget.
const MAX_OVER_BUDGET_COMPONENTS: usize = 64;
/// Explicitly requested exact filtering fails above this estimate.
const MAX_SECONDS_PER_STEP: f64 = 120.0;

/// The independent components of a model, and how they are filtered.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PartitionSummary {
    /// The number of connected components, including single nodes.
    pub component_count: usize,
    /// The number of nodes in the largest component.
    pub largest_component_size: usize,
    /// The number of nodes whose probabilities are approximate.
    pub approximated_node_count: usize,
}

impl PartitionSummary {
    /// [`Engine::Exact`] if no node is approximated.
    pub fn engine(self) -> Engine {
        if self.approximated_node_count > 0 { Engine::Approximate } else { Engine::Exact }
    }
}

/// The compiled, immutable form of a model, which any number of filters can share.
#[derive(Debug)]
pub struct FilterPlan {
    /// The components and their assignment to filters.
    pub partition: PartitionSummary,
    pub(super) exact: Vec<ExactPlan>,
    /// Also covers the single-node components, for which it is exact.
    pub(super) approximate: ApproximatePlan,
    pub(super) priors: Vec<f64>,
    /// Whether each node has zero probability of compromise in every step.
    pub(super) is_unreachable: Vec<bool>,
}

impl FilterPlan {
    /// Plans the filter. Fails if `model` has a table node or exceeds `limit`.
    pub fn new(model: &Model, limit: InferenceLimits) -> Result<Self, DetectError> {
        DetectError::reject_table_nodes(model)?;
        let dynamics = Dynamics::new(model);
        let components = dynamics.find_components();
        // The components with more than one node, smallest first.
        let mut connected: Vec<_> = components.iter_lists().filter(|component| component.len() > 1).collect();
        connected.sort_by_key(|component| component.len());
        let exact = match limit.engine {
            Some(Engine::Exact) => plan_all_exact(&dynamics, &connected, limit.max_bytes)?,
            Some(Engine::Approximate) => Vec::new(),
            None => plan_exact_within_budget(&dynamics, &connected, limit.max_bytes),
        };
        let bytes = approximate::estimate_max_bytes(model);
        if exact.len() < connected.len() && bytes > limit.max_bytes {
            return Err(DetectError::TooManyEdges { bytes, max_bytes: limit.max_bytes });
        }
        let mut plan = Self::from_exact_plans(&dynamics, exact);
        let exact_node_count: usize = plan.exact.iter().map(|component| component.nodes().len()).sum();
        let connected_node_count: usize = connected.iter().map(|component| component.len()).sum();
        plan.partition = PartitionSummary {
            component_count: connected.len() + model.nodes.len() - connected_node_count,
            largest_component_size: connected.last().map_or(model.nodes.len().min(1), |component| component.len()),
            approximated_node_count: match limit.engine {
                Some(Engine::Approximate) => model.nodes.len(),
                _ => connected_node_count - exact_node_count,
            },
        };
        Ok(plan)
    }

    /// Assigns every node outside `exact` to the approximate filter.
    pub(super) fn from_exact_plans(dynamics: &Dynamics, exact: Vec<ExactPlan>) -> Self {
        let nodes = 0..dynamics.model.nodes.len() as NodeIndex;
        let mut is_exact = vec![false; nodes.len()];
        exact.iter().flat_map(ExactPlan::nodes).for_each(|&node| is_exact[node as usize] = true);
        let approximate_nodes: Vec<_> = nodes.clone().filter(|&node| !is_exact[node as usize]).collect();
        Self {
            partition: PartitionSummary::default(),
            exact,
            approximate: ApproximatePlan::new(dynamics, &approximate_nodes),
            is_unreachable: nodes.clone().map(|node| dynamics.is_unreachable(node)).collect(),
            priors: nodes.map(|node| dynamics.model.node_prior(node)).collect(),
        }
    }

    /// The total cost of one filter under this plan.
    pub fn estimate_cost(&self) -> FilterCost {
        let (exact, approximate) = (estimate_exact_cost(&self.exact), self.approximate.estimate_cost());
        let seconds_per_step = exact.seconds_per_step + approximate.seconds_per_step;
        FilterCost { bytes: exact.bytes + approximate.bytes, seconds_per_step }
    }

    /// Fails if smoothing `timeline` would exceed `limit.max_bytes`.
    pub fn check_smoothing_memory(&self, timeline: &Timeline, limit: InferenceLimits) -> Result<(), DetectError> {
        let max_step_count = timeline.runs.iter().map(|run| run.step_count).max().unwrap_or(0) as f64;
        let bytes = self.exact.iter().map(ExactPlan::estimate_smoothing_bytes).sum::<f64>()
            + self.estimate_cost().bytes * max_step_count.sqrt();
        let max_bytes = limit.max_bytes;
        if bytes > max_bytes { Err(DetectError::HistoryTooLarge { bytes, max_bytes }) } else { Ok(()) }
    }

    pub(super) fn scratch_line_count(&self) -> usize {
        max_scratch_line_count(&self.exact)
    }
}

fn max_scratch_line_count(components: &[ExactPlan]) -> usize {
    components.iter().map(ExactPlan::count_scratch_lines).max().unwrap_or(0)
}

fn estimate_exact_cost(components: &[ExactPlan]) -> FilterCost {
    FilterCost {
        bytes: components.iter().map(ExactPlan::belief_bytes).sum::<f64>()
            + (max_scratch_line_count(components) * size_of::<Line>()) as f64,
        seconds_per_step: components.iter().map(ExactPlan::estimate_seconds_per_step).sum(),
    }
}

/// `components` are sorted by increasing size.
fn plan_all_exact(
    dynamics: &Dynamics,
    components: &[&[NodeIndex]],
    max_bytes: f64,
) -> Result<Vec<ExactPlan>, DetectError> {
    let Some(largest) = components.last() else { return Ok(Vec::new()) };
    let (node_count, example_node) = (largest.len(), dynamics.model.node(largest[0]).id.clone());
    if node_count > MAX_NODES {
        let log2_bytes = node_count as f64 + 3.0;
        return Err(DetectError::ComponentTooLarge { node_count, example_node, log2_bytes, max_bytes });
    }
    let plans: Vec<_> = components.iter().map(|component| ExactPlan::new(dynamics, component)).collect();
    let FilterCost { bytes, seconds_per_step } = estimate_exact_cost(&plans);
    if bytes > max_bytes {
        Err(DetectError::ComponentTooLarge { node_count, example_node, log2_bytes: bytes.log2(), max_bytes })
    } else if seconds_per_step > MAX_SECONDS_PER_STEP {
        Err(DetectError::ComponentTooSlow { node_count, example_node, seconds_per_step, bytes })
    } else {
        Ok(plans)
    }
}

/// Plans the components that fit the budget, smallest first.
fn plan_exact_within_budget(dynamics: &Dynamics, components: &[&[NodeIndex]], max_bytes: f64) -> Vec<ExactPlan> {
    let (mut plans, mut over_budget_count) = (Vec::new(), 0);
    let mut budget = FilterCost { bytes: max_bytes, seconds_per_step: MAX_AUTO_EXACT_SECONDS };
    for component in components.iter().take_while(|component| component.len() <= MAX_AUTO_EXACT_NODES) {
        let plan = [ExactPlan::new(dynamics, component)];
        let FilterCost { bytes, seconds_per_step } = estimate_exact_cost(&plan);
        if bytes <= budget.bytes && seconds_per_step <= budget.seconds_per_step {
            budget.bytes -= bytes;
            budget.seconds_per_step -= seconds_per_step;
            plans.extend(plan);
        } else if over_budget_count == MAX_OVER_BUDGET_COMPONENTS {
            break;
        } else {
            over_budget_count += 1;
        }
    }
    plans
}
