//! How static risk, or the classification of each node, responds to errors in the model's parameters.

use std::sync::Arc;

use bagwatch_engine::detection::DetectOptions;
use bagwatch_engine::events::EventLog;
use bagwatch_engine::model::{Model, NodeIndex};
use bagwatch_engine::risk::{InferenceMethod, Observation};
use bagwatch_engine::sensitivity::{
    ClassificationSensitivityOptions, MAX_SCALE, Noise, Perturbation, SensitivityOptions, TrialSettings,
    analyse_classification_shard, analyse_classifications, analyse_sensitivity, analyse_shard,
};
use bagwatch_engine::sharding::{Shard, ShardReaders};

use crate::options::validation::{
    check_conflicts, check_dependents, check_probability, check_range, check_required, label_option,
};
use crate::options::{EngineChoice, EngineOptions, LogOptions, parse_observations, resolve_nodes};
use crate::results::sensitivity::{DetectionSensitivityResult, SensitivityResult, StaticSensitivityResult};
use crate::{Context, Result, Source, keyword_enum};

/// The default of [`Options::weight`].
pub const DEFAULT_WEIGHT: f64 = 20.0;
/// The default trial count where each trial is sampled, or filters a log.
const DEFAULT_EXPENSIVE_TRIAL_COUNT: u64 = 200;

keyword_enum! {
    /// The distribution of the noise.
    pub enum NoiseChoice {
        /// Light tails
        Normal = "normal",
        /// Heavy tails, with shape 1
        Pareto = "pareto",
    }
}

keyword_enum! {
    /// What the noise is added to, in a study of detection.
    pub enum PerturbationChoice {
        /// A small probability is wrong by a factor, and 0 and 1 are unchanged
        LogOdds = "log-odds",
        /// As for static risk; this dominates small probabilities per step
        Probability = "probability",
    }
}

/// With `events`, the study is of detection. Without, it is of static risk, and requires `target`.
#[derive(Clone)]
pub struct Options {
    /// The `NODE[=STATE]` whose probability is studied. With `events`, the only node that the table lists.
    pub target: Option<String>,
    /// The evidence, each as `NODE=STATE`. Conflicts with `events`.
    pub given: Vec<String>,
    /// The nodes whose parameters are perturbed. Empty means five selections, or all nodes with `events`.
    pub node: Vec<String>,
    /// `None` studies each distribution in turn.
    pub noise: Option<NoiseChoice>,
    /// The factor on the noise. `None` means 0.1, or 0.5 on the log-odds.
    pub scale: Option<f64>,
    /// The trials in each study. `None` means 1000, or 200 if they are sampled or with `events`.
    pub trials: Option<u64>,
    /// Finds the smallest change to one parameter that takes the target to this probability. Conflicts with `events`.
    pub threshold: Option<f64>,
    /// Each parameter's equivalent sample size. `None` means [`DEFAULT_WEIGHT`]. Conflicts with `events`.
    pub weight: Option<f64>,
    /// The event logs.
    pub events: Vec<Source>,
    /// `None` means [`PerturbationChoice::LogOdds`]. Requires `events`.
    pub perturb: Option<PerturbationChoice>,
    /// Seeds the noise.
    pub seed: u64,
    /// How many rows each ranked table lists.
    pub top: usize,
    /// Requires `events`.
    pub log_options: LogOptions,
    /// Without `events`, [`EngineChoice::Approximate`] selects sampling, and `max_memory` is rejected.
    pub engine_options: EngineOptions,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            target: None,
            given: Vec::new(),
            node: Vec::new(),
            noise: None,
            scale: None,
            trials: None,
            threshold: None,
            weight: None,
            events: Vec::new(),
            perturb: None,
            seed: 0,
            top: 8,
            log_options: LogOptions::default(),
            engine_options: EngineOptions::default(),
        }
    }
}

impl Options {
    /// Checks all that does not depend on the inputs.
    pub fn validate(&self) -> Result<()> {
        check_range("--scale", self.scale, 0.0..=MAX_SCALE)?;
        check_range("--trials", self.trials, 1..)?;
        check_probability("--threshold", self.threshold)?;
        check_range("--weight", self.weight, 1.0..=1e12)?;
        check_required("--target or --events", self.target.is_some() || !self.events.is_empty())?;
        let (given, threshold) =
            (label_option("--given", self.given.first()), label_option("--threshold", self.threshold));
        let static_options = [given, threshold, label_option("--weight", self.weight)];
        check_conflicts(label_option("--events", self.events.first()), static_options)?;
        let max_memory = label_option("--max-memory", self.engine_options.max_memory);
        let event_options =
            [label_option("--perturb", self.perturb), self.log_options.label_first_option(), max_memory];
        check_dependents("--events", !self.events.is_empty(), event_options)?;
        self.log_options.validate().and(self.engine_options.validate())
    }

    fn build_trial_settings(&self, default_scale: f64, default_trial_count: u64) -> TrialSettings {
        let noises = match self.noise {
            Some(NoiseChoice::Normal) => vec![Noise::Normal],
            Some(NoiseChoice::Pareto) => vec![Noise::Pareto],
            None => Noise::ALL.to_vec(),
        };
        let trial_count = self.trials.unwrap_or(default_trial_count);
        TrialSettings { noises, scale: self.scale.unwrap_or(default_scale), trial_count, seed: self.seed }
    }

    fn build_study(&self, model: &Model, context: &mut Context) -> Result<Study> {
        self.validate()?;
        let target = self.target.as_ref().map(|text| Observation::parse(model, text)).transpose()?;
        if let (Some(target), []) = (target, &self.events[..]) {
            return Ok(Study::Static(SensitivityOptions {
                target,
                given: parse_observations(model, &self.given)?,
                nodes: resolve_nodes(model, &self.node)?,
                sampling: self.build_trial_settings(0.1, 1000),
                sampled_trial_count: self.trials.unwrap_or(DEFAULT_EXPENSIVE_TRIAL_COUNT),
                method: match self.engine_options.engine {
                    None | Some(EngineChoice::Auto) => InferenceMethod::Auto,
                    Some(EngineChoice::Exact) => InferenceMethod::Exact,
                    Some(EngineChoice::Approximate) => InferenceMethod::Sampled,
                },
                threshold: self.threshold,
                equivalent_sample_size: self.weight.unwrap_or(DEFAULT_WEIGHT),
            }));
        }
        let (perturbation, default_scale) = match self.perturb {
            Some(PerturbationChoice::Probability) => (Perturbation::Probability, 0.1),
            Some(PerturbationChoice::LogOdds) | None => (Perturbation::LogOdds, 0.5),
        };
        let nodes = resolve_nodes(model, &self.node)?;
        let sampling = self.build_trial_settings(default_scale, DEFAULT_EXPENSIVE_TRIAL_COUNT);
        let timeline_options = self.log_options.resolve_timeline_options()?;
        let limit = self.engine_options.resolve_limits()?;
        let detect = DetectOptions { timeline_options, keeps_history: false, forecast: None, limit };
        let (log, _) = self.log_options.read_logs(&self.events, model, context)?;
        let options = ClassificationSensitivityOptions { nodes, perturbation, sampling, detect };
        Ok(Study::Detection { options, log, selected_node: target.map(|target| target.node) })
    }
}

enum Study {
    Static(SensitivityOptions),
    Detection { options: ClassificationSensitivityOptions, log: EventLog, selected_node: Option<NodeIndex> },
}

/// Runs the study. With `shards`, it merges the trials that [`run_shard`] computed.
pub fn run_job(
    model: Arc<Model>,
    options: &Options,
    shards: Option<&mut ShardReaders>,
    context: &mut Context,
) -> Result<SensitivityResult> {
    let max_rows = options.top;
    Ok(match options.build_study(&model, context)? {
        Study::Static(options) => {
            let result = analyse_sensitivity(&model, &options, shards, &mut context.start_progress("trials"))?;
            context.add_warnings(result.warnings.clone());
            SensitivityResult::Static(StaticSensitivityResult { model, options, result, max_rows })
        }
        Study::Detection { options, log, selected_node } => {
            let result =
                analyse_classifications(&model, &log, &options, shards, &mut context.start_progress("trials"))?;
            context.add_warnings(result.warnings.clone());
            let warnings = context.provenance.warnings.clone();
            let result = DetectionSensitivityResult { model, options, result, selected_node, warnings, max_rows };
            SensitivityResult::Detection(result)
        }
    })
}

/// Computes the trials that belong to `shard`, and stores them in it.
pub fn run_shard(model: &Model, options: &Options, shard: &mut Shard, context: &mut Context) -> Result<()> {
    Ok(match options.build_study(model, context)? {
        Study::Static(options) => analyse_shard(model, &options, shard),
        Study::Detection { options, log, .. } => analyse_classification_shard(model, &log, &options, shard),
    }?)
}
