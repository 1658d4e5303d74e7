//! How many records learning needs.

use std::sync::Arc;

use bagwatch_engine::learning::sample_size::{SampleComplexityBound, SampleSizeOptions, simulate_learning_curves};
use bagwatch_engine::model::Model;
use bagwatch_engine::risk::Observation;

use crate::options::validation::{
    FLIP_RATES, JUNK_RATES, POSITIVE, check_dependents, check_probability, check_range, check_required, label_option,
};
use crate::results::samples::{SampleSizeResult, SimulationStudy};
use crate::{Context, Error, Result};

/// The default of [`SimulationOptions::max_records`].
pub const DEFAULT_MAX_RECORDS: u32 = 102_400;

/// The options of [`run_job`].
#[derive(Clone)]
pub struct Options {
    /// The node count of the bound. `None` means the model's.
    pub nodes: Option<u64>,
    /// The maximum in-degree of the bound. `None` means the model's.
    pub max_parents: Option<u32>,
    /// The allowed error.
    pub epsilon: f64,
    /// The probability of a larger error.
    pub delta: f64,
    /// Lists the bound for other values of each of its inputs.
    pub sweep: bool,
    /// The simulated estimate, which runs only with a target.
    pub simulation: SimulationOptions,
}

/// All but `seed` require `target`.
#[derive(Clone, Default)]
pub struct SimulationOptions {
    /// The `NODE[=STATE]` whose probability must be learned to a relative error of `epsilon`.
    pub target: Option<String>,
    /// The probability that a cell is wrong, from 0 to below 0.5. `None` means 0.
    pub flip_rate: Option<f64>,
    /// The probability that a whole row is random, from 0 to below 1. `None` means 0.
    pub junk_rate: Option<f64>,
    /// How many data sets to draw at each size. `None` means 5 / delta, clamped to between 100 and 10,000.
    pub trials: Option<u32>,
    /// The largest size to try. `None` means [`DEFAULT_MAX_RECORDS`].
    pub max_records: Option<u32>,
    /// Seeds the simulation.
    pub seed: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { nodes: None, max_parents: None, epsilon: 0.1, delta: 0.05, sweep: false, simulation: Default::default() }
    }
}

impl Options {
    /// Checks all that does not depend on the inputs.
    pub fn validate(&self) -> Result<()> {
        let SimulationOptions { ref target, flip_rate, junk_rate, trials, max_records, .. } = self.simulation;
        check_range("--nodes", self.nodes, 1..)?;
        check_range("--epsilon", Some(self.epsilon), POSITIVE)?;
        check_probability("--delta", Some(self.delta))?;
        check_range("--flip-rate", flip_rate, FLIP_RATES)?;
        check_range("--junk-rate", junk_rate, JUNK_RATES)?;
        check_range("--trials", trials, 2..=100_000)?;
        check_range("--max-records", max_records, 1..=10_000_000)?;
        let rates = [label_option("--flip-rate", flip_rate), label_option("--junk-rate", junk_rate)];
        let counts = [label_option("--trials", trials), label_option("--max-records", max_records)];
        check_dependents("--target", target.is_some(), [rates, counts].concat())
    }
}

/// Evaluates the bound, and simulates learning if there is a target. With `nodes` and `max_parents`, the bound needs
/// no model.
pub fn run_job(model: Option<Arc<Model>>, options: &Options, context: &mut Context) -> Result<SampleSizeResult> {
    options.validate()?;
    let Options { nodes, max_parents, epsilon, delta, sweep, ref simulation } = *options;
    check_dependents("a model", model.is_some(), [label_option("--target", simulation.target.as_ref())])?;
    check_required("a model, or --nodes and --max-parents", model.is_some() || nodes.zip(max_parents).is_some())?;
    let model = model.unwrap_or_default();
    let mut bound = SampleComplexityBound::from_model(&model, epsilon, delta);
    bound.node_count = nodes.unwrap_or(bound.node_count);
    bound.max_parents = max_parents.unwrap_or(bound.max_parents);
    if bound.compute_record_count() <= 0.0 || !bound.compute_log10_record_count().is_finite() {
        let problem = format!("the bound has no meaning at `--epsilon {epsilon}`");
        return Err(Error::invalid_option(problem, "give an error such as 0.1"));
    }
    let Some(target) = &simulation.target else {
        return Ok(SampleSizeResult { bound, study: None, lists_sweeps: sweep });
    };
    let settings = SampleSizeOptions {
        target: Observation::parse(&model, target)?,
        tolerance: epsilon,
        delta,
        flip_rate: simulation.flip_rate.unwrap_or_default(),
        junk_rate: simulation.junk_rate.unwrap_or_default(),
        trial_count: simulation.trials.unwrap_or((5.0 / delta).clamp(100.0, 10_000.0) as u32) as usize,
        max_records: simulation.max_records.unwrap_or(DEFAULT_MAX_RECORDS) as usize,
        seed: simulation.seed,
    };
    if ((settings.trial_count + 1) as f64) * delta < 1.0 {
        let warning = "approximate: there are too few trials to see an error as rare as --delta; raise --trials";
        context.add_warnings([warning.into()]);
    }
    let result = simulate_learning_curves(&model, settings, &mut context.start_progress("records at most"))?;
    Ok(SampleSizeResult { bound, study: Some(SimulationStudy { model, settings, result }), lists_sweeps: sweep })
}
