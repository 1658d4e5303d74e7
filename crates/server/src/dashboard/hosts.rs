//! The headline, the ranking and a node's heading. All are rendered from the snapshot, without reading the store.

use askama::Template;
use bagwatch_engine::detection::THRESHOLD;
use bagwatch_engine::model::{Model, Node, NodeIndex};
use bagwatch_engine::time::SECOND;
use bagwatch_engine::units::format_count;
use bagwatch_ingest::text::times::format_instant;
use bagwatch_report::formatting::{describe_engine, format_name_list, format_percent, format_posterior};
use bagwatch_report::markup::Markup;
use bagwatch_report::{MAX_ROWS, detection, timeline};
use serde_json::json;

use super::fragments::{HtmlFragments, node_not_found_error, render_error};
use crate::{OpenFlag, Service, Snapshot};

/// Selects the colour of a row or heading. As a template, it renders its CSS class.
#[derive(Clone, Copy, PartialEq, Template)]
#[template(ext = "html")]
enum RiskLevel {
    /// The probability is above the threshold.
    #[template(source = "compromised")]
    Compromised,
    /// The flag is open, but the probability is no longer above the threshold.
    #[template(source = "flagged")]
    Flagged,
    #[template(source = "clean")]
    Clean,
    /// No step has been processed.
    #[template(source = "waiting")]
    Waiting,
}

/// A node of the model, or a flag on one that the model no longer has.
struct HostRow<'a> {
    id: &'a str,
    node: Option<NodeIndex>,
    flag: Option<&'a OpenFlag>,
    probability: f64,
}

/// Sorts flagged nodes first, then by descending probability.
fn rank_rows(snapshot: &Snapshot) -> Vec<HostRow<'_>> {
    let nodes = snapshot.loaded.model.nodes.iter().zip(&snapshot.probabilities).zip(0..);
    let mut rows: Vec<_> = nodes
        .map(|((node, &probability), index)| HostRow { id: &node.id, node: Some(index), flag: None, probability })
        .collect();
    for flag in &snapshot.flags {
        match snapshot.loaded.names.find_by_id(&flag.node) {
            Some(node) => rows[node as usize].flag = Some(flag),
            None => rows.push(HostRow { id: &flag.node, node: None, flag: Some(flag), probability: 0.0 }),
        }
    }
    rows.sort_by(|a, b| b.flag.is_some().cmp(&a.flag.is_some()).then(b.probability.total_cmp(&a.probability)));
    rows
}

fn list_aliases(node: &Node) -> impl Iterator<Item = &str> {
    node.label.iter().chain(&node.host).chain(&node.addresses).map(String::as_str).filter(|&name| name != node.id)
}

impl HostRow<'_> {
    /// `search_text` must be in lower case.
    fn matches(&self, snapshot: &Snapshot, search_text: &str) -> bool {
        let aliases = self.node.into_iter().flat_map(|node| list_aliases(snapshot.loaded.model.node(node)));
        search_text.is_empty() || aliases.chain([self.id]).any(|name| name.to_lowercase().contains(search_text))
    }

    fn get_risk_level(&self) -> RiskLevel {
        match self.flag {
            _ if self.probability > THRESHOLD => RiskLevel::Compromised,
            Some(_) => RiskLevel::Flagged,
            None => RiskLevel::Clean,
        }
    }

    fn format_probability(&self) -> String {
        self.node.map_or("not in the model".into(), |_| format_posterior(self.probability))
    }

    fn format_flag_status(&self, snapshot: &Snapshot) -> Option<String> {
        let flag = self.flag?;
        let status = format!("Flagged since {}", timeline::format_step_end(snapshot.grid, flag.since));
        Some(if self.probability > THRESHOLD {
            status
        } else {
            format!("{status}, peak {}", format_posterior(flag.peak))
        })
    }

    fn is_unmonitored(&self, snapshot: &Snapshot) -> bool {
        self.node.is_some_and(|node| !snapshot.loaded.get_sensors(snapshot.graded).is_monitored(node))
    }
}

#[derive(Template)]
#[template(path = "ranking.html")]
struct Ranking<'a> {
    snapshot: &'a Snapshot,
    /// The title and rows of each group that is not empty.
    groups: Vec<(&'static str, Vec<&'a HostRow<'a>>)>,
    max_rows: usize,
}

#[derive(Template)]
#[template(source = "{{ json }}", ext = "html")]
struct ExampleEvent {
    json: String,
}

/// Lists the nodes that match `search`: up to `max_rows` flagged nodes, and up to `max_rows` others.
pub fn render_ranking(service: &Service, search: &str, max_rows: usize) -> HtmlFragments {
    let (snapshot, search_text) = (&*service.snapshot(), search.trim().to_lowercase());
    let rows = rank_rows(snapshot);
    let matching_rows = rows.iter().filter(|row| row.matches(snapshot, &search_text));
    let (flagged, others): (Vec<_>, _) = matching_rows.partition(|row| row.flag.is_some());
    let unflagged_title = if snapshot.flags.is_empty() { "Hosts" } else { "Other hosts" };
    let mut groups = vec![("Flagged", flagged), (unflagged_title, others)];
    groups.retain(|(_, rows)| !rows.is_empty());
    let hosts = Markup::render(&Ranking { snapshot, groups, max_rows: max_rows.clamp(1, MAX_ROWS) });
    let is_new = snapshot.step == 0 && !snapshot.is_catching_up;
    let example = ExampleEvent { json: if is_new { build_example_event(service) } else { String::new() } };
    [("hosts", hosts), ("answer", render_headline(snapshot, &rows)), ("first-event", Markup::render(&example))].into()
}

#[derive(Template)]
#[template(path = "headline.html")]
struct Headline {
    level: RiskLevel,
    flag_count: usize,
    headline: String,
    details: Vec<String>,
}

fn render_headline(snapshot: &Snapshot, rows: &[HostRow]) -> Markup {
    let [compromised_ids, flagged_ids] = [RiskLevel::Compromised, RiskLevel::Flagged]
        .map(|level| rows.iter().filter(|row| row.get_risk_level() == level).map(|row| row.id).collect::<Vec<_>>());
    let mut sentences =
        detection::describe_verdict(snapshot.grid, snapshot.step, &compromised_ids, &flagged_ids).into_iter();
    let (level, headline) = match sentences.next().filter(|_| snapshot.step > 0) {
        None if snapshot.is_catching_up => (RiskLevel::Waiting, "Working through the stored events.".into()),
        None => (RiskLevel::Waiting, "No events yet. The probabilities are the model's priors.".into()),
        Some(sentence) if !compromised_ids.is_empty() => (RiskLevel::Compromised, sentence),
        Some(sentence) => (rows.first().map_or(RiskLevel::Clean, HostRow::get_risk_level), sentence),
    };
    let node_count = snapshot.probabilities.len();
    let engine = describe_engine(snapshot.partition, node_count);
    let details = sentences.chain([format!("{}. Probabilities are {engine}.", format_count(node_count, "node"))]);
    Markup::render(&Headline { level, flag_count: snapshot.flags.len(), headline, details: details.collect() })
}

/// Builds a JSON line that is a valid event for the current model.
fn build_example_event(service: &Service) -> String {
    let model = &service.model().model;
    let mut event = json!({ "node": model.nodes.first().map(|node| &node.id) });
    match model.step {
        Some(_) => event["time"] = format_instant(service.now() / SECOND * SECOND).into(),
        None => event["step"] = 1.into(),
    }
    if model.sensors.is_empty() {
        (event["rule"], event["severity"]) = ("Test alert".into(), "low".into());
    }
    event.to_string()
}

#[derive(Template)]
#[template(path = "host_heading.html")]
struct HostHeading<'a> {
    model: &'a Model,
    row: HostRow<'a>,
    details: Vec<String>,
    approximation_notice: &'static str,
}

/// Renders the name and probability of a node, and the buttons that record verdicts on it.
pub fn render_heading(snapshot: &Snapshot, id: &str) -> Markup {
    let (node, flag) = (snapshot.loaded.names.find_by_id(id), snapshot.flags.iter().find(|flag| flag.node == id));
    if node.is_none() && flag.is_none() {
        return render_error(&node_not_found_error(id));
    }
    let row = HostRow { id, node, flag, probability: node.map_or(0.0, |node| snapshot.probabilities[node as usize]) };
    let definition = node.map(|node| snapshot.loaded.model.node(node));
    let details = [
        definition.map(|definition| format_name_list(list_aliases(definition), 6)).filter(|names| !names.is_empty()),
        definition.and_then(|definition| definition.value).map(|value| format!("Value {value}")),
        row.format_flag_status(snapshot),
        row.is_unmonitored(snapshot).then(|| "No sensor watches it, so silence is not evidence".into()),
    ];
    let details = details.into_iter().flatten().collect();
    let approximation_notice = match snapshot.partition.approximated_node_count {
        0 => "",
        count if count < snapshot.probabilities.len() => ", may be approximate",
        _ => ", approximate",
    };
    Markup::render(&HostHeading { model: &snapshot.loaded.model, row, details, approximation_notice })
}
