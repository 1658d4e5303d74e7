//! The service's configuration.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use bagwatch_engine::detection::{InferenceLimits, THRESHOLD};
use bagwatch_engine::time::{DAY, Micros};
use bagwatch_ingest::ReadOptions;

/// The configuration of a [`Service`](crate::Service), fixed for its lifetime.
#[derive(Clone)]
pub struct Settings {
    /// Holds the database, the lock file and the token.
    pub data_directory: PathBuf,
    /// How posted and followed logs are decoded.
    pub read_options: ReadOptions,
    /// The choice of filter and its memory limit.
    pub limit: InferenceLimits,
    /// What advances timestamped steps.
    pub time_source: TimeSource,
    /// Accepts timestamp outliers, which are otherwise rejected as clock errors.
    pub allow_gaps: bool,
    /// How long events are kept; `None` keeps all. Numbered steps without a length count as five minutes.
    pub retention: Option<Micros>,
    /// How long a source may be inactive before an outage is stored.
    pub silence_timeout: Micros,
    /// Whether a crossing of `threshold` is queued as a [`WebhookDelivery`](crate::WebhookDelivery).
    pub notify: bool,
    /// The probability above which a node raises an alarm.
    pub threshold: f64,
    /// The nodes and groups whose crossings are queued; all if empty.
    pub monitored: Vec<String>,
    /// The wall clock, which tests replace.
    pub now: Arc<dyn Fn() -> Micros + Send + Sync>,
}

/// What advances timestamped steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeSource {
    /// The value of [`Settings::now`].
    #[default]
    WallClock,
    /// The timestamp of the latest event, for replaying old logs.
    EventTime,
}

impl Settings {
    /// The default settings for a store in `data_directory`.
    pub fn new(data_directory: impl Into<PathBuf>) -> Self {
        Self {
            data_directory: data_directory.into(),
            read_options: ReadOptions::default(),
            limit: InferenceLimits::default(),
            time_source: TimeSource::default(),
            allow_gaps: false,
            retention: None,
            silence_timeout: DAY,
            notify: false,
            threshold: THRESHOLD,
            monitored: Vec::new(),
            now: Arc::new(|| SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as Micros),
        }
    }
}
