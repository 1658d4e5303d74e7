//! Adjacency lists in compressed sparse row form.

use std::ops::Index;

/// A list of items for each key in `0..key_count`, in one allocation.
#[derive(Clone, Debug)]
pub(crate) struct Adjacency<T> {
    offsets: Vec<usize>,
    items: Vec<T>,
}

impl<T: Copy + Default> Adjacency<T> {
    /// Groups `(key, item)` pairs, keeping their order. `pairs` is called twice, so that nothing is buffered.
    pub fn from_pairs<I: Iterator<Item = (u32, T)>>(key_count: usize, pairs: impl Fn() -> I) -> Self {
        let mut offsets = vec![0; key_count + 2];
        pairs().for_each(|(key, _)| offsets[key as usize + 2] += 1);
        for key in 2..offsets.len() {
            offsets[key] += offsets[key - 1];
        }
        let mut items = vec![T::default(); offsets[key_count + 1]];
        pairs().for_each(|(key, item)| {
            let next_offset = &mut offsets[key as usize + 1];
            items[*next_offset] = item;
            *next_offset += 1;
        });
        offsets.pop();
        Self { offsets, items }
    }
}

impl<T> Adjacency<T> {
    /// The lists in key order, including empty ones.
    pub fn iter_lists(&self) -> impl Iterator<Item = &[T]> {
        self.offsets.windows(2).map(|bounds| &self.items[bounds[0]..bounds[1]])
    }
}

impl<T> Index<u32> for Adjacency<T> {
    type Output = [T];

    fn index(&self, key: u32) -> &[T] {
        &self.items[self.offsets[key as usize]..self.offsets[key as usize + 1]]
    }
}
