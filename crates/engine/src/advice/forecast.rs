//! Forecasts attack propagation after reimaging, and the marginal gain of reimaging each node.
//!
//! Without further reimaging, a node is compromised at most once. For each route into a node, let `survival` be the
//! probability that it has not succeeded yet, `not_ready` the probability that a required parent is still clean, and
//! `failure` its failure probability per step. One step is
//!
//! ```text
//! survival' = not_ready + failure * (survival - not_ready)
//! ```
//!
//! and a node's survival is the product over its routes. Unlike a mean-field update, this accounts for the persistence
//! of a parent's state, and is exact on a tree with independent initial states. Each quantity is conditioned on two
//! cases, that the node was clean and that reimaging cleaned it, because its parents' distributions differ between
//! them. The loss is then linear in each reimage decision, so one reverse-mode pass gives every marginal gain.

use super::adviser::Adviser;
use super::route_table::AttackRoute;
use crate::detection::Filter;
use crate::interrupt;
use crate::model::NodeIndex;

/// The approximate number of strides into which any horizon is divided.
const TARGET_STRIDE_COUNT: u64 = 48;
/// Keeps each factor of a product positive, so that the backward pass can divide by it.
const MIN_FACTOR: f64 = 1e-30;

/// A quantity given that the node was clean, and given that reimaging cleaned it.
type CasePair = [f64; 2];

fn map_cases(compute_case: impl Fn(usize) -> f64) -> CasePair {
    [compute_case(0), compute_case(1)]
}

/// One parent of one route.
#[derive(Clone, Copy)]
struct RouteParent {
    node: NodeIndex,
    /// If set, a cleaned target implies that this parent was reimaged too.
    is_same_host: bool,
    /// The probability that the parent was clean.
    clean: CasePair,
    /// The probability that the parent was compromised and a reimage would clean it.
    cleanable: CasePair,
}

/// The survival probabilities at one time.
#[derive(Clone)]
struct ForecastState {
    /// Indexed by route.
    route_survival: Vec<CasePair>,
    /// Indexed by route group, so the nodes come first.
    group_survival: Vec<CasePair>,
}

pub(super) struct Forecast<'a> {
    adviser: &'a Adviser,
    parents: Vec<RouteParent>,
    /// For each node, the unconditional `clean` and `cleanable` probabilities (see [`RouteParent`]).
    initial_probabilities: Vec<[f64; 2]>,
    /// 1 for each node that is reimaged, else 0.
    reimaged: Vec<f64>,
    /// The base-2 logarithm of each stride's length.
    stride_exponents: Vec<usize>,
    /// The failure probability over one stride, indexed by exponent and then by route.
    failure_probabilities: Vec<Vec<f64>>,
    /// The quadrature weight of each state in the mean over the horizon.
    weights: Vec<f64>,
    states: Vec<ForecastState>,
}

impl<'a> Forecast<'a> {
    /// `next` is the predictive distribution at the first step of the horizon, with no reimages.
    pub fn new(adviser: &'a Adviser, next: &Filter, horizon: u64) -> Self {
        let (routes, compromised) = (&adviser.routes, next.probabilities());
        let compute_cleaned = |node: usize, p: f64| p * (1.0 - adviser.sensors.reimage_failure[node]);
        let neighbours = next.compute_neighbours(|_| true);
        let mut conditionals: Vec<CasePair> = compromised.iter().map(|&probability| [probability; 2]).collect();
        let mut parents = Vec::with_capacity(routes.parents.len());
        for (group_index, group) in routes.route_groups.iter().enumerate() {
            let adjacent = if group_index < compromised.len() { &neighbours[group_index as NodeIndex] } else { &[] };
            adjacent.iter().for_each(|other| conditionals[other.node as usize] = other.conditional_probabilities);
            for parent_index in routes.routes[group.clone()].iter().flat_map(|route| route.parents.clone()) {
                let node = routes.parents[parent_index as usize] as usize;
                parents.push(RouteParent {
                    node: node as NodeIndex,
                    is_same_host: adviser.host_by_node.get(group_index) == Some(&adviser.host_by_node[node]),
                    clean: conditionals[node].map(|probability| 1.0 - probability),
                    cleanable: conditionals[node].map(|probability| compute_cleaned(node, probability)),
                });
            }
            adjacent.iter().for_each(|other| conditionals[other.node as usize] = [compromised[other.node as usize]; 2]);
        }
        let stride_exponents = compute_stride_exponents(horizon - 1);
        let square_all = |probabilities: &Vec<f64>| Some(probabilities.iter().map(|p| p * p).collect());
        let single_step = routes.routes.iter().map(|route| route.failure_probability).collect();
        let exponent_count = stride_exponents.last().map_or(0, |longest| longest + 1);
        // The loss is interpolated linearly within a stride.
        let mut weights = vec![1.0 / horizon as f64];
        for (time_index, &exponent) in stride_exponents.iter().enumerate() {
            let step_count = (1u64 << exponent) as f64;
            weights[time_index] += (step_count - 1.0) / 2.0 / horizon as f64;
            weights.push((step_count + 1.0) / 2.0 / horizon as f64);
        }
        let initial_state = ForecastState {
            route_survival: vec![[1.0; 2]; routes.routes.len()],
            group_survival: vec![[1.0; 2]; routes.route_groups.len()],
        };
        Self {
            adviser,
            parents,
            initial_probabilities: (0..).zip(compromised).map(|(i, &p)| [1.0 - p, compute_cleaned(i, p)]).collect(),
            reimaged: vec![0.0; compromised.len()],
            failure_probabilities: std::iter::successors(Some(single_step), square_all).take(exponent_count).collect(),
            states: vec![initial_state; weights.len()],
            stride_exponents,
            weights,
        }
    }

    pub fn mark_reimaged(&mut self, nodes: &[NodeIndex]) {
        nodes.iter().for_each(|&node| self.reimaged[node as usize] = 1.0);
    }

    fn route_parents(&self, route: &AttackRoute) -> &[RouteParent] {
        &self.parents[route.parents.start as usize..route.parents.end as usize]
    }

    /// The probability that `parent` was compromised and has been cleaned.
    #[inline]
    fn compute_cleaned_probability(&self, parent: &RouteParent) -> CasePair {
        let reimaged = self.reimaged[parent.node as usize];
        [parent.cleanable[0] * reimaged, parent.cleanable[1] * if parent.is_same_host { 1.0 } else { reimaged }]
    }

    #[inline]
    fn compute_compromise_probability(&self, parent: &RouteParent, current: &ForecastState) -> CasePair {
        let survival = current.group_survival[parent.node as usize];
        let cleaned = self.compute_cleaned_probability(parent);
        map_cases(|case| (1.0 - parent.clean[case] * survival[0] - cleaned[case] * survival[1]).max(MIN_FACTOR))
    }

    #[inline]
    fn compute_ready_probability(&self, route: &AttackRoute, current: &ForecastState) -> CasePair {
        let parents = self.route_parents(route).iter();
        parents.map(|parent| self.compute_compromise_probability(parent, current)).fold([1.0; 2], multiply_cases)
    }

    /// Runs the forward pass, and returns the expected compromised `value`, averaged over the horizon.
    pub fn compute_loss(&mut self) -> f64 {
        interrupt::unwind_if_cancelled();
        let (table, mut states) = (&self.adviser.routes, std::mem::take(&mut self.states));
        for (time_index, &exponent) in self.stride_exponents.iter().enumerate() {
            let [current, next] = states.get_disjoint_mut([time_index, time_index + 1]).expect("a stride has two ends");
            let routes = table.routes.iter().zip(&self.failure_probabilities[exponent]);
            for (index, (route, failure)) in routes.enumerate() {
                let not_ready = self.compute_ready_probability(route, current).map(|ready| 1.0 - ready);
                let survival = current.route_survival[index];
                next.route_survival[index] =
                    map_cases(|case| (not_ready[case] + failure * (survival[case] - not_ready[case])).max(MIN_FACTOR));
            }
            for (group, survival) in table.route_groups.iter().zip(&mut next.group_survival) {
                *survival = next.route_survival[group.clone()].iter().copied().fold([1.0; 2], multiply_cases);
            }
            for &(node, shared) in &table.shared_groups {
                next.group_survival[shared] = next.group_survival[shared].map(|survival| survival.max(MIN_FACTOR));
                next.group_survival[node] = multiply_cases(next.group_survival[node], next.group_survival[shared]);
            }
        }
        self.states = states;
        let compute_state_loss = |state: &ForecastState| -> f64 {
            let nodes = self.initial_probabilities.iter().zip(&self.reimaged).zip(&state.group_survival);
            let compromised = nodes
                .map(|((start, reimaged), survival)| 1.0 - start[0] * survival[0] - reimaged * start[1] * survival[1]);
            compromised.zip(&self.adviser.values).map(|(compromised, value)| compromised * value).sum()
        };
        self.states.iter().zip(&self.weights).map(|(state, weight)| weight * compute_state_loss(state)).sum()
    }

    /// The negative derivative of the loss with respect to reimaging each node. Call [`Forecast::compute_loss`] first.
    pub fn compute_marginal_gains(&self) -> Vec<f64> {
        let (table, mut marginal_gains) = (&self.adviser.routes, vec![0.0; self.initial_probabilities.len()]);
        let mut route_gradient = vec![[0.0; 2]; table.routes.len()];
        let mut group_gradient = vec![[0.0; 2]; table.route_groups.len()];
        for (time_index, (state, weight)) in self.states.iter().zip(&self.weights).enumerate().rev() {
            for (node, (start, value)) in self.initial_probabilities.iter().zip(&self.adviser.values).enumerate() {
                marginal_gains[node] += weight * value * start[1] * state.group_survival[node][1];
                group_gradient[node][0] += weight * value * start[0];
                group_gradient[node][1] += weight * value * start[1] * self.reimaged[node];
            }
            let Some(previous_index) = time_index.checked_sub(1) else { break };
            for &(node, shared) in &table.shared_groups {
                let scaled_gradient = multiply_cases(group_gradient[node], state.group_survival[node]);
                add_ratio(&mut group_gradient[shared], scaled_gradient, state.group_survival[shared]);
            }
            let groups = table.route_groups.iter().zip(&mut group_gradient).zip(&state.group_survival);
            for ((group, gradient), &survival) in groups {
                let scaled_gradient = multiply_cases(std::mem::take(gradient), survival);
                for route in group.clone() {
                    add_ratio(&mut route_gradient[route], scaled_gradient, state.route_survival[route]);
                }
            }
            let current = &self.states[previous_index];
            let failures = &self.failure_probabilities[self.stride_exponents[previous_index]];
            for ((route, failure), gradient) in table.routes.iter().zip(failures).zip(&mut route_gradient) {
                let ready = self.compute_ready_probability(route, current);
                let scaled_gradient = multiply_cases(gradient.map(|gradient| gradient * (1.0 - failure)), ready);
                *gradient = gradient.map(|gradient| gradient * failure);
                for parent in self.route_parents(route) {
                    let node = parent.node as usize;
                    let compromised = self.compute_compromise_probability(parent, current);
                    let clean_gradient = map_cases(|case| scaled_gradient[case] / compromised[case]);
                    let weighted_sum = |p: CasePair| clean_gradient[0] * p[0] + clean_gradient[1] * p[1];
                    group_gradient[node][0] += weighted_sum(parent.clean);
                    group_gradient[node][1] += weighted_sum(self.compute_cleaned_probability(parent));
                    let cleanable = [parent.cleanable[0], if parent.is_same_host { 0.0 } else { parent.cleanable[1] }];
                    marginal_gains[node] += weighted_sum(cleanable) * current.group_survival[node][1];
                }
            }
        }
        marginal_gains
    }
}

#[inline]
fn multiply_cases(a: CasePair, b: CasePair) -> CasePair {
    map_cases(|case| a[case] * b[case])
}

#[inline]
fn add_ratio(sum: &mut CasePair, numerator: CasePair, denominator: CasePair) {
    *sum = map_cases(|case| sum[case] + numerator[case] / denominator[case]);
}

/// The exponents of powers of two that sum to `step_count`, ascending, so that both fast and slow attacks are resolved.
pub(super) fn compute_stride_exponents(step_count: u64) -> Vec<usize> {
    let size_count = (step_count / 8).max(1).ilog2() as u64 + 1;
    let strides_per_size = (TARGET_STRIDE_COUNT / size_count).max(2) & !1;
    let (mut strides, mut remaining) = (Vec::new(), step_count);
    for exponent in 0.. {
        let stride_count = if remaining <= strides_per_size + 1 { remaining } else { strides_per_size - remaining % 2 };
        strides.extend(std::iter::repeat_n(exponent, stride_count as usize));
        remaining = (remaining - stride_count) / 2;
        if remaining == 0 {
            break;
        }
    }
    strides
}
