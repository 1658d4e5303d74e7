//! The result of `check`.

use std::sync::Arc;

use bagwatch_engine::detection::{DetectError, FilterPlan, TimeToCompromise};
use bagwatch_engine::model::Model;
use bagwatch_engine::time::DAY;
use serde::{Serialize, Serializer};
use serde_json::json;

/// What detection would cost on a model, and how soon the model expects each node to be compromised.
pub struct CheckResult {
    /// The model that was checked.
    pub model: Arc<Model>,
    /// The plan of detection, or the reason why detection cannot run.
    pub plan: Result<FilterPlan, DetectError>,
    /// `None` if the model is not temporal, or is too large to simulate.
    pub time_to_compromise: Option<TimeToCompromise>,
    /// The probable mistakes in the model.
    pub warnings: Vec<String>,
    /// How many nodes the table lists.
    pub max_rows: usize,
}

/// A node's median time to compromise, with no evidence and no action.
#[derive(Serialize)]
pub struct CompromiseTime<'a> {
    /// The node's id.
    pub node: &'a str,
    /// `None` if most simulated attacks never reach the node.
    pub median_steps: Option<u64>,
    /// `None` also if the model has no step length.
    pub median_days: Option<f64>,
}

impl CheckResult {
    /// In the order of the nodes. Empty if there is no `time_to_compromise`.
    pub fn iter_compromise_times(&self) -> impl Iterator<Item = CompromiseTime<'_>> {
        let medians = self.time_to_compromise.iter().flat_map(|estimate| &estimate.median_steps);
        self.model.nodes.iter().zip(medians).map(|(node, &median_steps)| {
            let median_days =
                median_steps.zip(self.model.step).map(|(steps, length)| steps as f64 * length as f64 / DAY as f64);
            CompromiseTime { node: &node.id, median_steps, median_days }
        })
    }

    /// Counts an edge between groups once for each pair of nodes, and includes the arcs into table nodes.
    pub fn count_edges(&self) -> u64 {
        let tables = self.model.nodes.iter().filter_map(|node| node.table.as_ref());
        self.model.link_count() + tables.map(|table| table.parents.len() as u64).sum::<u64>()
    }
}

impl Serialize for CheckResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let detection = match &self.plan {
            Ok(plan) => json!({
                "engine": plan.partition.engine().name(),
                "parts": plan.partition.component_count,
                "largest_part": plan.partition.largest_component_size,
                "approximated_nodes": plan.partition.approximated_node_count,
                "bytes": plan.estimate_cost().bytes as u64,
                "seconds_per_step": plan.estimate_cost().seconds_per_step,
            }),
            Err(error) => json!({ "refused": error.to_string() }),
        };
        let document = json!({
            "nodes": self.model.nodes.len(),
            "edges": self.count_edges(),
            "detection": detection,
            "falls": Vec::from_iter(self.iter_compromise_times()),
            "notes": self.warnings,
        });
        document.serialize(serializer)
    }
}
