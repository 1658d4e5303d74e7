//! The result of `detect`.

use std::borrow::Cow;
use std::sync::Arc;

use bagwatch_engine::detection::{
    Detection, DownsampledHistory, FilterPlan, InferenceLimits, Replay, Run, RunDetection, StepGrid, THRESHOLD,
    compute_expected_error_count,
};
use bagwatch_engine::model::Model;
use bagwatch_ingest::text::times::format_instant;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::lazy::{LazyList, LazyObject};

/// The filtered probabilities of each run of a log.
pub struct DetectionResult {
    /// The model that the node indices refer to.
    pub model: Arc<Model>,
    /// The timeline, and each run's probabilities, flags and forecast.
    pub detection: Detection,
    /// Every warning of the job.
    pub warnings: Vec<String>,
    /// How many nodes the table lists, apart from flagged ones.
    pub max_rows: usize,
    pub(crate) downsampled_history: Option<DownsampledHistory>,
    pub(crate) limit: InferenceLimits,
}

impl DetectionResult {
    /// The history of the first run. It is filtered again unless the job kept it.
    pub fn compute_downsampled_history(&self) -> crate::Result<Cow<'_, DownsampledHistory>> {
        if let Some(history) = &self.downsampled_history {
            return Ok(Cow::Borrowed(history));
        }
        let timeline = &self.detection.timeline;
        let replay = Replay::new(&self.model, FilterPlan::new(&self.model, self.limit)?, timeline);
        Ok(Cow::Owned(replay.filter_with_downsampled_history(&timeline.runs[0])?.1))
    }

    /// The steps that were kept, run by run.
    pub fn iter_steps(&self) -> impl Iterator<Item = StepResult<'_>> {
        self.iter_runs().flat_map(move |(run, result)| {
            result.iter_steps().map(move |(step, probabilities)| self.build_step(run, step, probabilities))
        })
    }

    /// The forecast of each run, if one was requested.
    pub fn iter_forecasts(&self) -> impl Iterator<Item = StepResult<'_>> {
        let forecasts = self.iter_runs().filter_map(|(run, result)| Some((run, result.forecast.as_ref()?)));
        forecasts.map(|(run, forecast)| self.build_step(run, forecast.step, &forecast.probabilities))
    }

    fn iter_runs(&self) -> impl Iterator<Item = (&Run, &RunDetection)> {
        self.detection.timeline.runs.iter().zip(&self.detection.runs)
    }

    fn build_step<'a>(&'a self, run: &'a Run, step: u64, probabilities: &'a [f64]) -> StepResult<'a> {
        StepResult { model: &self.model, id: StepId::new(run.name.as_deref(), run.grid, step), probabilities }
    }
}

/// Identifies a step of a run.
#[derive(Serialize)]
pub struct StepId<'a> {
    /// The run's name, if the log names its runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<&'a str>,
    /// The step number. 0 is the prior.
    pub step: u64,
    /// The end of the step in RFC 3339, if the log has timestamps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
}

impl<'a> StepId<'a> {
    /// Takes the time from `grid`.
    pub fn new(run: Option<&'a str>, grid: StepGrid, step: u64) -> Self {
        Self { run, step, time: grid.step_end_time(step).map(format_instant) }
    }
}

/// One item of `steps` in the JSON of `detect`, and the body of the service's `GET /state`.
pub struct StepResult<'a> {
    /// Gives the node ids.
    pub model: &'a Model,
    /// Which step this is.
    pub id: StepId<'a>,
    /// For each node, the probability that it is compromised at the end of the step.
    pub probabilities: &'a [f64],
}

#[derive(Serialize)]
struct StepDocument<'a, Probabilities, Nodes> {
    #[serde(flatten)]
    id: &'a StepId<'a>,
    expected_errors: f64,
    probability: Probabilities,
    compromised: Nodes,
}

impl Serialize for StepResult<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let iter_nodes = || self.model.nodes.iter().map(|node| &node.id).zip(self.probabilities);
        let iter_compromised = || iter_nodes().filter(|&(_, &probability)| probability > THRESHOLD).map(|(id, _)| id);
        let document = StepDocument {
            id: &self.id,
            expected_errors: compute_expected_error_count(self.probabilities),
            probability: LazyObject(iter_nodes),
            compromised: LazyList(iter_compromised),
        };
        document.serialize(serializer)
    }
}

#[derive(Serialize)]
struct FlaggedNode<'a> {
    node: &'a str,
    #[serde(flatten)]
    since: StepId<'a>,
    peak: f64,
}

impl Serialize for DetectionResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { model, detection, .. } = self;
        let iter_flagged = || {
            self.iter_runs().flat_map(|(run, result)| {
                model.nodes.iter().zip(&result.flags).filter_map(|(node, flag)| {
                    let since = StepId::new(run.name.as_deref(), run.grid, flag.as_ref()?.since);
                    Some(FlaggedNode { node: &node.id, since, peak: flag.as_ref()?.peak })
                })
            })
        };
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("engine", detection.partition.engine().name())?;
        object.serialize_entry("approximated_nodes", &detection.partition.approximated_node_count)?;
        object.serialize_entry("log_likelihood", &detection.log_likelihood)?;
        object.serialize_entry("steps", &LazyList(|| self.iter_steps()))?;
        if self.iter_forecasts().next().is_some() {
            object.serialize_entry("forecast", &LazyList(|| self.iter_forecasts()))?;
        }
        object.serialize_entry("flagged", &LazyList(iter_flagged))?;
        object.serialize_entry(
            "unseen",
            &LazyList(|| detection.unobserved_nodes.iter().map(|&node| &model.node(node).id)),
        )?;
        object.serialize_entry("notes", &self.warnings)?;
        object.end()
    }
}
