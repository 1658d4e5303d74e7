//! The entry points of static sensitivity analysis: Monte Carlo studies, derivatives and threshold crossings.

use super::SensitivityError;
use super::derivatives::{Derivative, Derivatives};
use super::estimator::SamplingPrecision;
use super::finite_differences::FiniteDifferences;
use super::inference::Inference;
use super::options::SensitivityOptions;
use super::plan::build_too_rare_error;
use super::query::{SensitivityQuery, ZERO_SUBSTITUTE};
use super::selection::NodeSelection;
use super::studies::{PerturbationStudy, SensitivityJob, Uncertainty};
use super::threshold::{ThresholdCrossing, find_crossings};
use super::topology::{GROUP_REPRESENTATIVE_COUNT, NodeMetrics};
use crate::model::Model;
use crate::progress::{ProgressCallback, ProgressCounter};
use crate::sharding::{Shard, ShardReaders};
use crate::units::format_count;

/// The result of [`analyse_sensitivity`].
#[derive(Clone, Debug, PartialEq)]
pub struct SensitivityResult {
    /// P(target | evidence) with the unperturbed parameters.
    pub baseline: f64,
    /// `None` if the baseline, the derivatives and the crossings are exact.
    pub baseline_precision: Option<SamplingPrecision>,
    /// The number of trials in each study.
    pub trial_count: u64,
    /// The precision of each trial; `None` if the trials are exact.
    pub trial_precision: Option<SamplingPrecision>,
    /// The node sets that were perturbed.
    pub selections: Vec<NodeSelection>,
    /// Indexed by node.
    pub node_metrics: Vec<NodeMetrics>,
    /// Ordered by selection, then by node set (the whole selection, then each node alone), then by noise.
    pub studies: Vec<PerturbationStudy>,
    /// In descending order of absolute slope.
    pub derivatives: Vec<Derivative>,
    /// The few smallest changes that reach the threshold, smallest first.
    pub crossings: Vec<ThresholdCrossing>,
    /// The credible interval and the measurement priorities.
    pub uncertainty: Uncertainty,
    /// Approximations and omissions that affect the result.
    pub warnings: Vec<String>,
}

/// Runs one shard of each study's trials, for [`analyse_sensitivity`] to merge.
pub fn analyse_shard(model: &Model, options: &SensitivityOptions, shard: &mut Shard) -> Result<(), SensitivityError> {
    SensitivityJob::new(&SensitivityQuery::new(model, options.target, &options.given), options)?.run_shard(shard)
}

/// Analyses the sensitivity of a static probability. If `shards` is given, the trials are read from it.
pub fn analyse_sensitivity(
    model: &Model,
    options: &SensitivityOptions,
    shards: Option<&mut ShardReaders>,
    progress: ProgressCallback,
) -> Result<SensitivityResult, SensitivityError> {
    let query = SensitivityQuery::new(model, options.target, &options.given);
    let job = SensitivityJob::new(&query, options)?;
    let (SensitivityJob { baseline, selections, .. }, probability) = (&job, job.baseline_probability());
    let seed = options.sampling.seed;
    let plan_differences =
        || FiniteDifferences::plan(&query, &baseline.marginal, seed).ok_or_else(|| build_too_rare_error(&query));
    let differences = baseline.exact_inference.is_none().then(plan_differences).transpose()?;
    let planned_count = job.count_planned_trials() + differences.as_ref().map_or(0, FiniteDifferences::len);
    let counter = ProgressCounter::new(planned_count, progress);
    let studies = job.run_studies(shards, &counter)?;

    let exact = baseline.exact_inference.as_ref();
    let Derivatives { entries: mut derivatives, inference, warning } = match differences {
        Some(differences) => differences.estimate_derivatives(&query, &counter),
        None => {
            let circuit = exact.and_then(Inference::circuit).expect("the baseline is exact");
            Derivatives::compute_exact(&query, circuit, baseline.log_evidence)
        }
    };
    let search = |(threshold, inference)| find_crossings(&query, inference, &derivatives, probability, threshold);
    let crossings = options.threshold.zip(inference.as_ref().or(exact)).map(search).unwrap_or_default();
    let uncertainty = job.estimate_uncertainty(&derivatives, &counter)?;
    derivatives.sort_by(|a, b| b.slope.abs().total_cmp(&a.slope.abs()));

    let mut warnings: Vec<_> = selections.iter().filter_map(|set| set.warning.clone()).chain(warning).collect();
    if job.graph_metrics.is_sparsified {
        warnings.push(format!("the pairs are too many to list, so heights and betweenness follow {GROUP_REPRESENTATIVE_COUNT} members of each group"));
    }
    if probability < ZERO_SUBSTITUTE {
        warnings.push("the baseline is 0, so there is no percentage error".into());
    }
    if let failed_trial_count @ 1.. = job.failed_trial_count.get() {
        let trials = format_count(failed_trial_count, "trial");
        warnings.push(format!("{trials} made the evidence too rare to sample, and the figures leave that out"));
    }
    Ok(SensitivityResult {
        baseline: probability,
        baseline_precision: baseline.precision,
        trial_count: job.trial_count,
        trial_precision: job.inference.precision(),
        selections: job.selections,
        node_metrics: job.graph_metrics.node_metrics,
        studies,
        derivatives,
        crossings,
        uncertainty,
        warnings,
    })
}
