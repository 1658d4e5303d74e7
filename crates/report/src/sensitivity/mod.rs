//! Renders the results of `sensitivity`.

mod detection;
mod formatting;
mod static_risk;
mod summary;

use std::io;

use bagwatch_api::Result;
use bagwatch_api::results::sensitivity::SensitivityResult::{self, Detection, Static};
use bagwatch_formats::tabular::RowSink;

use crate::{Format, Page, Render, Summary};

impl Render for SensitivityResult {
    fn build_summary(&self) -> Summary {
        match self {
            Static(result) => summary::build_summary(result),
            Detection(result) => detection::build_summary(result),
        }
    }

    fn write_rows(&self, sink: &mut dyn RowSink) -> io::Result<()> {
        match self {
            Static(result) => static_risk::write_rows(result, sink),
            Detection(result) => detection::write_rows(result, sink),
        }
    }

    fn build_page(&self) -> Result<Page> {
        Ok(match self {
            Static(result) => static_risk::build_page(result),
            Detection(result) => detection::build_page(result),
        })
    }

    fn get_format_warning(&self, format: Format) -> Option<String> {
        match (self, format) {
            (Static(result), Format::Csv) => summary::describe_approximation(&result.result),
            (Detection(result), Format::Csv) => Some(detection::describe_method(result)),
            _ => None,
        }
    }
}
