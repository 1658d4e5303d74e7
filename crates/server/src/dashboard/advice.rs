//! Advice on what to reimage and inspect next. It is computed once, and rendered for the network or for one node.

use std::sync::Arc;

use askama::Template;
use bagwatch_engine::advice::{AdviceOptions, Suggestions, advise_next_step};
use bagwatch_engine::detection::THRESHOLD;
use bagwatch_engine::model::{Model, NodeIndex};
use bagwatch_report::advice::{describe_inspections, describe_reimaging};
use bagwatch_report::formatting::format_posterior;
use bagwatch_report::markup::Markup;

use super::analyses::run_on_dedicated_thread;
use crate::error::Result;
use crate::{LoadedModel, Service};

const MAX_SUGGESTIONS_PER_KIND: usize = 3;

#[derive(Default, Template)]
#[template(path = "host_advice.html")]
struct HostAdvice<'a> {
    /// The instruction for this host, and the sentence that justifies it.
    suggestion: Option<(&'static str, &'a str)>,
    is_compromised: bool,
}

/// One kind of suggestion, with the sentence that summarises it.
struct Recommendation {
    sentence: String,
    nodes: Vec<NodeIndex>,
}

impl Recommendation {
    fn new(suggestions: Option<&Suggestions>, sentence: Option<String>) -> Option<Self> {
        let (suggestions, sentence) = suggestions.zip(sentence)?;
        Some(Self {
            sentence: sentence + if suggestions.is_exact { "" } else { " The gain is approximate." },
            nodes: suggestions.items.iter().map(|suggestion| suggestion.node).collect(),
        })
    }
}

/// As a template, it renders the advice for the whole network.
#[derive(Template)]
#[template(path = "advice.html")]
pub struct AdviceView {
    loaded: Arc<LoadedModel>,
    probabilities: Vec<f64>,
    reimage: Option<Recommendation>,
    inspect: Option<Recommendation>,
}

impl AdviceView {
    pub fn new(service: &Service) -> Result<Self> {
        run_on_dedicated_thread(|| {
            // Every reimage has a positive gain, so suggest no more hosts than are probably compromised.
            let compromised_count =
                service.snapshot().probabilities.iter().filter(|&&probability| probability > THRESHOLD).count();
            let options = AdviceOptions {
                reimage: (compromised_count > 0).then_some(compromised_count.min(MAX_SUGGESTIONS_PER_KIND)),
                inspect: Some(MAX_SUGGESTIONS_PER_KIND),
                limit: service.settings.limit,
                ..AdviceOptions::default()
            };
            let window = service.load_window(None, 0, 1)?;
            let advice = advise_next_step(&window.create_replay(), window.run(), options, &mut |_, _| {})?;
            let model = &window.loaded.model;
            let reimage = Recommendation::new(advice.reimage.as_ref(), describe_reimaging(model, &advice));
            let inspect = Recommendation::new(advice.inspect.as_ref(), describe_inspections(model, &advice));
            Ok(Self { loaded: window.loaded, probabilities: advice.probabilities, reimage, inspect })
        })
    }

    fn format_probability(&self, node: NodeIndex) -> String {
        format_posterior(self.probabilities[node as usize])
    }

    pub fn render_for_node(&self, id: &str) -> Markup {
        let Some(node) = self.loaded.names.find_by_id(id) else { return Markup::render(&HostAdvice::default()) };
        let shares_host = |&other: &NodeIndex| is_same_host(&self.loaded.model, node, other);
        let reimage = self.reimage.as_ref().filter(|reimage| reimage.nodes.iter().any(shares_host));
        let inspect = self.inspect.as_ref().filter(|inspect| inspect.nodes.contains(&node));
        let suggestion = match (reimage, inspect) {
            (Some(reimage), _) => Some(("Reimage this host.", &*reimage.sentence)),
            (None, inspect) => inspect.map(|inspect| ("Inspect this host.", &*inspect.sentence)),
        };
        Markup::render(&HostAdvice { suggestion, is_compromised: self.probabilities[node as usize] > THRESHOLD })
    }
}

fn is_same_host(model: &Model, a: NodeIndex, b: NodeIndex) -> bool {
    a == b || model.node(a).host.is_some() && model.node(a).host == model.node(b).host
}
