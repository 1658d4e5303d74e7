//! Vectors of eight `f64` lanes, with run-time dispatch to the best available instruction set.
//!
//! Kernels are generic over [`Simd`], marked `#[inline(always)]` and entered through [`dispatch!`].

use std::ops::{Add, Deref, DerefMut, Div, Mul, Sub};

use bytemuck::{Pod, Zeroable};
pub(crate) use fearless_simd::prelude::*;
pub(crate) use fearless_simd::{Level, dispatch, f64x8, u64x8};
use memmap2::MmapMut;
use serde::{Deserialize, Serialize};

pub(crate) const LANE_BITS: u32 = 3;
pub(crate) const LANES: usize = 1 << LANE_BITS;

/// One vector in memory, which is also one cache line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C, align(64))]
pub(crate) struct Line(pub [f64; LANES]);

impl Line {
    #[inline(always)]
    pub const fn splat(value: f64) -> Self {
        Self([value; LANES])
    }

    /// Combines the lanes pairwise. Inside [`dispatch!`] the compiler vectorises the loop.
    #[inline(always)]
    pub fn zip_with(mut self, other: Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        for lane in 0..LANES {
            self.0[lane] = combine(self.0[lane], other.0[lane]);
        }
        self
    }

    #[inline(always)]
    pub fn map(self, transform: impl Fn(f64) -> f64) -> Self {
        self.zip_with(self, |value, _| transform(value))
    }

    #[inline(always)]
    pub fn sum(self) -> f64 {
        let x = self.0;
        ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7]))
    }

    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> f64x8<S> {
        f64x8::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, vector: f64x8<S>) {
        vector.store_array(&mut self.0);
    }
}

macro_rules! impl_lanewise_operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<Other: Into<Line>> $operator<Other> for Line {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Other) -> Self {
                self.zip_with(other.into(), f64::$method)
            }
        }
    )*};
}

impl_lanewise_operators!(Add add, Sub sub, Mul mul, Div div);

impl Sub<Line> for f64 {
    type Output = Line;

    #[inline(always)]
    fn sub(self, other: Line) -> Line {
        Line::splat(self) - other
    }
}

impl From<f64> for Line {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Self::splat(value)
    }
}

/// Exchanges the lanes whose indices differ only in `BIT`.
#[inline(always)]
pub(crate) fn swap_lanes<S: Simd, const BIT: u32>(vector: f64x8<S>) -> f64x8<S> {
    let (x, mask) = (vector.to_array(), 1 << BIT);
    let swapped = [x[mask], x[1 ^ mask], x[2 ^ mask], x[3 ^ mask], x[4 ^ mask], x[5 ^ mask], x[6 ^ mask], x[7 ^ mask]];
    f64x8::load_array(vector.simd, swapped)
}

/// A zero-initialised array of lines. Large buffers request huge pages, which reduces TLB misses and page faults.
#[derive(Debug)]
pub(crate) enum AlignedBuffer {
    Heap(Vec<Line>),
    Mapped(MmapMut),
}

impl AlignedBuffer {
    const HUGE_PAGE_BYTES: usize = 2 << 20;

    pub fn zeroed(line_count: usize) -> Self {
        let bytes = line_count * size_of::<Line>();
        match (bytes >= Self::HUGE_PAGE_BYTES).then(|| MmapMut::map_anon(bytes)) {
            Some(Ok(map)) => {
                // Only a hint: the buffer works without it.
                #[cfg(target_os = "linux")]
                let _ = map.advise(memmap2::Advice::HugePage);
                Self::Mapped(map)
            }
            _ => Self::Heap(vec![Line::default(); line_count]),
        }
    }

    /// Returns the first `len` values. If the buffer is shorter, it is reallocated and its contents are discarded.
    pub fn grow_to(&mut self, len: usize) -> &mut [f64] {
        if self.values().len() < len {
            *self = Self::zeroed(len.div_ceil(LANES).max(2 * self.len()));
        }
        &mut self.values_mut()[..len]
    }

    pub fn values(&self) -> &[f64] {
        bytemuck::cast_slice(self)
    }

    pub fn values_mut(&mut self) -> &mut [f64] {
        bytemuck::cast_slice_mut(self)
    }
}

impl Clone for AlignedBuffer {
    fn clone(&self) -> Self {
        let mut copy = Self::zeroed(self.len());
        copy.copy_from_slice(self);
        copy
    }
}

impl Deref for AlignedBuffer {
    type Target = [Line];

    fn deref(&self) -> &[Line] {
        match self {
            Self::Heap(lines) => lines,
            Self::Mapped(map) => bytemuck::cast_slice(map),
        }
    }
}

impl DerefMut for AlignedBuffer {
    fn deref_mut(&mut self) -> &mut [Line] {
        match self {
            Self::Heap(lines) => lines,
            Self::Mapped(map) => bytemuck::cast_slice_mut(map),
        }
    }
}
