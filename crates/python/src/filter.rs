//! The filter class.

use bagwatch_api::{Context, session};
use pyo3::prelude::*;

use crate::convert::{FloatBuffer, concatenate_rows};
use crate::keywords::Keywords;
use crate::model::Model;
use crate::tables::extract_source;
use crate::thread_pool::run_detached;

/// The detection state at one step. It is immutable, so an error or Ctrl-C in the next step leaves it intact.
#[pyclass(frozen, module = "bagwatch._native")]
pub struct Filter(session::Filter);

#[pymethods]
impl Filter {
    #[staticmethod]
    fn create(py: Python, model: &Model, keywords: Keywords) -> PyResult<Self> {
        let (graded, engine_options) = (keywords.get_flag("graded")?, keywords.get_engine_options()?);
        let options = session::Options { graded, engine_options };
        run_detached(py, || session::Filter::new(model.inner.clone(), &options).map(Self))
    }

    /// Returns the state after one more step, and the warnings.
    fn advance(&self, py: Python, events: Option<&Bound<PyAny>>) -> PyResult<(Self, Vec<String>)> {
        let events = events.map(extract_source).transpose()?;
        run_detached(py, || {
            let mut context = Context::new(&(), None);
            Ok((Self(self.0.compute_next_state(events.as_ref(), &mut context)?), context.provenance.warnings))
        })
    }

    fn step_count(&self) -> u64 {
        self.0.step_count
    }

    fn engine(&self) -> &'static str {
        self.0.detector.filter().plan().partition.engine().name()
    }

    fn log_likelihood(&self) -> f64 {
        self.0.detector.filter().log_likelihood()
    }

    fn probabilities<'py>(&self, py: Python<'py>) -> PyResult<FloatBuffer<'py>> {
        concatenate_rows(py, [self.0.detector.filter().probabilities()])
    }
}
