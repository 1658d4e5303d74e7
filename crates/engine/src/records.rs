//! Observed states of a model's nodes, one record per period or attempt.

/// The state index of a node that was not observed.
pub const MISSING_STATE: u16 = u16::MAX;

/// Consecutive records of a file.
pub struct RecordBlock<'a> {
    /// State indices by record, then by node in model order.
    pub states: &'a [u16],
    /// The line or spreadsheet row of each record.
    pub line_numbers: &'a [u32],
}
