//! The tables of rejected input: `unreadable` and `impossible`.

use std::ops::Range;

use bagwatch_engine::time::Micros;
use bagwatch_ingest::SkippedLine;
use rusqlite::Row;

use crate::connection::Store;
use crate::error::Result;
use crate::events::EventId;

/// Older lines are deleted.
const MAX_UNREADABLE_LINES: i64 = 10_000;

/// A line that could not be decoded or validated.
pub struct UnreadableLine {
    /// `source:line`.
    pub location: String,
    /// When the service received it.
    pub received_time: Micros,
    /// The line, or its beginning.
    pub text: String,
    /// The error and the next step.
    pub reason: String,
}

/// An observation with zero likelihood under the model.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ImpossibleObservation {
    /// The event. A sensor's silence has the first timestamp of its step and the digest 0.
    pub id: EventId,
    /// The id of the observed node.
    pub node: String,
    /// The conflict and the next step.
    pub reason: String,
}

fn decode_observation(row: &Row) -> rusqlite::Result<ImpossibleObservation> {
    Ok(ImpossibleObservation { id: EventId::from_row(row)?, node: row.get(2)?, reason: row.get(3)? })
}

impl Store {
    /// Inserts the `lines` of `source` that are not stored yet, as received at `now`.
    pub fn insert_unreadable_lines(&self, source: &str, lines: &[SkippedLine], now: Micros) -> Result<()> {
        for SkippedLine { line, text, reason } in lines {
            let values = (now, source, *line as i64, text, reason);
            self.execute("INSERT OR IGNORE INTO unreadable VALUES (NULL, ?, ?, ?, ?, ?)", values)?;
        }
        if !lines.is_empty() {
            let sql = "DELETE FROM unreadable WHERE id <= (SELECT max(id) FROM unreadable) - ?";
            self.execute(sql, [MAX_UNREADABLE_LINES])?;
        }
        Ok(())
    }

    /// Lists up to `max_count` lines, newest first.
    pub fn list_unreadable_lines(&self, max_count: u32) -> Result<Vec<UnreadableLine>> {
        let sql = "SELECT source || ':' || line, received, text, reason FROM unreadable ORDER BY id DESC LIMIT ?";
        self.query_all(sql, [max_count], |row| {
            let (location, received_time, text, reason) = row.try_into()?;
            Ok(UnreadableLine { location, received_time, text, reason })
        })
    }

    /// Lists up to `max_count` observations, newest first.
    pub fn list_latest_impossible(&self, max_count: u32) -> Result<Vec<ImpossibleObservation>> {
        self.query_all("SELECT * FROM impossible ORDER BY at DESC LIMIT ?", [max_count], decode_observation)
    }

    /// Lists the observations in `range`, sorted.
    pub fn list_impossible(&self, range: &Range<Micros>) -> Result<Vec<ImpossibleObservation>> {
        let sql = "SELECT * FROM impossible WHERE at >= ? AND at < ? ORDER BY at, digest, node, reason";
        self.query_all(sql, (range.start, range.end), decode_observation)
    }

    /// Lists the ids of all impossible observations, sorted.
    pub fn list_impossible_ids(&self) -> Result<Vec<EventId>> {
        self.query_all("SELECT at, digest FROM impossible ORDER BY at, digest", [], EventId::from_row)
    }

    /// Replaces the observations in `range`.
    pub fn replace_impossible(&self, range: &Range<Micros>, observations: &[ImpossibleObservation]) -> Result<()> {
        self.execute("DELETE FROM impossible WHERE at >= ? AND at < ?", (range.start, range.end))?;
        for ImpossibleObservation { id, node, reason } in observations {
            self.execute("INSERT INTO impossible VALUES (?, ?, ?, ?)", (id.timestamp, id.digest, node, reason))?;
        }
        Ok(())
    }
}
