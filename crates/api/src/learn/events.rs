//! Learning from event logs.

use bagwatch_engine::detection::{Engine, Timeline};
use bagwatch_engine::learning::events::{EventLearningOptions, EventLearningResult, learn_from_events};
use bagwatch_engine::model::Model;
use bagwatch_engine::units::format_count;

use super::options::{NOT_CONVERGED_WARNING, Options};
use crate::results::learning::Fit;
use crate::{Context, Error, Result};

pub(super) fn fit_events(model: &Model, options: &Options, context: &mut Context) -> Result<Fit> {
    let (timeline, truth) =
        options.log_options.load_timeline(&options.events, options.truth.as_ref(), model, context)?;
    let defaults = EventLearningOptions::default();
    let settings = EventLearningOptions {
        prior_weight: options.prior_weight.unwrap_or(defaults.prior_weight),
        max_iterations: options.max_iterations.map_or(defaults.max_iterations, |count| count as usize),
        limit: options.engine_options.resolve_limits()?,
    };
    let step_count = timeline.runs.iter().map(|run| run.step_count).sum();
    if step_count == 0 {
        return Err(Error::invalid_option(
            "the log has no steps to learn from",
            "give a log with rows, or set --steps",
        ));
    }
    let learned =
        learn_from_events(model, &timeline, truth.as_ref(), settings, &mut context.start_progress("passes at most"))?;
    context.add_warnings(collect_warnings(&learned, &timeline));
    Ok(Fit::Events { learned, step_count })
}

fn collect_warnings(learned: &EventLearningResult, timeline: &Timeline) -> Vec<String> {
    let mut warnings = Vec::new();
    if let count @ 1.. = learned.unexplained_transitions.len() {
        warnings.push(format!("left out {} in the truth that the model rules out", format_count(count, "move")));
    }
    for transition in learned.unexplained_transitions.iter().take(5) {
        let step = timeline.runs[transition.run as usize].format_step(transition.step);
        let state = if transition.is_now_compromised { "compromised" } else { "clean" };
        warnings.push(format!("  {step}: `{}` is {state} with no way to be", learned.model.node(transition.node).id));
    }
    if !learned.has_converged {
        warnings.push(NOT_CONVERGED_WARNING.into());
    }
    if learned.engine == Some(Engine::Approximate) {
        warnings.push("approximate: the hidden states were judged by the approximate filter".into());
    }
    if learned.has_approximate_intervals {
        warnings.push("approximate: with this many numbers, intervals leave out the errors that they share".into());
    }
    warnings
}
