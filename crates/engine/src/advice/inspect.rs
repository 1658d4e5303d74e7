//! Selects the nodes to inspect that minimise the expected number of misclassified nodes.
//!
//! Selection is greedy. A candidate is scored in every *branch*: a joint outcome of the inspections already selected.
//! Small exact components condition their joint posterior on each outcome. Elsewhere an outcome updates only the
//! inspected node and its neighbours.

use super::adviser::{Adviser, Suggestion, predict_next_step};
use crate::adjacency::Adjacency;
use crate::detection::view::{Neighbour, StepEvaluator};
use crate::detection::{Filter, Likelihood, NodeEvidence};
use crate::model::NodeIndex;

/// The trial-step budget per selection. It is compared with the plan's cost estimate, so results are deterministic.
const TRIAL_BUDGET_SECONDS: f64 = 0.4;
/// An exact component keeps this many most probable branches; the local approximation merges down to this many.
const MAX_BRANCHES: usize = 32;
/// The weight of variance reduction in a score, small enough that it only breaks ties.
const TIE_BREAK_WEIGHT: f64 = 1e-6;
/// A smaller variance reduction is rounding error.
const MIN_VARIANCE: f64 = 1e-24;

/// P(branch, node is clean) and P(branch, node is compromised).
type JointProbabilities = [f64; 2];

/// The expected reduction in error count and in variance that an inspection achieves.
#[derive(Clone, Copy, Default)]
struct ErrorReduction {
    errors: f64,
    variance: f64,
}

impl ErrorReduction {
    /// Adds the contribution of one node in one branch, given its joint probabilities under each outcome.
    fn add_branch(&mut self, [alert, clear]: [JointProbabilities; 2]) {
        let margins = [alert[1] - alert[0], clear[1] - clear[0]];
        if margins[0] * margins[1] < 0.0 {
            self.errors += margins[0].abs().min(margins[1].abs());
        }
        let (alert_mass, clear_mass) = (alert[0] + alert[1], clear[0] + clear[1]);
        if alert_mass > 0.0 && clear_mass > 0.0 {
            let shift = alert[1] / alert_mass - clear[1] / clear_mass;
            self.variance += shift * shift * alert_mass * clear_mass / (alert_mass + clear_mass);
        }
    }

    fn compute_score(self) -> f64 {
        self.errors + TIE_BREAK_WEIGHT * self.variance
    }
}

impl Adviser {
    /// Up to `count` nodes to inspect in the next step, in which the hosts of `reimaged_nodes` are reimaged.
    ///
    /// If no outcome can change a classification, gains are 0 and nodes are ranked by variance reduction.
    pub fn suggest_inspections(&self, filter: &Filter, reimaged_nodes: &[NodeIndex], count: usize) -> Vec<Suggestion> {
        if count == 0 {
            return Vec::new();
        }
        let evidence = self.build_unobserved_step(reimaged_nodes);
        let node_count = evidence.len();
        let mut components: Vec<_> = self.plan.iter_exact_components().enumerate().map(ExactComponent::new).collect();
        let mut local = LocalApproximation::new(self, filter, &evidence, |component| components[component].is_none());
        let mut reductions: Vec<_> = (0..node_count as NodeIndex).map(|node| local.compute_reduction(node)).collect();
        let likelihoods = self.inspection_likelihoods();
        let mut trial = TrialStep { evaluator: StepEvaluator::new(filter), evidence, likelihoods };
        let mut component_by_node = vec![None; node_count];
        for component in components.iter().flatten() {
            component.nodes.iter().for_each(|&node| component_by_node[node as usize] = Some(component.index));
            component.score_candidates(&mut trial, &mut reductions);
        }
        let (mut suggestions, mut is_candidate) = (Vec::new(), vec![true; node_count]);
        loop {
            let candidates = (0..node_count).filter(|&i| is_candidate[i] && reductions[i].variance > MIN_VARIANCE);
            let score = |index: usize| reductions[index].compute_score();
            let Some(best) = candidates.min_by(|&a, &b| score(b).total_cmp(&score(a))) else { return suggestions };
            let node = best as NodeIndex;
            suggestions.push(Suggestion { node, gain: reductions[best].errors });
            is_candidate[best] = false;
            if suggestions.len() == count {
                return suggestions;
            }
            if let Some(component) = component_by_node[best].and_then(|component| components[component].as_mut()) {
                component.select_node(node, &mut trial);
                component.score_candidates(&mut trial, &mut reductions);
            } else {
                for other in local.select_node(node) {
                    reductions[other as usize] = local.compute_reduction(other);
                }
            }
        }
    }

    /// Whether the gains of `suggestions`, from [`Adviser::suggest_inspections`], are exact.
    pub fn are_inspection_gains_exact(&self, suggestions: &[Suggestion]) -> bool {
        let keeps_every_branch = |component: Option<ExactComponent>| {
            component.is_some_and(|component| {
                let selected = suggestions.iter().filter(|suggestion| component.nodes.contains(&suggestion.node));
                selected.count() <= component.max_branches.ilog2() as usize + 1
            })
        };
        self.plan.partition.approximated_node_count == 0
            && self.plan.iter_exact_components().enumerate().map(ExactComponent::new).all(keeps_every_branch)
    }
}

/// Evaluates the next step under hypothetical inspection outcomes.
struct TrialStep<'a> {
    evaluator: StepEvaluator<'a>,
    evidence: Vec<NodeEvidence>,
    likelihoods: [Likelihood; 2],
}

/// An exactly filtered component that is small enough for trial steps.
struct ExactComponent<'a> {
    index: usize,
    nodes: &'a [NodeIndex],
    selected_nodes: Vec<NodeIndex>,
    /// Each branch holds one outcome per element of `selected_nodes`.
    branches: Vec<Vec<Likelihood>>,
    max_branches: usize,
}

impl<'a> ExactComponent<'a> {
    fn new((index, (nodes, seconds)): (usize, (&'a [NodeIndex], f64))) -> Option<Self> {
        let max_branches = ((TRIAL_BUDGET_SECONDS / (2.0 * nodes.len() as f64 * seconds)) as usize).min(MAX_BRANCHES);
        (max_branches >= 2).then(|| Self { index, nodes, selected_nodes: vec![], branches: vec![vec![]], max_branches })
    }

    fn apply_branch(&self, branch: &[Likelihood], evidence: &mut [NodeEvidence]) {
        for (&node, &likelihood) in self.selected_nodes.iter().zip(branch) {
            evidence[node as usize].likelihood = likelihood;
        }
    }

    fn score_candidates(&self, trial: &mut TrialStep, reductions: &mut [ErrorReduction]) {
        let TrialStep { evaluator, evidence, likelihoods } = trial;
        for &node in self.nodes.iter().filter(|node| !self.selected_nodes.contains(node)) {
            let mut reduction = ErrorReduction::default();
            for branch in &self.branches {
                self.apply_branch(branch, evidence);
                let [alert, clear] = likelihoods.map(|likelihood| {
                    evidence[node as usize].likelihood = likelihood;
                    evaluator.evaluate_step(self.index, evidence)
                });
                alert.into_iter().zip(clear).for_each(|masses| reduction.add_branch(masses.into()));
            }
            evidence[node as usize].likelihood = Likelihood::NEUTRAL;
            reductions[node as usize] = reduction;
        }
    }

    fn select_node(&mut self, node: NodeIndex, TrialStep { evaluator, evidence, likelihoods }: &mut TrialStep) {
        self.selected_nodes.push(node);
        let mut weighted_branches = Vec::new();
        for branch in self.branches.iter().flat_map(|old| likelihoods.map(|new| [old, &[new][..]].concat())) {
            self.apply_branch(&branch, evidence);
            weighted_branches.push((evaluator.evaluate_step(self.index, evidence)[0].iter().sum::<f64>(), branch));
        }
        weighted_branches.sort_by(|a, b| b.0.total_cmp(&a.0));
        self.branches = weighted_branches.into_iter().take(self.max_branches).map(|(_, branch)| branch).collect();
    }
}

/// Per-node branches, assuming that nearby observations are conditionally independent given the node's state.
struct LocalApproximation {
    neighbours: Adjacency<Neighbour>,
    /// For each node, P(alert | clean) and P(alert | compromised).
    alert_probabilities: Vec<[f64; 2]>,
    branches: Vec<Vec<JointProbabilities>>,
}

impl LocalApproximation {
    fn new(
        adviser: &Adviser,
        filter: &Filter,
        unobserved_step: &[NodeEvidence],
        includes_component: impl Fn(usize) -> bool,
    ) -> Self {
        let (next, [alert, _]) = (predict_next_step(filter, unobserved_step), adviser.inspection_likelihoods());
        let compute_alert_probabilities = |((&before, &after), evidence): ((&f64, &f64), &NodeEvidence)| {
            let ongoing = if after > 0.0 { (before * evidence.survival_probability / after).min(1.0) } else { 0.0 };
            [alert.clean, alert.entry + ongoing * (alert.ongoing - alert.entry)]
        };
        let steps = filter.probabilities().iter().zip(next.probabilities()).zip(unobserved_step);
        Self {
            neighbours: next.compute_neighbours(includes_component),
            alert_probabilities: steps.map(compute_alert_probabilities).collect(),
            branches: next.probabilities().iter().map(|&after| vec![[1.0 - after, after]]).collect(),
        }
    }

    /// The nodes that an inspection of `node` updates, each with P(alert | its own state).
    fn iter_affected_nodes(&self, node: NodeIndex) -> impl Iterator<Item = (NodeIndex, [f64; 2])> {
        let alert = self.alert_probabilities[node as usize];
        let [clean, compromised] =
            self.branches[node as usize].iter().fold([0.0; 2], |sum, masses| [sum[0] + masses[0], sum[1] + masses[1]]);
        let propagate = move |&Neighbour { node, conditional_probabilities: conditional }: &Neighbour| {
            let mix = |conditional: [f64; 2]| {
                let joint = [clean * conditional[0], compromised * conditional[1]];
                alert[0] + (alert[1] - alert[0]) * joint[1] / (joint[0] + joint[1]).max(f64::MIN_POSITIVE)
            };
            (node, [conditional.map(|probability| 1.0 - probability), conditional].map(mix))
        };
        std::iter::once((node, alert)).chain(self.neighbours[node].iter().map(propagate))
    }

    fn compute_reduction(&self, node: NodeIndex) -> ErrorReduction {
        let mut reduction = ErrorReduction::default();
        for (other, alert) in self.iter_affected_nodes(node) {
            for &masses in &self.branches[other as usize] {
                reduction.add_branch(split_by_observation(masses, alert));
            }
        }
        reduction
    }

    /// Splits the affected branches on the outcome at `node`, and returns the nodes whose scores are stale.
    fn select_node(&mut self, node: NodeIndex) -> Vec<NodeIndex> {
        let mut changed = Vec::new();
        for (other, alert) in self.iter_affected_nodes(node).collect::<Vec<_>>() {
            let branches = &mut self.branches[other as usize];
            *branches = branches.iter().flat_map(|&masses| split_by_observation(masses, alert)).collect();
            if branches.len() > MAX_BRANCHES {
                branches.sort_by(|a, b| a[1].atan2(a[0]).total_cmp(&b[1].atan2(b[0])));
                *branches = branches.chunks(2).map(|pair| [0, 1].map(|i| pair[0][i] + pair[1][i])).collect();
            }
            changed.push(other);
            changed.extend(self.neighbours[other].iter().map(|neighbour| neighbour.node));
        }
        changed.sort_unstable();
        changed.dedup();
        changed
    }
}

fn split_by_observation(masses: JointProbabilities, alert: [f64; 2]) -> [JointProbabilities; 2] {
    [alert, alert.map(|alert| 1.0 - alert)].map(|probability| [masses[0] * probability[0], masses[1] * probability[1]])
}
