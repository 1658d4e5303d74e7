//! The total mass of a belief and the marginal mass of each bit, in one pass with a fixed order of summation.

use super::kernels;
use crate::simd::{LANE_BITS, Level, Line, Simd, SimdBase, dispatch, f64x8};

/// The largest component that can be planned. Its belief takes 512 GiB.
pub(crate) const MAX_NODES: usize = 36;
/// The maximum number of lines per row in one kernel call.
const MAX_LEAF_LINES: usize = 1 << 9;
/// Blocks of at least this many lines are summed in parallel.
const MIN_PARALLEL_LINES: usize = 1 << 13;

#[derive(Clone, Copy, Debug)]
pub(super) struct MarginalMasses {
    pub total: f64,
    pub by_bit: [f64; MAX_NODES],
}

impl MarginalMasses {
    /// Extends a block of `line_count` lines by the block of equal size that follows it.
    fn append(&mut self, upper: &Self, line_count: usize) {
        self.total += upper.total;
        self.by_bit.iter_mut().zip(upper.by_bit).for_each(|(sum, upper)| *sum += upper);
        self.by_bit[(line_count.ilog2() + LANE_BITS) as usize] = upper.total;
    }
}

pub(super) fn compute_masses(simd_level: Level, lines: &mut [Line]) -> MarginalMasses {
    compute_masses_after_pass(simd_level, [lines], &|_| {})
}

/// The masses of a belief divided into `N` rows. `last_pass` processes each strip of columns just before it is summed,
/// so that both share one pass over memory.
pub(super) fn compute_masses_after_pass<const N: usize>(
    simd_level: Level,
    rows: [&mut [Line]; N],
    last_pass: &(impl Fn([&mut [Line]; N]) + Sync),
) -> MarginalMasses {
    let width = rows[0].len();
    let mut sums = sum_rows(simd_level, rows, last_pass);
    for stride in (0..N.ilog2()).map(|bit| 1 << bit) {
        for row in (0..N).step_by(2 * stride) {
            let upper = sums[row + stride];
            sums[row].append(&upper, stride * width);
        }
    }
    sums[0]
}

fn sum_rows<const N: usize>(
    simd_level: Level,
    mut rows: [&mut [Line]; N],
    last_pass: &(impl Fn([&mut [Line]; N]) + Sync),
) -> [MarginalMasses; N] {
    let width = rows[0].len();
    if width <= MAX_LEAF_LINES {
        last_pass(rows.each_mut().map(|row| &mut **row));
        return rows.map(|row| sum_lines(simd_level, row));
    }
    let left = kernels::split_off_left_halves(&mut rows);
    let (mut sums, upper) = if N * width >= MIN_PARALLEL_LINES {
        rayon::join(|| sum_rows(simd_level, left, last_pass), || sum_rows(simd_level, rows, last_pass))
    } else {
        (sum_rows(simd_level, left, last_pass), sum_rows(simd_level, rows, last_pass))
    };
    sums.iter_mut().zip(&upper).for_each(|(sum, upper)| sum.append(upper, width / 2));
    sums
}

fn sum_lines(simd_level: Level, lines: &[Line]) -> MarginalMasses {
    dispatch!(simd_level, simd => sum_leaf(simd, lines))
}

#[inline(always)]
fn sum_leaf<S: Simd>(simd: S, lines: &[Line]) -> MarginalMasses {
    const ROW_BITS: usize = MAX_LEAF_LINES.ilog2() as usize;
    let zero = f64x8::splat(simd, 0.0);
    let (mut total, mut bit_sums) = (zero, [zero; ROW_BITS]);
    let (octets, remainder) = lines.as_chunks::<8>();
    // Pairwise summation above the octets: `pending[k]` holds the lower half until the half with bit k set is summed.
    let mut pending = [zero; ROW_BITS];
    let (mut first, mut second, mut third) = (zero, zero, zero);
    for (index, octet) in octets.iter().enumerate() {
        let mut x = [zero; 8];
        for i in 0..8 {
            x[i] = octet[i].load(simd);
        }
        let (odd, upper_pair) = (x[2] + x[3], x[6] + x[7]);
        let upper = (x[4] + x[5]) + upper_pair;
        first += (x[1] + x[3]) + (x[5] + x[7]);
        second += odd + upper_pair;
        third += upper;
        total = (x[0] + x[1]) + odd + upper;
        let carries = 3 + index.trailing_ones() as usize;
        for bit in 3..carries {
            bit_sums[bit] += total;
            total += pending[bit];
        }
        if carries < ROW_BITS {
            pending[carries] = total;
        }
    }
    for (index, line) in remainder.iter().enumerate() {
        let x = line.load(simd);
        total += x;
        first += x * (index & 1) as f64;
        second += x * (index >> 1) as f64;
    }
    bit_sums[..3].copy_from_slice(&[first, second, third]);
    let x = total.to_array();
    let mut masses = MarginalMasses { total: total.reduce_sum(), by_bit: [0.0; MAX_NODES] };
    masses.by_bit[0] = (x[1] + x[3]) + (x[5] + x[7]);
    masses.by_bit[1] = (x[2] + x[3]) + (x[6] + x[7]);
    masses.by_bit[2] = (x[4] + x[5]) + (x[6] + x[7]);
    let row_bit_sums = &bit_sums[..lines.len().ilog2() as usize];
    for (mass, vector) in masses.by_bit[LANE_BITS as usize..].iter_mut().zip(row_bit_sums) {
        *mass = vector.reduce_sum();
    }
    masses
}
