//! The `flags` and `alarms` tables, and the webhook's outbox, `deliveries`.

use std::collections::{BTreeMap, BTreeSet};

use bagwatch_engine::time::Micros;

use crate::connection::Store;
use crate::error::Result;

/// The stored flag of one node.
#[derive(Clone, Copy, PartialEq)]
pub struct FlagRecord {
    /// The first timestamp of the step in which the node was flagged.
    pub since: Micros,
    /// The highest probability since then.
    pub peak: f64,
    /// An analyst closed the flag while the detector still had it.
    pub is_closed: bool,
}

/// The contents of the `flags` and `alarms` tables.
#[derive(Clone, PartialEq)]
pub struct FlagTables {
    /// Keyed by node id.
    pub flags: BTreeMap<String, FlagRecord>,
    /// The nodes whose threshold crossing was queued for delivery, and whose alarm has not been reset since.
    pub alarms: BTreeSet<String>,
}

/// A webhook request that has not succeeded yet.
#[derive(Clone, Debug, PartialEq)]
pub struct WebhookDelivery {
    /// The same on every attempt, and never reused.
    pub id: i64,
    /// The alarm, as JSON.
    pub body: String,
    /// The number of failed attempts.
    pub attempt_count: u32,
}

impl Store {
    /// Reads all flags and alarms.
    pub fn load_flags(&self) -> Result<FlagTables> {
        let flags = self.query_all("SELECT * FROM flags", [], |row| {
            Ok((row.get(0)?, FlagRecord { since: row.get(1)?, peak: row.get(2)?, is_closed: row.get(3)? }))
        })?;
        Ok(FlagTables { flags, alarms: self.query_all("SELECT node FROM alarms", [], |row| row.get(0))? })
    }

    /// Writes the rows in which `after` differs from `before`, which must be the stored contents.
    pub fn save_flags(&self, before: &FlagTables, after: &FlagTables) -> Result<()> {
        for node in before.flags.keys().filter(|&node| !after.flags.contains_key(node)) {
            self.execute("DELETE FROM flags WHERE node = ?", [node])?;
        }
        for (node, flag) in after.flags.iter().filter(|&(node, flag)| before.flags.get(node) != Some(flag)) {
            self.execute("REPLACE INTO flags VALUES (?, ?, ?, ?)", (node, flag.since, flag.peak, flag.is_closed))?;
        }
        for node in before.alarms.difference(&after.alarms) {
            self.execute("DELETE FROM alarms WHERE node = ?", [node])?;
        }
        for node in after.alarms.difference(&before.alarms) {
            self.execute("INSERT INTO alarms VALUES (?)", [node])?;
        }
        Ok(())
    }

    /// Marks the flag of `node` as closed. Returns false if it has none.
    pub fn close_flag(&self, node: &str) -> Result<bool> {
        Ok(self.execute("UPDATE flags SET closed = 1 WHERE node = ?", [node])? > 0)
    }

    /// Queues a delivery whose first attempt is due at `due_time`.
    pub fn insert_delivery(&self, body: &str, due_time: Micros) -> Result<()> {
        self.execute("INSERT INTO deliveries (body, due) VALUES (?, ?)", (body, due_time)).map(drop)
    }

    /// The oldest delivery whose next attempt is due at `now`.
    pub fn find_due_delivery(&self, now: Micros) -> Result<Option<WebhookDelivery>> {
        self.query_first("SELECT id, body, attempts FROM deliveries WHERE due <= ? ORDER BY id LIMIT 1", [now], |row| {
            Ok(WebhookDelivery { id: row.get(0)?, body: row.get(1)?, attempt_count: row.get(2)? })
        })
    }

    /// The number of queued deliveries, due or not.
    pub fn count_deliveries(&self) -> Result<u32> {
        Ok(self.connection.query_row("SELECT count(*) FROM deliveries", [], |row| row.get(0))?)
    }

    /// Removes a delivery that has succeeded.
    pub fn delete_delivery(&self, id: i64) -> Result<()> {
        self.execute("DELETE FROM deliveries WHERE id = ?", [id]).map(drop)
    }

    /// Counts a failed attempt, and schedules the next for `due_time`.
    pub fn reschedule_delivery(&self, id: i64, due_time: Micros) -> Result<()> {
        self.execute("UPDATE deliveries SET attempts = attempts + 1, due = ? WHERE id = ?", (due_time, id)).map(drop)
    }
}
