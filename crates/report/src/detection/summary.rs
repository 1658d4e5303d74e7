//! The summary of `detect`: the compromised nodes first, then the ranked tables.

use bagwatch_engine::detection::{
    Detection, Forecast, Run, RunDetection, StepGrid, THRESHOLD, compute_expected_error_count,
};
use bagwatch_engine::events::{Event, EventKind};
use bagwatch_engine::model::Model;
use bagwatch_engine::time::format_duration;
use bagwatch_engine::units::format_count;

use crate::Column::{self, Number, Text};
use crate::formatting::{describe_engine, format_minute, format_name_list, format_percentage_points, format_posterior};
use crate::graph::rank_by_score;
use crate::{Summary, timeline};

/// Rule names are truncated to this many characters.
const MAX_RULE_LENGTH: usize = 48;

pub const UNOBSERVED_CAPTION: &str = "No sensor sees these nodes, so their probability is the model's guess alone.";
pub const FORECAST_COLUMNS: [Column; 4] = [Text("Node"), Number("Now"), Number("Then"), Text("Passes 50% at")];

/// The sentences that name, at `step`, the nodes that are probably compromised, and the flagged ones that no longer are.
pub fn describe_verdict(
    grid: StepGrid,
    step: u64,
    compromised_ids: &[&str],
    previously_flagged_ids: &[&str],
) -> Vec<String> {
    let format_ids = |ids: &[&str]| format_name_list(ids.iter().copied(), 8);
    let finding = match compromised_ids.len() {
        0 => "no node is likely to be compromised".into(),
        1 => format!("1 node is probably compromised: {}", format_ids(compromised_ids)),
        count => format!("{count} nodes are probably compromised: {}", format_ids(compromised_ids)),
    };
    let mut sentences = vec![format!("At {}, {finding}.", timeline::format_step_end_with_zone(grid, step))];
    if !previously_flagged_ids.is_empty() {
        let ids = format_ids(previously_flagged_ids);
        sentences.push(format!("Flagged earlier, and not reimaged or dismissed since: {ids}."));
    }
    sentences
}

pub fn build_node_columns(change_heading: &str) -> [Column<'_>; 5] {
    [Text("Node"), Number("Probability"), Number(change_heading), Text("Flagged since"), Text("Latest evidence")]
}

/// Formats one run, for both the terminal and the page.
pub struct RunView<'a> {
    pub model: &'a Model,
    pub detection: &'a Detection,
    pub run: &'a Run,
    pub result: &'a RunDetection,
}

impl<'a> RunView<'a> {
    pub fn new(model: &'a Model, detection: &'a Detection, index: usize) -> Self {
        Self { model, detection, run: &detection.timeline.runs[index], result: &detection.runs[index] }
    }

    pub fn write_summary(&self, max_rows: usize, summary: &mut Summary) {
        let ranked = self.rank_nodes();
        self.describe_verdict(&ranked).into_iter().for_each(|sentence| summary.add_headline(sentence));
        let (observed, unobserved) = self.partition_by_observed(ranked);
        self.write_nodes("Nodes", &observed, max_rows, summary);
        if !unobserved.is_empty() {
            summary.add_blank_line();
            summary.add_caption(format!("{}:", UNOBSERVED_CAPTION.trim_end_matches('.')));
            self.write_nodes("Unwatched nodes", &unobserved, max_rows, summary);
        }
        if let Some(forecast) = &self.result.forecast {
            summary.add_blank_line();
            summary.add_caption(self.describe_forecast(forecast));
            let rows = self.build_forecast_rows(forecast);
            if rows.len() > 0 {
                summary.add_table("Forecast", &FORECAST_COLUMNS, rows.take(max_rows));
            }
        }
        if self.result.first_step < self.run.step_count {
            self.write_changes(summary);
        }
        summary.add_blank_line();
        let (engine, errors) = (self.describe_engine(), self.format_expected_errors());
        summary.add_note(format!("Engine: {engine}. Expected to be wrong: {errors}."));
    }

    pub fn rank_nodes(&self) -> Vec<usize> {
        rank_by_score(self.result.final_probabilities()).into_iter().map(|node| node as usize).collect()
    }

    /// Splits `nodes` into the observed and the unobserved.
    pub fn partition_by_observed(&self, nodes: Vec<usize>) -> (Vec<usize>, Vec<usize>) {
        nodes.into_iter().partition(|&node| self.detection.unobserved_nodes.binary_search(&(node as u32)).is_err())
    }

    pub fn describe_engine(&self) -> String {
        let length = match self.run.grid {
            StepGrid::Timed { step_length, .. } => format!(" of {}", format_duration(step_length as f64)),
            StepGrid::Numbered => String::new(),
        };
        let engine = describe_engine(self.detection.partition, self.model.nodes.len());
        format!("{engine}, {}{length}", format_count(self.run.step_count, "step"))
    }

    pub fn format_expected_errors(&self) -> String {
        let error_count = compute_expected_error_count(self.result.final_probabilities());
        format!("{error_count:.2} of {}", format_count(self.model.nodes.len(), "call"))
    }

    fn get_node_id(&self, node: usize) -> &str {
        &self.model.nodes[node].id
    }

    fn format_step(&self, step: u64) -> String {
        timeline::format_step_end(self.run.grid, step)
    }

    pub fn describe_verdict(&self, ranked: &[usize]) -> Vec<String> {
        let flagged = ranked.iter().copied().filter(|&node| self.result.flags[node].is_some());
        let (above, below): (Vec<_>, _) =
            flagged.partition(|&node| self.result.final_probabilities()[node] > THRESHOLD);
        let [above, below] =
            [above, below].map(|nodes| Vec::from_iter(nodes.iter().map(|&node| self.get_node_id(node))));
        describe_verdict(self.run.grid, self.run.step_count, &above, &below)
    }

    /// The first `max_rows` of `ranked`, and any that are flagged.
    pub fn build_node_rows(&self, ranked: &[usize], max_rows: usize) -> Vec<Vec<String>> {
        let RunDetection { flags, latest_events, earlier_probabilities, .. } = self.result;
        let listed = ranked.iter().enumerate().filter(|&(rank, &node)| rank < max_rows || flags[node].is_some());
        let build_row = |(_, &node): (usize, &usize)| {
            let probability = self.result.final_probabilities()[node];
            let flag = flags[node].map(|flag| match self.format_step(flag.since) {
                since if probability > THRESHOLD => since,
                since => format!("{since}, peak {}", format_posterior(flag.peak)),
            });
            let evidence = latest_events[node].map(|event| self.describe_event(node, &event));
            let change = format_percentage_points(probability - earlier_probabilities[node]);
            let [flag, evidence] = [flag, evidence].map(Option::unwrap_or_default);
            vec![self.get_node_id(node).into(), format_posterior(probability), change, flag, evidence]
        };
        listed.map(build_row).collect()
    }

    pub fn format_change_heading(&self) -> String {
        let steps = (self.run.step_count - self.result.earlier_step).max(1);
        match self.run.grid {
            StepGrid::Timed { step_length, .. } => {
                format!("Last {}", format_duration(steps as f64 * step_length as f64))
            }
            StepGrid::Numbered => "Last step".into(),
        }
    }

    fn write_nodes(&self, title: &str, ranked: &[usize], max_rows: usize, summary: &mut Summary) {
        if ranked.is_empty() {
            return;
        }
        let rows = self.build_node_rows(ranked, max_rows);
        let omitted_count = ranked.len() - rows.len();
        summary.add_table(title, &build_node_columns(&self.format_change_heading()), rows);
        if omitted_count > 0 {
            let highest = format_posterior(self.result.final_probabilities()[ranked[max_rows]]);
            summary.add_footnote(format!("and {omitted_count} more, none above {highest}; --top lists more."));
        }
    }

    fn describe_event(&self, node: usize, event: &Event) -> String {
        let description = match event.kind {
            EventKind::Alert(alert) => {
                let rule = alert.rule.map_or("alert", |rule| &self.detection.timeline.log.rules[rule as usize]);
                let mut text: String = rule.chars().take(MAX_RULE_LENGTH).collect();
                text += if text.len() < rule.len() { "..." } else { "" };
                text.extend(alert.severity.map(|severity| format!(" ({})", severity.name())));
                let target = alert.node as usize;
                text.extend((target != node).then(|| format!(", against {}", self.get_node_id(target))));
                text
            }
            EventKind::Clear { .. } => "found clear".into(),
            EventKind::Confirmed { .. } => "confirmed".into(),
            _ => "reimaged".into(),
        };
        let time = if self.run.grid == StepGrid::Numbered {
            self.format_step(event.timestamp as u64)
        } else {
            format_minute(event.timestamp)
        };
        format!("{time}: {description}")
    }

    pub fn describe_forecast(&self, forecast: &Forecast) -> String {
        let [before, after] = [self.result.final_probabilities(), &forecast.probabilities]
            .map(|probabilities| probabilities.iter().sum::<f64>());
        let change = format!("from {before:.2} to {after:.2} by {}", self.format_step(forecast.step));
        format!("If nothing is done, the expected number of compromised nodes goes {change}.")
    }

    /// The nodes whose probability changes, the largest increase first.
    pub fn build_forecast_rows(&self, forecast: &Forecast) -> impl ExactSizeIterator<Item = Vec<String>> {
        let (now, then) = (self.result.final_probabilities(), &forecast.probabilities);
        let get_change = |node: usize| then[node] - now[node];
        let mut nodes =
            Vec::from_iter((0..now.len()).filter(|&node| !format_percentage_points(get_change(node)).is_empty()));
        nodes.sort_by(|&a, &b| get_change(b).total_cmp(&get_change(a)));
        nodes.into_iter().map(move |node| {
            let crossing_step = forecast.threshold_crossing_steps[node].filter(|_| now[node] <= THRESHOLD);
            let crossing = crossing_step.map(|step| self.format_step(step)).unwrap_or_default();
            vec![self.get_node_id(node).into(), format_posterior(now[node]), format_posterior(then[node]), crossing]
        })
    }

    /// Lists each step at which a node's classification changed.
    fn write_changes(&self, summary: &mut Summary) {
        let mut predicted = vec![false; self.model.nodes.len()];
        let mut rows = Vec::new();
        for (step, probabilities) in self.result.iter_steps() {
            for (node, (predicted, &probability)) in predicted.iter_mut().zip(probabilities).enumerate() {
                if std::mem::replace(predicted, probability > THRESHOLD) != *predicted {
                    let prediction = if *predicted { "compromised" } else { "clean" };
                    let (id, probability) = (self.get_node_id(node).into(), format_posterior(probability));
                    rows.push(vec![self.format_step(step), id, prediction.into(), probability]);
                }
            }
        }
        if rows.is_empty() {
            summary.add_blank_line();
            return summary.add_note("No node was called compromised at any step.");
        }
        let columns = [Text("When"), Text("Node"), Text("New call"), Number("Probability")];
        summary.add_table("Changed calls", &columns, rows);
    }
}
