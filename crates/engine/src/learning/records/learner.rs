//! The entry point: records in, a fitted model and its estimates out.

use serde::Serialize;

use super::em::fit_parameters;
use super::estimates::{build_estimates, iter_reported_entries};
use super::free_parameters::ParameterKind;
use super::patterns::RecordPatterns;
use super::plan::LearningPlan;
use super::selection_bias::{SelectionBias, SelectionBiasDetector};
use super::support::compute_effective_sample_sizes;
use super::training_data::{RecordStatus, TrainingData};
use super::{LearnError, LearnOptions, weighted};
use crate::learning::Estimate;
use crate::model::Model;
use crate::progress::ProgressCallback;
use crate::records::RecordBlock;
use crate::risk::{InferenceMethod, Observation, RiskError, RiskOptions, compute_posterior};

const MAX_EXAMPLES: usize = 10;

/// The records that were flagged for one reason.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct FlaggedRecords {
    /// The number of flagged records.
    pub count: u64,
    /// The first ten.
    pub examples: Vec<FlaggedRecord>,
}

/// One record that conflicts with the model or the selection.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FlaggedRecord {
    /// Its line number in the input.
    pub line: u32,
    /// A description of the conflict.
    pub reason: String,
}

/// The result of [`learn_from_records`].
#[derive(Clone, Debug, PartialEq)]
pub struct RecordLearningResult {
    /// The input model with the fitted parameters.
    pub model: Model,
    /// One estimate per free parameter.
    pub estimates: Vec<Estimate>,
    /// For the weighted estimator, the value of each estimate without weights.
    pub unweighted_estimates: Option<Vec<f64>>,
    /// The number of records read, including those excluded.
    pub record_count: u64,
    /// Excluded, because they have probability 0 for any parameter values.
    pub impossible: FlaggedRecords,
    /// Used, although they have probability 0 under the initial parameters.
    pub contradicting: FlaggedRecords,
    /// Excluded, because they do not satisfy the selection.
    pub unselected: FlaggedRecords,
    /// A selection that the records appear to have undergone, if none was declared.
    pub selection_bias: Option<SelectionBias>,
    /// The log-likelihood of the used records under the fitted model.
    pub log_likelihood: f64,
    /// The log-likelihood plus the log-prior at each accepted EM iterate.
    pub objective_history: Vec<f64>,
    /// The number of E-steps; 0 if the estimate has a closed form.
    pub iteration_count: usize,
    /// False if EM stopped at [`LearnOptions::max_iterations`].
    pub has_converged: bool,
    /// Whether some estimate is the product of an AND node's edges.
    pub has_products: bool,
    /// Whether the intervals use a block-diagonal approximation of the information matrix.
    pub has_approximate_intervals: bool,
}

/// Fits the parameters of `model` to the blocks that `read_blocks` passes to its callback.
/// `progress` receives the completed and maximum iteration counts.
pub fn learn_from_records<E: From<LearnError>>(
    model: &Model,
    options: &LearnOptions,
    read_blocks: impl FnOnce(&mut dyn FnMut(RecordBlock)) -> Result<(), E>,
    progress: ProgressCallback,
) -> Result<RecordLearningResult, E> {
    options.eta.map_or(Ok(()), |_| weighted::check_state_count(model))?;
    let plan = LearningPlan::new(model, options)?;
    let mut accumulator = RecordAccumulator {
        model,
        training_data: TrainingData::new(&plan),
        distinct_records: options.eta.map(|_| RecordPatterns::new(model.nodes.len())),
        bias_detector: SelectionBiasDetector::new(model),
        record_count: 0,
        flagged: Default::default(),
    };
    let mut result = Ok(());
    read_blocks(&mut |block| {
        if result.is_ok() {
            result = accumulator.add_block(block);
        }
    })?;
    Ok(result.and_then(|()| accumulator.fit_model(options, progress))?)
}

struct RecordAccumulator<'a> {
    model: &'a Model,
    training_data: TrainingData<'a>,
    /// Kept only for the weighted estimator, whose weights depend on all records.
    distinct_records: Option<RecordPatterns>,
    bias_detector: SelectionBiasDetector,
    record_count: u64,
    /// Indexed by status, starting at [`RecordStatus::Contradicting`].
    flagged: [FlaggedRecords; 3],
}

impl RecordAccumulator<'_> {
    fn add_block(&mut self, block: RecordBlock) -> Result<(), LearnError> {
        let width = self.model.nodes.len();
        self.record_count += block.line_numbers.len() as u64;
        self.bias_detector.observe_records(block.states, width);
        if let Some(distinct_records) = &mut self.distinct_records {
            block.states.chunks(width).for_each(|record| distinct_records.add_record(record));
        }
        let statuses = self.training_data.add_records(block.states, |_| 1.0).map_err(|failure| LearnError::AtLine {
            line: block.line_numbers[failure.record_index],
            error: Box::new(failure.error),
        })?;
        for ((status, record), &line) in statuses.into_iter().zip(block.states.chunks(width)).zip(block.line_numbers) {
            if status != RecordStatus::Used {
                let flagged = &mut self.flagged[status as usize - 1];
                flagged.count += 1;
                if flagged.examples.len() < MAX_EXAMPLES {
                    let reason = format_flag_reason(self.model, self.training_data.plan, status, record);
                    flagged.examples.push(FlaggedRecord { line, reason });
                }
            }
        }
        Ok(())
    }

    fn fit_model(self, options: &LearnOptions, progress: ProgressCallback) -> Result<RecordLearningResult, LearnError> {
        let Self { model, mut training_data, record_count, bias_detector, .. } = self;
        let [contradicting, impossible, unselected] = self.flagged;
        if training_data.total_weight == 0.0 {
            let first_flagged =
                impossible.examples.into_iter().chain(unselected.examples).min_by_key(|record| record.line);
            return Err(first_flagged.map_or(LearnError::NoRecords, |FlaggedRecord { line, reason }| {
                LearnError::NoUsableRecords { count: record_count, line, reason }
            }));
        }
        let free_parameters = &training_data.plan.free_parameters;
        let prior = free_parameters.compute_pseudo_counts(options.prior);
        let mut fitted = fit_parameters(&training_data, &prior, options.max_iterations, progress);
        let mut unweighted = None;
        if let Some((distinct_records, eta)) = self.distinct_records.zip(options.eta) {
            unweighted = Some(iter_reported_entries(free_parameters).map(|(_, index)| fitted.values[index]).collect());
            training_data = weighted::reweight_records(training_data.plan, &distinct_records, eta)?;
            fitted = fit_parameters(&training_data, &prior, options.max_iterations, progress);
        }
        let support = compute_effective_sample_sizes(&training_data, &fitted);
        Ok(RecordLearningResult {
            model: free_parameters.build_model(model, &fitted.values),
            estimates: build_estimates(model, free_parameters, &prior, &fitted, &support),
            unweighted_estimates: unweighted,
            record_count,
            impossible,
            contradicting,
            unselected,
            selection_bias: bias_detector.detect_bias(model, record_count).filter(|_| options.selected_on.is_empty()),
            log_likelihood: fitted.log_likelihood,
            objective_history: fitted.objective_history,
            iteration_count: fitted.iteration_count,
            has_converged: fitted.has_converged,
            has_products: free_parameters.rows.iter().any(|row| matches!(row.kind, ParameterKind::Product(_))),
            has_approximate_intervals: support.is_approximate,
        })
    }
}

fn format_flag_reason(model: &Model, plan: &LearningPlan, status: RecordStatus, record: &[u16]) -> String {
    if status == RecordStatus::Unselected {
        return "it does not meet the selection".into();
    }
    let observations: Vec<_> = Observation::iter_from_record(record).collect();
    let options = RiskOptions { method: InferenceMethod::Exact, ..RiskOptions::default() };
    match compute_posterior(model, &observations, options, &mut |_, _| {}) {
        Err(conflict @ RiskError::Impossible(_)) => conflict.to_string(),
        Err(_) => plan.find_impossible_node(record).map_or("the model rules it out".into(), |node| {
            let observation = Observation { node, state: record[node as usize].into() };
            format!("given the rest of the record, the model rules out `{}`", observation.describe(model))
        }),
        Ok(_) => "the model rules out that it meets the selection".into(),
    }
}
