//! Renders the results of `risk`.

mod cases;
mod certainty;
mod figures;
mod summary;

use std::io;

use bagwatch_api::Result;
use bagwatch_api::results::risk::RiskResult;
use bagwatch_engine::risk::{Risk, find_most_probable_routes};
use bagwatch_formats::tabular::{Cell, RowSink};
pub use cases::write_cases;
use figures::RiskView;

use crate::table::describe_omitted_rows;
use crate::{Format, MAX_ROWS, Page, Render, Summary, Table};

const MAX_ROUTES: usize = 5;

impl Render for RiskResult {
    fn build_summary(&self) -> Summary {
        summary::build_summary(self)
    }

    /// One row per state. A standard error is empty where inference is exact.
    fn write_rows(&self, sink: &mut dyn RowSink) -> io::Result<()> {
        sink.write_header(&["node", "state", "probability", "standard_error", "prior", "prior_standard_error"])?;
        let Risk { posterior, prior } = &self.risk;
        summary::iter_state_names(&self.model).enumerate().try_for_each(|(index, (node, state))| {
            let [posterior, prior] = [posterior, prior.as_ref().unwrap_or(posterior)].map(|distribution| {
                let error = distribution.as_sampled().map(|sampled| sampled.standard_errors[index]);
                [Cell::Number(distribution.marginals()[index]), Cell::from_optional(error)]
            });
            sink.write_row([[Cell::Text(node), Cell::Text(state)], posterior, prior].as_flattened())
        })
    }

    fn build_page(&self) -> Result<Page> {
        Ok(build_page(self))
    }

    fn get_format_warning(&self, format: Format) -> Option<String> {
        summary::describe_approximation(&self.risk).filter(|_| format != Format::Table)
    }
}

fn build_page(RiskResult { model, evidence, risk, selected_nodes, .. }: &RiskResult) -> Page {
    let view = RiskView::new(model, evidence, risk);
    let target = *selected_nodes.first().unwrap_or(&view.ranked[0]);
    let (state, node) = (view.estimates[target as usize].state, model.node(target));
    let [prior, posterior] = view.format_percentages(state);
    let prefix = match evidence[..] {
        [] => "With nothing seen".into(),
        _ => format!("Given {}", summary::format_observations(model, evidence)),
    };
    let prior_text = if evidence.is_empty() { String::new() } else { format!(", against {prior} before") };
    let headline = format!(
        "{prefix}, {} is {} with probability {posterior}{prior_text}. {}",
        node.id,
        node.state_name(state.state as usize),
        summary::describe_expected_loss(model, risk).unwrap_or_default()
    );
    let mut page = Page::new("Risk", headline.trim_end());
    if let Some(sentence) = summary::describe_approximation(risk) {
        page.add_note(sentence);
    }
    let routes = node.table.is_none().then(|| find_most_probable_routes(model, evidence, target, MAX_ROUTES));
    page.add_figure(view.draw_graph(selected_nodes, routes.as_ref().and_then(|search| search.routes.first())));
    page.add_figure(view.plot_probabilities());
    if let Some(route_search) = &routes {
        page.add_table(view.build_route_table(target, route_search));
    }
    let listed_nodes = &view.ranked[..model.nodes.len().min(MAX_ROWS)];
    let (columns, rows) = summary::build_node_table(model, risk, listed_nodes, summary::RowLabeling::EveryRow);
    let units = if evidence.is_empty() { "" } else { "Changes are in percentage points. " };
    let caption = format!("{units}{}", describe_omitted_rows(model.nodes.len() - listed_nodes.len()));
    page.add_table(Table::new("Nodes", &columns, rows).with_caption(caption));
    if !evidence.is_empty() {
        page.add_setting("Probability of the evidence", summary::format_evidence_probability(&risk.posterior));
    }
    page.add_setting("Engine", risk.posterior.engine_name());
    page
}
