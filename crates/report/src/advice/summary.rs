//! The summary of `advise`: for each kind of action, a sentence and a table of gains.

use bagwatch_api::results::advice::{AdviceResult, HostSummary, summarize_host};
use bagwatch_engine::advice::{NextStepAdvice, PatchAdvice, Suggestions};
use bagwatch_engine::model::Model;
use bagwatch_engine::time::format_duration;
use bagwatch_engine::units::format_count;

use crate::Column::{Number, Text};
use crate::Summary;
use crate::formatting::{describe_engine, format_name_list, format_number, format_posterior};

/// A sentence or a cell lists this many names.
const MAX_LISTED_NAMES: usize = 5;

pub fn build_summary(AdviceResult { model, step_count, advice }: &AdviceResult) -> Summary {
    let (mut summary, mut methods) = (Summary::default(), Vec::new());
    if let Some(next) = &advice.next_step {
        let basis = match *step_count {
            0 => "from the prior".into(),
            count => format!("after {}", format_count(count, "step")),
        };
        methods.push(format!("Engine: {}, {basis}.", describe_engine(next.partition, model.nodes.len())));
        if let Some(hosts) = &next.reimage {
            write_reimaging(model, next, hosts, &mut summary);
            summary.add_blank_line();
            methods.extend((!hosts.is_exact).then(|| "Reimaging gains are approximate.".into()));
        }
        if let Some(nodes) = &next.inspect {
            write_inspections(model, next, nodes, &mut summary);
            summary.add_blank_line();
            methods.extend((!nodes.is_exact).then(|| "Inspection gains are approximate.".into()));
        }
    }
    if let Some(patching) = &advice.patching {
        write_patches(model, patching, &mut summary);
        summary.add_blank_line();
        methods.push(patching.sample_count.map_or("Patch gains are exact.".into(), |samples| {
            format!("Patch gains are estimated from {}; --samples draws more.", format_count(samples, "sampled attack"))
        }));
    }
    summary.add_note("Each gain is on top of those above it in its table.");
    summary.add_note(methods.join(" "));
    summary
}

pub fn format_horizon(model: &Model, next: &NextStepAdvice) -> String {
    model.step.map_or(format_count(next.horizon, "step"), |step| format_duration(step as f64 * next.horizon as f64))
}

fn sum_gains(suggestions: &Suggestions) -> f64 {
    suggestions.items.iter().map(|suggestion| suggestion.gain).sum()
}

/// The sentence that names the hosts to reimage. `None` if reimage advice was not requested.
pub fn describe_reimaging(model: &Model, next: &NextStepAdvice) -> Option<String> {
    let (advice, horizon) = (next.reimage.as_ref()?, format_horizon(model, next));
    if advice.items.is_empty() {
        return Some(format!("No host to reimage, looking {horizon} ahead."));
    }
    let hosts = advice.items.iter().map(|suggestion| summarize_host(model, next, suggestion.node).host);
    let names = format_name_list(hosts, MAX_LISTED_NAMES);
    let gain = format_number(sum_gains(advice));
    Some(format!("Reimage {names}: the mean expected loss over {horizon} falls by {gain}."))
}

/// The sentence that names the nodes to inspect. `None` if inspection advice was not requested.
pub fn describe_inspections(model: &Model, next: &NextStepAdvice) -> Option<String> {
    let advice = next.inspect.as_ref()?;
    if advice.items.is_empty() {
        return Some("No node to inspect.".into());
    }
    let ids = advice.items.iter().map(|suggestion| &*model.node(suggestion.node).id);
    let names = format_name_list(ids, MAX_LISTED_NAMES);
    let follows_reimaging = next.reimage.as_ref().is_some_and(|hosts| !hosts.items.is_empty());
    let verb = if follows_reimaging { "After that, inspect" } else { "Inspect" };
    let effect = match sum_gains(advice) {
        0.0 => "no reading would change a call yet, but these teach the most".into(),
        gain => format!("the expected number of wrong calls falls by {}", format_number(gain)),
    };
    Some(format!("{verb} {names}: {effect}."))
}

fn write_reimaging(model: &Model, next: &NextStepAdvice, advice: &Suggestions, summary: &mut Summary) {
    describe_reimaging(model, next).into_iter().for_each(|sentence| summary.add_headline(sentence));
    if advice.items.is_empty() {
        return;
    }
    let rows = advice.items.iter().map(|suggestion| {
        let HostSummary { host, nodes, probability } = summarize_host(model, next, suggestion.node);
        let name = if nodes == [host] {
            host.into()
        } else {
            format!("{host} ({})", format_name_list(nodes, MAX_LISTED_NAMES))
        };
        vec![name, format_posterior(probability), format_number(suggestion.gain)]
    });
    summary.add_table("Hosts to reimage", &[Text("host"), Number("compromised"), Number("gain")], rows)
}

fn write_inspections(model: &Model, next: &NextStepAdvice, advice: &Suggestions, summary: &mut Summary) {
    describe_inspections(model, next).into_iter().for_each(|sentence| summary.add_headline(sentence));
    if advice.items.is_empty() {
        return;
    }
    let rows = advice.items.iter().map(|suggestion| {
        let probability = format_posterior(next.probabilities[suggestion.node as usize]);
        vec![model.node(suggestion.node).id.clone(), probability, format_number(suggestion.gain)]
    });
    summary.add_table("Nodes to inspect", &[Text("node"), Number("compromised"), Number("gain")], rows)
}

fn write_patches(model: &Model, patching: &PatchAdvice, summary: &mut Summary) {
    let (patches, ids, initial_loss) = (&patching.patches, model.generate_edge_ids(), format_number(patching.loss));
    if patches.is_empty() {
        let finding = if patching.sample_count.is_some() {
            "No patch showed a gain in the sample"
        } else {
            "No exploit to patch"
        };
        return summary.add_headline(format!("{finding}. The static expected loss is {initial_loss}."));
    }
    let names = format_name_list(patches.iter().map(|patch| &*ids[patch.edge as usize]), MAX_LISTED_NAMES);
    let gain = format_number(patches.iter().map(|patch| patch.gain).sum());
    summary.add_headline(format!("Patch {names}: the static expected loss, {initial_loss}, falls by {gain}."));
    let rows = patches.iter().map(|patch| {
        let error = patch.standard_error.map_or(String::new(), |error| format!(" ± {}", format_number(error)));
        let source = model.edges[patch.edge as usize].source.clone().unwrap_or_default();
        vec![ids[patch.edge as usize].clone(), format_number(patch.gain) + &error, source]
    });
    let has_sources = patches.iter().any(|patch| model.edges[patch.edge as usize].source.is_some());
    let columns = [Text("exploit"), Number("gain"), Text("source")];
    let column_count = if has_sources { 3 } else { 2 };
    summary.add_table("Exploits to patch", &columns[..column_count], rows.map(|row| row[..column_count].to_vec()));
    if patching.sample_count.is_none() && patches.iter().any(|patch| patch.gain == 0.0) {
        summary.add_blank_line();
        summary.add_footnote("A patch with a gain of 0 is needed for a later one to pay.");
    }
}
