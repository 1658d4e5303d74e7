//! The result of `explain`.

use std::sync::Arc;

use bagwatch_engine::detection::{Run, Timeline};
use bagwatch_engine::explanation::{CompromiseOrigin, Explanation, Hop, Influence, RuleCount};
use bagwatch_engine::model::Model;
use bagwatch_ingest::text::times::format_instant;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

/// The route to one node, and the evidence on it.
pub struct ExplanationResult {
    /// The model that the node and edge indices refer to.
    pub model: Arc<Model>,
    /// The log, which has the rule names.
    pub timeline: Timeline,
    /// The run that was explained.
    pub run: Run,
    /// The smoothed probabilities, the route and the ranked evidence.
    pub explanation: Explanation,
    /// How many pieces of evidence the table lists.
    pub max_rows: usize,
}

impl ExplanationResult {
    fn serialize_step(&self, step: u64) -> Value {
        json!({ "step": step, "time": self.run.grid.step_end_time(step).map(format_instant) })
    }

    fn serialize_rules(&self, counts: &[RuleCount]) -> Value {
        Value::from_iter(counts.iter().map(|count| {
            let name = count.rule.map(|rule| &self.timeline.log.rules[rule as usize]);
            json!({ "rule": name, "severity": count.severity.map(|severity| severity.name()), "alerts": count.alert_count })
        }))
    }

    fn serialize_entry_interval(&self, hop: &Hop) -> Option<Value> {
        let interval = hop.entry_interval?;
        let steps = [("likeliest", interval.most_likely), ("earliest", interval.earliest), ("latest", interval.latest)];
        Some(Value::from_iter(steps.map(|(key, step)| (key, self.serialize_step(step)))))
    }

    fn serialize_hop(&self, hop: &Hop, edge_ids: &[String]) -> Value {
        let get_id = |node| &self.model.node(node).id;
        let origins = Value::from_iter(hop.origins.iter().map(|&(origin, probability)| match origin {
            CompromiseOrigin::InitialState => json!({ "origin": "start", "probability": probability }),
            CompromiseOrigin::External => json!({ "origin": "outside", "probability": probability }),
            CompromiseOrigin::Node { node, edge } => {
                json!({ "origin": "node", "node": get_id(node), "edge": edge_ids[edge as usize], "probability": probability })
            }
        }));
        json!({ "node": get_id(hop.node), "break_in": self.serialize_entry_interval(hop), "origins": origins })
    }

    fn serialize_influence(&self, influence: &Influence) -> Value {
        json!({
            "node": self.model.node(influence.node).id,
            "kind": (["alerts", "confirmed", "clear", "quiet", "reimage"][influence.kind as usize]),
            "first": self.serialize_step(*influence.steps.start()),
            "last": self.serialize_step(*influence.steps.end()),
            "probability_without": influence.ablated_probability,
            "log_odds": influence.log_odds_change,
            "rules": self.serialize_rules(&influence.rule_counts),
        })
    }
}

impl Serialize for ExplanationResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (explanation, edge_ids) = (&self.explanation, self.model.generate_edge_ids());
        let document = json!({
            "node": self.model.node(explanation.node).id,
            "engine": explanation.partition.engine().name(),
            "probability": explanation.current_probability,
            "explained": self.serialize_step(explanation.step),
            "explained_probability": explanation.filtered_probability,
            "break_in": explanation.route.last().and_then(|hop| self.serialize_entry_interval(hop)),
            "rules": self.serialize_rules(&explanation.rule_counts),
            "route": Value::from_iter(explanation.route.iter().map(|hop| self.serialize_hop(hop, &edge_ids))),
            "evidence": Value::from_iter(explanation.influences.iter().map(|entry| self.serialize_influence(entry))),
            "smoothed": Value::from_iter(explanation.smoothed.iter().map(|&[compromised, _]| compromised)),
        });
        document.serialize(serializer)
    }
}
