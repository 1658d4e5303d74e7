//! Formatting of byte sizes and counts.

/// Formats a size with a binary prefix, such as `1.5 MiB`.
pub fn format_bytes(bytes: f64) -> String {
    format_log2_bytes(bytes.max(1.0).log2())
}

/// Formats a size of `2^log2_bytes`. The size of a large network's joint distribution overflows an `f64`.
pub fn format_log2_bytes(log2_bytes: f64) -> String {
    let unit = (log2_bytes / 10.0) as usize;
    match ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB"].get(unit) {
        Some(name) => format!("{} {name}", ((log2_bytes - 10.0 * unit as f64).exp2() * 10.0).round() / 10.0),
        None => format!("2^{} GiB", (log2_bytes - 30.0).round()),
    }
}

/// Formats a count with its noun: `1 alert`, `2 alerts`.
pub fn format_count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_sizes_at_any_scale() {
        assert_eq!(format_bytes(64.0), "64 bytes");
        assert_eq!(format_bytes(1.5 * 1024.0 * 1024.0), "1.5 MiB");
        assert_eq!(format_log2_bytes(33.0), "8 GiB");
        assert_eq!(format_log2_bytes(2003.0), "2^1973 GiB");
    }
}
