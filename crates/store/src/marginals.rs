//! The JSON in `checkpoints.beliefs`.
//!
//! It cannot be recomputed, so the field names of these structs never change. Each struct mirrors the engine type
//! that it converts to. A different layout needs new structs and a new version.

use std::collections::BTreeMap;

use bagwatch_engine::detection::graded::{DecayedCounter, FiringHistory, GradedHistory, NodeHistory, RuleHistory};
use bagwatch_engine::detection::{Flag, MarginalSnapshot};
use serde::{Deserialize, Serialize};

use crate::error::{Result, StoreError};

#[derive(Deserialize)]
struct Header {
    /// Absent means 1.
    version: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct MarginalsV1 {
    version: Option<i64>,
    ids: Vec<String>,
    probabilities: Vec<f64>,
    flags: Vec<Option<FlagV1>>,
    graded: Option<HistoryV1>,
}

#[derive(Serialize, Deserialize)]
struct FlagV1 {
    since: u64,
    peak: f64,
}

#[derive(Serialize, Deserialize)]
struct HistoryV1 {
    step: u64,
    nodes: Vec<NodeV1>,
    exposure: f64,
    rules: BTreeMap<String, [RuleV1; 2]>,
}

#[derive(Serialize, Deserialize)]
struct NodeV1 {
    clock: u64,
    exposure: f64,
    suspect_for: u64,
}

#[derive(Serialize, Deserialize)]
struct RuleV1 {
    pooled: CounterV1,
    nodes: BTreeMap<u32, FiringV1>,
    together: BTreeMap<u32, u64>,
}

#[derive(Serialize, Deserialize)]
struct FiringV1 {
    count: CounterV1,
    latest_step: u64,
    streak: u64,
}

#[derive(Serialize, Deserialize)]
struct CounterV1 {
    value: f64,
    as_of: u64,
}

pub(crate) fn encode_marginals(snapshot: MarginalSnapshot) -> Result<String> {
    let MarginalSnapshot { ids, probabilities, flags, graded } = snapshot;
    let flags = flags.into_iter().map(|flag| flag.map(|Flag { since, peak }| FlagV1 { since, peak })).collect();
    let stored = MarginalsV1 { version: Some(1), ids, probabilities, flags, graded: graded.map(encode_history) };
    serde_json::to_string(&stored).map_err(StoreError::backend)
}

pub(crate) fn decode_marginals(json: &str) -> Result<MarginalSnapshot> {
    let to_store_error = |error| StoreError::Backend(format!("`checkpoints.beliefs` is malformed: {error}"));
    let Header { version } = serde_json::from_str(json).map_err(to_store_error)?;
    let MarginalsV1 { ids, probabilities, flags, graded, .. } = match version.unwrap_or(1) {
        1 => serde_json::from_str(json).map_err(to_store_error)?,
        version => return Err(StoreError::Unsupported("checkpoints.beliefs.version", version)),
    };
    let flags = flags.into_iter().map(|flag| flag.map(|FlagV1 { since, peak }| Flag { since, peak })).collect();
    Ok(MarginalSnapshot { ids, probabilities, flags, graded: graded.map(decode_history) })
}

fn encode_history(GradedHistory { step, nodes, exposure, rules }: GradedHistory) -> HistoryV1 {
    let encode_counter = |DecayedCounter { value, updated_step }| CounterV1 { value, as_of: updated_step };
    let encode_node = |NodeHistory { observed_step_count, exposure, suspect_step_count }| NodeV1 {
        clock: observed_step_count,
        exposure,
        suspect_for: suspect_step_count,
    };
    let encode_rule = |RuleHistory { total_count, nodes, recent_firing_steps }| {
        let nodes = nodes.iter().map(|(node, &FiringHistory { count, latest_step, streak })| {
            (node, FiringV1 { count: encode_counter(count), latest_step, streak })
        });
        RuleV1 { pooled: encode_counter(total_count), nodes: nodes.collect(), together: recent_firing_steps }
    };
    let rules = rules.into_iter().map(|(name, roles)| (name, roles.map(encode_rule))).collect();
    HistoryV1 { step, nodes: nodes.into_iter().map(encode_node).collect(), exposure, rules }
}

fn decode_history(HistoryV1 { step, nodes, exposure, rules }: HistoryV1) -> GradedHistory {
    let decode_counter = |CounterV1 { value, as_of }| DecayedCounter { value, updated_step: as_of };
    let decode_node = |NodeV1 { clock, exposure, suspect_for }| NodeHistory {
        observed_step_count: clock,
        exposure,
        suspect_step_count: suspect_for,
    };
    let decode_rule = |RuleV1 { pooled, nodes, together }| {
        let nodes = nodes.into_iter().map(|(node, FiringV1 { count, latest_step, streak })| {
            (node, FiringHistory { count: decode_counter(count), latest_step, streak })
        });
        RuleHistory { total_count: decode_counter(pooled), nodes: nodes.collect(), recent_firing_steps: together }
    };
    let rules = rules.into_iter().map(|(name, roles)| (name, roles.map(decode_rule))).collect();
    GradedHistory { step, nodes: nodes.into_iter().map(decode_node).collect(), exposure, rules }
}
