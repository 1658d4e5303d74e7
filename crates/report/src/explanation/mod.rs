//! Renders the result of `explain`.

mod figures;
mod origin;

use std::io;

use bagwatch_api::Result;
use bagwatch_api::results::explanation::ExplanationResult;
use bagwatch_engine::detection::{Run, THRESHOLD, Timeline};
use bagwatch_engine::explanation::{CompromiseOrigin, Explanation, Hop, Influence, InfluenceKind, RuleCount};
use bagwatch_engine::model::Model;
use bagwatch_formats::tabular::{Cell, RowSink};
use bagwatch_ingest::text::times::format_instant;

use self::origin::format_origin_share;
use crate::Column::{self, Number, Text};
use crate::formatting::{describe_engine, format_name_list, format_number, format_posterior};
use crate::page::APPROXIMATION_NOTICE;
use crate::timeline::{TimeScale, format_step_end, format_step_range};
use crate::{Figure, Page, Render, Summary, Table};

const ROUTE_COLUMNS: [Column; 3] = [Text("Route"), Text("Broken into (90% range)"), Text("How")];
const INFLUENCE_COLUMNS: [Column; 5] =
    [Number("Odds times"), Number("Without it"), Text("Node"), Text("When"), Text("Evidence")];

impl Render for ExplanationResult {
    fn build_summary(&self) -> Summary {
        ExplanationView::new(&self.model, &self.timeline, &self.run, &self.explanation).build_summary(self.max_rows)
    }

    /// One row of smoothed probabilities per step.
    fn write_rows(&self, sink: &mut dyn RowSink) -> io::Result<()> {
        sink.write_header(&["step", "time", "compromised", "broken_into"])?;
        (1..).zip(&self.explanation.smoothed).try_for_each(|(step, probabilities)| {
            let time = self.run.grid.step_end_time(step).map(format_instant).unwrap_or_default();
            let [compromised, transition] = probabilities.map(Cell::Number);
            sink.write_row(&[Cell::Count(step), Cell::Text(&time), compromised, transition])
        })
    }

    fn build_page(&self) -> Result<Page> {
        Ok(ExplanationView::new(&self.model, &self.timeline, &self.run, &self.explanation).build_page(self.max_rows))
    }
}

/// Formats an explanation, for the terminal, a page or the dashboard.
pub struct ExplanationView<'a> {
    model: &'a Model,
    timeline: &'a Timeline,
    scale: TimeScale,
    /// The log ends before the present.
    is_past: bool,
    explanation: &'a Explanation,
}

impl<'a> ExplanationView<'a> {
    /// `explanation` must be of `run`, which belongs to `timeline`.
    pub fn new(model: &'a Model, timeline: &'a Timeline, run: &Run, explanation: &'a Explanation) -> Self {
        Self { model, timeline, scale: run.grid.into(), is_past: false, explanation }
    }

    /// For a window of a longer log, which starts after `step_offset` steps and ends before the present if `is_past`.
    pub fn with_window(self, step_offset: u64, is_past: bool) -> Self {
        Self { scale: TimeScale { step_offset, ..self.scale }, is_past, ..self }
    }

    /// Lists the `max_rows` strongest pieces of evidence.
    pub fn build_summary(&self, max_rows: usize) -> Summary {
        let (Explanation { route, influences, .. }, mut out) = (self.explanation, Summary::default());
        self.describe_verdict().into_iter().for_each(|sentence| out.add_headline(sentence));
        self.describe_alerts().into_iter().for_each(|sentence| out.add_caption(sentence));
        if !route.is_empty() {
            out.add_table("Hops", &ROUTE_COLUMNS, self.build_hop_rows());
        }
        if !influences.is_empty() {
            out.add_blank_line();
            out.add_caption(format!("{}:", self.format_influence_heading()));
            let rows = influences.iter().take(max_rows).map(|influence| self.build_influence_row(influence));
            out.add_table("Evidence", &INFLUENCE_COLUMNS, rows);
        }
        out.add_blank_line();
        out.add_note(format!("Engine: {}", self.describe_engine()));
        out
    }

    /// The route, the smoothed probabilities and the `max_rows` strongest pieces of evidence.
    pub fn build_figures(&self, max_rows: usize) -> impl Iterator<Item = Figure> {
        let Self { model, explanation, scale, .. } = *self;
        let strongest = &explanation.influences[..max_rows.min(explanation.influences.len())];
        let plots = [
            figures::draw_route(model, scale, explanation),
            Some(figures::plot_smoothed(scale, explanation)),
            figures::plot_compromise_detail(scale, explanation),
            figures::plot_influences(model, scale, strongest),
        ];
        plots.into_iter().flatten()
    }

    fn build_page(&self, max_rows: usize) -> Page {
        let Self { model, explanation, .. } = *self;
        let title = format!("The evidence on {}", model.node(explanation.node).id);
        let mut page = Page::new(title, self.describe_verdict().join(" "));
        if explanation.partition.approximated_node_count > 0 {
            page.add_note(APPROXIMATION_NOTICE);
        }
        for figure in self.build_figures(max_rows) {
            page.add_figure(figure);
        }
        if !explanation.route.is_empty() {
            let caption = self.describe_alerts().unwrap_or_default();
            page.add_table(Table::new("Hops", &ROUTE_COLUMNS, self.build_hop_rows()).with_caption(caption));
        }
        if !explanation.influences.is_empty() {
            let rows = explanation.influences.iter().map(|influence| self.build_influence_row(influence));
            page.add_table(Table::new(&self.format_influence_heading(), &INFLUENCE_COLUMNS, rows));
        }
        page.add_setting("Engine", self.describe_engine());
        page
    }

    fn was_likely_compromised(&self) -> bool {
        self.explanation.smoothed[self.explanation.step as usize - 1][0] > THRESHOLD
    }

    fn describe_verdict(&self) -> Vec<String> {
        let Explanation { node, current_probability: now, route, .. } = self.explanation;
        let verdict = match (*now > THRESHOLD, self.is_past) {
            (true, false) => "is probably compromised",
            (true, true) => "was probably compromised",
            (false, false) if self.was_likely_compromised() => "was probably compromised, but is probably clean now",
            (false, true) if self.was_likely_compromised() => "had probably been compromised, but was probably clean",
            (false, false) => "is probably clean",
            (false, true) => "was probably clean",
        };
        let end = self.explanation.smoothed.len() as u64;
        let time = if self.is_past { format!(" at {}", format_step_end(self.scale, end)) } else { String::new() };
        let mut sentences =
            vec![format!("{} {verdict}{time} ({}).", self.model.node(*node).id, format_posterior(*now))];
        if let Some(hop) = route.last() {
            let prefix = if self.was_likely_compromised() { "It" } else { "If it is compromised, it" };
            let timing = match hop.entry_interval.map(|interval| interval.most_likely) {
                Some(step) => format!("was most likely broken into at {}", format_step_range(self.scale, step..=step)),
                None => format!("was so {}", self.scale.describe_start()),
            };
            sentences.push(format!("{prefix} {timing}."));
        }
        sentences
    }

    fn describe_alerts(&self) -> Option<String> {
        let rules = &self.explanation.rule_counts;
        (self.was_likely_compromised() && !rules.is_empty())
            .then(|| format!("Alerts around then: {}.", self.format_rules(rules, 12)))
    }

    fn build_hop_rows(&self) -> Vec<Vec<String>> {
        self.explanation.route.iter().map(|hop| self.build_hop_row(hop)).collect()
    }

    fn format_influence_heading(&self) -> String {
        let timing = format_step_end(self.scale, self.explanation.step);
        format!("What moved it most, to {} at {timing}", format_posterior(self.explanation.filtered_probability))
    }

    fn describe_engine(&self) -> String {
        let zone = if self.scale.is_numbered() { "" } else { " Times are in UTC." };
        format!("{}.{zone}", describe_engine(self.explanation.partition, self.model.nodes.len()))
    }

    fn format_rules(&self, rules: &[RuleCount], max_count: usize) -> String {
        let describe = |count: &RuleCount| {
            let name = count.rule.map_or("alert", |rule| &self.timeline.log.rules[rule as usize]);
            if count.alert_count > 1 { format!("{name} x{}", count.alert_count) } else { name.to_owned() }
        };
        format_name_list(rules.iter().map(describe), max_count)
    }

    fn build_hop_row(&self, hop: &Hop) -> Vec<String> {
        let describe = |&(origin, probability): &(CompromiseOrigin, f64)| {
            let description = match origin {
                CompromiseOrigin::InitialState => format!("compromised {}", self.scale.describe_start()),
                CompromiseOrigin::External => "from outside".into(),
                CompromiseOrigin::Node { node, edge } => {
                    let edge = &self.model.edges[edge as usize];
                    let exploit = edge.source.as_ref().or(edge.id.as_ref()).map(|name| format!(" ({name})"));
                    format!("from {}{}", self.model.node(node).id, exploit.unwrap_or_default())
                }
            };
            format!("{} {description}", format_origin_share(self.model, self.scale, hop.node, probability))
        };
        let likely_count = 1 + hop.origins.iter().skip(1).take(2).take_while(|&&(_, share)| share >= 0.05).count();
        let origins = Vec::from_iter(hop.origins.iter().take(likely_count).map(describe)).join("; ");
        let timing = hop.entry_interval.map(|range| format_step_range(self.scale, range.earliest..=range.latest));
        vec![self.model.node(hop.node).id.clone(), timing.unwrap_or_default(), origins]
    }

    fn build_influence_row(&self, influence: &Influence) -> Vec<String> {
        let description = match influence.kind {
            InfluenceKind::Alerts => self.format_rules(&influence.rule_counts, 3),
            InfluenceKind::Confirmed => "confirmed".into(),
            InfluenceKind::Clear => "found clear".into(),
            InfluenceKind::Quiet => "silence, or only routine alerts".into(),
            InfluenceKind::Reimage => "reimaged".into(),
        };
        let id = self.model.node(influence.node).id.clone();
        let timing = format_step_range(self.scale, influence.steps.clone());
        let odds = influence.log_odds_change.exp();
        let odds = if odds < 1e4 { format_number(odds) } else { format!("{odds:.0e}") };
        vec![odds, format_posterior(influence.ablated_probability), id, timing, description]
    }
}
