//! What to inspect, reimage and patch next.

use std::sync::Arc;

use bagwatch_engine::advice::{AdviceOptions, compute_advice};
use bagwatch_engine::detection::Horizon;
use bagwatch_engine::model::Model;
use bagwatch_engine::risk::sampling::SampleSettings;

use crate::options::{EngineOptions, LogOptions};
use crate::results::advice::AdviceResult;
use crate::{Context, Result, Source};

/// With none of `inspect`, `reimage` and `patch`, the advice has three of each.
#[derive(Clone, Default)]
pub struct Options {
    /// The event logs. With none, the advice is based on the model's prior.
    pub logs: Vec<Source>,
    /// How many nodes to propose for inspection.
    pub inspect: Option<usize>,
    /// How many hosts to propose for reimaging.
    pub reimage: Option<usize>,
    /// How many exploits to propose for patching.
    pub patch: Option<usize>,
    /// The period over which reimaging is scored. `None` means 7 days, or 10 steps if the model has no `step`.
    pub horizon: Option<Horizon>,
    /// How many attacks to sample where exact patch advice does not fit. `None` means a fixed work budget.
    pub samples: Option<u64>,
    /// Seeds the sampled attacks.
    pub seed: u64,
    /// How the logs are read.
    pub log_options: LogOptions,
    /// Which filter runs.
    pub engine_options: EngineOptions,
}

impl Options {
    /// Checks all that does not depend on the inputs.
    pub fn validate(&self) -> Result<()> {
        self.log_options.validate().and(self.engine_options.validate())
    }
}

/// Filters the logs, and ranks the actions for the next step.
pub fn run_job(model: Arc<Model>, options: &Options, context: &mut Context) -> Result<AdviceResult> {
    options.validate()?;
    let (timeline, _) = options.log_options.load_timeline(&options.logs, None, &model, context)?;
    let Options { inspect, reimage, patch, horizon, seed, samples, .. } = *options;
    let (limit, sampling) = (options.engine_options.resolve_limits()?, SampleSettings { seed, samples });
    let options = AdviceOptions { inspect, reimage, patch, horizon, limit, sampling };
    let advice = compute_advice(&model, &timeline, options, &mut context.start_progress("steps"))?;
    Ok(AdviceResult { model, step_count: timeline.runs[0].step_count, advice })
}
