//! Renders the result of `learn`, from records or from events.

use std::io;

use bagwatch_api::Result;
use bagwatch_api::results::learning::{Fit, LearnedParameter, LearningResult};
use bagwatch_engine::learning::records::Prior;
use bagwatch_engine::learning::{CREDIBILITY, Estimate};
use bagwatch_engine::units::format_count;
use bagwatch_formats::tabular::{Cell, RowSink};

use crate::Column::{Number, Text};
use crate::formatting::{format_name_list, format_number};
use crate::plot::{Axis, ChartRow, RowChart};
use crate::{Figure, Page, Render, Summary};

const MAX_CHART_ROWS: usize = 40;
/// Estimates that differ by more than this factor get a logarithmic axis.
const MAX_LINEAR_RATIO: f64 = 300.0;

impl Render for LearningResult {
    fn build_summary(&self) -> Summary {
        let (mut out, max_rows, parameter_count) = (Summary::default(), self.max_rows, self.iter_parameters().len());
        let saved = self.output.as_ref().map(|path| format!(" Wrote {}.", path.display())).unwrap_or_default();
        let (parameters, fit) = (format_count(parameter_count, "number"), describe_fit(&self.fit));
        out.add_headline(format!("Learned {parameters} from {fit}.{saved}"));
        let interval = format!("{}% interval", 100.0 * CREDIBILITY);
        let mut columns = vec![Text("number"), Number("start"), Number("learned"), Text(&interval), Number("support")];
        columns.extend(self.is_weighted().then_some(Number("unweighted")));
        let rows = select_rows(self, max_rows).into_iter().map(|(row, unweighted)| {
            let [start, estimate, low, high] = [row.start, row.estimate, row.low, row.high].map(format_number);
            let cells = [row.name.clone(), start, estimate, format!("{low} to {high}"), format!("{:.0}", row.support)];
            cells.into_iter().chain(unweighted.map(format_number)).collect()
        });
        if parameter_count > 0 {
            out.add_table("Learned numbers", &columns, rows);
            out.add_blank_line();
            out.add_footnote("Support is how many directly observed trials the data is worth for a number.");
        }
        if parameter_count > max_rows {
            out.add_footnote(format!(
                "These {max_rows} of {parameter_count} moved most; --top or --format csv lists more."
            ));
        }
        let unidentified = self.iter_parameters().filter(|row| !row.estimate.is_identified);
        let names = Vec::from_iter(unidentified.map(|row| &*row.estimate.name));
        if !names.is_empty() {
            let count = format_count(names.len(), "number");
            out.add_note(format!("The data does not identify {count}: {}.", format_name_list(names, 5)));
        }
        out
    }

    fn write_rows(&self, sink: &mut dyn RowSink) -> io::Result<()> {
        let mut header = vec!["name", "start", "estimate", "support", "low", "high", "identified"];
        header.extend(self.is_weighted().then_some("unweighted"));
        sink.write_header(&header)?;
        self.iter_parameters().try_for_each(|LearnedParameter { estimate: row, unweighted }| {
            let mut cells = vec![Cell::Text(&row.name)];
            cells.extend([row.start, row.estimate, row.support, row.low, row.high].map(Cell::Number));
            cells.push(Cell::Boolean(row.is_identified));
            cells.extend(unweighted.map(Cell::Number));
            sink.write_row(&cells)
        })
    }

    fn build_page(&self) -> Result<Page> {
        let mut page = self.build_summary().into_page("Learned model");
        if let Some(figure) = plot_estimates(self) {
            page.add_figure(figure);
        }
        Ok(page)
    }
}

/// The amount of data and the method, as the end of a sentence.
fn describe_fit(fit: &Fit) -> String {
    match fit {
        Fit::Events { learned, step_count } => {
            let method = learned.engine.map(|engine| format!("by {} smoothing", engine.name()));
            let (steps, iterations) =
                (format_count(*step_count, "step"), format_count(learned.iteration_count, "iteration"));
            format!("{steps} {}, in {iterations}", method.as_deref().unwrap_or("with their true states"))
        }
        Fit::Records { learned, settings, .. } => {
            let prior = match settings.prior {
                Prior::None if settings.eta.is_some() => "weighted maximum likelihood".into(),
                Prior::None => "maximum likelihood".into(),
                Prior::Centred(weight) => format!("a prior of weight {weight} on the model's own numbers"),
                Prior::Flat(weight) => format!("a flat prior of {weight} for each entry"),
                Prior::Bdeu(weight) => format!("a BDeu prior of weight {weight}"),
            };
            let iterations = match learned.iteration_count {
                0 => String::new(),
                count => format!(" and {} of EM", format_count(count, "iteration")),
            };
            let used_count = learned.record_count - learned.impossible.count - learned.unselected.count;
            format!("{}, with {prior}{iterations}", format_count(used_count, "record"))
        }
    }
}

/// Every estimate with its unweighted value, or else the `max_rows` that changed most.
fn select_rows(result: &LearningResult, max_rows: usize) -> Vec<(&Estimate, Option<f64>)> {
    let mut rows = Vec::from_iter(result.iter_parameters().map(|row| (row.estimate, row.unweighted)));
    if rows.len() > max_rows {
        rows.sort_by(|(a, _), (b, _)| (b.estimate - b.start).abs().total_cmp(&(a.estimate - a.start).abs()));
        rows.truncate(max_rows);
    }
    rows
}

fn plot_estimates(result: &LearningResult) -> Option<Figure> {
    let rows = select_rows(result, result.max_rows.min(MAX_CHART_ROWS));
    let estimate_count = result.iter_parameters().len();
    if rows.is_empty() {
        return None;
    }
    let values = rows.iter().flat_map(|(row, _)| [row.start, row.estimate]);
    let (min_value, max_value) = (values.clone().fold(1.0, f64::min), values.fold(0.0, f64::max));
    let has_rates = rows.iter().any(|(row, _)| row.name.ends_with("per day"));
    let axis = Axis::new(if has_rates { "Probability, or rate per day where so named" } else { "Probability" });
    let upper_bound = rows.iter().map(|(row, _)| row.high).fold(max_value, f64::max);
    // A lower bound near 0 would dominate a logarithmic axis, so the axis ignores the lower bounds.
    let axis_min = min_value / 100.0;
    let is_log = min_value > 1e-12 && upper_bound > MAX_LINEAR_RATIO * min_value;
    let axis = if is_log { axis.with_log_scale().with_range(axis_min, 1.5 * upper_bound) } else { axis };
    let learned = format!("Learned, with its {}% interval", 100.0 * CREDIBILITY);
    let names = ["Start", &learned].into_iter().chain(result.is_weighted().then_some("Unweighted"));
    let chart = RowChart::new(axis, "Number").with_legend(names).with_rows(rows.iter().map(|(row, unweighted)| {
        let intervals = [[row.start; 3], [row.low, row.estimate, row.high]];
        let name = if row.is_identified { row.name.clone() } else { format!("{} (?)", row.name) };
        ChartRow::intervals(name, intervals.into_iter().chain(unweighted.map(|value| [value; 3])))
    }));
    let sentences = [
        Some("A start outside its interval is one that the data speaks against.".into()),
        (rows.len() < estimate_count).then(|| format!("These {} of {estimate_count} moved most.", rows.len())),
        rows.iter().any(|(row, _)| !row.is_identified).then(|| "(?) marks what the data does not identify.".into()),
        (is_log && rows.iter().any(|(row, _)| row.low < axis_min))
            .then(|| "A line that meets the left edge goes on past it.".into()),
    ];
    let caption: Vec<String> = sentences.into_iter().flatten().collect();
    Some(chart.render_figure("Estimates beside their starts", &caption.join(" ")))
}
