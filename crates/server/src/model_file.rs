//! Reloading the model file when it changes.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bagwatch_engine::model::Model;
use bagwatch_formats::model;
use bagwatch_ingest::InputError;
use file_id::FileId;

use crate::app_state::{AppState, Component};
use crate::{ErrorKind, ModelUpdate};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

type FileSignature = Option<(FileId, SystemTime, u64)>;

fn read_signature(path: &Path) -> FileSignature {
    let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
    Some((file_id::get_file_id(path).ok()?, metadata.modified().ok()?, metadata.len()))
}

/// A model file that is polled for changes.
pub struct ModelFile {
    path: PathBuf,
    /// The signature from just before the latest read.
    loaded_signature: FileSignature,
}

impl ModelFile {
    /// Reads the model at `path`, and records the file's signature.
    pub fn read(path: &Path) -> Result<(Self, Model), InputError> {
        Ok((Self { path: path.to_owned(), loaded_signature: read_signature(path) }, model::read(path)?))
    }

    pub(crate) fn watch(mut self, app_state: &AppState) {
        let mut current = self.loaded_signature;
        while app_state.sleep_unless_stopping(POLL_INTERVAL) {
            // A file that is still being written may be a valid model that lacks half of its nodes.
            let previous = std::mem::replace(&mut current, read_signature(&self.path));
            if current == previous && current != self.loaded_signature && self.reload_model(app_state) {
                self.loaded_signature = current;
            }
        }
    }

    /// Returns false after a transient error, which should be retried.
    fn reload_model(&self, app_state: &AppState) -> bool {
        let name = self.path.display();
        let (reason, is_final) = match model::read(&self.path).map(|model| app_state.service.set_model(model)) {
            Ok(Ok(update)) => {
                if update != ModelUpdate::Unchanged {
                    tracing::info!("{name} has changed, and applies from the next step");
                }
                (None, true)
            }
            Ok(Err(error)) => (Some(format!("{name}: {}", error.format_summary())), error.kind != ErrorKind::Storage),
            Err(error) => {
                let line = error.line().map(|line| format!(":{line}")).unwrap_or_default();
                (Some(format!("{name}{line}: {}", error.format_summary())), true)
            }
        };
        app_state.report_health(Component::Model, reason.map(|reason| format!("the earlier model stays: {reason}")));
        is_final
    }
}
