//! Formats numbers, times and lists, identically for pages and the terminal.

use bagwatch_engine::detection::PartitionSummary;
use bagwatch_engine::time::{MINUTE, Micros};
pub use bagwatch_ingest::text::error::format_name_list;
use bagwatch_ingest::text::times::format_instant;

/// Formats a probability or a fraction. It is shown as 0% or 100% only if it is exactly 0 or 1.
pub fn format_percent(probability: f64) -> String {
    match 100.0 * probability {
        0.0 => "0%".into(),
        100.0 => "100%".into(),
        ..0.001 => "<0.001%".into(),
        percent @ ..0.1 => format!("{percent:.3}%"),
        99.95..100.05 => ">99.9%".into(),
        percent => format!("{percent:.1}%"),
    }
}

/// Formats a posterior. It is never shown as 100%, because strong evidence rounds a double to exactly 1.
pub fn format_posterior(probability: f64) -> String {
    format_percent(probability.min(0.9999))
}

/// Formats a probability that is known to be strictly between 0 and 1, even if rounding or sampling made it 0 or 1.
pub(crate) fn format_uncertain_probability(probability: f64) -> String {
    format_posterior(probability.max(f64::MIN_POSITIVE))
}

/// A number to three significant digits, or to the unit if it has more.
pub fn format_number(number: f64) -> String {
    match number.abs() {
        0.0 => "0".into(),
        ..1e-4 | 1e12.. => format!("{number:.2e}"),
        magnitude => format!("{number:.*}", (2.0 - magnitude.log10().floor()).max(0.0) as usize),
    }
}

/// A difference of probabilities in percentage points; blank when too small to show.
pub fn format_percentage_points(change: f64) -> String {
    if change.abs() < 0.0005 { String::new() } else { format!("{:+.1}", 100.0 * change) }
}

/// An instant in UTC, to the minute.
pub fn format_minute(instant: Micros) -> String {
    format_instant(instant - instant.rem_euclid(MINUTE)).trim_end_matches(":00Z").replace('T', " ")
}

/// Which filter runs, and on how much of the network.
pub fn describe_engine(partition: PartitionSummary, node_count: usize) -> String {
    match partition.approximated_node_count {
        approximated_count if approximated_count > 0 && approximated_count < node_count => {
            format!("approximate for {approximated_count} of {node_count} nodes and exact for the rest")
        }
        _ => partition.engine().name().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_only_exact_bounds_as_0_or_100_percent() {
        assert_eq!([0.0, 1e-9, 0.123, 0.9999, 1.0].map(format_percent), ["0%", "<0.001%", "12.3%", ">99.9%", "100%"]);
        assert_eq!([0.123, 1.0].map(format_posterior), ["12.3%", ">99.9%"]);
        assert_eq!([0.0, 0.123, 1.0].map(format_uncertain_probability), ["<0.001%", "12.3%", ">99.9%"]);
    }

    #[test]
    fn formats_fractions_above_one() {
        assert_eq!([1.0 + 1e-12, 1.5].map(format_percent), [">99.9%", "150.0%"]);
    }
}
