//! The label, scale and ticks of a chart axis.

use std::ops::Range;

use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint, Ranged};
use plotters::coord::types::RangedCoordf64;

use crate::markup::truncate_middle;

/// The specification of a numeric axis.
#[derive(Clone)]
pub struct Axis {
    pub(super) label: String,
    is_logarithmic: bool,
    is_percent: bool,
    range: Option<(f64, f64)>,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// Creates a linear axis. `label` names the quantity and its unit.
    pub fn new(label: impl AsRef<str>) -> Self {
        let label = truncate_middle(label.as_ref(), 90);
        Self { label, is_logarithmic: false, is_percent: false, range: None, ticks: Vec::new() }
    }

    /// Uses a base-10 logarithmic scale.
    pub fn with_log_scale(self) -> Self {
        Self { is_logarithmic: true, ..self }
    }

    /// Shows 0.25 as 25%.
    pub fn with_percent_labels(self) -> Self {
        Self { is_percent: true, ..self }
    }

    /// Sets the range, which is otherwise fitted to the data.
    pub fn with_range(self, low: f64, high: f64) -> Self {
        Self { range: Some((low, high)), ..self }
    }

    /// Sets the ticks, as pairs of a value and a label.
    pub fn with_ticks(self, ticks: impl IntoIterator<Item = (f64, String)>) -> Self {
        Self { ticks: ticks.into_iter().collect(), ..self }
    }

    pub(super) fn can_plot(&self, value: f64) -> bool {
        value.is_finite() && (value > 0.0 || !self.is_logarithmic)
    }

    pub(super) fn fit_scale(&self, values: impl Iterator<Item = f64>) -> AxisScale {
        let transform = |value: f64| if self.is_logarithmic { value.log10() } else { value };
        let values = values.filter(|&value| self.can_plot(value)).map(transform);
        let fixed_range = self.range.map(|(low, high)| (transform(low), transform(high)));
        let (low, high) =
            fixed_range.filter(|(low, high)| low < high && (high - low).is_finite()).unwrap_or_else(|| {
                let bounds = values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
                let (low, high) = bounds.unwrap_or((0.0, 1.0));
                let margin = match high - low {
                    span if span > 1e-9 * high.abs().max(1e-90) => 0.04 * span,
                    _ if high.abs() < 1e-90 => 1.0,
                    _ => 0.1 * high.abs(),
                };
                (if low == 0.0 && !self.is_logarithmic { 0.0 } else { low - margin }, high + margin)
            });
        let mut scale = AxisScale { is_logarithmic: self.is_logarithmic, low, high, ticks: self.ticks.clone() };
        if scale.ticks.is_empty() {
            scale.ticks =
                scale.compute_tick_values().into_iter().map(|value| (value, self.format_tick(value))).collect();
        }
        scale
    }

    fn format_tick(&self, value: f64) -> String {
        let (value, unit) = if self.is_percent { (100.0 * value, "%") } else { (value, "") };
        // Rounding to ten significant digits removes floating-point error.
        let value = format!("{value:.9e}").parse().unwrap_or(value) + 0.0;
        match value.abs() {
            0.0 | 1e-4..1e7 => format!("{value}{unit}"),
            _ => format!("{value:e}{unit}"),
        }
    }
}

/// An axis fitted to its data. On a logarithmic axis `low` and `high` are exponents.
#[derive(Clone)]
pub(super) struct AxisScale {
    is_logarithmic: bool,
    low: f64,
    high: f64,
    pub ticks: Vec<(f64, String)>,
}

impl AxisScale {
    pub fn get_tick_label(&self, value: f64) -> String {
        self.ticks.iter().find(|tick| tick.0 == value).map(|tick| tick.1.clone()).unwrap_or_default()
    }

    fn compute_tick_values(&self) -> Vec<f64> {
        let (range, decades) = (self.range(), self.high - self.low);
        if !self.is_logarithmic || decades < 1.0 {
            return RangedCoordf64::from(range).key_points(9);
        }
        let multiples: &[f64] = if decades < 3.0 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let exponents = (self.low.floor() as i32..=self.high as i32).step_by((decades / 8.0).ceil() as usize);
        let values =
            exponents.flat_map(|exponent| multiples.iter().map(move |multiplier| multiplier * 10f64.powi(exponent)));
        values.filter(|value| (range.start * 0.999..range.end * 1.001).contains(value)).collect()
    }
}

impl Ranged for AxisScale {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, &value: &f64, (start, end): (i32, i32)) -> i32 {
        let value = if self.is_logarithmic { value.max(f64::MIN_POSITIVE).log10() } else { value };
        let fraction = ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0);
        start + (fraction * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.iter().map(|tick| tick.0).collect()
    }

    fn range(&self) -> Range<f64> {
        if self.is_logarithmic { 10f64.powf(self.low)..10f64.powf(self.high) } else { self.low..self.high }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compute_tick_labels(axis: Axis, values: &[f64]) -> Vec<String> {
        axis.fit_scale(values.iter().copied()).ticks.into_iter().map(|tick| tick.1).collect()
    }

    #[test]
    fn ticks_are_round_and_ignore_unplottable_values() {
        assert_eq!(
            compute_tick_labels(Axis::new("x").with_log_scale(), &[0.0, 10.0, 1e4, f64::NAN]),
            ["10", "100", "1000", "10000"]
        );
        assert_eq!(
            compute_tick_labels(Axis::new("x").with_percent_labels(), &[0.0, 1.0]),
            ["0%", "20%", "40%", "60%", "80%", "100%"]
        );
    }

    #[test]
    fn degenerate_range_has_ticks() {
        for values in [&[][..], &[0.0], &[0.3], &[1e-200], &[-5.0, -5.0]] {
            assert!(compute_tick_labels(Axis::new("x"), values).len() > 1, "{values:?}");
        }
    }
}
