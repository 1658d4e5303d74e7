//! Renders the result of `advise`.

mod summary;

use std::io;

use bagwatch_api::Result;
use bagwatch_api::results::advice::{Action, AdviceResult};
use bagwatch_formats::tabular::{Cell, RowSink};

pub use self::summary::{describe_inspections, describe_reimaging};
use crate::plot::{Axis, ChartRow, RowChart};
use crate::{Page, Render, Summary};

const MAX_CHART_ROWS: usize = 30;

impl Render for AdviceResult {
    fn build_summary(&self) -> Summary {
        summary::build_summary(self)
    }

    fn write_rows(&self, sink: &mut dyn RowSink) -> io::Result<()> {
        sink.write_header(&["action", "rank", "target", "gain", "standard_error", "method"])?;
        for (kind, actions) in ["reimage", "inspect", "patch"].into_iter().zip(self.list_actions()) {
            for (action, rank) in actions.iter().flatten().zip(1..) {
                let [kind, target, method] = [kind, action.get_target_name(), action.method].map(Cell::Text);
                let error = Cell::from_optional(action.standard_error);
                sink.write_row(&[kind, Cell::Count(rank), target, Cell::Number(action.gain), error, method])?;
            }
        }
        Ok(())
    }

    fn build_page(&self) -> Result<Page> {
        let mut page = self.build_summary().into_page("Advice");
        let (next_step, [reimage, inspect, patch]) = (self.advice.next_step.as_ref(), self.list_actions());
        if let Some((next, actions)) = next_step.zip(reimage) {
            let horizon = summary::format_horizon(&self.model, next);
            let axis = format!("Fall in the mean expected loss over {horizon}, in units of node value");
            add_gain_chart(&mut page, "Gains from reimaging", "Host", &axis, &actions);
            page.add_setting("Horizon", horizon);
        }
        if let Some((next, actions)) = next_step.zip(inspect) {
            let axis = "Fall in the expected number of wrong calls";
            add_gain_chart(&mut page, "Gains from inspecting", "Node", axis, &actions);
            page.add_setting("Inspecting sensor", &next.sensor);
        }
        let axis = "Fall in the static expected loss, in units of node value";
        add_gain_chart(&mut page, "Gains from patching", "Exploit", axis, &patch.unwrap_or_default());
        Ok(page)
    }
}

/// Adds no chart if every gain is 0.
fn add_gain_chart(page: &mut Page, title: &str, row_heading: &str, axis: &str, actions: &[Action]) {
    if actions.iter().all(|action| action.gain == 0.0) {
        return;
    }
    let mut caption = String::from("In the order advised.");
    if actions.len() > MAX_CHART_ROWS {
        caption += &format!(" These are the first {MAX_CHART_ROWS} of {}.", actions.len());
    }
    let rows = actions.iter().take(MAX_CHART_ROWS).map(|action| ChartRow::bar(action.get_target_name(), action.gain));
    page.add_figure(RowChart::new(Axis::new(axis), row_heading).with_rows(rows).render_figure(title, &caption));
}
