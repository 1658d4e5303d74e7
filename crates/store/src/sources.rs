//! The tables about the senders of events: `sources`, `coverage` and `cursors`.

use bagwatch_engine::time::Micros;

use crate::connection::Store;
use crate::error::Result;

/// A source that has sent alerts.
#[derive(Clone, Debug, PartialEq)]
pub struct SourceStatus {
    /// The sender's name, or the path of a followed log.
    pub name: String,
    /// When its latest batch arrived.
    pub last_activity_time: Micros,
    /// Whether its silence is being stored as an outage.
    pub is_silent: bool,
}

impl Store {
    /// Lists the monitored sources by name.
    pub fn list_sources(&self) -> Result<Vec<SourceStatus>> {
        self.query_all("SELECT name, last_heard, outage_until IS NOT NULL FROM sources ORDER BY name", [], |row| {
            Ok(SourceStatus { name: row.get(0)?, last_activity_time: row.get(1)?, is_silent: row.get(2)? })
        })
    }

    /// Adds a source that was active at `now`. Returns false if there are already `max_count` sources.
    pub fn insert_source(&self, source: &str, now: Micros, max_count: u32) -> Result<bool> {
        let sql = "INSERT INTO sources SELECT ?, ?, NULL WHERE (SELECT count(*) FROM sources) < ?";
        Ok(self.execute(sql, (source, now, max_count))? > 0)
    }

    /// Deletes a source and its coverage. Returns false if it is unknown.
    pub fn delete_source(&self, source: &str) -> Result<bool> {
        self.execute("DELETE FROM coverage WHERE source = ?", [source])?;
        Ok(self.execute("DELETE FROM sources WHERE name = ?", [source])? > 0)
    }

    /// Records that `source` was active at `now`. Returns false if it is unknown.
    pub fn update_activity_time(&self, source: &str, now: Micros) -> Result<bool> {
        Ok(self.execute("UPDATE sources SET last_heard = ? WHERE name = ?", (now, source))? > 0)
    }

    /// Sets the end of the stored outage of `source`, or clears it. Returns whether the value changed.
    pub fn set_outage_end(&self, source: &str, end: Option<Micros>) -> Result<bool> {
        let sql = "UPDATE sources SET outage_until = ?2 WHERE name = ?1 AND outage_until IS NOT ?2";
        Ok(self.execute(sql, (source, end))? > 0)
    }

    /// The sources without activity after `silence_cutoff` whose stored outage does not extend past `now`.
    /// Each comes with the timestamp from which its silence is not stored yet.
    pub fn find_silent_sources(&self, silence_cutoff: Micros, now: Micros) -> Result<Vec<(String, Micros)>> {
        let sql = "SELECT name, ifnull(outage_until, last_heard) FROM sources
                   WHERE last_heard <= ? AND ifnull(outage_until <= ?, 1)";
        self.query_all(sql, (silence_cutoff, now), |row| row.try_into())
    }

    /// Records that `source` has reported for `sensor` on `node`, which is empty for a heartbeat.
    pub fn insert_coverage(&self, source: &str, sensor: &str, node: &str) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO coverage VALUES (?, ?, ?)", (source, sensor, node)).map(drop)
    }

    /// The (sensor, node) pairs of `source` that no source with activity after `silence_cutoff` covers.
    /// A sensor without any such source is down on all nodes, which is returned as an empty node.
    pub fn find_uncovered_sensors(&self, source: &str, silence_cutoff: Micros) -> Result<Vec<(String, String)>> {
        let sql = "
        WITH live AS MATERIALIZED (SELECT sensor, node FROM coverage JOIN sources ON source = name WHERE last_heard > ?2)
        SELECT DISTINCT sensor, '' FROM coverage WHERE source = ?1 AND sensor NOT IN (SELECT sensor FROM live)
        UNION ALL SELECT * FROM (
            SELECT sensor, node FROM coverage WHERE source = ?1 AND node != '' AND sensor IN (SELECT sensor FROM live)
            EXCEPT SELECT sensor, node FROM live)";
        self.query_all(sql, (source, silence_cutoff), |row| row.try_into())
    }

    /// Stores the read position of `source`, as opaque text.
    pub fn save_cursor(&self, source: &str, cursor: &str) -> Result<()> {
        self.execute("REPLACE INTO cursors VALUES (?, ?)", (source, cursor)).map(drop)
    }

    /// Returns the text of the latest [`Self::save_cursor`] for `source`.
    pub fn load_cursor(&self, source: &str) -> Result<Option<String>> {
        self.query_first("SELECT position FROM cursors WHERE name = ?", [source], |row| row.get(0))
    }

    /// Writes 4 MB of padding, to test for free space: a full disk may still accept a few pages.
    pub fn insert_probe(&self) -> Result<()> {
        self.execute("REPLACE INTO cursors VALUES ('', hex(zeroblob(2000000)))", []).map(drop)
    }

    /// Deletes the padding of [`Self::insert_probe`].
    pub fn delete_probe(&self) -> Result<()> {
        self.execute("DELETE FROM cursors WHERE name = ''", []).map(drop)
    }
}
