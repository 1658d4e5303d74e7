//! The vertices and arcs of a sampling circuit.
//!
//! An attempt with probability `p` has hazard `-ln(1 - p)`. Hazards of independent attempts are additive, so one
//! accumulator per sample represents all attempts from a group, or on one.

/// The hazard accumulator shared by all nodes observed as clean.
pub(super) const CLEAN_ACCUMULATOR: u32 = 0;

/// The condition under which a vertex is compromised.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum ActivationRule {
    /// Any incoming arc succeeds.
    #[default]
    Any,
    /// One attempt, made once all inputs are compromised, or all but one if `allows_one_missing`.
    All { probability: f64, allows_one_missing: bool },
    /// Forwards its accumulated hazard, multiplied by the hazard of each outgoing arc.
    Relay,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Vertex {
    pub rule: ActivationRule,
    pub external: f64,
    /// If set, attempts on this vertex add their hazard to this accumulator instead of being sampled.
    pub accumulator_index: Option<u32>,
    /// The random stream of `external`. That of [`ActivationRule::All`] is the next.
    pub stream_id: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Arc {
    pub to: u32,
    /// The random stream of this arc, which does not depend on the parameter values.
    pub stream_id: u32,
    pub probability: f64,
    pub hazard: f64,
}

pub(super) fn probability_to_hazard(probability: f64) -> f64 {
    -(-probability).ln_1p()
}

pub(super) fn hazard_to_probability(hazard: f64) -> f64 {
    -(-hazard).exp_m1()
}
