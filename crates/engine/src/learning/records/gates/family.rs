//! The structure of a family of OR and AND nodes, in local indices.

use crate::adjacency::Adjacency;
use crate::model::Gate;

/// The offsets of the two entries of a row.
pub const SUCCESS: usize = 0;
pub const FAILURE: usize = 1;

/// One edge into one member.
#[derive(Clone, Copy, Default)]
pub struct GateInput {
    /// A key of [`GateFamily::sources`].
    pub source: u32,
    /// The number of nodes in the source, excluding the member itself.
    pub attacker_count: u32,
    /// The index of the edge's success probability. Its failure probability follows.
    pub parameter_index: u32,
}

/// The members are the first cells of a record, and their `external` rows are the first parameters.
pub struct GateFamily {
    pub kinds: Vec<Gate>,
    pub inputs: Adjacency<GateInput>,
    /// The cell indices of each node or group that is the source of an edge.
    pub sources: Adjacency<u32>,
}
