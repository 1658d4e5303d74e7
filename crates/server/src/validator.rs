//! Rejects records whose run, clock or timestamp does not fit the stored timeline.

use bagwatch_engine::events::TimeBase;
use bagwatch_engine::time::{DAY, Micros, SECOND};
use bagwatch_ingest::EventRecord;
use bagwatch_ingest::live::RowError;
use bagwatch_store::{EventExtent, Store};

use crate::error::Result;
use crate::{Settings, TimeSource};

/// A time this far from all others indicates a wrong clock, as is one before 2001.
const MAX_TIME_GAP: Micros = 300 * DAY;
const MIN_TIMESTAMP: Micros = 978_307_200 * SECOND;
const MAX_STEP_GAP: i64 = 1_000_000;

pub(crate) struct EventValidator<'a> {
    pub extent: EventExtent,
    had_clock: bool,
    settings: &'a Settings,
    now: Micros,
}

impl<'a> EventValidator<'a> {
    pub fn new(store: &Store, settings: &'a Settings) -> Result<Self> {
        let extent = store.read_extent()?;
        Ok(Self { extent, had_clock: extent.clock.is_some(), settings, now: (settings.now)() })
    }

    pub fn validate_row(&mut self, row: &EventRecord) -> std::result::Result<(), RowError> {
        const GAP_HELP: &str = "correct the sender, or start the service with `--allow-gaps`";
        let (first, last) = self.extent.range.unwrap_or(if row.clock == TimeBase::Time {
            (row.timestamp, row.timestamp)
        } else {
            (1, 1)
        });
        let (uses_wall_clock, checks_gaps) =
            (self.settings.time_source == TimeSource::WallClock, !self.settings.allow_gaps);
        let (message, help) = match row.clock {
            _ if !row.run.is_empty() => ("the service follows one run", "leave out `run`"),
            TimeBase::Steps if self.extent.clock == Some(TimeBase::Time) => {
                ("the stored events have times", "give this one a `time`")
            }
            TimeBase::Time if self.extent.clock == Some(TimeBase::Steps) => {
                ("the stored events have steps", "give this one only a `step`")
            }
            _ if self.extent.compacted_before.is_some_and(|compacted_before| row.timestamp < compacted_before) => (
                "this event lies in history that was compacted",
                "use `detect` for it, and a longer `--retain` in future",
            ),
            TimeBase::Steps if checks_gaps && row.timestamp > last + MAX_STEP_GAP => {
                ("this step is over a million after the last", GAP_HELP)
            }
            TimeBase::Time if uses_wall_clock && row.timestamp > self.now + DAY => {
                ("this time is more than a day ahead", "correct the sender's clock or zone")
            }
            TimeBase::Time
                if checks_gaps && (row.timestamp < MIN_TIMESTAMP || row.timestamp < first - MAX_TIME_GAP) =>
            {
                ("this time is far before the other events", GAP_HELP)
            }
            TimeBase::Time if checks_gaps && !uses_wall_clock && row.timestamp > last + MAX_TIME_GAP => {
                ("this time is far after the other events", GAP_HELP)
            }
            _ => {
                (self.extent.clock, self.extent.range) =
                    (Some(row.clock), Some((first.min(row.timestamp), last.max(row.timestamp))));
                return Ok(());
            }
        };
        Err(RowError { message: message.into(), help: help.into() })
    }

    /// The first event decides whether the store has times or steps.
    pub fn finish(self, store: &Store) -> Result<()> {
        let new_clock = self.extent.clock.filter(|_| !self.had_clock);
        new_clock.map_or(Ok(()), |clock| Ok(store.set_time_base(clock)?))
    }
}
