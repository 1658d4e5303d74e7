//! The Monte Carlo studies of each selection, and the credible interval.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::derivatives::{Derivative, MeasurementPriority, compute_priorities};
use super::inference::Inference;
use super::noise::{Noise, TrialSettings};
use super::plan::{Baseline, build_too_rare_error, select_trial_inference};
use super::query::{SensitivityQuery, ZERO_SUBSTITUTE};
use super::selection::{NodeSelection, SelectionCriterion, select_nodes};
use super::topology::GraphMetrics;
use super::trials::{RowDistribution, TrialResults, TrialRunner};
use super::{SensitivityError, SensitivityOptions, SummaryStatistics};
use crate::model::NodeIndex;
use crate::progress::ProgressCounter;
use crate::sharding::{Shard, ShardReaders};

/// The trials for one node set under one noise distribution.
#[derive(Clone, Debug, PartialEq)]
pub struct PerturbationStudy {
    /// The selection that the nodes belong to.
    pub criterion: SelectionCriterion,
    /// The nodes whose parameters are perturbed.
    pub nodes: Vec<NodeIndex>,
    /// The noise distribution.
    pub noise: Noise,
    /// The target's probability over the trials.
    pub probability: SummaryStatistics,
    /// KL(baseline || perturbed) of the target's marginal, in nats.
    pub kl: SummaryStatistics,
    /// `100 * |perturbed - baseline| / baseline`; `None` when the baseline is 0.
    pub percent_error: Option<SummaryStatistics>,
    /// The fraction of trials on the other side of the threshold from the baseline; `None` without a threshold.
    pub crossing_rate: Option<f64>,
}

/// The target's uncertainty if each row has a Dirichlet distribution centred on its values.
#[derive(Clone, Debug, PartialEq)]
pub struct Uncertainty {
    /// The number of draws of all rows.
    pub trial_count: u64,
    /// The target's probability over the draws; `p05` to `p95` is the 90% credible interval.
    pub probability: SummaryStatistics,
    /// The rows that contribute to the variance, largest effect first.
    pub priorities: Vec<MeasurementPriority>,
    /// Each node's or group's fraction of the target's variance, largest first.
    pub variance_by_node: Vec<(String, f64)>,
}

fn collect_distinct_node_sets(selections: &[NodeSelection]) -> Vec<&[NodeIndex]> {
    let mut sets: Vec<_> = selections.iter().flat_map(iter_node_sets).collect();
    sets.sort_unstable();
    sets.dedup();
    sets
}

/// Too few trials would understate the credible interval, while each trial is costly because it draws every row.
fn clamp_interval_trial_count(requested_count: u64) -> u64 {
    requested_count.clamp(200, 2000)
}

fn build_user_selection(requested_nodes: &[NodeIndex]) -> NodeSelection {
    let mut seen = foldhash::HashSet::default();
    let nodes = requested_nodes.iter().copied().filter(|&node| seen.insert(node)).collect();
    NodeSelection { criterion: SelectionCriterion::Chosen, nodes, warning: None }
}

fn iter_node_sets(selection: &NodeSelection) -> impl Iterator<Item = &[NodeIndex]> {
    let full_set = (selection.nodes.len() > 1).then_some(selection.nodes.as_slice());
    full_set.into_iter().chain(selection.nodes.chunks(1))
}

pub(super) struct SensitivityJob<'a> {
    query: &'a SensitivityQuery<'a>,
    options: &'a SensitivityOptions,
    pub baseline: Baseline,
    pub graph_metrics: GraphMetrics,
    pub selections: Vec<NodeSelection>,
    /// The inference used by the `trial_count` trials of each study.
    pub inference: Inference,
    pub trial_count: u64,
    /// The number of trials so far in which the evidence became too rare to sample.
    pub failed_trial_count: Cell<usize>,
}

impl<'a> SensitivityJob<'a> {
    pub fn new(query: &'a SensitivityQuery, options: &'a SensitivityOptions) -> Result<Self, SensitivityError> {
        SensitivityError::check_trial_count(options.sampling.trial_count, 3)?;
        let (baseline, graph_metrics) = (Baseline::compute(query, options)?, GraphMetrics::from_model(query.model));
        let selections = match options.nodes.is_empty() {
            true => select_nodes(query.model, &graph_metrics),
            false => vec![build_user_selection(&options.nodes)],
        };
        let inference = select_trial_inference(query, options, &baseline, &collect_distinct_node_sets(&selections))?;
        let trial_count =
            if inference.circuit().is_some() { options.sampling.trial_count } else { options.sampled_trial_count };
        let failed_trial_count = Cell::new(0);
        Ok(Self { query, options, baseline, graph_metrics, selections, inference, trial_count, failed_trial_count })
    }

    pub fn baseline_probability(&self) -> f64 {
        self.baseline.marginal[self.options.target.state as usize]
    }

    /// Visits each node set under each noise distribution. A set with no parameter to perturb has no runner.
    fn for_each_study<'s>(
        &'s self,
        mut visit: impl FnMut(&'s [NodeIndex], Noise, Option<&TrialRunner>) -> Result<(), SensitivityError>,
    ) -> Result<(), SensitivityError> {
        for nodes in collect_distinct_node_sets(&self.selections) {
            let rows = self.query.select_row_ranges(|node| nodes.contains(&node));
            let runner = (!rows.is_empty())
                .then(|| TrialRunner::new(self.query, &self.baseline.marginal, &self.inference, &rows));
            self.options.sampling.noises.iter().try_for_each(|&noise| visit(nodes, noise, runner.as_ref()))?;
        }
        Ok(())
    }

    pub fn count_planned_trials(&self) -> u64 {
        let study_count = collect_distinct_node_sets(&self.selections).len() * self.options.sampling.noises.len();
        study_count as u64 * self.trial_count + clamp_interval_trial_count(self.trial_count)
    }

    pub fn run_shard(&self, shard: &mut Shard) -> Result<(), SensitivityError> {
        let TrialSettings { scale, seed, .. } = self.options.sampling;
        self.for_each_study(|_, noise, runner| {
            let distribution = RowDistribution::Noisy { noise, scale };
            runner.inspect(|runner| runner.run_shard(distribution, seed, self.trial_count, shard));
            Ok(())
        })
    }

    /// Runs every study, or merges its trials from `shards`.
    pub fn run_studies(
        &self,
        mut shards: Option<&mut ShardReaders>,
        counter: &ProgressCounter,
    ) -> Result<Vec<PerturbationStudy>, SensitivityError> {
        let TrialSettings { scale, seed, .. } = self.options.sampling;
        let mut studies_by_node_set = BTreeMap::<_, Vec<_>>::new();
        self.for_each_study(|nodes, noise, runner| {
            let distribution = RowDistribution::Noisy { noise, scale };
            let results = match (runner, &mut shards) {
                (Some(runner), Some(shards)) => runner.merge_shards(self.trial_count, shards)?,
                (Some(runner), None) => runner.run_trials(distribution, seed, 0, self.trial_count as usize, counter),
                (None, _) => {
                    counter.add(self.trial_count);
                    TrialResults { probability: vec![self.baseline_probability()], kl: vec![0.0] }
                }
            };
            let results = self.filter_failed_trials(results)?;
            studies_by_node_set.entry(nodes).or_default().push(self.summarise_study(nodes, noise, results));
            Ok(())
        })?;
        let mut studies = Vec::new();
        for selection @ &NodeSelection { criterion, .. } in &self.selections {
            let selection_studies = iter_node_sets(selection).flat_map(|nodes| &studies_by_node_set[nodes]);
            studies.extend(selection_studies.map(|study| PerturbationStudy { criterion, ..study.clone() }));
        }
        Ok(studies)
    }

    /// Removes the failed trials and counts them. It is an error if all failed.
    fn filter_failed_trials(&self, mut results: TrialResults) -> Result<TrialResults, SensitivityError> {
        self.failed_trial_count.set(self.failed_trial_count.get() + results.drop_failed_trials());
        if results.kl.is_empty() { Err(build_too_rare_error(self.query)) } else { Ok(results) }
    }

    fn summarise_study(&self, nodes: &[NodeIndex], noise: Noise, mut results: TrialResults) -> PerturbationStudy {
        let (baseline, values) = (self.baseline_probability(), &results.probability);
        let crossing_rate = self.options.threshold.map(|threshold| {
            let crossing_values = values.iter().filter(|&&value| (value > threshold) != (baseline > threshold));
            crossing_values.count() as f64 / values.len() as f64
        });
        let error = |value: &f64| 100.0 * (value - baseline).abs() / baseline;
        let mut errors: Option<Vec<f64>> = (baseline >= ZERO_SUBSTITUTE).then(|| values.iter().map(error).collect());
        let summarise = SummaryStatistics::from_values;
        let ((probability, kl), percent_error) = rayon::join(
            || rayon::join(|| summarise(&mut results.probability), || summarise(&mut results.kl)),
            || errors.as_deref_mut().map(summarise),
        );
        let (criterion, nodes) = (SelectionCriterion::Chosen, nodes.to_vec());
        PerturbationStudy { criterion, nodes, noise, probability, kl, percent_error, crossing_rate }
    }

    pub fn estimate_uncertainty(
        &self,
        derivatives: &[Derivative],
        counter: &ProgressCounter,
    ) -> Result<Uncertainty, SensitivityError> {
        let (query, weight, sampling) = (self.query, self.options.equivalent_sample_size, &self.options.sampling);
        let mut rows = query.select_row_ranges(|_| true);
        rows.retain(|entry_range| !query.parameters.values[entry_range.clone()].contains(&1.0));
        let trial_count = clamp_interval_trial_count(self.trial_count);
        let probability = if rows.is_empty() {
            SummaryStatistics::from_constant(self.baseline_probability())
        } else {
            // Dirichlet draws preserve zeros, so the baseline's smaller circuit is valid.
            let exact = self.baseline.exact_inference.as_ref().filter(|_| self.inference.circuit().is_some());
            let runner = TrialRunner::new(query, &self.baseline.marginal, exact.unwrap_or(&self.inference), &rows);
            let distribution = RowDistribution::Dirichlet { weight };
            let results = runner.run_trials(distribution, sampling.seed, 0, trial_count as usize, counter);
            SummaryStatistics::from_values(&mut self.filter_failed_trials(results)?.probability)
        };
        let priorities = compute_priorities(derivatives, weight);
        let mut fractions = BTreeMap::<&str, f64>::new();
        for priority in &priorities {
            *fractions.entry(priority.parameter.get_owner_name(query.model)).or_default() += priority.variance_fraction;
        }
        let mut variance_by_node: Vec<_> = fractions.into_iter().map(|(name, sum)| (name.to_owned(), sum)).collect();
        variance_by_node.sort_by(|a, b| b.1.total_cmp(&a.1));
        Ok(Uncertainty { trial_count, probability, priorities, variance_by_node })
    }
}
