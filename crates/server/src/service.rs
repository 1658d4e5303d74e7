//! The service's state, its lifecycle and its write transactions.

use std::fs::File;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bagwatch_engine::time::Micros;
use bagwatch_store::Store;
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::watch;

use crate::coverage::CoverageCache;
use crate::error::{ErrorKind, Result, ServiceError};
use crate::loaded_model::{LoadedModel, ModelCache, ModelUpdate};
use crate::settings::Settings;
use crate::snapshot::Snapshot;

/// Stores events and keeps their posterior up to date.
/// Every method may block on the disk, except [`Self::snapshot`], [`Self::subscribe`], [`Self::revision`],
/// [`Self::model`] and [`Self::get_error`].
pub struct Service {
    pub(crate) settings: Settings,
    pub(crate) models: ModelCache,
    pub(crate) initial_model_update: OnceLock<ModelUpdate>,
    pub(crate) coverage: Mutex<CoverageCache>,
    pub(crate) snapshots: watch::Sender<Arc<Snapshot>>,
    /// The store's last failure, until a write succeeds.
    write_error: Mutex<Option<ServiceError>>,
    pub(crate) worker_error: Mutex<Option<ServiceError>>,
    writer: Mutex<Store>,
    pub(crate) changes: Mutex<PendingChanges>,
    change_signal: Condvar,
    revision: AtomicU64,
    is_stopping: AtomicBool,
    pub(crate) worker_thread: Mutex<Option<JoinHandle<()>>>,
    directory_lock: Mutex<Option<File>>,
}

#[derive(Default)]
pub(crate) struct PendingChanges {
    /// The earliest timestamp invalidated since the last [`Service::take_changes`].
    pub invalidated_from: Option<Micros>,
    /// The earliest timestamp invalidated since the last compaction began.
    pub invalidated_since_compaction: Option<Micros>,
}

/// The earliest timestamp that a transaction invalidates.
#[derive(Default)]
pub(crate) struct InvalidationWatermark(Option<Micros>);

impl InvalidationWatermark {
    /// Marks the state as stale from `timestamp` on. `Micros::MAX` only requests a new snapshot.
    pub fn invalidate_from(&mut self, timestamp: Micros) {
        self.0 = min_timestamp(self.0, timestamp);
    }
}

fn min_timestamp(current: Option<Micros>, timestamp: Micros) -> Option<Micros> {
    Some(current.map_or(timestamp, |current| current.min(timestamp)))
}

impl Service {
    /// Locks and opens the store. The detection worker is not started yet.
    pub(crate) fn new(loaded: Arc<LoadedModel>, settings: Settings) -> Result<Self> {
        let directory_lock = bagwatch_store::lock_directory(&settings.data_directory)?;
        Ok(Self {
            writer: Mutex::new(Store::open_writer(&settings.data_directory)?),
            snapshots: watch::Sender::new(Arc::new(Snapshot::from_priors(loaded.clone()))),
            models: ModelCache::new(loaded),
            settings,
            initial_model_update: OnceLock::new(),
            coverage: Mutex::default(),
            write_error: Mutex::default(),
            worker_error: Mutex::default(),
            changes: Mutex::new(PendingChanges { invalidated_from: Some(Micros::MAX), ..Default::default() }),
            change_signal: Condvar::new(),
            revision: AtomicU64::new(1),
            is_stopping: AtomicBool::new(false),
            worker_thread: Mutex::default(),
            directory_lock: Mutex::new(Some(directory_lock)),
        })
    }

    /// Stops the detection worker and unlocks the data directory. No data is lost if it is never called.
    pub fn stop(&self) {
        self.is_stopping.store(true, Ordering::SeqCst);
        drop(self.changes.lock());
        self.change_signal.notify_all();
        self.worker_thread.lock().take().map(JoinHandle::join);
        self.directory_lock.lock().take();
    }

    /// How the model passed to [`Self::open`] was applied.
    pub fn initial_model_update(&self) -> ModelUpdate {
        self.initial_model_update.get().copied().unwrap_or(ModelUpdate::Unchanged)
    }

    /// Whether [`Self::stop`] has been called.
    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::SeqCst)
    }

    /// The settings passed to [`Self::open`].
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The current time according to [`Settings::now`].
    pub fn now(&self) -> Micros {
        (self.settings.now)()
    }

    /// The latest published state, which includes every write up to its [`Snapshot::revision`].
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshots.borrow().clone()
    }

    /// A receiver that is notified of each new snapshot.
    pub fn subscribe(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.snapshots.subscribe()
    }

    /// Increases with each write that changes the state. It is not persistent.
    pub fn revision(&self) -> u64 {
        self.revision.load(Ordering::SeqCst)
    }

    /// Waits for a snapshot of the open step that includes all writes so far.
    pub fn wait_until_current(&self) -> Result<Arc<Snapshot>> {
        self.notify_change(Micros::MAX);
        let revision = self.revision();
        loop {
            match (self.snapshot(), self.worker_error.lock().clone()) {
                (snapshot, _) if snapshot.revision >= revision || self.is_stopping() => return Ok(snapshot),
                (_, Some(error)) => return Err(error),
                _ => {}
            }
            thread::sleep(Duration::from_micros(500));
        }
    }

    /// The current failure of the store or of the detection worker.
    pub fn get_error(&self) -> Option<ServiceError> {
        self.write_error.lock().clone().or_else(|| self.worker_error.lock().clone())
    }

    pub(crate) fn open_reader(&self) -> Result<Store> {
        Ok(Store::open_reader(&self.settings.data_directory)?)
    }

    /// Runs `operation` in one transaction, which is durable when this returns.
    pub(crate) fn write_transaction<T>(
        &self,
        operation: impl FnOnce(&Store, &mut InvalidationWatermark) -> Result<T>,
    ) -> Result<T> {
        self.write_with_commit_hook(operation, |_| {})
    }

    /// `on_commit` runs before any other write, and before the detection worker is notified.
    pub(crate) fn write_with_commit_hook<T>(
        &self,
        operation: impl FnOnce(&Store, &mut InvalidationWatermark) -> Result<T>,
        on_commit: impl FnOnce(&T),
    ) -> Result<T> {
        let (mut writer, mut watermark) = (self.writer.lock(), InvalidationWatermark::default());
        let initial_change_count = writer.count_changes();
        let result = writer.run_transaction(|store| -> Result<T> {
            let value = operation(store, &mut watermark)?;
            watermark.0.map(|timestamp| store.delete_checkpoints_after(timestamp)).transpose()?;
            Ok(value)
        });
        match &result {
            Ok(value) => {
                self.write_error.lock().take_if(|_| writer.count_changes() > initial_change_count);
                on_commit(value);
                watermark.0.inspect(|&timestamp| self.notify_change(timestamp));
            }
            Err(error) if error.kind == ErrorKind::Storage => *self.write_error.lock() = Some(error.clone()),
            Err(_) => {}
        }
        // A steady stream of batches must not starve the detection worker.
        MutexGuard::unlock_fair(writer);
        result
    }

    fn notify_change(&self, timestamp: Micros) {
        let mut changes = self.changes.lock();
        changes.invalidated_from = min_timestamp(changes.invalidated_from, timestamp);
        changes.invalidated_since_compaction = min_timestamp(changes.invalidated_since_compaction, timestamp);
        self.revision.fetch_add(1, Ordering::SeqCst);
        self.change_signal.notify_all();
    }

    /// Waits up to `timeout` for a change. Returns the revision and the earliest invalidated timestamp.
    pub(crate) fn take_changes(&self, timeout: Duration) -> (u64, Option<Micros>) {
        let mut changes = self.changes.lock();
        let is_idle = |changes: &mut PendingChanges| changes.invalidated_from.is_none() && !self.is_stopping();
        self.change_signal.wait_while_for(&mut changes, is_idle, timeout);
        (self.revision(), changes.invalidated_from.take())
    }
}
