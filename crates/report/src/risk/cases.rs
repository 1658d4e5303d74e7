//! Renders the result of `risk --cases`.

use std::io::{self, Write};

use bagwatch_api::Result;
use bagwatch_api::results::risk::{CaseResult, RiskCasesResult, serialize_cases};
use bagwatch_engine::model::{Model, NodeIndex};
use bagwatch_engine::risk::Observation;
use bagwatch_engine::units::format_count;
use bagwatch_formats::tabular::{Cell, RowSink};

use super::certainty::CertaintyChecker;
use super::summary::{format_evidence_probability, format_state_probability, get_displayed_states, iter_state_names};
use crate::render::{Format, Render, WriteJson, write_csv};
use crate::{Column, Page, Summary, text};

/// How many states a case's row lists if no node is selected.
const STATES_PER_CASE: usize = 3;
const LEADING_COLUMNS: [&str; 7] =
    ["line", "name", "engine", "evidence_probability", "expected_loss", "largest_standard_error", "error"];

type Cases<'a> = &'a mut dyn Iterator<Item = CaseResult>;

impl Render for RiskCasesResult {
    fn build_summary(&self) -> Summary {
        build_summary(&self.model, &mut self.cases.iter().cloned(), &self.selected_nodes)
    }

    fn write_rows(&self, sink: &mut dyn RowSink) -> io::Result<()> {
        write_rows(&self.model, &mut self.cases.iter().cloned(), sink)
    }

    fn build_page(&self) -> Result<Page> {
        Ok(self.build_summary().into_page("Risk by case"))
    }
}

/// Writes the same output as [`RiskCasesResult`]. JSON and CSV hold only one case in memory at a time.
pub fn write_cases(
    model: &Model,
    cases: Cases,
    nodes: &[NodeIndex],
    format: Format,
    out: &mut dyn Write,
) -> io::Result<()> {
    match format {
        Format::Table => text::write_summary(out, &build_summary(model, cases, nodes)),
        Format::Json => serialize_cases(model, cases).write_json(out),
        Format::Csv => write_csv(out, |sink| write_rows(model, cases, sink)),
    }
}

/// One row per case, with a `NODE=STATE` column for each state.
fn write_rows(model: &Model, cases: Cases, sink: &mut dyn RowSink) -> io::Result<()> {
    let states = Vec::from_iter(iter_state_names(model).map(|(node, state)| format!("{node}={state}")));
    sink.write_header(&Vec::from_iter(LEADING_COLUMNS.into_iter().chain(states.iter().map(String::as_str))))?;
    for CaseResult { line, name, result } in cases {
        let error = result.as_ref().err().map(ToString::to_string).unwrap_or_default();
        let mut row = vec![Cell::Count(line.into()), Cell::Text(name.as_deref().unwrap_or_default())];
        if let Ok(posterior) = &result {
            let max_error =
                posterior.as_sampled().map(|sampled| sampled.standard_errors.iter().copied().fold(0.0, f64::max));
            row.extend([Cell::Text(posterior.engine_name()), Cell::Number(posterior.log_evidence().exp())]);
            row.extend([posterior.compute_expected_loss(model), max_error, None].map(Cell::from_optional));
            row.extend(posterior.marginals().iter().copied().map(Cell::Number));
        } else {
            row.resize(LEADING_COLUMNS.len() + states.len(), Cell::EMPTY);
            row[LEADING_COLUMNS.len() - 1] = Cell::Text(&error);
        }
        sink.write_row(&row)?;
    }
    Ok(())
}

fn build_summary(model: &Model, cases: Cases, selected_nodes: &[NodeIndex]) -> Summary {
    let certainty = CertaintyChecker::new(model);
    let iter_states =
        |node| get_displayed_states(model, node).map(move |state| Observation { node, state: state as u32 });
    let all_states = Vec::from_iter((0..model.nodes.len() as NodeIndex).flat_map(iter_states));
    let selected_states = Vec::from_iter(selected_nodes.iter().copied().flat_map(iter_states));
    let headings = Vec::from_iter(selected_states.iter().map(|state| state.describe(model)));
    let mut columns = vec![Column::Text("Case"), Column::Number("Evidence")];
    columns.extend(headings.iter().map(|heading| Column::Number(heading)));
    columns.push(Column::Text(if selected_states.is_empty() { "Most likely, of what is not certain" } else { "" }));
    let build_row = |CaseResult { line, name, result }| {
        let mut cells = vec![name.unwrap_or(format!("line {line}"))];
        let Ok(posterior) = result else {
            cells.resize(columns.len() - 1, String::new());
            cells.extend(result.err().map(|error| error.to_string()));
            return cells;
        };
        let format_state = |state| format_state_probability(&certainty, &posterior, state);
        cells.push(format_evidence_probability(&posterior));
        cells.extend(selected_states.iter().copied().map(format_state));
        if selected_states.is_empty() {
            let get_probability = |state| posterior.marginals()[certainty.get_marginal_index(state)];
            let mut uncertain = all_states.clone();
            uncertain.retain(|&state| get_probability(state) > 0.0 && !certainty.is_certain(&posterior, state));
            uncertain.sort_by(|&a, &b| get_probability(b).total_cmp(&get_probability(a)));
            let describe = |&state: &Observation| format!("{} {}", state.describe(model), format_state(state));
            cells.push(Vec::from_iter(uncertain.iter().take(STATES_PER_CASE).map(describe)).join(", "));
        }
        cells
    };
    let rows = Vec::from_iter(cases.map(build_row));
    let (mut out, cases) = (Summary::default(), format_count(rows.len(), "case"));
    out.add_headline(format!("{cases}, each with the probability of its evidence. JSON and CSV have every node."));
    out.add_table("Cases", &columns, rows);
    out
}
