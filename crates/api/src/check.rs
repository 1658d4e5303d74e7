//! The cost of detection on a model, and each node's time to compromise without evidence.

use std::sync::Arc;

use bagwatch_engine::detection::{DetectError, FilterPlan, Sensors, estimate_time_to_compromise};
use bagwatch_engine::model::{Model, NodeIndex};
use bagwatch_ingest::text::error::format_name_list;

use crate::options::EngineOptions;
use crate::results::check::{CheckResult, CompromiseTime};
use crate::{Context, Result};

/// The options of [`run_job`].
#[derive(Clone)]
pub struct Options {
    /// How many nodes the table lists.
    pub top: usize,
    /// Seeds the simulated attacks.
    pub seed: u64,
    /// Which filter to plan.
    pub engine_options: EngineOptions,
}

impl Default for Options {
    fn default() -> Self {
        Self { top: 30, seed: 0, engine_options: EngineOptions::default() }
    }
}

/// Plans detection and simulates attacks. A model on which detection cannot run is a result, not an error.
pub fn run_job(model: Arc<Model>, options: &Options, context: &mut Context) -> Result<CheckResult> {
    let plan = FilterPlan::new(&model, options.engine_options.resolve_limits()?);
    let is_temporal = !matches!(plan, Err(DetectError::UnsupportedTableNode { .. }));
    let time_to_compromise = is_temporal.then(|| estimate_time_to_compromise(&model, options.seed)).flatten();
    let mut result = CheckResult { model, plan, time_to_compromise, warnings: Vec::new(), max_rows: options.top };
    result.warnings = collect_warnings(&result);
    context.add_warnings(result.warnings.clone());
    Ok(result)
}

fn collect_warnings(result: &CheckResult) -> Vec<String> {
    let select_nodes = |is_selected: fn(&CompromiseTime) -> bool| -> Vec<_> {
        result.iter_compromise_times().filter(is_selected).map(|time| time.node).collect()
    };
    let mut unmonitored = Vec::new();
    if result.time_to_compromise.is_some() {
        let sensors = Sensors::new(&result.model, &[]);
        let nodes = result.model.nodes.iter().zip(0 as NodeIndex..);
        unmonitored.extend(nodes.filter(|&(_, index)| !sensors.is_monitored(index)).map(|(node, _)| &*node.id));
    }
    let findings = [
        (
            select_nodes(|time| time.median_steps != Some(0) && time.median_days.is_some_and(|days| days < 1.0)),
            "expected to fall within a day with no alert at all. `p` and `external` are probabilities per step; \
             for rates over time, set `per_day` and `external_per_day`",
        ),
        (
            select_nodes(|time| time.median_steps.is_none()),
            "no attack is expected to get there, so alerts on such a node may count for nothing. \
             Give it an edge or a small `external`",
        ),
        (unmonitored, "no sensor watches, so silence there is not evidence"),
    ];
    let findings = findings.into_iter().filter(|(nodes, _)| !nodes.is_empty());
    findings.map(|(nodes, message)| format!("{}: {message}", format_name_list(nodes, 5))).collect()
}
