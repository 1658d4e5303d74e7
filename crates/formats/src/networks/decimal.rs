//! A SWAR fast path for the short decimals that fill probability tables, such as `0.0542`.
//!
//! Number parsing dominates commands on networks with large tables. With `str::parse` alone, `risk` executes 29%
//! more instructions on the barley network, and three times as many on mildew.

const POWERS_OF_TEN: [u64; 17] = {
    let mut powers = [1; 17];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

/// The value and length of a digit, a point and up to 15 more digits at the start of `bytes`.
///
/// The digits and the power of ten are both exact as `f64`, so their quotient is correctly rounded.
/// On `None`, the caller falls back to `str::parse`.
#[inline]
pub(super) fn parse_short_decimal(bytes: &[u8]) -> Option<(f64, usize)> {
    let [integer_digit @ (b'0' | b'1'), b'.', fraction @ ..] = bytes.first_chunk::<18>()? else {
        return None;
    };
    let (mut digits, mut digit_count) = parse_leading_digits(fraction.first_chunk()?);
    if digit_count == 8 {
        let (low, low_digit_count) = parse_leading_digits(fraction.last_chunk()?);
        (digits, digit_count) = (digits * POWERS_OF_TEN[low_digit_count] + low, digit_count + low_digit_count);
    }
    let scale = POWERS_OF_TEN[digit_count];
    let digits = digits + u64::from(integer_digit - b'0') * scale;
    (digit_count < 16).then(|| (digits as i64 as f64 / scale as i64 as f64, 2 + digit_count))
}

/// The value and count of the leading digits of `bytes`, computed on all eight bytes in parallel.
#[inline]
fn parse_leading_digits(bytes: &[u8; 8]) -> (u64, usize) {
    const BYTE_LANES: u64 = 0x0101_0101_0101_0101;
    let values = u64::from_le_bytes(*bytes) ^ (0x30 * BYTE_LANES);
    let above_nine = (values.wrapping_add(0x76 * BYTE_LANES) | values) & (0x80 * BYTE_LANES);
    let digit_count = above_nine.trailing_zeros() / 8;
    let ones = values.checked_shl(64 - 8 * digit_count).unwrap_or(0);
    let twos = (ones.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000 << 32 | 1) >> 32, digit_count as usize)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::parse_short_decimal;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn matches_str_parse(number in r"[01]\.0{0,9}[0-9]{0,16}", rest in "[,; e/:é][0-9]{16}") {
            let expected = (number.len() < 18).then(|| (number.parse().unwrap(), number.len()));
            prop_assert_eq!(parse_short_decimal(format!("{number}{rest}").as_bytes()), expected);
        }
    }
}
