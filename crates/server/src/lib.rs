//! The live service. [`Service`] stores events and keeps their posterior up to date, independently of HTTP.
//! [`Server`] adds the routes, the followed logs and the webhook.
//!
//! Writers commit to the store and report the earliest timestamp that they invalidated. The detection worker resumes
//! from a checkpoint before that timestamp, filters up to the open step and publishes a [`Snapshot`].

mod actions;
mod app_state;
mod coverage;
mod dashboard;
mod detection_worker;
mod error;
mod flags;
mod follow;
mod http;
mod ingest;
mod listing;
mod loaded_model;
mod maintenance;
mod metrics;
mod model_file;
mod models;
mod run;
mod service;
mod settings;
mod snapshot;
mod sources;
mod startup;
mod token;
mod validator;
mod webhook;

pub use actions::Verdict;
pub use bagwatch_store::{EventId, SourceStatus, WebhookDelivery};
pub use detection_worker::HistoryWindow;
pub use error::{ErrorKind, ServiceError};
pub use ingest::{Batch, IngestResult, StreamPiece};
pub use listing::{EventEntry, EventOrigin, RejectedRecord};
pub use loaded_model::{LoadedModel, ModelUpdate};
pub use model_file::ModelFile;
pub use run::Server;
pub use service::Service;
pub use settings::{Settings, TimeSource};
pub use snapshot::{OpenFlag, Snapshot};
pub use token::Token;
pub use webhook::Webhook;
