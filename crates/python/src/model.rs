//! The model class.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use bagwatch_api::Context;
use bagwatch_api::model_files::save_model;
use bagwatch_engine::model as engine;
use bagwatch_engine::risk::CompiledModel;
use bagwatch_formats::{model, networks};
use pyo3::prelude::*;

use crate::thread_pool::run_detached;

/// A validated, immutable model.
#[pyclass(frozen, module = "bagwatch._native")]
pub struct Model {
    /// Shared with results and filters.
    pub inner: Arc<engine::Model>,
    /// The file of this model, or of the initial model if this one was learned.
    pub path: Option<PathBuf>,
    compiled: OnceLock<Option<CompiledModel>>,
}

impl Model {
    /// The circuit is compiled on first use.
    pub fn new(model: engine::Model, path: Option<PathBuf>) -> Self {
        Self { inner: Arc::new(model), path, compiled: OnceLock::new() }
    }

    /// The cached circuit, or `None` if the model is too large for one.
    pub fn get_or_compile(&self, py: Python) -> PyResult<Option<&CompiledModel>> {
        if self.compiled.get().is_none() {
            _ = self.compiled.set(run_detached(py, || Ok(CompiledModel::new(&self.inner)))?);
        }
        Ok(self.compiled.get().and_then(Option::as_ref))
    }

    /// A context that records the model's file as an input.
    pub fn create_context(&self) -> Context<'static> {
        Context::new(&(), self.path.as_deref())
    }
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        run_detached(py, || Ok(Self::new(networks::read(&path)?, Some(path))))
    }

    #[staticmethod]
    fn parse(py: Python, text: &str, name: &str) -> PyResult<Self> {
        run_detached(py, || Ok(Self::new(networks::parse(text, name)?, None)))
    }

    #[staticmethod]
    fn empty() -> Self {
        Self::new(engine::Model::default(), None)
    }

    /// Returns the warnings.
    fn save(&self, py: Python, path: PathBuf) -> PyResult<Vec<String>> {
        run_detached(py, || {
            let mut context = self.create_context();
            save_model(&self.inner, &path, &mut context)?;
            Ok(context.provenance.warnings)
        })
    }

    fn to_json(&self, py: Python) -> PyResult<Vec<u8>> {
        let mut json = Vec::new();
        run_detached(py, || Ok(model::write(&self.inner, model::Format::Json, &mut json)?))?;
        Ok(json)
    }

    fn nodes(&self) -> Vec<&str> {
        self.inner.nodes.iter().map(|node| node.id.as_str()).collect()
    }

    fn states(&self) -> Vec<Vec<&str>> {
        self.inner.nodes.iter().map(|node| node.state_names().collect()).collect()
    }

    /// Each pair of nodes that an edge joins, with that edge's index.
    fn links(&self) -> Vec<(u32, u32, u32)> {
        self.inner.iter_links().map(|link| (link.from, link.to, link.edge)).collect()
    }

    fn edge_count(&self) -> usize {
        self.inner.edges.len()
    }

    fn equals(&self, other: &Self) -> bool {
        self.inner == other.inner
    }
}
