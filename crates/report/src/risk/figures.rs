//! The figures and the route table of a static risk result.

use std::collections::HashSet;

use bagwatch_engine::model::{Model, NodeIndex};
use bagwatch_engine::risk::{Observation, Posterior, Risk, Route, RouteSearchResult};
use bagwatch_engine::units::format_count;

use super::certainty::CertaintyChecker;
use crate::formatting::format_percent;
use crate::graph::{GraphView, NodeAnnotation, Subgraph, rank_by_score};
use crate::markup::truncate_middle;
use crate::plot::{Axis, ChartRow, RowChart};
use crate::{Column, Figure, Table};

const MAX_ROWS: usize = 20;

/// The state that represents a node: `compromised`, or for a table node the state that the evidence
/// raised most, or else its first.
#[derive(Clone, Copy)]
pub struct NodeEstimate {
    pub state: Observation,
    pub prior: f64,
    pub posterior: f64,
}

pub struct RiskView<'a> {
    model: &'a Model,
    evidence: &'a [Observation],
    /// The prior and the posterior.
    distributions: [&'a Posterior; 2],
    certainty: CertaintyChecker<'a>,
    /// Indexed by node.
    pub estimates: Vec<NodeEstimate>,
    /// Sorted by expected loss, or by change in probability if there are table nodes. Observed nodes come last.
    pub ranked: Vec<NodeIndex>,
    is_ranked_by_change: bool,
}

impl<'a> RiskView<'a> {
    pub fn new(model: &'a Model, evidence: &'a [Observation], risk: &'a Risk) -> Self {
        let distributions = [risk.prior.as_ref().unwrap_or(&risk.posterior), &risk.posterior];
        let [before, after] = distributions.map(Posterior::marginals);
        let estimate_node = |(node, start): (NodeIndex, usize)| {
            let estimate_state = |state: usize| NodeEstimate {
                state: Observation { node, state: state as u32 },
                prior: before[start + state],
                posterior: after[start + state],
            };
            let increase = |estimate: &NodeEstimate| estimate.posterior - estimate.prior;
            let higher = |best: NodeEstimate, next: NodeEstimate| {
                if increase(&next) > increase(&best) + 1e-9 { next } else { best }
            };
            model.node(node).table.as_ref().map_or_else(
                || estimate_state(1),
                |table| (1..table.states.len()).map(estimate_state).fold(estimate_state(0), higher),
            )
        };
        let estimates: Vec<_> =
            (0..model.nodes.len() as NodeIndex).zip(model.compute_state_offsets()).map(estimate_node).collect();
        let is_ranked_by_change = !evidence.is_empty() && model.has_tables();
        let score = |estimate: &NodeEstimate| match is_ranked_by_change {
            true => (estimate.posterior - estimate.prior).abs(),
            false => estimate.posterior * model.node(estimate.state.node).loss(),
        };
        let mut scores: Vec<_> = estimates.iter().map(score).collect();
        evidence.iter().for_each(|observed| scores[observed.node as usize] = -1.0);
        let (certainty, ranked) = (CertaintyChecker::new(model), rank_by_score(&scores));
        Self { model, evidence, distributions, certainty, estimates, ranked, is_ranked_by_change }
    }

    /// Formats the prior and the posterior of `state`.
    pub fn format_percentages(&self, state: Observation) -> [String; 2] {
        self.distributions.map(|distribution| self.certainty.format_probability(distribution, state))
    }

    fn describe_ranking(&self) -> &'static str {
        match self.model.nodes.iter().any(|node| node.value.is_some()) {
            _ if self.is_ranked_by_change => "that the evidence moves most",
            true => "with the largest expected loss",
            false => "with the highest probability",
        }
    }

    pub fn draw_graph(&self, selected_nodes: &[NodeIndex], route: Option<&Route>) -> Figure {
        let attempts = || route.iter().flat_map(|route| route.attempts.iter().rev());
        let arrows: Vec<_> = attempts().filter_map(|attempt| Some((attempt.from?.0, attempt.to))).collect();
        let on_route = arrows.iter().flat_map(|&(from, to)| [to, from]);
        let observed = self.evidence.iter().take(6).map(|observed| observed.node);
        let mut visited = HashSet::new();
        let ranked = selected_nodes.iter().copied().chain(on_route).chain(observed).chain(self.ranked.iter().copied());
        let ranked: Vec<_> = ranked.filter(|&node| visited.insert(node)).collect();
        let ranking_description =
            format!("that were asked about, are on the route or were seen, then those {}", self.describe_ranking());
        let subgraph = Subgraph::from_ranking(self.model, &ranked, &ranking_description, &arrows);
        let annotations = subgraph.nodes.iter().map(|&node| vec![self.build_annotation(node)]).collect();
        let value_caption = match self.evidence {
            [] => "Each node shows its probability.",
            _ => "Each node shows its prior, then its posterior, which sets its colour.",
        };
        let states = match self.model.has_tables() {
            true if self.is_ranked_by_change => "A node with states shows the one that the evidence raised most.",
            true => "A node with states shows its first.",
            false => "Arrows are exploits, and the figures are for being compromised.",
        };
        let caption = format!("{value_caption} {states}");
        GraphView { model: self.model, subgraph, annotations, frame_labels: Vec::new() }
            .render_figure("Graph", &caption)
    }

    fn build_annotation(&self, node: NodeIndex) -> NodeAnnotation {
        let (NodeEstimate { state, posterior, .. }, definition) =
            (self.estimates[node as usize], self.model.node(node));
        let [before, after] = self.format_percentages(state);
        let name = truncate_middle(definition.state_name(state.state as usize), 12);
        let prefix = if definition.table.is_some() { format!("{name}: ") } else { String::new() };
        let text = match self.evidence.iter().find(|observed| observed.node == node) {
            Some(observed) => {
                format!("seen {}", truncate_middle(definition.state_name(observed.state as usize), 16))
            }
            None if self.evidence.is_empty() => format!("{prefix}{after}"),
            None => format!("{prefix}{before} → {after}"),
        };
        NodeAnnotation { text, probability: Some(posterior) }
    }

    pub fn plot_probabilities(&self) -> Figure {
        let row = |&node: &NodeIndex| {
            let (NodeEstimate { state, prior, posterior }, definition) =
                (self.estimates[node as usize], self.model.node(node));
            let name = if definition.table.is_some() { state.describe(self.model) } else { definition.id.clone() };
            if self.evidence.is_empty() {
                ChartRow::bar(name, posterior)
            } else {
                ChartRow::interval(name, prior, posterior, posterior)
            }
        };
        let displayed = &self.ranked[..self.ranked.len().min(MAX_ROWS)];
        let (title, key) = match self.evidence {
            [] => ("Probability by node", ""),
            _ => (
                "Prior and posterior",
                " Each line runs from the prior to the dot at the posterior. Nodes that were seen come last.",
            ),
        };
        let node_count = format_count(displayed.len(), "node");
        let caption = format!("The {node_count} {}, of {}.{key}", self.describe_ranking(), self.ranked.len());
        let estimates = displayed.iter().map(|&node| self.estimates[node as usize]);
        let highest = estimates.fold(0.0, |highest, estimate| estimate.prior.max(estimate.posterior).max(highest));
        let axis = Axis::new("Probability").with_percent_labels().with_range(0.0, (1.25 * highest).clamp(1e-6, 1.0));
        RowChart::new(axis, "Node").with_rows(displayed.iter().map(row)).render_figure(title, &caption)
    }

    pub fn build_route_table(&self, target: NodeIndex, route_search: &RouteSearchResult) -> Table {
        let mut caption = String::from(match route_search.routes[..] {
            [] if route_search.is_proven => "No route leads there.",
            [] => "The graph is too large to search for routes.",
            _ => "A route's probability is that all its attempts work. Routes overlap, so these do not add up.",
        });
        if !self.evidence.is_empty() {
            caption += " Routes may start at a node seen compromised, and avoid those seen clean; \
                        their probabilities are not otherwise updated by what was seen.";
        }
        if !route_search.is_proven && !route_search.routes.is_empty() {
            caption += " The search is approximate here, so a likelier route may be missing.";
        }
        // The product along a long route can underflow.
        let format_probability = |route: &Route| format_percent(route.probability.max(f64::MIN_POSITIVE));
        let rows = route_search.routes.iter().map(|route| vec![format_probability(route), self.format_route(route)]);
        let title = format!("Likeliest routes to {}", self.model.node(target).id);
        Table::new(&title, &[Column::Number("Probability"), Column::Text("Route")], rows).with_caption(caption)
    }

    /// Formats a route, such as `outside → a → b; outside → c; b + c → d`.
    fn format_route(&self, route: &Route) -> String {
        let (mut chains, mut reached) = (Vec::<String>::new(), None);
        for attempts in route.attempts.chunk_by(|a, b| a.to == b.to) {
            let id = |node| self.model.node(node).id.as_str();
            let sources: Vec<_> =
                attempts.iter().map(|attempt| attempt.from.map_or("outside", |(from, _)| id(from))).collect();
            let to = id(attempts[0].to);
            match chains.last_mut() {
                Some(chain) if attempts.len() == 1 && attempts[0].from.map(|from| from.0) == reached => {
                    *chain += &format!(" → {to}")
                }
                _ => chains.push(format!("{} → {to}", sources.join(" + "))),
            }
            reached = Some(attempts[0].to);
        }
        chains.join("; ")
    }
}
