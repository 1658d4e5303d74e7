//! The `events` table.
//!
//! To store a new text field of [`EventRecord`], append it to `TEXT_COLUMNS` and to `get_text_fields`, and add a
//! migration: `ALTER TABLE events ADD COLUMN name TEXT NOT NULL DEFAULT ''`. Records without it keep their ids.

use std::fmt;
use std::ops::{ControlFlow, Range};
use std::str::FromStr;
use std::sync::LazyLock;

use bagwatch_engine::events::TimeBase;
use bagwatch_engine::time::Micros;
use bagwatch_ingest::{EventRecord, EventType};
use rusqlite::types::Null;
use rusqlite::{CachedStatement, Row, ToSql, params};
use twox_hash::XxHash3_64;

use crate::codes::Code;
use crate::connection::Store;
use crate::error::{Result, StoreError};

const INTEGER_COLUMNS: &[&str] = &["at", "digest", "verb", "severity", "category", "since"];
/// Append only: the digest depends on the order.
const TEXT_COLUMNS: &[&str] = &["node", "sensor", "rule", "source"];
/// The text columns of schema 1, which are hashed even if empty.
const INITIAL_TEXT_COLUMN_COUNT: usize = 4;
const COLUMN_COUNT: usize = INTEGER_COLUMNS.len() + TEXT_COLUMNS.len();
/// The rows of one statement share its setup cost and its B-tree cursor.
const ROWS_PER_INSERT: usize = 50;

static COLUMN_LIST: LazyLock<String> = LazyLock::new(|| [INTEGER_COLUMNS, TEXT_COLUMNS].concat().join(", "));
static INSERT_SQL: LazyLock<String> = LazyLock::new(|| {
    let rows = vec![["?"; COLUMN_COUNT].join(", "); ROWS_PER_INSERT].join("), (");
    format!("INSERT OR IGNORE INTO events ({}) VALUES ({rows})", *COLUMN_LIST)
});

/// The fields of `record` that correspond to [`TEXT_COLUMNS`].
fn get_text_fields<'r, 'a>(record: &'r mut EventRecord<'a>) -> [&'r mut &'a str; TEXT_COLUMNS.len()] {
    [&mut record.node, &mut record.sensor, &mut record.rule, &mut record.source]
}

/// Hashes a record's content. Stored ids depend on this byte layout. `buffer` is reused between calls.
fn compute_digest(record: &EventRecord, texts: &[&str], buffer: &mut Vec<u8>) -> i64 {
    // The byte 0xff is neither a code nor part of any UTF-8 text.
    let (severity, category) = (record.severity.map_or(0xff, Code::encode), record.category.map_or(0xff, Code::encode));
    buffer.clear();
    buffer.extend([record.event_type.encode(), severity, category]);
    buffer.extend(record.since.unwrap_or(Micros::MIN).to_le_bytes());
    // Trailing empty columns of later schemas are omitted, so that adding a column changes no existing id.
    let used_count = texts.iter().rposition(|text| !text.is_empty()).map_or(0, |index| index + 1);
    for text in &texts[..used_count.max(INITIAL_TEXT_COLUMN_COUNT)] {
        buffer.extend_from_slice(text.as_bytes());
        buffer.push(0xff);
    }
    XxHash3_64::oneshot(buffer) as i64
}

/// An event's primary key. Identical events have the same id, so each is stored once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EventId {
    /// A time or a step, according to the store's time base.
    pub timestamp: Micros,
    /// A hash of the event's other fields.
    pub digest: i64,
}

impl EventId {
    /// Sorts before every event.
    pub const MIN: Self = Self { timestamp: Micros::MIN, digest: i64::MIN };

    /// Reads the first two columns of `row`.
    pub(crate) fn from_row(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self { timestamp: row.get(0)?, digest: row.get(1)? })
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:x}-{:016x}", self.timestamp, self.digest)
    }
}

impl FromStr for EventId {
    type Err = StoreError;

    fn from_str(text: &str) -> Result<Self> {
        let parse_hex = |digits| u64::from_str_radix(digits, 16).ok().map(|value| value as i64);
        match text.split_once('-').map(|(timestamp, digest)| (parse_hex(timestamp), parse_hex(digest))) {
            Some((Some(timestamp), Some(digest))) => Ok(Self { timestamp, digest }),
            _ => Err(StoreError::EventNotFound(text.to_owned())),
        }
    }
}

/// Inserts events in groups. The last group is written only by [`Self::finish`].
pub struct EventInserter<'a> {
    statement: CachedStatement<'a>,
    digest_buffer: Vec<u8>,
    pending_row_count: usize,
    /// The earliest timestamp that a pending row affects.
    pending_affected_time: Micros,
    summary: InsertSummary,
}

/// The totals of an [`EventInserter`].
#[derive(Default)]
pub struct InsertSummary {
    /// Events that were added.
    pub new_count: usize,
    /// Events that were already stored.
    pub duplicate_count: usize,
    /// A lower bound on the timestamps that new events affect. SQLite reports only a count of new rows per group.
    pub earliest_affected_time: Option<Micros>,
}

impl<'a> EventInserter<'a> {
    /// Prepares the insert statement, or takes it from the connection's cache.
    pub fn new(store: &'a Store) -> Result<Self> {
        let statement = store.connection.prepare_cached(&INSERT_SQL)?;
        let (digest_buffer, summary) = Default::default();
        Ok(Self { statement, digest_buffer, pending_row_count: 0, pending_affected_time: Micros::MAX, summary })
    }

    /// Adds `record` to the pending group, and returns its id.
    pub fn insert(&mut self, record: &EventRecord) -> Result<EventId> {
        let texts = get_text_fields(&mut { *record }).map(|text| *text);
        let (timestamp, digest) = (record.timestamp, compute_digest(record, &texts, &mut self.digest_buffer));
        let (severity, category) = (record.severity.map(Code::encode), record.category.map(Code::encode));
        let integers = params![timestamp, digest, record.event_type.encode(), severity, category, record.since];
        let values = integers.iter().copied().chain(texts.iter().map(|text| text as &dyn ToSql));
        for (value, parameter) in values.zip(self.pending_row_count * COLUMN_COUNT + 1..) {
            self.statement.raw_bind_parameter(parameter, value)?;
        }
        self.pending_row_count += 1;
        self.pending_affected_time = self.pending_affected_time.min(get_earliest_affected_time(record));
        if self.pending_row_count == ROWS_PER_INSERT {
            self.flush_rows()?;
        }
        Ok(EventId { timestamp, digest })
    }

    /// Writes the pending group.
    pub fn finish(mut self) -> Result<InsertSummary> {
        if self.pending_row_count > 0 {
            // Unused rows may still be bound to the previous group. `OR IGNORE` skips a row whose `at` is null.
            for unused_index in self.pending_row_count..ROWS_PER_INSERT {
                self.statement.raw_bind_parameter(unused_index * COLUMN_COUNT + 1, Null)?;
            }
            self.flush_rows()?;
        }
        Ok(self.summary)
    }

    fn flush_rows(&mut self) -> Result<()> {
        let new_count = self.statement.raw_execute()?;
        self.summary.new_count += new_count;
        self.summary.duplicate_count += self.pending_row_count - new_count;
        if new_count > 0 {
            let earliest = self.summary.earliest_affected_time.get_or_insert(Micros::MAX);
            *earliest = self.pending_affected_time.min(*earliest);
        }
        (self.pending_row_count, self.pending_affected_time) = (0, Micros::MAX);
        Ok(())
    }
}

/// Dismissals and outages are retroactive; other events act at their own timestamp.
fn get_earliest_affected_time(record: &EventRecord) -> Micros {
    match record.event_type {
        EventType::Dismiss | EventType::Outage => record.since.unwrap_or(Micros::MIN),
        _ => record.timestamp,
    }
}

/// A row of the table, borrowed for one call of the visitor in [`Store::scan_events`].
pub struct StoredEvent<'a> {
    /// The primary key.
    pub id: EventId,
    /// The fields as they were ingested.
    pub record: EventRecord<'a>,
    /// A withdrawn event is not evidence, even if it is sent again.
    pub is_withdrawn: bool,
}

/// A selection of events. Withdrawn events are excluded unless a variant says otherwise.
pub enum EventQuery<'a> {
    /// The event with this id, withdrawn or not.
    ById(EventId),
    /// The events in this range, in time order.
    TimeRange(Range<Micros>),
    /// The reimages in this range.
    Reimages(Range<Micros>),
    /// The dismissals and outages at or after this timestamp that affect earlier ones.
    Retroactive(Micros),
    /// The reimages and dismissals at or after this timestamp.
    FlagClosing(Micros),
    /// The latest inspections, reimages and dismissals, withdrawn or not, newest first.
    Verdicts {
        /// The node's name; `None` selects all nodes.
        node: Option<&'a str>,
        /// The maximum number of events.
        max_count: u32,
    },
    /// The latest alerts and outages, withdrawn or not, newest first.
    SensorEvents {
        /// The node's name; `None` selects all nodes.
        node: Option<&'a str>,
        /// The maximum number of events.
        max_count: u32,
        /// Only greater ids are searched.
        after: EventId,
    },
    /// The next events in id order, without impossible observations.
    ExportPage {
        /// The last id of the previous page.
        after: EventId,
        /// The page size.
        max_count: u32,
    },
}

impl Store {
    /// Calls `visit` with each event that `query` selects, until it breaks. `clock` is copied into the records.
    pub fn scan_events(
        &self,
        clock: TimeBase,
        query: EventQuery,
        mut visit: impl FnMut(&StoredEvent) -> ControlFlow<()>,
    ) -> Result<()> {
        use EventQuery::*;
        // `verb > 0` selects the partial index `actions`, and a unary `+` stops SQLite from indexing that term.
        let (clause, parameters): (&str, &[&dyn ToSql]) = match &query {
            ById(id) => ("at = ? AND digest = ?", &[&id.timestamp, &id.digest]),
            TimeRange(Range { start, end }) => ("at >= ? AND at < ? AND NOT withdrawn ORDER BY at", &[start, end]),
            Reimages(Range { start, end }) => {
                ("verb > 0 AND verb = 2 AND at >= ? AND at < ? AND NOT withdrawn", &[start, end])
            }
            Retroactive(start) => {
                ("verb > 0 AND verb IN (4, 5) AND at >= ?1 AND ifnull(since < ?1, 1) AND NOT withdrawn", &[start])
            }
            FlagClosing(start) => ("verb > 0 AND verb IN (2, 4) AND at >= ? AND NOT withdrawn", &[start]),
            Verdicts { node, max_count } => {
                ("verb > 0 AND verb < 5 AND ifnull(node = ?, 1) ORDER BY +at DESC LIMIT ?", &[node, max_count])
            }
            SensorEvents { node, max_count, after } => (
                "(at, digest) > (?, ?) AND +verb IN (0, 5) AND ifnull(node = ?, 1) ORDER BY at DESC LIMIT ?",
                &[&after.timestamp, &after.digest, node, max_count],
            ),
            ExportPage { after, max_count } => (
                "(at, digest) > (?, ?) AND NOT withdrawn
                 AND NOT EXISTS (SELECT 1 FROM impossible i WHERE i.at = events.at AND i.digest = events.digest)
                 ORDER BY at, digest LIMIT ?",
                &[&after.timestamp, &after.digest, max_count],
            ),
        };
        let sql = format!("SELECT {}, withdrawn FROM events WHERE {clause}", *COLUMN_LIST);
        let mut statement = self.connection.prepare_cached(&sql)?;
        let mut rows = statement.query(parameters)?;
        while let Some(row) = rows.next()? {
            if visit(&decode_event(row, clock)?).is_break() {
                break;
            }
        }
        Ok(())
    }

    /// The id of the event that precedes the latest `count` events, if there are more.
    pub fn find_event_before_latest(&self, count: u32) -> Result<Option<EventId>> {
        let sql = "SELECT at, digest FROM events ORDER BY at DESC, digest DESC LIMIT 1 OFFSET ?";
        self.query_first(sql, [count], EventId::from_row)
    }

    /// Withdraws or restores an event that is not compacted, and returns the earliest timestamp that it affects.
    pub fn set_withdrawn(&self, id: EventId, is_withdrawn: bool) -> Result<Micros> {
        let mut affected_time = None;
        if self.read_extent()?.compacted_before <= Some(id.timestamp) {
            self.scan_events(TimeBase::Time, EventQuery::ById(id), |event| {
                affected_time = Some(get_earliest_affected_time(&event.record));
                ControlFlow::Break(())
            })?;
        }
        let affected_time = affected_time.ok_or_else(|| StoreError::EventNotFound(id.to_string()))?;
        let sql = "UPDATE events SET withdrawn = ? WHERE at = ? AND digest = ?";
        self.execute(sql, (is_withdrawn, id.timestamp, id.digest))?;
        Ok(affected_time)
    }

    /// Deletes up to `max_count` events before `cutoff`, except reimages from `keep_reimages_from` on.
    /// Returns the number deleted.
    pub fn delete_events_before(&self, cutoff: Micros, keep_reimages_from: Micros, max_count: u32) -> Result<usize> {
        let sql = "DELETE FROM events WHERE (at, digest) IN
                   (SELECT at, digest FROM events WHERE at < ? AND NOT (verb = 2 AND at >= ?) LIMIT ?)";
        self.execute(sql, (cutoff, keep_reimages_from, max_count))
    }
}

/// Reads a row of [`COLUMN_LIST`] followed by `withdrawn`.
fn decode_event<'a>(row: &'a Row, clock: TimeBase) -> Result<StoredEvent<'a>> {
    let id = EventId::from_row(row)?;
    let mut record = EventRecord::new(clock, id.timestamp, Code::decode(row.get(2)?)?, "");
    record.severity = row.get::<_, Option<i64>>(3)?.map(Code::decode).transpose()?;
    record.category = row.get::<_, Option<i64>>(4)?.map(Code::decode).transpose()?;
    record.since = row.get(5)?;
    for (field, column) in get_text_fields(&mut record).into_iter().zip(INTEGER_COLUMNS.len()..) {
        *field = row.get_ref(column)?.as_str().map_err(StoreError::backend)?;
    }
    Ok(StoredEvent { id, record, is_withdrawn: row.get(COLUMN_COUNT)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn added_text_columns_change_only_digests_of_records_that_use_them() {
        let record = EventRecord::new(TimeBase::Steps, 1, EventType::Alert, "web");
        let compute_with =
            |added: &[&str]| compute_digest(&record, &[&["web", "", "", ""], added].concat(), &mut Vec::new());
        assert_eq!(compute_with(&["", ""]), compute_with(&[]));
        assert_eq!(compute_with(&["a", ""]), compute_with(&["a"]));
        assert_ne!(compute_with(&["a"]), compute_with(&[]));
        assert_ne!(compute_with(&["", "a"]), compute_with(&["a"]));
    }
}
