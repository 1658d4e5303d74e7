//! Instants and durations, as whole microseconds.

/// A duration, or an instant counted from 1970-01-01T00:00:00Z.
pub type Micros = i64;

/// One second.
pub const SECOND: Micros = 1_000_000;
/// Sixty seconds.
pub const MINUTE: Micros = 60 * SECOND;
/// Sixty minutes.
pub const HOUR: Micros = 60 * MINUTE;
/// Twenty-four hours, regardless of daylight saving time.
pub const DAY: Micros = 24 * HOUR;

/// Formats a duration in microseconds in a suitable unit, such as `40 min` or `3.5 days`.
pub fn format_duration(duration: f64) -> String {
    // Each unit, the minimum count at which it is used, and its name.
    let units = [(365 * DAY, 2.0, "years"), (DAY, 2.0, "days"), (HOUR, 1.0, "h"), (MINUTE, 1.0, "min")];
    let short_units = [(SECOND, 1.0, "s"), (1000, 1.0, "ms")];
    let matching_unit =
        units.into_iter().chain(short_units).find(|&(unit, min_count, _)| duration >= min_count * unit as f64);
    let (unit, _, name) = matching_unit.unwrap_or((1, 0.0, "µs"));
    let count = duration / unit as f64;
    let rounded = if count < 10.0 { (count * 10.0).round() / 10.0 } else { count.round() };
    format!("{rounded} {name}")
}
