//! The result of `risk`.

use std::cell::Cell;
use std::sync::Arc;

use bagwatch_engine::model::{Model, NodeIndex};
use bagwatch_engine::risk::{Observation, Posterior, Risk, RiskError};
use serde::{Serialize, Serializer};

use super::lazy::{LazyList, LazyObject};

/// The static risk of every node.
pub struct RiskResult {
    /// The model that the node indices refer to.
    pub model: Arc<Model>,
    /// What the posterior is conditioned on.
    pub evidence: Vec<Observation>,
    /// The posterior, and the prior if there is evidence.
    pub risk: Risk,
    /// The nodes that the table lists. Empty means the first `max_rows`.
    pub selected_nodes: Vec<NodeIndex>,
    /// How many nodes the table lists if none is selected.
    pub max_rows: usize,
}

/// The static risk in each of several cases.
pub struct RiskCasesResult {
    /// The model that the node indices refer to.
    pub model: Arc<Model>,
    /// In the order of the input rows.
    pub cases: Vec<CaseResult>,
    /// The nodes that get a column in the table.
    pub selected_nodes: Vec<NodeIndex>,
}

/// The answer to one row of a table of cases.
#[derive(Clone)]
pub struct CaseResult {
    /// The row's line number in its input.
    pub line: u32,
    /// The row's name, if the table has a column of names.
    pub name: Option<String>,
    /// The posterior given the row, or the reason why there is none.
    pub result: Result<Posterior, RiskError>,
}

/// A value for each state of each node, as `{node: {state: value}}`.
struct StateValues<'a>(&'a Model, &'a [f64]);

impl Serialize for StateValues<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut remaining = self.1;
        serializer.collect_map(self.0.nodes.iter().map(|node| {
            let node_values = remaining.split_off(..node.state_count()).expect("there is a value for each state");
            (&node.id, LazyObject(move || node.state_names().zip(node_values)))
        }))
    }
}

#[derive(Serialize)]
struct PosteriorOutput<'a> {
    engine: &'static str,
    evidence_probability: f64,
    log_evidence: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    expected_loss: Option<f64>,
    marginals: StateValues<'a>,
    #[serde(flatten)]
    sampling: Option<SamplingOutput<'a>>,
}

#[derive(Serialize)]
struct SamplingOutput<'a> {
    standard_error: StateValues<'a>,
    evidence_standard_error: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    loss_standard_error: Option<f64>,
    samples: u64,
    effective_samples: f64,
}

impl<'a> PosteriorOutput<'a> {
    fn new(model: &'a Model, posterior: &'a Posterior) -> Self {
        let expected_loss = posterior.compute_expected_loss(model);
        Self {
            engine: posterior.engine_name(),
            evidence_probability: posterior.log_evidence().exp(),
            log_evidence: posterior.log_evidence(),
            expected_loss,
            marginals: StateValues(model, posterior.marginals()),
            sampling: posterior.as_sampled().map(|sampled| SamplingOutput {
                standard_error: StateValues(model, &sampled.standard_errors),
                evidence_standard_error: sampled.evidence_standard_error,
                loss_standard_error: expected_loss.map(|_| sampled.loss_standard_error),
                samples: sampled.samples,
                effective_samples: sampled.effective_samples,
            }),
        }
    }
}

impl Serialize for RiskResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Document<'a> {
            #[serde(flatten)]
            posterior: PosteriorOutput<'a>,
            #[serde(skip_serializing_if = "Option::is_none")]
            prior: Option<PosteriorOutput<'a>>,
        }
        let prior = self.risk.prior.as_ref().map(|prior| PosteriorOutput::new(&self.model, prior));
        Document { posterior: PosteriorOutput::new(&self.model, &self.risk.posterior), prior }.serialize(serializer)
    }
}

struct CaseOutput<'a>(&'a Model, CaseResult);

impl Serialize for CaseOutput<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Document<'a> {
            line: u32,
            #[serde(skip_serializing_if = "Option::is_none")]
            name: Option<&'a str>,
            #[serde(flatten)]
            posterior: Option<PosteriorOutput<'a>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            error: Option<String>,
        }
        let Self(model, CaseResult { line, name, result }) = self;
        let posterior = result.as_ref().ok().map(|posterior| PosteriorOutput::new(model, posterior));
        let error = result.as_ref().err().map(ToString::to_string);
        Document { line: *line, name: name.as_deref(), posterior, error }.serialize(serializer)
    }
}

/// Serialises like [`RiskCasesResult`], but holds only one case at a time. Serialising it consumes `cases`.
pub fn serialize_cases(model: &Model, cases: impl Iterator<Item = CaseResult>) -> impl Serialize {
    #[derive(Serialize)]
    struct Document<Cases> {
        cases: Cases,
    }
    let cases = Cell::new(Some(cases));
    Document { cases: LazyList(move || cases.take().into_iter().flatten().map(move |case| CaseOutput(model, case))) }
}

impl Serialize for RiskCasesResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_cases(&self.model, self.cases.iter().cloned()).serialize(serializer)
    }
}
