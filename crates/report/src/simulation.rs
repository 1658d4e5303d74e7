//! Renders the result of `simulate`.

use std::io;

use bagwatch_api::results::simulation::SimulationResult;
use bagwatch_engine::units::format_count;
use bagwatch_formats::tabular::Cell::{Count, Number};
use bagwatch_formats::tabular::RowSink;

use crate::formatting::format_percent;
use crate::{Render, Summary};

impl Render for SimulationResult {
    fn build_summary(&self) -> Summary {
        let (mut out, rate) = (Summary::default(), format_percent(self.compromised_rate));
        let (runs, steps) = (format_count(self.runs, "run"), format_count(self.steps, "step"));
        out.add_headline(format!("Simulated {runs} of {steps}; on average {rate} of nodes were compromised."));
        if let (Some(model), Some([log, truth])) = (&self.model_path, &self.output_paths) {
            let [model, log, truth] = [model, log, truth].map(|path| path.display());
            let events = format_count(self.events, "event");
            out.add_note(format!("Wrote {events} to {log}, and the truth to {truth}. To score it:"));
            out.add_note(format!("  bagwatch evaluate {model} {log} --truth {truth} --steps {}", self.steps));
        }
        out
    }

    fn write_rows(&self, sink: &mut dyn RowSink) -> io::Result<()> {
        sink.write_header(&["runs", "steps", "events", "compromised_rate"])?;
        sink.write_row(&[Count(self.runs.into()), Count(self.steps), Count(self.events), Number(self.compromised_rate)])
    }
}
