//! Renders the result of `evaluate`.

mod charts;
mod page;
mod rows;
mod summary;

use std::io;

use bagwatch_api::Result;
use bagwatch_api::results::evaluation::EvaluationResult;
use bagwatch_formats::tabular::RowSink;

use crate::{Page, Render, Summary};

impl Render for EvaluationResult {
    fn build_summary(&self) -> Summary {
        let mut out = Summary::default();
        match &self.paper_figures {
            Some(figures) => summary::write_paper_figures(&self.model, figures, &self.studies, &mut out),
            None => summary::write_study(&self.model, &self.studies[0], &mut out),
        }
        summary::write_footer(&self.model, &self.studies, &mut out);
        out
    }

    fn write_rows(&self, sink: &mut dyn RowSink) -> io::Result<()> {
        rows::write_rows(&self.model, &self.studies, sink)
    }

    fn build_page(&self) -> Result<Page> {
        let mut page = self.build_summary().into_page("Evaluation");
        for (index, study) in self.studies.iter().enumerate() {
            match &self.paper_figures {
                Some(figures) => page::add_paper_figure(&mut page, &self.model, &figures[index], study),
                None => page::add_study(&mut page, &self.model, study),
            }
        }
        Ok(page)
    }
}
