//! Which nodes are compromised now.

use std::sync::Arc;

use bagwatch_engine::detection::{DetectOptions, Horizon, detect, detect_with_downsampled_history};
use bagwatch_engine::model::Model;
use bagwatch_ingest::text::error::format_name_list;

use crate::options::validation::check_required;
use crate::options::{EngineOptions, LogOptions};
use crate::results::detection::DetectionResult;
use crate::{Context, Result, Source};

/// The options of [`run_job`].
#[derive(Clone)]
pub struct Options {
    /// The event logs; at least one.
    pub logs: Vec<Source>,
    /// Keeps the probabilities of every step, not only the last.
    pub history: bool,
    /// Also predicts the probabilities this far ahead, with no further evidence or action.
    pub forecast: Option<Horizon>,
    /// How many nodes the table lists. Flagged nodes are always listed.
    pub top: usize,
    /// Keeps what a page plots. Without it, building the page filters the first run again.
    pub keep_downsampled_history: bool,
    /// How the logs are read.
    pub log_options: LogOptions,
    /// Which filter runs.
    pub engine_options: EngineOptions,
}

impl Default for Options {
    fn default() -> Self {
        let (logs, history, forecast, keep_downsampled_history, log_options, engine_options) = Default::default();
        Self { top: 20, logs, history, forecast, keep_downsampled_history, log_options, engine_options }
    }
}

impl Options {
    /// Checks all that does not depend on the inputs.
    pub fn validate(&self) -> Result<()> {
        check_required("at least one log", !self.logs.is_empty())?;
        self.log_options.validate().and(self.engine_options.validate())
    }
}

/// Filters each run of the logs.
pub fn run_job(model: Arc<Model>, options: &Options, context: &mut Context) -> Result<DetectionResult> {
    options.validate()?;
    let timeline_options = options.log_options.resolve_timeline_options()?;
    let (log, _) = options.log_options.read_logs(&options.logs, &model, context)?;
    let limit = options.engine_options.resolve_limits()?;
    let settings =
        DetectOptions { timeline_options, keeps_history: options.history, forecast: options.forecast, limit };
    let mut progress = context.start_progress("steps");
    let (detection, downsampled_history) = if options.keep_downsampled_history {
        let (detection, history) = detect_with_downsampled_history(&model, log, settings, &mut progress)?;
        (detection, Some(history))
    } else {
        (detect(&model, log, settings, &mut progress)?, None)
    };
    drop(progress);
    context.add_warnings(detection.timeline.excluded_counts.format_warnings());
    if !detection.unreachable_alerted_nodes.is_empty() {
        let ids = format_name_list(detection.unreachable_alerted_nodes.iter().map(|&node| &*model.node(node).id), 5);
        context.add_warnings([format!(
            "alerts on {ids} count for nothing, because the model leaves no way in; add an edge or a small `external`"
        )]);
    }
    let warnings = context.provenance.warnings.clone();
    Ok(DetectionResult { model, detection, downsampled_history, limit, warnings, max_rows: options.top })
}
