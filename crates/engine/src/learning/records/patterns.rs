//! Distinct records, each with a weight.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use hashbrown::HashTable;

/// The cells and weights of consecutive patterns.
pub type PatternChunk<'a> = (&'a [u16], &'a [f64]);

/// The distinct records, in order of first appearance.
#[derive(Clone)]
pub struct RecordPatterns {
    pub width: usize,
    pub cells: Vec<u16>,
    pub weights: Vec<f64>,
    index: HashTable<u32>,
}

impl RecordPatterns {
    pub fn new(width: usize) -> Self {
        Self { width, cells: Vec::new(), weights: Vec::new(), index: HashTable::new() }
    }

    pub fn from_record(record: &[u16]) -> Self {
        let mut patterns = Self::new(record.len());
        patterns.add_record(record);
        patterns
    }

    /// The index of `record`, which is inserted with weight 0 if it is new.
    pub fn find_or_insert(&mut self, record: &[u16]) -> usize {
        let Self { width, cells, weights, index } = self;
        let hash = |record: &[u16]| FixedState::default().hash_one(record);
        let get_record = |&index: &u32| &cells[index as usize * *width..][..*width];
        let entry = index.entry(hash(record), |index| get_record(index) == record, |index| hash(get_record(index)));
        let pattern_index = *entry.or_insert(weights.len() as u32).get() as usize;
        if pattern_index == weights.len() {
            cells.extend_from_slice(record);
            weights.push(0.0);
        }
        pattern_index
    }

    pub fn add_record(&mut self, record: &[u16]) {
        let pattern_index = self.find_or_insert(record);
        self.weights[pattern_index] += 1.0;
    }

    /// Each distinct record and its weight.
    pub fn iter(&self) -> impl Iterator<Item = (&[u16], f64)> {
        self.cells.chunks(self.width).zip(self.weights.iter().copied())
    }

    /// Splits the patterns into chunks for parallel scoring, independently of the thread count.
    pub fn split_into_chunks(&self, min_chunk_size: usize) -> Vec<PatternChunk<'_>> {
        let chunk_size = self.weights.len().div_ceil(32).next_multiple_of(min_chunk_size).max(min_chunk_size);
        self.cells.chunks(chunk_size * self.width).zip(self.weights.chunks(chunk_size)).collect()
    }
}
