//! A log, sorted and divided into runs and steps.

use std::ops::Range;

use super::event_filter::{self, ExcludedEventCounts};
use super::{DetectError, MAX_STEPS, Run, StepCursor, StepGrid};
use crate::events::{Event, EventLog, TimeBase};
use crate::model::Model;
use crate::time::{DAY, Micros, format_duration};

/// The last step of a run. Steps without events up to it count as observations of no alert.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum TimelineEnd {
    /// The step of the last record.
    #[default]
    LastRecord,
    /// This step number.
    Step(u64),
    /// The step that contains this instant.
    Time(Micros),
}

/// How a log is divided into steps.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TimelineOptions {
    /// The last step of each run.
    pub end: TimelineEnd,
    /// Whether to filter through a gap of about a year or more, instead of rejecting it as a wrong timestamp.
    pub allow_gaps: bool,
}

/// The length of a forecast.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Horizon {
    /// A number of steps.
    Steps(u64),
    /// A duration, which requires the model to have a step length.
    Time(Micros),
}

impl Horizon {
    /// Converts to steps, rounding a duration up. Fails above [`MAX_STEPS`].
    pub fn to_step_count(self, model: &Model) -> Result<u64, DetectError> {
        let step_count = match self {
            Self::Steps(step_count) => step_count,
            Self::Time(time) => (time as u64).div_ceil(model.step.ok_or(DetectError::NoStepLength)? as u64),
        };
        if step_count > MAX_STEPS {
            return Err(DetectError::TooManySteps { cause: "the horizon".into(), step_count });
        }
        Ok(step_count)
    }
}

/// A log that is ready for filtering.
#[derive(Clone, Debug)]
pub struct Timeline {
    /// The events that were not excluded, sorted by run and then by time.
    pub log: EventLog,
    /// At least one run, in the order of `log.runs`.
    pub runs: Vec<Run>,
    /// The numbers of events that were removed from `log`.
    pub excluded_counts: ExcludedEventCounts,
}

impl Timeline {
    /// Sorts `log`, validates its timestamps and removes the excluded events.
    pub fn new(model: &Model, mut log: EventLog, options: TimelineOptions) -> Result<Self, DetectError> {
        sort_events(&mut log.events);
        let mut runs = Vec::new();
        for index in 0..log.runs.len().max(1) {
            let event_range = find_run_range(&log.events, index);
            let (grid, step_count) = compute_grid(model, &log, &log.events[event_range.clone()], options)?;
            runs.push(Run { name: log.runs.get(index).cloned(), grid, step_count, event_range });
        }
        Ok(Self::from_runs(model, log, runs))
    }

    /// Creates one run on `grid`. `log` may be a range of a longer log, including the reimages of the preceding step.
    pub fn with_grid(model: &Model, mut log: EventLog, grid: StepGrid, step_count: u64) -> Self {
        sort_events(&mut log.events);
        Self::from_runs(model, log, vec![Run { name: None, grid, step_count, event_range: 0..0 }])
    }

    fn from_runs(model: &Model, mut log: EventLog, mut runs: Vec<Run>) -> Self {
        let excluded_counts = event_filter::remove_excluded_events(model, &mut log, &runs);
        runs.iter_mut().enumerate().for_each(|(index, run)| run.event_range = find_run_range(&log.events, index));
        Self { log, runs, excluded_counts }
    }

    /// The events of `run`, sorted by time.
    pub fn run_events(&self, run: &Run) -> &[Event] {
        &self.log.events[run.event_range.clone()]
    }

    /// Creates a cursor before step 1 of `run`.
    pub fn create_cursor(&self, run: &Run) -> StepCursor<'_> {
        self.create_cursor_after(run, 0)
    }

    /// Creates a cursor at the end of `step`. Of the earlier events, the log may contain only those of `step` itself.
    pub fn create_cursor_after(&self, run: &Run, step: u64) -> StepCursor<'_> {
        StepCursor::from_step(&self.log, self.run_events(run), run.grid, step)
    }
}

fn sort_events(events: &mut [Event]) {
    if !events.is_sorted_by_key(|event| (event.run, event.timestamp)) {
        events.sort_unstable_by_key(|event| (event.run, event.timestamp, event.location));
    }
}

fn find_run_range(events: &[Event], run: usize) -> Range<usize> {
    let find_run_start = |run| events.partition_point(|event| (event.run as usize) < run);
    find_run_start(run)..find_run_start(run + 1)
}

/// The grid and the step count of the run that has these sorted `events`.
fn compute_grid(
    model: &Model,
    log: &EventLog,
    events: &[Event],
    options: TimelineOptions,
) -> Result<(StepGrid, u64), DetectError> {
    let first_timestamp = match (events.first(), options.end) {
        (Some(event), _) if log.time_base == TimeBase::Time => Some(event.timestamp),
        (None, TimelineEnd::Time(until)) => Some(until),
        _ => None,
    };
    let grid = match first_timestamp {
        Some(first) => StepGrid::from_first_timestamp(first, model.step.ok_or(DetectError::NoStepLength)?),
        None => StepGrid::Numbered,
    };
    let step_count = match options.end {
        TimelineEnd::LastRecord => events.last().map_or(0, |last_event| grid.timestamp_to_step(last_event.timestamp)),
        TimelineEnd::Step(step_count) => step_count,
        TimelineEnd::Time(_) if grid == StepGrid::Numbered => return Err(DetectError::NoTimestamps),
        TimelineEnd::Time(until) if grid.timestamp_to_step(until) == 0 => {
            return Err(DetectError::EndsBeforeStart { gap: first_timestamp.unwrap_or(until).saturating_sub(until) });
        }
        TimelineEnd::Time(until) => grid.timestamp_to_step(until),
    };
    if grid != StepGrid::Numbered && !options.allow_gaps {
        reject_timestamp_outliers(log, events, |event| grid.timestamp_to_step(event.timestamp) <= step_count)?;
    }
    if step_count > MAX_STEPS {
        let last_event = events.last().filter(|_| options.end == TimelineEnd::LastRecord);
        let cause = last_event.map(|event| format!("{}: this row", log.format_location(event.location)));
        return Err(DetectError::TooManySteps { cause: cause.unwrap_or("the requested end".into()), step_count });
    }
    Ok((grid, step_count))
}

/// Rejects a few events beyond a very long gap, as a mistyped year or an unset clock produces.
fn reject_timestamp_outliers(
    log: &EventLog,
    events: &[Event],
    is_included: impl Fn(&Event) -> bool,
) -> Result<(), DetectError> {
    const MIN_POSSIBLE_OUTLIER_GAP: u64 = 300 * DAY as u64;
    const MIN_DEFINITE_OUTLIER_GAP: u64 = 700 * DAY as u64;
    for (preceding_count, pair) in (1..).zip(events.windows(2)) {
        let (gap, following_count) = (pair[1].timestamp.abs_diff(pair[0].timestamp), events.len() - preceding_count);
        if gap < MIN_POSSIBLE_OUTLIER_GAP {
            continue;
        }
        let (outlier, outlier_count, side) = if preceding_count <= following_count {
            (&pair[0], preceding_count, "before")
        } else {
            (&pair[1], following_count, "after")
        };
        if is_included(outlier) && (gap >= MIN_DEFINITE_OUTLIER_GAP || 3 * outlier_count <= events.len()) {
            let (location, gap) = (log.format_location(outlier.location), format_duration(gap as f64));
            return Err(DetectError::TimestampOutlier { location, gap, side, other_count: outlier_count - 1 });
        }
    }
    Ok(())
}
