//! Formats steps as times or step numbers, and builds time axes.

use std::ops::RangeInclusive;

use bagwatch_engine::detection::StepGrid;
use bagwatch_engine::time::{DAY, HOUR, MINUTE};

use crate::formatting::format_minute;
use crate::plot::Axis;

const MAX_TICKS: i64 = 7;

/// Maps the steps of a log to labels. The log may be a window of a longer one.
#[derive(Clone, Copy)]
pub struct TimeScale {
    /// The times of the steps, if they have any.
    pub grid: StepGrid,
    /// The number of steps before step 1, which is added to the displayed step numbers.
    pub step_offset: u64,
}

impl From<StepGrid> for TimeScale {
    fn from(grid: StepGrid) -> Self {
        Self { grid, step_offset: 0 }
    }
}

impl TimeScale {
    pub(crate) fn is_numbered(self) -> bool {
        self.grid == StepGrid::Numbered
    }

    /// Describes the time of a compromise that precedes step 1.
    pub(crate) fn describe_start(self) -> String {
        if self.step_offset == 0 { "from the start".into() } else { format!("before {}", format_step_start(self, 1)) }
    }
}

/// Formats the end of `step`, with the time zone if it is a time.
pub fn format_step_end_with_zone(scale: impl Into<TimeScale>, step: u64) -> String {
    let scale = scale.into();
    format_step_end(scale, step) + if scale.is_numbered() { "" } else { " UTC" }
}

/// Formats the end of `step`.
pub fn format_step_end(scale: impl Into<TimeScale>, step: u64) -> String {
    let TimeScale { grid, step_offset } = scale.into();
    grid.step_end_time(step).map_or(format!("step {}", step_offset + step), format_minute)
}

/// Formats the start of `step`, which must be at least 1.
pub fn format_step_start(scale: impl Into<TimeScale>, step: u64) -> String {
    let TimeScale { grid, step_offset } = scale.into();
    grid.step_end_time(step - 1).map_or(format!("step {}", step_offset + step), format_minute)
}

/// Formats the interval from the start of the first step, which must be at least 1, to the end of the last.
pub fn format_step_range(scale: impl Into<TimeScale>, steps: RangeInclusive<u64>) -> String {
    let TimeScale { grid, step_offset } = scale.into();
    let (first, last) = steps.into_inner();
    match grid.step_end_time(first - 1).zip(grid.step_end_time(last)) {
        Some((from, to)) => {
            let (from, to) = (format_minute(from), format_minute(to));
            let same_day = from.split_once(' ').and_then(|(day, _)| to.strip_prefix(day));
            format!("{from} to {}", same_day.unwrap_or(&to).trim_start())
        }
        None if first == last => format!("step {}", step_offset + first),
        None => format!("steps {} to {}", step_offset + first, step_offset + last),
    }
}

pub(crate) fn get_axis_label(scale: TimeScale) -> &'static str {
    if scale.is_numbered() { "Step" } else { "Time (UTC)" }
}

/// Ticks at round times or step numbers, as pairs of a position in steps and a label.
pub(crate) fn compute_ticks(scale: TimeScale, steps: RangeInclusive<u64>) -> Vec<(f64, String)> {
    let TimeScale { grid, step_offset } = scale;
    let (first, last) = steps.into_inner();
    let round_numbers = (0..12).flat_map(|power| [1, 2, 5].map(|multiplier| multiplier * 10i64.pow(power)));
    let StepGrid::Timed { start, step_length } = grid else {
        let interval =
            round_numbers.into_iter().find(|interval| (last - first) as i64 / interval <= MAX_TICKS).unwrap_or(1);
        return ((step_offset + first).next_multiple_of(interval as u64)..=step_offset + last)
            .step_by(interval as usize)
            .map(|step| ((step - step_offset) as f64, step.to_string()))
            .collect();
    };
    let [from, end] = [first, last].map(|step| grid.step_end_time(step).unwrap_or(start));
    let sub_day_intervals =
        [1, 2, 5, 10, 15, 30].map(|n| n * MINUTE).into_iter().chain([1, 2, 3, 6, 12].map(|n| n * HOUR));
    let mut intervals = sub_day_intervals.chain(round_numbers.map(|days| days.saturating_mul(DAY)));
    let interval = intervals.find(|interval| (end - from) / interval < MAX_TICKS).unwrap_or(DAY);
    let instants = (from + (-from).rem_euclid(interval)..=end).step_by(interval as usize);
    let format_tick =
        |instant| format_minute(instant).trim_end_matches(if interval < DAY { " " } else { " 00:00" }).to_owned();
    instants.map(|instant| ((instant - start) as f64 / step_length as f64, format_tick(instant))).collect()
}

/// Builds an axis whose values are steps.
pub fn build_axis(scale: impl Into<TimeScale>, steps: RangeInclusive<u64>) -> Axis {
    let scale = scale.into();
    Axis::new(get_axis_label(scale))
        .with_range(*steps.start() as f64, *steps.end() as f64)
        .with_ticks(compute_ticks(scale, steps))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn step_offset_shifts_step_numbers() {
        let scale = TimeScale { grid: StepGrid::Numbered, step_offset: 97 };
        assert_eq!(
            [format_step_end(scale, 1), format_step_range(scale, 2..=4), scale.describe_start()],
            ["step 98", "steps 99 to 101", "before step 98"]
        );
        assert_eq!(compute_ticks(scale, 0..=20)[0], (3.0, "100".into()));
    }
}
