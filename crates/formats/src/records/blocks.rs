//! Batching of records into blocks of bounded size.

use bagwatch_engine::records::{MISSING_STATE, RecordBlock};

const MAX_BLOCK_RECORDS: usize = 4096;
/// Limits the records per block for a model with many nodes.
const MAX_BLOCK_CELLS: usize = 1 << 22;

pub(super) struct BlockBuffer<'a> {
    node_count: usize,
    /// The states of a full block. Nodes without a column are never written, and stay missing.
    states: Vec<u16>,
    lines: Vec<u32>,
    flushed_record_count: u64,
    visit: &'a mut dyn FnMut(RecordBlock),
}

impl<'a> BlockBuffer<'a> {
    pub fn new(node_count: usize, visit: &'a mut dyn FnMut(RecordBlock)) -> Self {
        let states = vec![MISSING_STATE; (MAX_BLOCK_CELLS / node_count).clamp(1, MAX_BLOCK_RECORDS) * node_count];
        Self { node_count, states, lines: Vec::new(), flushed_record_count: 0, visit }
    }

    /// The states of the next record, by node. They are stale until every column has been written.
    #[inline]
    pub fn pending_record_mut(&mut self) -> &mut [u16] {
        &mut self.states[self.lines.len() * self.node_count..][..self.node_count]
    }

    /// Appends the pending record, which was read from `line`, to the block.
    #[inline]
    pub fn commit_record(&mut self, line: usize) {
        self.lines.push(u32::try_from(line).unwrap_or(u32::MAX));
        if self.lines.len() * self.node_count == self.states.len() {
            self.flush_block();
        }
    }

    /// Flushes the last block, and returns the total record count.
    pub fn finish(mut self) -> u64 {
        if !self.lines.is_empty() {
            self.flush_block();
        }
        self.flushed_record_count
    }

    fn flush_block(&mut self) {
        let states = &self.states[..self.lines.len() * self.node_count];
        (self.visit)(RecordBlock { states, line_numbers: &self.lines });
        self.flushed_record_count += self.lines.len() as u64;
        self.lines.clear();
    }
}
