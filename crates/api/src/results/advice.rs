//! The result of `advise`.

use std::sync::Arc;

use bagwatch_engine::advice::{Advice, NextStepAdvice, PatchAdvice, Suggestions};
use bagwatch_engine::model::{Model, Node, NodeIndex};
use serde::{Serialize, Serializer};

/// The actions that were advised.
pub struct AdviceResult {
    /// The model that the node and edge indices refer to.
    pub model: Arc<Model>,
    /// How many steps of the log the advice is based on. 0 means the prior.
    pub step_count: u64,
    /// The ranked actions of each requested kind.
    pub advice: Advice,
}

/// A kind of advice that was not requested is null.
#[derive(Serialize)]
struct Document<'a> {
    engine: Option<&'static str>,
    horizon: Option<u64>,
    sensor: Option<&'a str>,
    expected_loss: Option<f64>,
    samples: Option<u64>,
    reimage: Option<Vec<Action<'a>>>,
    inspect: Option<Vec<Action<'a>>>,
    patch: Option<Vec<Action<'a>>>,
}

/// One advised action.
#[derive(Serialize)]
pub struct Action<'a> {
    #[serde(flatten)]
    subject: Subject<'a>,
    /// The reduction in expected loss or expected errors, in addition to that of the earlier actions.
    pub gain: f64,
    /// `exact`, `approximate` or `sampled`.
    pub method: &'static str,
    /// The standard error of a sampled gain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standard_error: Option<f64>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Subject<'a> {
    Host(HostSummary<'a>),
    Node { node: &'a str, probability: f64 },
    Edge { edge: String, from: &'a str, to: &'a str },
}

impl Action<'_> {
    /// The name of the host, node or edge that the action applies to.
    pub fn get_target_name(&self) -> &str {
        match &self.subject {
            Subject::Host(HostSummary { host: name, .. }) | Subject::Node { node: name, .. } => name,
            Subject::Edge { edge, .. } => edge,
        }
    }
}

/// The nodes that are reimaged together.
#[derive(Serialize)]
pub struct HostSummary<'a> {
    /// The host's name, or the id of a node that has no host.
    pub host: &'a str,
    /// The ids of its nodes.
    pub nodes: Vec<&'a str>,
    /// The highest probability of compromise among them.
    pub probability: f64,
}

/// Describes the host of `node`.
pub fn summarize_host<'a>(model: &'a Model, next_step: &NextStepAdvice, node: NodeIndex) -> HostSummary<'a> {
    let Node { id, host, .. } = model.node(node);
    let Some(host) = host else {
        return HostSummary { host: id, nodes: vec![id], probability: next_step.probabilities[node as usize] };
    };
    let members = model.nodes.iter().zip(&next_step.probabilities).filter(|(node, _)| node.host.as_ref() == Some(host));
    let probability = members.clone().fold(0.0, |maximum, (_, &probability)| probability.max(maximum));
    HostSummary { host, nodes: members.map(|(node, _)| &*node.id).collect(), probability }
}

fn build_actions<'a>(suggestions: &Suggestions, build_subject: impl Fn(NodeIndex) -> Subject<'a>) -> Vec<Action<'a>> {
    let method = if suggestions.is_exact { "exact" } else { "approximate" };
    let items = suggestions.items.iter();
    items
        .map(|item| Action { subject: build_subject(item.node), gain: item.gain, method, standard_error: None })
        .collect()
}

fn get_patch_method(patching: &PatchAdvice) -> &'static str {
    if patching.sample_count.is_some() { "sampled" } else { "exact" }
}

fn build_patch_actions<'a>(model: &'a Model, patching: &PatchAdvice) -> Vec<Action<'a>> {
    let (ids, method) = (model.generate_edge_ids(), get_patch_method(patching));
    let actions = patching.patches.iter().map(|patch| {
        let edge = &model.edges[patch.edge as usize];
        let [from, to] = [edge.from, edge.to].map(|endpoint| model.endpoint_name(endpoint));
        let subject = Subject::Edge { edge: ids[patch.edge as usize].clone(), from, to };
        Action { subject, gain: patch.gain, method, standard_error: patch.standard_error }
    });
    actions.collect()
}

impl AdviceResult {
    /// The ranked reimage, inspect and patch actions, in that order. A kind that was not requested is `None`.
    pub fn list_actions(&self) -> [Option<Vec<Action<'_>>>; 3] {
        let (model, next_step) = (&*self.model, self.advice.next_step.as_ref());
        let reimage = next_step.and_then(|next| {
            Some(build_actions(next.reimage.as_ref()?, |node| Subject::Host(summarize_host(model, next, node))))
        });
        let inspect = next_step.and_then(|next| {
            let build =
                |node| Subject::Node { node: &model.node(node).id, probability: next.probabilities[node as usize] };
            Some(build_actions(next.inspect.as_ref()?, build))
        });
        [reimage, inspect, self.advice.patching.as_ref().map(|patching| build_patch_actions(model, patching))]
    }
}

impl Serialize for AdviceResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (next_step, patching) = (self.advice.next_step.as_ref(), self.advice.patching.as_ref());
        let [reimage, inspect, patch] = self.list_actions();
        let document = Document {
            engine: next_step.map(|next| next.partition.engine().name()).or(patching.map(get_patch_method)),
            horizon: next_step.filter(|next| next.reimage.is_some()).map(|next| next.horizon),
            sensor: next_step.filter(|next| next.inspect.is_some()).map(|next| &*next.sensor),
            expected_loss: patching.map(|patching| patching.loss),
            samples: patching.and_then(|patching| patching.sample_count),
            reimage,
            inspect,
            patch,
        };
        document.serialize(serializer)
    }
}
