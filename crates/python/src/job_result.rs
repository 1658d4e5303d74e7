//! The result class, which renders a result and exposes its large arrays.

use std::any::Any;
use std::path::PathBuf;

use bagwatch_api::results::detection::DetectionResult;
use bagwatch_api::results::learning::LearningResult;
use bagwatch_api::results::risk::{RiskCasesResult, RiskResult};
use bagwatch_api::{Context, Provenance};
use bagwatch_engine::detection::StepGrid;
use bagwatch_engine::risk::Posterior;
use bagwatch_formats::write_atomically;
use bagwatch_report::{Format, Render, build_annotated_page, notebook};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::convert::{FloatBuffer, concatenate_rows};
use crate::model::Model;
use crate::tables::{ColumnSink, OutputColumn};
use crate::thread_pool::run_detached;

/// A run's name, its first and last kept step, and the start and length of its steps in microseconds.
type RunExtent<'a> = (Option<&'a str>, u64, u64, Option<(i64, i64)>);

/// The result of any job. A method for another job's result raises `TypeError`.
#[pyclass(frozen, module = "bagwatch._native")]
pub struct JobResult {
    result: Box<dyn Render>,
    provenance: Provenance,
}

impl JobResult {
    /// Keeps the inputs and warnings of `context`.
    pub fn new(result: impl Render, context: Context) -> Self {
        Self { result: Box::new(result), provenance: context.provenance }
    }

    fn downcast<T: Any>(&self) -> PyResult<&T> {
        (&*self.result as &dyn Any)
            .downcast_ref()
            .ok_or_else(|| PyTypeError::new_err("this is the result of another job"))
    }

    /// One for `risk`, and one for each of its cases; `None` for a case with no answer.
    fn list_posteriors(&self) -> PyResult<Vec<Option<&Posterior>>> {
        match self.downcast::<RiskResult>() {
            Ok(result) => Ok(vec![Some(&result.risk.posterior)]),
            Err(_) => {
                Ok(self.downcast::<RiskCasesResult>()?.cases.iter().map(|case| case.result.as_ref().ok()).collect())
            }
        }
    }
}

#[pymethods]
impl JobResult {
    /// The warnings that the command prints with `--format json`.
    fn warnings(&self) -> Vec<String> {
        self.provenance.warnings.iter().cloned().chain(self.result.get_format_warning(Format::Json)).collect()
    }

    fn render(&self, py: Python, format: &str) -> PyResult<Vec<u8>> {
        let (format, mut bytes) = (format.parse::<Format>().map_err(PyValueError::new_err)?, Vec::new());
        run_detached(py, || Ok(self.result.write(format, &mut bytes)?))?;
        Ok(bytes)
    }

    /// The table of `--format csv`.
    fn columns(&self, py: Python) -> PyResult<Vec<OutputColumn>> {
        run_detached(py, || {
            let mut sink = ColumnSink::default();
            self.result.write_rows(&mut sink)?;
            Ok(sink.finish())
        })
    }

    fn render_html(&self, py: Python) -> PyResult<String> {
        run_detached(py, || {
            let (summary, page) = (self.result.build_summary(), self.result.build_page()?);
            Ok(notebook::render_html(&summary, &self.provenance.warnings, page.figures()))
        })
    }

    /// Each figure's name and SVG.
    fn render_figures(&self, py: Python) -> PyResult<Vec<(String, String)>> {
        run_detached(py, || {
            let page = self.result.build_page()?;
            Ok(page.figures().iter().map(|figure| (figure.file_stem(), figure.render_svg())).collect())
        })
    }

    fn save_report(&self, py: Python, path: PathBuf) -> PyResult<()> {
        run_detached(py, || {
            self.provenance.check_not_input(&path)?;
            let html = build_annotated_page(&*self.result, &self.provenance)?.render_html();
            Ok(write_atomically(&path, |out| out.write_all(html.as_bytes()))?)
        })
    }

    fn probabilities<'py>(&self, py: Python<'py>) -> PyResult<FloatBuffer<'py>> {
        concatenate_rows(
            py,
            self.downcast::<DetectionResult>()?.detection.runs.iter().map(|run| &run.probabilities[..]),
        )
    }

    fn forecast<'py>(&self, py: Python<'py>) -> PyResult<FloatBuffer<'py>> {
        let runs = self.downcast::<DetectionResult>()?.detection.runs.iter();
        concatenate_rows(py, runs.filter_map(|run| Some(&run.forecast.as_ref()?.probabilities[..])))
    }

    /// The engine, the log-likelihood and each run's extent.
    fn detection_summary(&self) -> PyResult<(&str, f64, Vec<RunExtent<'_>>)> {
        let detection = &self.downcast::<DetectionResult>()?.detection;
        let extents = detection.timeline.runs.iter().zip(&detection.runs).map(|(run, result)| {
            let times = match run.grid {
                StepGrid::Timed { start, step_length } => Some((start, step_length)),
                StepGrid::Numbered => None,
            };
            (run.name.as_deref(), result.first_step, run.step_count, times)
        });
        Ok((detection.partition.engine().name(), detection.log_likelihood, extents.collect()))
    }

    /// The marginals of each posterior, concatenated. A case with no answer gets `state_count` NaNs.
    fn marginals<'py>(&self, py: Python<'py>, state_count: usize) -> PyResult<FloatBuffer<'py>> {
        let missing = vec![f64::NAN; state_count];
        concatenate_rows(
            py,
            self.list_posteriors()?.iter().map(|posterior| posterior.map_or(&missing[..], Posterior::marginals)),
        )
    }

    /// One value per posterior; NaN for a case with no answer.
    fn log_evidence(&self) -> PyResult<Vec<f64>> {
        Ok(self
            .list_posteriors()?
            .iter()
            .map(|posterior| posterior.map_or(f64::NAN, Posterior::log_evidence))
            .collect())
    }

    fn learned_model(&self, initial_model: &Model) -> PyResult<Model> {
        Ok(Model::new(self.downcast::<LearningResult>()?.model().clone(), initial_model.path.clone()))
    }
}
