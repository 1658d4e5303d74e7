//! Splits a study into shards that can run on different machines.
//!
//! A [`Shard`] serialises the raw results of its trials or runs. The merging job iterates over the same study and reads
//! those results from [`ShardReaders`] instead of computing them. The order of summation is unchanged, so the result is
//! bit-identical to that of one machine.

use std::ops::Range;

use bytemuck::Pod;

const VERSION: &[u8] = env!("CARGO_PKG_VERSION").as_bytes();

/// The shards are missing, out of order, truncated, or from a different version or filter plan.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("the shards of the study are incomplete or inconsistent")]
pub struct ShardMismatch;

impl ShardMismatch {
    /// The next step for the user.
    pub fn help(&self) -> &'static str {
        "run the same bagwatch version on every worker, and set --engine so that it does not depend on free memory"
    }
}

/// Range number `index` of `shard_count` nearly equal ranges of `0..item_count`.
fn compute_shard_range(index: u64, shard_count: u64, item_count: u64) -> Range<u64> {
    index * item_count / shard_count..(index + 1) * item_count / shard_count
}

/// The output buffer of one worker.
pub struct Shard {
    index: u64,
    shard_count: u64,
    bytes: Vec<u8>,
}

impl Shard {
    /// Returns `None` unless `index < shard_count`.
    pub fn new(index: u32, shard_count: u32) -> Option<Self> {
        let mut shard = Self { index: index.into(), shard_count: shard_count.into(), bytes: VERSION.to_vec() };
        shard.write(&[shard.index, shard.shard_count]);
        (index < shard_count).then_some(shard)
    }

    /// The serialised results, for [`ShardReaders::new`].
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// This shard's contiguous range of `0..item_count`.
    pub(crate) fn item_range(&self, item_count: u64) -> Range<u64> {
        compute_shard_range(self.index, self.shard_count, item_count)
    }

    /// Whether round-robin assignment gives `item` to this shard.
    pub(crate) fn owns_item(&self, item: usize) -> bool {
        item as u64 % self.shard_count == self.index
    }

    pub(crate) fn write<T: Pod>(&mut self, values: &[T]) {
        self.bytes.extend_from_slice(bytemuck::cast_slice(values));
    }
}

/// The unread bytes of one shard.
pub(crate) struct ShardReader<'a>(&'a [u8]);

impl ShardReader<'_> {
    pub fn read<T: Pod>(&mut self, values: &mut [T]) -> Result<(), ShardMismatch> {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(values);
        bytes.copy_from_slice(self.0.split_off(..bytes.len()).ok_or(ShardMismatch)?);
        Ok(())
    }
}

/// The results of all shards of a study, consumed in the order in which they were written.
pub struct ShardReaders<'a>(Vec<ShardReader<'a>>);

impl<'a> ShardReaders<'a> {
    /// Takes the bytes of every shard in index order, and validates their headers.
    pub fn new(shards: &'a [impl AsRef<[u8]>]) -> Result<Self, ShardMismatch> {
        let open_shard = |(bytes, index): (&'a [u8], u64)| {
            let (mut reader, mut header) = (ShardReader(bytes.strip_prefix(VERSION).ok_or(ShardMismatch)?), [0; 2]);
            reader.read(&mut header)?;
            if header == [index, shards.len() as u64] { Ok(reader) } else { Err(ShardMismatch) }
        };
        if shards.is_empty() {
            return Err(ShardMismatch);
        }
        shards.iter().map(AsRef::as_ref).zip(0..).map(open_shard).collect::<Result<_, _>>().map(Self)
    }

    /// Fails if any shard has unread bytes.
    pub fn finish(self) -> Result<(), ShardMismatch> {
        if self.0.iter().all(|reader| reader.0.is_empty()) { Ok(()) } else { Err(ShardMismatch) }
    }

    /// Each shard with its range of `0..total`.
    pub(crate) fn iter_with_ranges(&mut self, total: u64) -> impl Iterator<Item = (Range<u64>, &mut ShardReader<'a>)> {
        let shard_count = self.0.len() as u64;
        (0..shard_count).map(move |index| compute_shard_range(index, shard_count, total)).zip(&mut self.0)
    }

    /// The shard that round-robin assignment gives `item` to.
    pub(crate) fn shard_for_item(&mut self, item: usize) -> &mut ShardReader<'a> {
        let shard_count = self.0.len();
        &mut self.0[item % shard_count]
    }

    /// Reads one value from every shard, and fails unless each equals `expected`.
    pub(crate) fn verify_common_value(&mut self, expected: usize) -> Result<(), ShardMismatch> {
        self.0.iter_mut().try_for_each(|reader| {
            let mut actual = [0u64];
            reader.read(&mut actual)?;
            if actual == [expected as u64] { Ok(()) } else { Err(ShardMismatch) }
        })
    }
}

/// The bytes of `shard_count` shards, each filled by `run`.
#[cfg(test)]
pub(crate) fn run_shards(shard_count: u32, run: impl Fn(&mut Shard)) -> Vec<Vec<u8>> {
    let run_shard = |index| {
        let mut shard = Shard::new(index, shard_count).unwrap();
        run(&mut shard);
        shard.into_bytes()
    };
    (0..shard_count).map(run_shard).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rejects_missing_reordered_truncated_and_inconsistent_shards() {
        let shards = run_shards(2, |shard| shard.write(&[shard.index]));
        assert!(ShardReaders::new(&shards[..1]).is_err());
        assert!(ShardReaders::new(&[&shards[1], &shards[0]]).is_err());
        assert_eq!(ShardReaders::new(&shards).unwrap().finish(), Err(ShardMismatch));
        assert_eq!(ShardReaders::new(&shards).unwrap().shard_for_item(1).read(&mut [0u64; 2]), Err(ShardMismatch));
        assert_eq!(ShardReaders::new(&shards).unwrap().verify_common_value(0), Err(ShardMismatch));
    }
}
