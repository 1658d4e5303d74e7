//! The summary of `risk`, and the formatting that the page and the cases share with it.

use bagwatch_api::results::risk::RiskResult;
use bagwatch_engine::model::{Model, NodeIndex};
use bagwatch_engine::risk::{Observation, Posterior, Risk};
use bagwatch_engine::units::format_count;

use super::certainty::CertaintyChecker;
use crate::formatting::{format_name_list, format_number, format_percentage_points};
use crate::{Column, Summary};

/// Describes the sampling error. `None` if the prior and the posterior are both exact.
pub fn describe_approximation(risk: &Risk) -> Option<String> {
    let (prefix, sampled) = match (risk.posterior.as_sampled(), risk.prior.as_ref().and_then(Posterior::as_sampled)) {
        (Some(sampled), _) => ("Approximate", sampled),
        (None, Some(sampled)) => ("The posterior is exact, but the prior is approximate", sampled),
        (None, None) => return None,
    };
    let largest = sampled.standard_errors.iter().fold(0.0, |largest: f64, &error| largest.max(error));
    let (samples, effective_samples) = (format_count(sampled.samples, "sample"), sampled.effective_samples);
    Some(format!(
        "{prefix}: {samples}, worth {effective_samples:.0}; standard errors are at most {} points.",
        format_number(100.0 * largest)
    ))
}

fn format_node_name(model: &Model, node: NodeIndex) -> String {
    let node = model.node(node);
    let label = node.label.as_ref().filter(|&label| *label != node.id);
    label.map_or(node.id.clone(), |label| format!("{} ({label})", node.id))
}

/// The node id and the state name of each marginal, in order.
pub fn iter_state_names(model: &Model) -> impl Iterator<Item = (&str, &str)> {
    model.nodes.iter().flat_map(|node| node.state_names().map(|state| (node.id.as_str(), state)))
}

/// The states that get a row: all of a table node's, and only `compromised` of a gate's.
pub fn get_displayed_states(model: &Model, node: NodeIndex) -> std::ops::Range<usize> {
    usize::from(model.node(node).table.is_none())..model.node(node).state_count()
}

pub fn format_state_probability(certainty: &CertaintyChecker, posterior: &Posterior, state: Observation) -> String {
    let index = certainty.get_marginal_index(state);
    let error = posterior.as_sampled().map(|sampled| format!(" ±{:.2}", 100.0 * sampled.standard_errors[index]));
    certainty.format_probability(posterior, state) + &error.unwrap_or_default()
}

pub fn format_evidence_probability(posterior: &Posterior) -> String {
    match posterior.log_evidence().exp() {
        0.0 => format!("10^{:.1}", posterior.log_evidence() / std::f64::consts::LN_10),
        probability => format_number(probability),
    }
}

pub fn format_observations(model: &Model, evidence: &[Observation]) -> String {
    format_name_list(evidence.iter().map(|observation| observation.describe(model)), 6)
}

pub fn describe_expected_loss(model: &Model, Risk { posterior, prior }: &Risk) -> Option<String> {
    let total = format_number(posterior.compute_expected_loss(model)?);
    let error = posterior.as_sampled().map(|sampled| format!(" ±{}", format_number(sampled.loss_standard_error)));
    let prior_loss = prior.as_ref().and_then(|prior| prior.compute_expected_loss(model));
    let prior_loss = prior_loss.map(|loss| format!(", against {} with nothing seen", format_number(loss)));
    Some(format!("Expected loss: {total}{}{}.", error.unwrap_or_default(), prior_loss.unwrap_or_default()))
}

fn compute_node_loss(model: &Model, posterior: &Posterior, offsets: &[usize], node: NodeIndex) -> f64 {
    model.node(node).loss() * posterior.marginals()[offsets[node as usize] + 1]
}

/// Which of a node's rows carry its name. A table that can be sorted needs it on all.
#[derive(Clone, Copy, PartialEq)]
pub enum RowLabeling {
    FirstRow,
    EveryRow,
}

pub fn build_node_table(
    model: &Model,
    risk: &Risk,
    nodes: &[NodeIndex],
    labeling: RowLabeling,
) -> (Vec<Column<'static>>, Vec<Vec<String>>) {
    let (Risk { posterior, prior }, offsets) = (risk, model.compute_state_offsets());
    let (has_only_gates, certainty) = (!model.has_tables(), CertaintyChecker::new(model));
    let has_values = posterior.compute_expected_loss(model).is_some();
    let mut columns = vec![Column::Text("Node")];
    columns.extend((!has_only_gates).then_some(Column::Text("State")));
    columns.extend(match prior {
        Some(_) => ["Prior", "Posterior", "Change"].map(Column::Number).to_vec(),
        None => vec![Column::Number(if has_only_gates { "Compromised" } else { "Probability" })],
    });
    columns.extend(has_values.then_some(Column::Number("Expected loss")));
    let build_row = |node: NodeIndex, state: usize| {
        let observation = Observation { node, state: state as u32 };
        let index = certainty.get_marginal_index(observation);
        let is_named = labeling == RowLabeling::EveryRow || state == get_displayed_states(model, node).start;
        let mut cells = vec![if is_named { format_node_name(model, node) } else { String::new() }];
        cells.extend((!has_only_gates).then(|| model.node(node).state_name(state).to_owned()));
        cells.extend(prior.iter().map(|prior| format_state_probability(&certainty, prior, observation)));
        cells.push(format_state_probability(&certainty, posterior, observation));
        if let Some(prior) = prior {
            cells.push(format_percentage_points(posterior.marginals()[index] - prior.marginals()[index]));
        }
        if has_values && model.node(node).table.is_none() {
            cells.push(format_number(compute_node_loss(model, posterior, &offsets, node)));
        }
        cells
    };
    let rows =
        nodes.iter().flat_map(|&node| get_displayed_states(model, node).map(move |state| build_row(node, state)));
    (columns, rows.collect())
}

/// Lists the selected nodes, or else `max_rows` nodes.
pub fn build_summary(result: &RiskResult) -> Summary {
    let RiskResult { ref model, ref evidence, ref risk, ref selected_nodes, max_rows } = *result;
    let (posterior, mut out) = (&risk.posterior, Summary::default());
    let (given, probability) = (format_observations(model, evidence), format_evidence_probability(posterior));
    out.add_headline(match evidence[..] {
        [] => "With nothing seen:".into(),
        _ => format!("Given {given}, which has probability {probability}:"),
    });
    let mut nodes = selected_nodes.to_vec();
    if selected_nodes.is_empty() {
        nodes.extend(0..model.nodes.len() as NodeIndex);
        if !model.has_tables() {
            let offsets = model.compute_state_offsets();
            let get_loss = |node| compute_node_loss(model, posterior, &offsets, node);
            nodes.sort_by(|&a, &b| get_loss(b).total_cmp(&get_loss(a)));
        }
        nodes.truncate(max_rows);
    }
    let (columns, rows) = build_node_table(model, risk, &nodes, RowLabeling::FirstRow);
    out.add_table("Nodes", &columns, rows);
    if selected_nodes.is_empty() && model.nodes.len() > max_rows {
        out.add_footnote(format!("and {} more; --top lists more, and --node chooses.", model.nodes.len() - max_rows));
    }
    out.add_blank_line();
    if let Some(sentence) = describe_expected_loss(model, risk) {
        out.add_headline(sentence);
    }
    let caveat = describe_approximation(risk).map(|text| format!(" {text}")).unwrap_or_default();
    out.add_note(format!("Engine: {}.{caveat}", posterior.engine_name()));
    out
}
