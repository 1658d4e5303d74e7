//! The result of `import`.

use std::path::PathBuf;

use bagwatch_engine::model::Model;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::lazy::LazyObject;

/// An imported model. It serialises as a summary, without the model.
pub struct ImportResult {
    /// The model, including any edits that were carried over.
    pub model: Model,
    /// How much the sources held, under names such as `open_ports`.
    pub counts: Vec<(&'static str, usize)>,
    /// What was assumed or skipped.
    pub warnings: Vec<String>,
    /// A description of each edit that was carried over from the earlier file.
    pub edits: Vec<String>,
    /// Where the model was saved.
    pub output: Option<PathBuf>,
}

impl Serialize for ImportResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { model, counts, warnings, edits, .. } = self;
        let (nodes, edges, counts) = (model.nodes.len(), model.edges.len(), LazyObject(|| counts.iter().copied()));
        json!({ "nodes": nodes, "edges": edges, "counts": counts, "notes": warnings, "edits": edits })
            .serialize(serializer)
    }
}
