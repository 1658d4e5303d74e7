//! The `models` table: every model that applies to retained history, as model file JSON.

use bagwatch_engine::time::Micros;

use crate::connection::Store;
use crate::error::Result;

/// A stored model, which applies until the next one's `since`.
#[derive(Clone, Copy, Debug)]
pub struct ModelVersion {
    /// Positive, and never reused.
    pub id: i64,
    /// The first timestamp under this model; `Micros::MIN` if it applies from the start.
    pub since: Micros,
}

impl Store {
    /// Lists the models, oldest first.
    pub fn list_models(&self) -> Result<Vec<ModelVersion>> {
        let sql = "SELECT id, since FROM models ORDER BY since";
        self.query_all(sql, [], |row| Ok(ModelVersion { id: row.get(0)?, since: row.get(1)? }))
    }

    /// Returns the text that was inserted under `id`.
    pub fn load_model_json(&self, id: i64) -> Result<String> {
        Ok(self.connection.query_row("SELECT json FROM models WHERE id = ?", [id], |row| row.get(0))?)
    }

    /// Inserts a model that replaces all others from `since` on, and returns its id.
    pub fn insert_model(&self, since: Micros, json: &str) -> Result<i64> {
        self.execute("DELETE FROM models WHERE since >= ?", [since])?;
        self.execute("INSERT INTO models VALUES (NULL, ?, ?)", (since, json))?;
        Ok(self.connection.last_insert_rowid())
    }

    /// Deletes the models that precede the model `id`.
    pub fn delete_models_before(&self, id: i64) -> Result<()> {
        self.execute("DELETE FROM models WHERE since < (SELECT since FROM models WHERE id = ?)", [id]).map(drop)
    }
}
