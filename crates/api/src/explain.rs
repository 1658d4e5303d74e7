//! When a node was compromised, by which route, and on what evidence.

use std::sync::Arc;

use bagwatch_engine::detection::{Run, Timeline};
use bagwatch_engine::explanation::explain_node;
use bagwatch_engine::model::Model;
use bagwatch_engine::risk::find_node;
use bagwatch_ingest::text::error::format_name_list;

use crate::options::validation::check_required;
use crate::options::{EngineOptions, LogOptions};
use crate::results::explanation::ExplanationResult;
use crate::{Context, Error, Result, Source};

/// The options of [`run_job`].
#[derive(Clone)]
pub struct Options {
    /// The event logs; at least one.
    pub logs: Vec<Source>,
    /// The node to explain.
    pub node: String,
    /// The name of the run. Required if the log has several.
    pub run: Option<String>,
    /// How many pieces of evidence the table lists.
    pub top: usize,
    /// How the logs are read.
    pub log_options: LogOptions,
    /// Which filter runs.
    pub engine_options: EngineOptions,
}

impl Default for Options {
    fn default() -> Self {
        let (logs, node, run, log_options, engine_options) = Default::default();
        Self { top: 8, logs, node, run, log_options, engine_options }
    }
}

impl Options {
    /// Checks all that does not depend on the inputs.
    pub fn validate(&self) -> Result<()> {
        check_required("at least one log", !self.logs.is_empty())?;
        self.log_options.validate().and(self.engine_options.validate())
    }
}

/// Smooths one run, traces the route to the node, and ranks the evidence by its influence.
pub fn run_job(model: Arc<Model>, options: &Options, context: &mut Context) -> Result<ExplanationResult> {
    options.validate()?;
    let node = find_node(&model, &options.node)?;
    let (timeline, _) = options.log_options.load_timeline(&options.logs, None, &model, context)?;
    let run = select_run(&timeline, options.run.as_deref())?;
    if run.step_count == 0 {
        return Err(Error::invalid_option("the log has no steps to explain", "give a log with rows, or set --steps"));
    }
    let limit = options.engine_options.resolve_limits()?;
    let explanation = explain_node(&model, &timeline, run, node, limit, &mut context.start_progress("steps"))?;
    Ok(ExplanationResult { model, run: run.clone(), timeline, explanation, max_rows: options.top })
}

fn select_run<'a>(timeline: &'a Timeline, name: Option<&str>) -> Result<&'a Run> {
    if let ([only_run], None) = (&timeline.runs[..], name) {
        return Ok(only_run);
    }
    timeline.runs.iter().find(|run| run.name.as_deref() == name).ok_or_else(|| {
        let problem =
            name.map_or("one run must be chosen".into(), |name| format!("--run: the log has no run `{name}`"));
        let help = match &timeline.log.runs[..] {
            [] => "leave out --run".into(),
            names => format!("give --run one of {}", format_name_list(names.iter().map(String::as_str), 8)),
        };
        Error::invalid_option(problem, help)
    })
}
