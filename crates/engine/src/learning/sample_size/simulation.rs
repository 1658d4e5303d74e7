//! Learning curves: samples records from a model, relearns it, and measures the error at doubling sample sizes.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};
use rayon::prelude::*;
use serde::Serialize;

use crate::interrupt;
use crate::learning::records::component::{ModelComponent, NOISE_ENTRY_COUNT};
use crate::learning::records::em::fit_parameters;
use crate::learning::records::free_parameters::FreeParameters;
use crate::learning::records::patterns::RecordPatterns;
use crate::learning::records::plan::LearningPlan;
use crate::learning::records::training_data::TrainingData;
use crate::learning::records::{DEFAULT_ETA, LearnError, LearnOptions, NoiseRate, Prior, weighted};
use crate::model::{Model, NodeIndex};
use crate::progress::ProgressCallback;
use crate::records::MISSING_STATE;
use crate::risk::Observation;
use crate::risk::sampling::RecordSampler;

const MIN_RECORD_COUNT: usize = 25;
/// The minimum number of points on a curve, even if the tolerance is met earlier.
const MIN_CURVE_POINTS: usize = 5;
/// KL divergence is estimated on this many noiseless records, or fewer to stay within `MAX_HELD_OUT_CELLS`.
const MAX_HELD_OUT_RECORDS: usize = 200_000;
const MAX_HELD_OUT_CELLS: usize = 20_000_000;

/// Options of [`simulate_learning_curves`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SampleSizeOptions {
    /// The state whose prior probability must be estimated.
    pub target: Observation,
    /// The allowed relative error in the target's probability.
    pub tolerance: f64,
    /// The allowed probability of a larger error.
    pub delta: f64,
    /// See [`LearnOptions::flip_rate`].
    pub flip_rate: f64,
    /// See [`LearnOptions::junk_rate`].
    pub junk_rate: f64,
    /// The number of independent data sets at each sample size.
    pub trial_count: usize,
    /// The largest sample size.
    pub max_records: usize,
    /// The random seed, which determines the result.
    pub seed: u64,
}

/// A method of estimating parameters from records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Estimator {
    /// EM with a flat prior and the true noise rates.
    Em,
    /// Maximum likelihood, ignoring noise.
    Mle,
    /// Maximum a posteriori with a flat prior, ignoring noise.
    Map,
    /// Maximum likelihood with Mahalanobis weights; see [`LearnOptions::eta`].
    Weighted,
}

impl Estimator {
    /// The name used in output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Em => "em",
            Self::Mle => "mle",
            Self::Map => "map",
            Self::Weighted => "weighted",
        }
    }
}

/// The accuracy of an estimator at one sample size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct CurvePoint {
    /// The sample size.
    #[serde(rename = "records")]
    pub record_count: usize,
    /// The median of KL(model || learned) over the joint distribution, in nats. Infinite if the learned model
    /// gives a possible record probability 0.
    pub kl: f64,
    /// The mean estimate of the target's probability.
    pub probability: f64,
    /// The `1 - delta` quantile of the relative error in the target's probability.
    pub error: f64,
}

/// The accuracy of one estimator as the sample size grows.
#[derive(Clone, Debug, PartialEq)]
pub struct LearningCurve {
    /// The estimator that was simulated.
    pub estimator: Estimator,
    /// In ascending order of sample size.
    pub points: Vec<CurvePoint>,
    /// The interpolated sample size from which the error stays within the tolerance; `None` if it is not reached.
    pub required_record_count: Option<usize>,
}

/// The result of [`simulate_learning_curves`].
#[derive(Clone, Debug, PartialEq)]
pub struct SampleSizeSimulation {
    /// The target's probability in the model.
    pub probability: f64,
    /// One per estimator. The first matches the noise model, and gives the reported sample size.
    pub curves: Vec<LearningCurve>,
    /// Each node's first-order contribution to the target's root-mean-square relative error, at the last point of
    /// the first curve, largest first.
    pub node_errors: Vec<(NodeIndex, f64)>,
}

/// The state that all trials share.
struct TrialContext<'a> {
    model: &'a Model,
    settings: SampleSizeOptions,
    sampler: RecordSampler<'a>,
    /// Both plans start from uniform rows, so that no estimator sees the true parameters.
    noiseless_plan: LearningPlan,
    noisy_plan: Option<LearningPlan>,
    estimators: Vec<Estimator>,
}

/// Simulates learning `model` from its own records. `progress` receives the drawn and maximum record counts.
pub fn simulate_learning_curves(
    model: &Model,
    settings: SampleSizeOptions,
    progress: ProgressCallback,
) -> Result<SampleSizeSimulation, LearnError> {
    let true_plan = LearningPlan::new(model, &LearnOptions::default())?;
    let context = TrialContext::new(model, &true_plan, settings)?;
    let FreeParameters { rows, initial_values: true_values, .. } = &true_plan.free_parameters;
    let ancestors = ModelComponent::compile_full_model(&true_plan.free_parameters, Some(&[settings.target.node]))?;
    let mut target = vec![MISSING_STATE; model.nodes.len()];
    target[settings.target.node as usize] = settings.target.state as u16;
    let target = RecordPatterns::from_record(&target);
    let compute_probability =
        |values: &[f64]| ancestors.add_expected_counts(values, &target, &mut vec![0.0; values.len()]).exp();
    let probability = compute_probability(true_values);
    if probability == 0.0 {
        return Err(LearnError::ImpossibleTarget(settings.target.describe(model)));
    }
    // An expected count divided by its parameter is the derivative of the target's log-probability.
    let positive_values: Vec<_> = true_values.iter().map(|value| value.max(1e-12)).collect();
    let mut gradient = vec![0.0; true_values.len()];
    ancestors.add_expected_counts(&positive_values, &target, &mut gradient);
    gradient.iter_mut().zip(&positive_values).for_each(|(derivative, value)| *derivative /= value);

    let (mut rng, mut held_out) = (Xoshiro256PlusPlus::seed_from_u64(settings.seed), TrainingData::new(&true_plan));
    let held_out_count = MAX_HELD_OUT_RECORDS.min(MAX_HELD_OUT_CELLS / model.nodes.len());
    context
        .sample_records(rng.random(), held_out_count, |block| Ok(held_out.add_records(block, |_| 1.0).map(drop)?))?;
    let true_log_likelihood = held_out.compute_expected_counts(true_values).0;
    let measure = |values: &Vec<f64>| {
        let kl = (true_log_likelihood - held_out.compute_expected_counts(values).0) / held_out.total_weight;
        (kl.max(0.0), compute_probability(values))
    };

    let next_size = |&size: &usize| (size < settings.max_records).then(|| settings.max_records.min(2 * size));
    let sizes: Vec<_> = std::iter::successors(Some(MIN_RECORD_COUNT.min(settings.max_records)), next_size).collect();
    let create_curve = |&estimator| LearningCurve { estimator, points: Vec::new(), required_record_count: None };
    let mut curves: Vec<_> = context.estimators.iter().map(create_curve).collect();
    let mut squared_errors = Vec::new();
    for (completed_count, &record_count) in (1..).zip(&sizes) {
        let run_trial = |seed| {
            let fits = context.run_trial(seed, record_count)?;
            let mut errors = vec![0.0; model.nodes.len()];
            for row in rows {
                let error: f64 = row.entry_range.clone().map(|i| gradient[i] * (fits[0][i] - true_values[i])).sum();
                row.node.inspect(|&node| errors[node as usize] += error);
            }
            Ok((fits.iter().map(measure).collect::<Vec<_>>(), errors))
        };
        let seeds: Vec<u64> = (0..settings.trial_count).map(|_| rng.random()).collect();
        let trials = seeds.into_par_iter().map(run_trial).collect::<Result<Vec<_>, LearnError>>()?;
        for (index, curve) in curves.iter_mut().enumerate() {
            let (kls, probabilities): (Vec<_>, Vec<_>) = trials.iter().map(|(measures, _)| measures[index]).unzip();
            let errors = probabilities.iter().map(|estimate| (estimate / probability - 1.0).abs()).collect();
            let (kl, error) = (compute_quantile(kls, 0.5), compute_quantile(errors, 1.0 - settings.delta));
            let probability = probabilities.iter().sum::<f64>() / trials.len() as f64;
            curve.points.push(CurvePoint { record_count, kl, probability, error });
            curve.required_record_count = interpolate_required_record_count(&curve.points, settings.tolerance);
        }
        let sum_squares = |node: usize| trials.iter().map(|(_, errors)| errors[node].powi(2)).sum::<f64>();
        squared_errors = (0..model.nodes.len()).map(sum_squares).collect();
        let count_sampled_records = |sizes: &[usize]| (sizes.iter().sum::<usize>() * settings.trial_count) as u64;
        progress(count_sampled_records(&sizes[..completed_count]), count_sampled_records(&sizes));
        if completed_count >= MIN_CURVE_POINTS && curves[0].required_record_count.is_some() {
            break;
        }
    }
    let errors = squared_errors.iter().map(|square| (square / settings.trial_count as f64).sqrt());
    let mut node_errors: Vec<_> = (0..).zip(errors).filter(|&(_, error)| error > 1e-9).collect();
    node_errors.sort_by(|a, b| b.1.total_cmp(&a.1));
    Ok(SampleSizeSimulation { probability, curves, node_errors })
}

impl<'a> TrialContext<'a> {
    fn new(model: &'a Model, true_plan: &LearningPlan, settings: SampleSizeOptions) -> Result<Self, LearnError> {
        let mut uniform_values = true_plan.free_parameters.initial_values.clone();
        for row in &true_plan.free_parameters.rows {
            uniform_values[row.entry_range.clone()].fill(1.0 / row.entry_range.len() as f64);
        }
        let uniform_model = true_plan.free_parameters.build_model(model, &uniform_values);
        let [flip_rate, junk_rate] = [settings.flip_rate, settings.junk_rate].map(NoiseRate::Fixed);
        let options = LearnOptions { flip_rate, junk_rate, ..LearnOptions::default() };
        let noisy_plan = options.has_noise_model().then(|| LearningPlan::new(&uniform_model, &options)).transpose()?;
        let mut estimators = vec![Estimator::Mle, Estimator::Map];
        estimators.splice(0..0, noisy_plan.as_ref().map(|_| Estimator::Em));
        estimators.extend(weighted::check_state_count(model).ok().map(|()| Estimator::Weighted));
        let noiseless_plan = LearningPlan::new(&uniform_model, &LearnOptions::default())?;
        Ok(Self { model, settings, sampler: RecordSampler::new(model), noiseless_plan, noisy_plan, estimators })
    }

    fn sample_records(
        &self,
        seed: u64,
        record_count: usize,
        mut visit: impl FnMut(&mut [u16]) -> Result<(), LearnError>,
    ) -> Result<(), LearnError> {
        let mut states = Vec::new();
        for (block_start, block) in (0..record_count).step_by(RecordSampler::BLOCK_SIZE).zip(0..) {
            interrupt::unwind_if_cancelled();
            states.resize(RecordSampler::BLOCK_SIZE.min(record_count - block_start) * self.model.nodes.len(), 0);
            self.sampler.fill_records(seed, block, &mut states);
            visit(&mut states)?;
        }
        Ok(())
    }

    /// The parameters that each estimator learns from one sampled data set.
    fn run_trial(&self, seed: u64, record_count: usize) -> Result<Vec<Vec<f64>>, LearnError> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut distinct_records = RecordPatterns::new(self.model.nodes.len());
        self.sample_records(rng.random(), record_count, |block| {
            corrupt_records(self.model, block, self.settings.flip_rate, self.settings.junk_rate, &mut rng);
            block.chunks(distinct_records.width).for_each(|record| distinct_records.add_record(record));
            Ok(())
        })?;
        let learn = |&estimator: &Estimator| {
            let plan = self.noisy_plan.as_ref().filter(|_| estimator == Estimator::Em).unwrap_or(&self.noiseless_plan);
            let data = match estimator {
                Estimator::Weighted => weighted::reweight_records(plan, &distinct_records, DEFAULT_ETA)?,
                _ => TrainingData::from_patterns(plan, &distinct_records, |_| 1.0)?,
            };
            let prior =
                if matches!(estimator, Estimator::Map | Estimator::Em) { Prior::Flat(1.0) } else { Prior::None };
            let prior = plan.free_parameters.compute_pseudo_counts(prior);
            let mut values =
                fit_parameters(&data, &prior, LearnOptions::default().max_iterations, &mut |_, _| {}).values;
            // The learned model is evaluated on noiseless records.
            let noise_offset = values.len() - NOISE_ENTRY_COUNT;
            values[noise_offset..].copy_from_slice(&self.noiseless_plan.free_parameters.initial_values[noise_offset..]);
            Ok(values)
        };
        self.estimators.iter().map(learn).collect()
    }
}

/// Applies the noise that [`LearnOptions`] describes.
pub(crate) fn corrupt_records(model: &Model, states: &mut [u16], flip_rate: f64, junk_rate: f64, rng: &mut impl Rng) {
    for record in states.chunks_mut(model.nodes.len()) {
        let is_junk = junk_rate > 0.0 && rng.random_bool(junk_rate);
        for (cell, state_count) in record.iter_mut().zip(model.nodes.iter().map(|node| node.state_count() as u16)) {
            if is_junk {
                *cell = rng.random_range(0..state_count);
            } else if flip_rate > 0.0 && state_count > 1 && rng.random_bool(flip_rate) {
                *cell = (*cell + rng.random_range(1..state_count)) % state_count;
            }
        }
    }
}

/// The order statistic that bounds a new draw with probability at least `level`, or else the maximum.
fn compute_quantile(mut values: Vec<f64>, level: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((level * (values.len() + 1) as f64).ceil() as usize).clamp(1, values.len()) - 1]
}

/// Interpolates between two sample sizes, assuming that the error follows a power law.
fn interpolate_required_record_count(points: &[CurvePoint], tolerance: f64) -> Option<usize> {
    let Some(last_failing_index) = points.iter().rposition(|point| point.error > tolerance) else {
        return Some(points.first()?.record_count);
    };
    let (failing, passing) = (points[last_failing_index], points.get(last_failing_index + 1)?);
    let fraction = (failing.error / tolerance).ln() / (failing.error / passing.error).ln();
    let growth = passing.record_count as f64 / failing.record_count as f64;
    Some((failing.record_count as f64 * growth.powf(if passing.error > 0.0 { fraction } else { 1.0 })).ceil() as usize)
}
