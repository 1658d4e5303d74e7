//! The service's error type.

use bagwatch_engine::detection::DetectError;
use bagwatch_store::StoreError;

pub(crate) type Result<T> = std::result::Result<T, ServiceError>;

/// A failed operation, with the next step for the operator.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ServiceError {
    /// Determines the HTTP status.
    pub kind: ErrorKind,
    /// What failed.
    pub message: String,
    /// How to fix it.
    pub help: String,
}

/// The class of a [`ServiceError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The request or the model is invalid.
    Invalid,
    /// The request names an unknown node, event, flag or source.
    NotFound,
    /// The request conflicts with the current state.
    Conflict,
    /// Nothing was stored, and the same request may work later.
    Storage,
}

impl ServiceError {
    /// Creates an error from anything that can be displayed.
    pub fn new(kind: ErrorKind, message: impl ToString, help: impl ToString) -> Self {
        Self { kind, message: message.to_string(), help: help.to_string() }
    }

    /// The message and the help on one line.
    pub fn format_summary(&self) -> String {
        format!("{}; {}", self.message, self.help)
    }

    pub(crate) fn storage(error: impl std::fmt::Display) -> Self {
        let help = "check the data directory's free space and permissions, and try again";
        Self::new(ErrorKind::Storage, format!("the store failed: {error}"), help)
    }
}

impl From<StoreError> for ServiceError {
    fn from(error: StoreError) -> Self {
        const UPGRADE_HELP: &str = "upgrade bagwatch, or restore an earlier backup";
        let (kind, help) = match error {
            StoreError::Backend(_) => return Self::storage(error),
            StoreError::Locked(_) => (ErrorKind::Conflict, "stop it, or give this one another `--data`"),
            StoreError::NewerSchema(_) => (ErrorKind::Conflict, UPGRADE_HELP),
            StoreError::Unsupported(..) => (ErrorKind::Storage, UPGRADE_HELP),
            StoreError::EventNotFound(_) => (ErrorKind::NotFound, "take the id from the list of events"),
        };
        Self::new(kind, error, help)
    }
}

impl From<DetectError> for ServiceError {
    fn from(error: DetectError) -> Self {
        Self::new(ErrorKind::Invalid, &error, error.help())
    }
}
