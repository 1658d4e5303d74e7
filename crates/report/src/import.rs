//! Renders the result of `import`.

use std::io;

use bagwatch_api::results::import::ImportResult;
use bagwatch_engine::units::format_count;
use bagwatch_formats::tabular::{Cell, RowSink};

use crate::{Column, Render, Summary};

impl Render for ImportResult {
    fn build_summary(&self) -> Summary {
        let mut out = Summary::default();
        let action = self.output.as_ref().map_or("Imported a model".into(), |path| format!("Wrote {}", path.display()));
        let (nodes, edges) =
            (format_count(self.model.nodes.len(), "node"), format_count(self.model.edges.len(), "edge"));
        out.add_headline(format!("{action} with {nodes} and {edges}."));
        let rows = self.counts.iter().map(|(name, count)| vec![name.replace('_', " "), count.to_string()]);
        out.add_table("Sources", &[Column::Text("Read"), Column::Number("Count")], rows);
        out
    }

    fn write_rows(&self, sink: &mut dyn RowSink) -> io::Result<()> {
        sink.write_header(&["read", "count"])?;
        self.counts.iter().try_for_each(|&(name, count)| sink.write_row(&[Cell::Text(name), Cell::Count(count as u64)]))
    }
}
