//! The `checkpoints` table. A checkpoint's timestamp is the first that its detector has not processed.

use bagwatch_engine::detection::{MarginalSnapshot, SavedDetector};
use bagwatch_engine::time::Micros;
use serde::{Deserialize, Serialize};

use crate::connection::Store;
use crate::error::{Result, StoreError};
use crate::marginals::{decode_marginals, encode_marginals};

/// Raise this when the postcard layout of [`Checkpoint`] or the filter's mathematics changes. Checkpoints of other
/// formats are ignored. The server's golden stores hold checkpoints of this format, and its tests decode them.
const FORMAT_VERSION: i64 = 1;
/// A checkpoint is deleted when the distance between its neighbours is less than its age divided by this.
const THINNING_FACTOR: i64 = 3;

/// The complete detector state after a step, valid only under the same model.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    /// The [`ModelVersion::id`](crate::ModelVersion::id) of that model.
    pub model_id: i64,
    /// The nodes' initial probabilities, if they were carried over from another model.
    pub priors: Option<Vec<f64>>,
    /// The value of [`Store::is_graded`] under which it was computed.
    pub graded: bool,
    /// Whether any processed alert was for the graded sensor.
    pub has_graded_alerts: bool,
    /// The filter, the rule history and the flags.
    pub detector: SavedDetector,
}

/// A serialised [`Checkpoint`], so that the encoding can happen outside the write transaction.
pub struct EncodedCheckpoint(Vec<u8>);

impl Checkpoint {
    /// Serialises the checkpoint in the current format.
    pub fn encode(&self) -> Result<EncodedCheckpoint> {
        postcard::to_stdvec(self).map(EncodedCheckpoint).map_err(StoreError::backend)
    }
}

impl Store {
    /// The timestamps of the checkpoints up to and including `latest`, newest first.
    pub fn list_checkpoint_timestamps(&self, latest: Micros) -> Result<Vec<Micros>> {
        self.query_all("SELECT at FROM checkpoints WHERE at <= ? ORDER BY at DESC", [latest], |row| row.get(0))
    }

    /// Returns `None` if the checkpoint was deleted, has another format or cannot be decoded.
    pub fn load_checkpoint(&self, timestamp: Micros) -> Result<Option<Checkpoint>> {
        let sql = "SELECT state FROM checkpoints WHERE at = ? AND format = ?";
        let decode = |row: &rusqlite::Row| Ok(postcard::from_bytes(row.get_ref(0)?.as_blob()?).ok());
        Ok(self.query_first(sql, (timestamp, FORMAT_VERSION), decode)?.flatten())
    }

    /// Loads the marginals of the base checkpoint, from which any model and any later version can resume.
    pub fn load_marginals(&self, timestamp: Micros) -> Result<MarginalSnapshot> {
        let sql = "SELECT beliefs FROM checkpoints WHERE at = ?";
        decode_marginals(&self.connection.query_row(sql, [timestamp], |row| row.get::<_, String>(0))?)
    }

    /// Inserts a checkpoint and thins the earlier ones, so that their number is logarithmic in the history's length.
    pub fn insert_checkpoint(&self, timestamp: Micros, checkpoint: &EncodedCheckpoint) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO checkpoints VALUES (?, ?, NULL, ?)";
        self.execute(sql, (timestamp, FORMAT_VERSION, &checkpoint.0))?;
        let mut next_timestamp = timestamp;
        for pair in self.list_checkpoint_timestamps(timestamp - 1)?.windows(2) {
            if (next_timestamp - pair[1]).saturating_mul(THINNING_FACTOR) < timestamp - pair[0] {
                self.execute("DELETE FROM checkpoints WHERE at = ?", [pair[0]])?;
            } else {
                next_timestamp = pair[0];
            }
        }
        Ok(())
    }

    /// Replaces all checkpoints up to `timestamp` with a base checkpoint, which represents the compacted events.
    pub fn replace_base_checkpoint(
        &self,
        timestamp: Micros,
        marginals: MarginalSnapshot,
        checkpoint: &EncodedCheckpoint,
    ) -> Result<()> {
        self.execute("DELETE FROM checkpoints WHERE at <= ?", [timestamp])?;
        let values = (timestamp, FORMAT_VERSION, encode_marginals(marginals)?, &checkpoint.0);
        self.execute("INSERT INTO checkpoints VALUES (?, ?, ?, ?)", values).map(drop)
    }

    /// Deletes the checkpoints that a change at `timestamp` invalidates. The base checkpoint is always kept.
    pub fn delete_checkpoints_after(&self, timestamp: Micros) -> Result<()> {
        self.execute("DELETE FROM checkpoints WHERE at > ? AND beliefs IS NULL", [timestamp]).map(drop)
    }
}
