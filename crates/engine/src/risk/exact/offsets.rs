//! Precomputed offsets for iterating over the shared axes of several tables.

use std::ops::Deref;

/// For every combination of the axes added so far, the offset into each of `N` tables.
#[derive(Clone, Debug, Default)]
pub(super) struct Offsets<const N: usize>(Vec<[u32; N]>);

impl<const N: usize> Offsets<N> {
    /// Removes all axes, which leaves the single offset 0.
    pub fn reset(&mut self) {
        self.0.clear();
        self.0.push([0; N]);
    }

    /// Adds an axis that varies more slowly than the earlier ones, given the offsets of its values.
    #[inline]
    pub fn add_outer_axis(&mut self, values: impl ExactSizeIterator<Item = [u32; N]> + DoubleEndedIterator) {
        let len = self.0.len();
        self.0.resize(len * values.len(), [0; N]);
        let (inner, outer) = self.0.split_at_mut(len);
        let add_offsets = |from: [u32; N], delta: [u32; N]| std::array::from_fn(|table| from[table] + delta[table]);
        for (index, delta) in values.enumerate().rev() {
            match index.checked_sub(1) {
                Some(copy) => {
                    outer[copy * len..].iter_mut().zip(&*inner).for_each(|(to, &from)| *to = add_offsets(from, delta))
                }
                None if delta != [0; N] => inner.iter_mut().for_each(|offset| *offset = add_offsets(*offset, delta)),
                None => {}
            }
        }
    }

    /// Replaces the axes. Each is a size and its strides, and the last varies fastest.
    #[inline]
    pub fn set_axes(&mut self, axes: impl DoubleEndedIterator<Item = (u32, [u32; N])>) {
        self.reset();
        for (size, strides) in axes.rev() {
            self.add_outer_axis((0..size).map(|value| strides.map(|stride| value * stride)));
        }
    }
}

impl<const N: usize> Deref for Offsets<N> {
    type Target = [[u32; N]];

    fn deref(&self) -> &[[u32; N]] {
        &self.0
    }
}
