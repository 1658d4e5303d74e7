//! Store maintenance: detecting recovery from a write failure, and backups.

use std::path::PathBuf;
use std::time::Duration;

use crate::Service;
use crate::app_state::AppState;
use crate::error::Result;

/// Probes a failing store. Only a successful write clears the error, and a load balancer sends a failing service none.
pub(crate) fn monitor_store(app_state: &AppState) {
    let mut previous_error = None;
    while app_state.sleep_unless_stopping(Duration::from_secs(1)) {
        let error = app_state.service.get_error().map(|error| error.format_summary());
        match &error {
            _ if error == previous_error => {}
            Some(message) => tracing::error!("{message}"),
            None => tracing::info!("the store works again"),
        }
        if error.is_some() {
            _ = app_state.service.probe_write();
        }
        previous_error = error;
    }
}

impl Service {
    fn probe_write(&self) -> Result<()> {
        self.write_transaction(|store, _| Ok(store.insert_probe()?))?;
        self.write_transaction(|store, _| Ok(store.delete_probe()?))
    }

    /// Replaces `backup.db` in the data directory with a consistent copy of the store, and returns its path.
    pub fn create_backup(&self) -> Result<PathBuf> {
        Ok(self.open_reader()?.create_backup(&self.settings.data_directory)?)
    }
}
