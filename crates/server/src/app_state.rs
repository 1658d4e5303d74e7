//! The state that the server's threads share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use bagwatch_engine::time::Micros;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::sync::{Semaphore, watch};

use crate::error::Result;
use crate::{Batch, IngestResult, Service};

const MAX_CONCURRENT_EXPORTS: usize = 4;

/// Totals since the process started.
#[derive(Default)]
pub(crate) struct Counters {
    pub stored: Counter,
    pub duplicates: Counter,
    pub rejected: Counter,
    pub unmatched: Counter,
    pub failed_batches: Counter,
    pub delivered: Counter,
    pub failed_deliveries: Counter,
}

pub(crate) struct AppState {
    pub service: Arc<Service>,
    pub start_time: Micros,
    pub counters: Counters,
    pub export_permits: Arc<Semaphore>,
    health_errors: Mutex<HealthErrors>,
    active_ingest_count: AtomicUsize,
    shutdown_sender: watch::Sender<bool>,
}

/// The current errors of the components other than the store.
#[derive(Clone, Default)]
pub(crate) struct HealthErrors {
    pub model: Option<String>,
    pub webhook: Option<String>,
    /// Keyed by source.
    pub logs: BTreeMap<String, String>,
}

pub(crate) enum Component<'a> {
    Model,
    Webhook,
    Log(&'a str),
}

impl AppState {
    pub fn new(service: Arc<Service>) -> Arc<Self> {
        Arc::new(Self {
            start_time: service.now(),
            service,
            counters: Counters::default(),
            export_permits: Arc::new(Semaphore::new(MAX_CONCURRENT_EXPORTS)),
            health_errors: Mutex::default(),
            active_ingest_count: AtomicUsize::new(0),
            shutdown_sender: watch::Sender::new(false),
        })
    }

    pub fn ingest(&self, batch: Batch) -> Result<IngestResult> {
        self.active_ingest_count.fetch_add(1, Ordering::SeqCst);
        let result = self.service.ingest(batch);
        self.active_ingest_count.fetch_sub(1, Ordering::SeqCst);
        let ingest_result = result.inspect_err(|_| _ = self.counters.failed_batches.inc())?;
        self.counters.stored.inc_by(ingest_result.stored_count as u64);
        self.counters.duplicates.inc_by(ingest_result.duplicate_count as u64);
        self.counters.rejected.inc_by(ingest_result.rejected_count as u64);
        self.counters.unmatched.inc_by(ingest_result.unmatched_count as u64);
        Ok(ingest_result)
    }

    pub fn is_ingesting(&self) -> bool {
        self.active_ingest_count.load(Ordering::SeqCst) > 0
    }

    pub fn get_health_errors(&self) -> HealthErrors {
        self.health_errors.lock().clone()
    }

    /// Sets or clears the error of `component`. An unchanged error is logged once.
    pub fn report_health(&self, component: Component, error: Option<String>) {
        let mut health_errors = self.health_errors.lock();
        let previous = match (component, error.clone()) {
            (Component::Model, message) => std::mem::replace(&mut health_errors.model, message),
            (Component::Webhook, message) => std::mem::replace(&mut health_errors.webhook, message),
            (Component::Log(source), Some(message)) => health_errors.logs.insert(source.to_owned(), message),
            (Component::Log(source), None) => health_errors.logs.remove(source),
        };
        drop(health_errors);
        error.filter(|message| Some(message) != previous.as_ref()).inspect(|message| tracing::warn!("{message}"));
    }

    pub fn stop(&self) {
        self.shutdown_sender.send_replace(true);
    }

    pub fn is_stopping(&self) -> bool {
        *self.shutdown_sender.borrow()
    }

    pub async fn wait_for_shutdown(&self) {
        _ = self.shutdown_sender.subscribe().wait_for(|&is_stopping| is_stopping).await;
    }

    /// Returns false if the service is stopping.
    pub fn sleep_unless_stopping(&self, duration: Duration) -> bool {
        let deadline = Instant::now() + duration;
        while let Some(remaining) = deadline.checked_duration_since(Instant::now()).filter(|_| !self.is_stopping()) {
            std::thread::sleep(remaining.min(Duration::from_millis(100)));
        }
        !self.is_stopping()
    }

    /// Retries `write` every second. Returns an error only if the service stops first.
    pub fn retry_write<T>(&self, mut write: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            match write() {
                Err(_) if self.sleep_unless_stopping(Duration::from_secs(1)) => {}
                result => return result,
            }
        }
    }
}
