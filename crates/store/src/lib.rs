//! The service's SQLite database. All SQL and every stored format is defined here, behind the methods of [`Store`].
//!
//! | stored data | version | to change it |
//! |---|---|---|
//! | tables | `PRAGMA user_version` | add a file to `migrations/` and to the list in `connection.rs` |
//! | enum codes, event digests | none | only add codes and text columns, since event ids depend on both |
//! | `checkpoints.state` (postcard) | `checkpoints.format` | raise `FORMAT_VERSION`; older checkpoints are ignored |
//! | `checkpoints.beliefs` (JSON) | its `version` key | add structs to `marginals.rs`, and keep reading the old ones |
//! | models, cursors, webhook bodies | the caller's | the store treats them as opaque text |

mod checkpoints;
mod codes;
mod connection;
mod error;
mod events;
mod flags;
mod marginals;
mod metadata;
mod models;
mod rejected;
mod sources;

pub use checkpoints::{Checkpoint, EncodedCheckpoint};
pub use connection::{Store, lock_directory};
pub use error::StoreError;
pub use events::{EventId, EventInserter, EventQuery, InsertSummary, StoredEvent};
pub use flags::{FlagRecord, FlagTables, WebhookDelivery};
pub use metadata::EventExtent;
pub use models::ModelVersion;
pub use rejected::{ImpossibleObservation, UnreadableLine};
pub use sources::SourceStatus;
