//! The inner loops of a step. Every one is a 2x2 map along one node's bit:
//!
//! ```text
//! new clean       = (stayed_clean * P(no entry) + cleaned) * old clean + cleaned * old compromised
//! new compromised =  entry * P(entry)                      * old clean + ongoing * old compromised
//! ```

use super::hazard::{Hazard, RowFactor};
use crate::detection::NodeEvidence;
use crate::simd::{LANE_BITS, LANES, Line, Simd, SimdBase, SimdFloat, f64x8, swap_lanes};

/// One node's reimaging and observations in one step, as the weights in the module's formula.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct TransitionWeights {
    stayed_clean: f64,
    cleaned: f64,
    entry: f64,
    ongoing: f64,
}

impl TransitionWeights {
    #[inline]
    pub fn new(&NodeEvidence { survival_probability: survival, likelihood }: &NodeEvidence) -> Self {
        Self {
            stayed_clean: likelihood.clean * survival,
            cleaned: likelihood.clean * (1.0 - survival),
            entry: likelihood.entry * survival,
            ongoing: likelihood.ongoing * survival,
        }
    }

    #[inline]
    pub fn scale_by(self, factor: f64) -> Self {
        let Self { stayed_clean, cleaned, entry, ongoing } = self;
        Self {
            stayed_clean: stayed_clean * factor,
            cleaned: cleaned * factor,
            entry: entry * factor,
            ongoing: ongoing * factor,
        }
    }

    /// Divides by `ongoing` where that is numerically safe, which halves the map's arithmetic. Returns the divisor.
    #[inline]
    pub fn normalize_ongoing(&mut self) -> f64 {
        if self.cleaned > 0.0 || self.ongoing < 1e-3 {
            return 1.0;
        }
        let divisor = self.ongoing;
        *self = Self { ongoing: 1.0, ..self.scale_by(1.0 / divisor) };
        divisor
    }

    #[inline(always)]
    fn is_normalized(&self) -> bool {
        self.cleaned == 0.0 && self.ongoing == 1.0
    }
}

/// A coefficient that is linear in a row's factor.
#[derive(Clone, Copy)]
struct LinearCoefficient<S: Simd> {
    base: f64x8<S>,
    slope: f64x8<S>,
}

impl<S: Simd> LinearCoefficient<S> {
    #[inline(always)]
    fn evaluate(self, factor: f64) -> f64x8<S> {
        self.slope.mul_add(factor, self.base)
    }

    /// Keeps this coefficient on the `clean` lanes, and substitutes `compromised` on `other_lanes`.
    #[inline(always)]
    fn mask_lanes(self, clean: f64x8<S>, other_lanes: f64x8<S>, compromised: f64) -> Self {
        Self { base: self.base.mul_add(clean, other_lanes * compromised), slope: self.slope * clean }
    }
}

/// A node's map within one context.
#[derive(Clone, Copy)]
pub(super) struct TransitionMap<S: Simd> {
    stay: LinearCoefficient<S>,
    enter: LinearCoefficient<S>,
    weights: TransitionWeights,
    is_normalized: bool,
}

impl<S: Simd> TransitionMap<S> {
    #[inline(always)]
    pub fn new(simd: S, hazard: &Hazard, context: u64, weights: TransitionWeights) -> Self {
        let coefficients = hazard.compute_coefficients(simd, context);
        let stay = LinearCoefficient {
            base: coefficients.no_entry.mul_add(weights.stayed_clean, weights.cleaned),
            slope: coefficients.slope * weights.stayed_clean,
        };
        let enter =
            LinearCoefficient { base: coefficients.entry * weights.entry, slope: coefficients.slope * weights.entry };
        Self { stay, enter, weights, is_normalized: weights.is_normalized() }
    }

    #[inline(always)]
    pub fn from_hazards<const R: usize>(
        simd: S,
        hazards: &[Hazard; R],
        context: u64,
        weights: &[TransitionWeights],
    ) -> [Self; R] {
        let mut maps = [Self::new(simd, &hazards[0], context, weights[hazards[0].bit as usize]); R];
        for (map, hazard) in maps.iter_mut().zip(hazards).skip(1) {
            *map = Self::new(simd, hazard, context, weights[hazard.bit as usize]);
        }
        maps
    }

    /// The map with neutral evidence, which only separates entries from their absence.
    #[inline(always)]
    pub fn without_evidence(simd: S, hazard: &Hazard, context: u64) -> Self {
        Self::new(simd, hazard, context, TransitionWeights::new(&NodeEvidence::NONE))
    }
}

/// Updates the `R` nodes on consecutive bits in registers. `N` is `2^R`, and `rows[i]` holds the states in which those
/// bits equal `i`. `chunk` selects the rows of `hazards` that apply.
#[inline(always)]
pub(super) fn update_nodes<S: Simd, const R: usize, const N: usize>(
    simd: S,
    maps: &[TransitionMap<S>; R],
    hazards: &[Hazard; R],
    chunk: usize,
    rows: [&mut [Line]; N],
) {
    const { assert!(R <= 3) };
    let zero = f64x8::splat(simd, 0.0);
    let (mut stay, mut enter) = ([zero; N], [zero; N]);
    for level in 0..R {
        let count = N >> (level + 1);
        let factors = &hazards[level].rows[chunk * count..][..count];
        for upper in 0..count {
            stay[count + upper] = maps[level].stay.evaluate(factors[upper].no_entry);
            enter[count + upper] = maps[level].enter.evaluate(factors[upper].entry);
        }
    }
    let width = rows[0].len();
    for row in &rows {
        assert_eq!(row.len(), width);
    }
    #[expect(clippy::needless_range_loop, reason = "`column` indexes every row")]
    for column in 0..width {
        // One register per row at a time: without AVX-512, eight whole lines would occupy every register.
        for register_index in 0..LANES / S::f64s::LEN {
            let mut x = [S::f64s::splat(simd, 0.0); N];
            for i in 0..N {
                x[i] = load_register(simd, &rows[i][column].0, register_index);
            }
            // Unrolled by hand, since a loop that the compiler does not unroll spills `x` to memory.
            update_level::<S, 0, N>(simd, &maps[0], &stay, &enter, register_index, &mut x);
            if R > 1 {
                update_level::<S, 1, N>(simd, &maps[1], &stay, &enter, register_index, &mut x);
            }
            if R > 2 {
                update_level::<S, 2, N>(simd, &maps[2], &stay, &enter, register_index, &mut x);
            }
            for i in 0..N {
                x[i].store_slice(&mut rows[i][column].0[register_index * S::f64s::LEN..][..S::f64s::LEN]);
            }
        }
    }
}

/// Loads the lanes of a line that fill its native register number `register_index`.
#[inline(always)]
fn load_register<S: Simd>(simd: S, lanes: &[f64; LANES], register_index: usize) -> S::f64s {
    S::f64s::from_slice(simd, &lanes[register_index * S::f64s::LEN..][..S::f64s::LEN])
}

/// Applies the map of the node on bit `LEVEL` of the row index.
#[inline(always)]
fn update_level<S: Simd, const LEVEL: usize, const N: usize>(
    simd: S,
    map: &TransitionMap<S>,
    stay: &[f64x8<S>; N],
    enter: &[f64x8<S>; N],
    register_index: usize,
    x: &mut [S::f64s; N],
) {
    if map.is_normalized {
        for pair in 0..N / 2 {
            let (low, high, index) = compute_pair_indices::<N>(LEVEL, pair);
            x[high] = x[low].mul_add(load_register(simd, &enter[index], register_index), x[high]);
            x[low] *= load_register(simd, &stay[index], register_index);
        }
    } else {
        for pair in 0..N / 2 {
            let (low, high, index) = compute_pair_indices::<N>(LEVEL, pair);
            let (clean, compromised) = (x[low], x[high]);
            let TransitionWeights { cleaned, ongoing, .. } = map.weights;
            x[low] = clean.mul_add(load_register(simd, &stay[index], register_index), compromised * cleaned);
            x[high] = clean.mul_add(load_register(simd, &enter[index], register_index), compromised * ongoing);
        }
    }
}

/// The two rows of a pair, and the index of their coefficients, which are laid out like a binary heap.
#[inline(always)]
fn compute_pair_indices<const N: usize>(level: usize, pair: usize) -> (usize, usize, usize) {
    let low = (pair >> level << (level + 1)) | (pair & ((1 << level) - 1));
    (low, low | 1 << level, (N + low) >> (level + 1))
}

/// Moves the mass of the entries from `clean` to `entered`. `factors` has one item per line.
#[inline(always)]
pub(super) fn split_entries<S: Simd>(
    simd: S,
    map: &TransitionMap<S>,
    factors: &[RowFactor],
    clean: &mut [Line],
    entered: &mut [Line],
) {
    for ((clean, entered), row) in clean.iter_mut().zip(entered).zip(factors) {
        let x = clean.load(simd);
        entered.store(x * map.enter.evaluate(row.entry));
        clean.store(x * map.stay.evaluate(row.no_entry));
    }
}

/// Finishes the update that [`split_entries`] began.
#[inline(always)]
pub(super) fn merge_entries<S: Simd>(
    simd: S,
    weights: TransitionWeights,
    clean: &mut [Line],
    ongoing: &mut [Line],
    entered: &[Line],
) {
    let TransitionWeights { stayed_clean, cleaned, entry, ongoing: ongoing_weight } = weights;
    for ((clean, ongoing), entered) in clean.iter_mut().zip(ongoing).zip(entered) {
        let (old, new) = (ongoing.load(simd), entered.load(simd));
        clean.store(clean.load(simd).mul_add(stayed_clean + cleaned, (old + new) * cleaned));
        ongoing.store(old.mul_add(ongoing_weight, new * entry));
    }
}

/// Two masks of 0 and 1: the lanes in which the node on `bit` is clean, and those in which it is compromised.
#[inline(always)]
fn load_lane_masks<S: Simd>(simd: S, bit: u32) -> (f64x8<S>, f64x8<S>) {
    const BIT_MASKS: [[f64; LANES]; LANE_BITS as usize] =
        [[0., 1., 0., 1., 0., 1., 0., 1.], [0., 0., 1., 1., 0., 0., 1., 1.], [0., 0., 0., 0., 1., 1., 1., 1.]];
    let mask = f64x8::load_array(simd, BIT_MASKS[bit as usize]);
    (f64x8::splat(simd, 1.0) - mask, mask)
}

/// The map of a node whose bit is a lane bit: each lane combines itself and the lane that differs in `BIT`.
struct LaneMap<S: Simd, const BIT: u32> {
    diagonal: LinearCoefficient<S>,
    off_diagonal: LinearCoefficient<S>,
}

impl<S: Simd, const BIT: u32> LaneMap<S, BIT> {
    #[inline(always)]
    fn new(simd: S, map: &TransitionMap<S>) -> Self {
        let (clean, compromised) = load_lane_masks(simd, BIT);
        let (base, slope) = (swap_lanes::<S, BIT>(map.enter.base), swap_lanes::<S, BIT>(map.enter.slope));
        let enter = LinearCoefficient { base, slope };
        Self {
            diagonal: map.stay.mask_lanes(clean, compromised, map.weights.ongoing),
            off_diagonal: enter.mask_lanes(compromised, clean, map.weights.cleaned),
        }
    }

    #[inline(always)]
    fn apply(&self, row: &RowFactor, x: f64x8<S>) -> f64x8<S> {
        x.mul_add(self.diagonal.evaluate(row.no_entry), swap_lanes::<S, BIT>(x) * self.off_diagonal.evaluate(row.entry))
    }
}

/// [`update_nodes`] for one node in the lanes.
#[inline(always)]
pub(super) fn update_lane<S: Simd, const BIT: u32>(
    simd: S,
    map: &TransitionMap<S>,
    rows: &[RowFactor],
    lines: &mut [Line],
) {
    let map = LaneMap::<S, BIT>::new(simd, map);
    for (line, row) in lines.iter_mut().zip(rows) {
        line.store(map.apply(row, line.load(simd)));
    }
}

/// [`update_nodes`] for all three nodes in the lanes.
#[inline(always)]
pub(super) fn update_lanes<S: Simd>(simd: S, maps: &[TransitionMap<S>; 3], hazards: &[Hazard; 3], lines: &mut [Line]) {
    let first = LaneMap::<S, 0>::new(simd, &maps[0]);
    let second = LaneMap::<S, 1>::new(simd, &maps[1]);
    let third = LaneMap::<S, 2>::new(simd, &maps[2]);
    let rows = hazards[0].rows.iter().zip(&hazards[1].rows).zip(&hazards[2].rows);
    for (line, ((a, b), c)) in lines.iter_mut().zip(rows) {
        line.store(third.apply(c, second.apply(b, first.apply(a, line.load(simd)))));
    }
}

/// [`split_entries`] for a node in the lanes. Half of the lanes of `entered` stay zero.
#[inline(always)]
pub(super) fn split_lane<S: Simd>(
    simd: S,
    map: &TransitionMap<S>,
    hazard: &Hazard,
    lines: &mut [Line],
    entered: &mut [Line],
) {
    let (clean, compromised) = load_lane_masks(simd, hazard.bit);
    let (stay, enter) = (map.stay.mask_lanes(clean, compromised, 1.0), map.enter.mask_lanes(clean, compromised, 0.0));
    split_entries(simd, &TransitionMap { stay, enter, ..*map }, &hazard.rows, lines, entered);
}

/// [`merge_entries`] for a node in the lanes.
#[inline(always)]
pub(super) fn merge_lane<S: Simd, const BIT: u32>(
    simd: S,
    weights: TransitionWeights,
    lines: &mut [Line],
    entered: &[Line],
) {
    let TransitionWeights { stayed_clean, cleaned, entry, ongoing } = weights;
    let (clean, compromised) = load_lane_masks(simd, BIT);
    let diagonal = clean.mul_add(stayed_clean + cleaned, compromised * ongoing);
    let off_diagonal = clean.mul_add(cleaned, compromised * entry);
    for (line, entered) in lines.iter_mut().zip(entered) {
        let (x, new) = (line.load(simd), entered.load(simd));
        // After the swap, a clean lane holds the ongoing mass and a compromised lane holds the entered mass.
        let swapped = swap_lanes::<S, BIT>(x.mul_add(compromised, new));
        line.store(x.mul_add(diagonal, swapped.mul_add(off_diagonal, new * cleaned)));
    }
}

/// Splits `lines` into `N` rows of `width` lines.
#[inline(always)]
pub(super) fn split_rows<const N: usize>(mut lines: &mut [Line], width: usize) -> [&mut [Line]; N] {
    let mut rows = [(); N].map(|()| &mut [][..]);
    for row in &mut rows {
        (*row, lines) = lines.split_at_mut(width);
    }
    rows
}

/// Returns the left half of each row, and leaves the right half in `rows`.
pub(super) fn split_off_left_halves<'a, const N: usize>(rows: &mut [&'a mut [Line]; N]) -> [&'a mut [Line]; N] {
    rows.each_mut().map(|row| row.split_off_mut(..row.len() / 2).expect("half of a row is within it"))
}
