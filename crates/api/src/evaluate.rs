//! The accuracy of detection, on simulated runs or on a log with its ground truth.

use std::sync::Arc;

use bagwatch_engine::detection::Timeline;
use bagwatch_engine::evaluation::{
    Breakdown, EvaluateOptions, EvaluationSource, Sweep, build_paper_figures, evaluate, evaluate_shard,
};
use bagwatch_engine::model::Model;
use bagwatch_engine::sharding::{Shard, ShardReaders};
use bagwatch_engine::truth::{CompromiseRecord, GroundTruth};
use bagwatch_engine::units::format_count;

use crate::options::validation::{check_conflicts, check_dependents, check_range, label_flag, label_option};
use crate::options::{EngineOptions, LogOptions, resolve_nodes};
use crate::results::evaluation::{EvaluationResult, EvaluationStudy};
use crate::simulate::{ResponseOptions, collect_limitation_warnings};
use crate::{Context, Result, Source, keyword_enum};

/// The length of a simulated run, as in the paper.
pub const DEFAULT_STEP_COUNT: u64 = 20;
/// The default of [`Options::runs`].
pub const DEFAULT_RUN_COUNT: u32 = 100;

keyword_enum! {
    /// How the table and the CSV break the scores down. JSON has every breakdown.
    pub enum BreakdownChoice {
        /// By step
        Step = "step",
        /// By node
        Node = "node",
        /// By range of predicted probability
        Calibration = "calibration",
    }
}

/// The options of [`run_job`].
#[derive(Clone, Default)]
pub struct Options {
    /// The event logs to score. With none, runs are simulated.
    pub logs: Vec<Source>,
    /// The nodes that were compromised in each step. Required with `logs`.
    pub truth: Option<Source>,
    /// How many runs to simulate. `None` means [`DEFAULT_RUN_COUNT`].
    pub runs: Option<u32>,
    /// The settings to vary. Every combination of their values is evaluated.
    pub sweep: Vec<Sweep>,
    /// Runs the experiments of the detection paper's figures 2 to 6.
    pub paper: bool,
    /// An additional breakdown of the scores.
    pub by: Option<BreakdownChoice>,
    /// How many initial steps of each run are not scored.
    pub warm_up: u64,
    /// The nodes that are not scored.
    pub leave_out: Vec<String>,
    /// The defenders' actions in simulated runs.
    pub response_options: ResponseOptions,
    /// How the logs are read. Its `steps` is also the length of a simulated run.
    pub log_options: LogOptions,
    /// Which filter runs.
    pub engine_options: EngineOptions,
}

impl Options {
    /// Checks all that does not depend on the inputs.
    pub fn validate(&self) -> Result<()> {
        let (log, truth) = (self.logs.first().map(Source::to_string), label_option("--truth", self.truth.as_ref()));
        let (paper, response) = (label_flag("--paper", self.paper), &self.response_options);
        let sweep = label_option("--sweep", self.sweep.first().map(|sweep| &sweep.name));
        check_range("--runs", self.runs, 1..)?;
        check_conflicts(
            log.clone(),
            [label_option("--runs", self.runs), paper.clone(), response.label_first_option()],
        )?;
        check_conflicts(paper, [sweep, label_option("--by", self.by), response.label_first_action()])?;
        check_dependents("a log", log.is_some(), [truth, label_option("--until", self.log_options.until.as_ref())])?;
        check_dependents("--truth", self.truth.is_some(), [log])?;
        self.log_options.validate().and(self.engine_options.validate())
    }

    /// The single study, or one for each of the paper's figures. None has points yet.
    fn build_studies(&self) -> Vec<EvaluationStudy> {
        let build = |figure, sweeps, breakdown| EvaluationStudy { figure, sweeps, breakdown, points: Vec::new() };
        if self.paper {
            return build_paper_figures()
                .map(|figure| build(Some(figure.number), figure.sweeps, figure.breakdown))
                .into();
        }
        let breakdown = self.by.map(|by| match by {
            BreakdownChoice::Step => Breakdown::Step,
            BreakdownChoice::Node => Breakdown::Node,
            BreakdownChoice::Calibration => Breakdown::Calibration,
        });
        vec![build(None, self.sweep.clone(), breakdown)]
    }
}

/// Scores detection. With `shards`, it merges the runs that [`run_shard`] computed.
pub fn run_job(
    model: Arc<Model>,
    options: &Options,
    mut shards: Option<&mut ShardReaders>,
    context: &mut Context,
) -> Result<EvaluationResult> {
    let mut studies = Vec::new();
    visit_studies(&model, options, context, |source, settings, study, context| {
        let points = evaluate(&model, source, settings, shards.as_deref_mut(), &mut context.start_progress("steps"))?;
        studies.push(EvaluationStudy { points, ..study });
        Ok(())
    })?;
    Ok(EvaluationResult { model, studies, paper_figures: options.paper.then(build_paper_figures) })
}

/// Computes the runs that belong to `shard`, and stores them in it.
pub fn run_shard(model: &Model, options: &Options, shard: &mut Shard, context: &mut Context) -> Result<()> {
    visit_studies(model, options, context, |source, settings, _, _| Ok(evaluate_shard(model, source, settings, shard)?))
}

fn visit_studies(
    model: &Model,
    options: &Options,
    context: &mut Context,
    mut visit: impl FnMut(&EvaluationSource, &EvaluateOptions, EvaluationStudy, &Context) -> Result<()>,
) -> Result<()> {
    options.validate()?;
    let Options { logs, truth, log_options, .. } = options;
    let excluded_nodes = resolve_nodes(model, &options.leave_out)?;
    let log = truth.as_ref().map(|truth| log_options.load_timeline(logs, Some(truth), model, context)).transpose()?;
    let source = if let Some((timeline, Some(truth))) = &log {
        context.add_warnings(collect_unscored_warnings(model, timeline, truth));
        EvaluationSource::Log { timeline, truth }
    } else {
        let scenario =
            options.response_options.build_scenario(model, log_options.steps.unwrap_or(DEFAULT_STEP_COUNT))?;
        let varies_inspections = options.paper || options.sweep.iter().any(|sweep| sweep.name == "inspect");
        context
            .add_warnings(collect_limitation_warnings(model, scenario.inspections_per_step > 0 || varies_inspections));
        EvaluationSource::Simulated { scenario, runs: 0..options.runs.unwrap_or(DEFAULT_RUN_COUNT) }
    };
    let (limit, warm_up_step_count) = (options.engine_options.resolve_limits()?, options.warm_up);
    let mut settings = EvaluateOptions { sweeps: Vec::new(), warm_up_step_count, excluded_nodes, limit };
    options.build_studies().into_iter().try_for_each(|study| {
        settings.sweeps.clone_from(&study.sweeps);
        visit(&source, &settings, study, context)
    })
}

fn collect_unscored_warnings(model: &Model, timeline: &Timeline, truth: &GroundTruth) -> Vec<String> {
    let mut warnings = Vec::new();
    let is_outside =
        |row: &&CompromiseRecord| !(1..=timeline.runs[row.run as usize].step_count).contains(&(row.step as u64));
    if let outside_count @ 1.. = truth.compromised.iter().filter(is_outside).count() {
        let excluded = format_count(outside_count, "compromised node-step");
        warnings.push(format!("the truth reaches beyond the log: left out {excluded}"));
    }
    if model.step.is_none() {
        warnings.push("the model sets no `step`, so the 24-hour sum is not scored".into());
    }
    warnings
}
