//! A single-flight cache for slow analyses, which limits the CPU time that they take from detection.
//!
//! Jobs run one at a time in request order, and a cancelled request leaves the queue. A result serves every request
//! that arrived before its job started, so no request starves while the state keeps changing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::error::Result;
use crate::{ErrorKind, Service, ServiceError};

/// A result is not recomputed for this multiple of its computation time.
const COOLDOWN_FACTOR: u32 = 3;
const MAX_COOLDOWN: Duration = Duration::from_secs(10);
const MAX_ENTRIES: usize = 32;

/// A snapshot's revision and step.
type SnapshotVersion = (u64, u64);

struct CacheEntry<T> {
    version: SnapshotVersion,
    cooldown_until: Instant,
    result: Result<Arc<T>>,
}

pub struct ResultCache<T> {
    job_lock: Arc<tokio::sync::Mutex<()>>,
    entries: Arc<Mutex<HashMap<String, CacheEntry<T>>>>,
}

impl<T> Default for ResultCache<T> {
    fn default() -> Self {
        Self { job_lock: Arc::default(), entries: Arc::default() }
    }
}

impl<T: Send + Sync + 'static> ResultCache<T> {
    /// Creates a cache for another result type, whose jobs share this cache's queue.
    pub fn with_shared_lock<U>(&self) -> ResultCache<U> {
        ResultCache { job_lock: self.job_lock.clone(), entries: Arc::default() }
    }

    /// Returns a result for `key` that is at least as new as the current snapshot.
    pub async fn get_or_compute(
        &self,
        service: Arc<Service>,
        key: String,
        compute: impl FnOnce(&Service) -> Result<T> + Send + 'static,
    ) -> Result<Arc<T>> {
        // While the detection worker is catching up, loading a window would duplicate its work.
        _ = service.subscribe().wait_for(|snapshot| !snapshot.is_catching_up).await;
        let shared_service = service.clone();
        let get_version = move || {
            let snapshot = shared_service.snapshot();
            (snapshot.revision, snapshot.step)
        };
        self.get_or_compute_versioned(get_version, key, move || compute(&service)).await
    }

    async fn get_or_compute_versioned(
        &self,
        get_version: impl Fn() -> SnapshotVersion,
        key: String,
        compute: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<Arc<T>> {
        let (required_version, mut held_guard) = (get_version(), None);
        let guard = loop {
            let cooldown_until = match self.entries.lock().get(&key) {
                Some(cached) if cached.version >= required_version => return cached.result.clone(),
                cached => cached.map(|cached| cached.cooldown_until).filter(|&until| until > Instant::now()),
            };
            match (cooldown_until, held_guard.take()) {
                (None, Some(guard)) => break guard,
                (None, None) => held_guard = Some(self.job_lock.clone().lock_owned().await),
                (Some(until), guard) => {
                    drop(guard);
                    tokio::time::sleep_until(until.into()).await;
                }
            }
        };
        let (entries, version) = (self.entries.clone(), get_version());
        // The job owns the lock and stores its own result, because it continues if the request is cancelled.
        let job = tokio::task::spawn_blocking(move || {
            let (_guard, start) = (guard, Instant::now());
            let result = compute().map(Arc::new);
            let cooldown_until = Instant::now() + MAX_COOLDOWN.min(COOLDOWN_FACTOR * start.elapsed());
            let mut entries = entries.lock();
            if entries.len() >= MAX_ENTRIES {
                let oldest = entries.values().map(|entry| entry.cooldown_until).min();
                entries.retain(|_, entry| Some(entry.cooldown_until) != oldest);
            }
            entries.insert(key, CacheEntry { version, cooldown_until, result: result.clone() });
            result
        });
        let help = "report this as a bug, with the service's log";
        job.await.map_err(|_| ServiceError::new(ErrorKind::Invalid, "the analysis failed", help))?
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU64;
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;

    #[tokio::test]
    async fn queued_requests_share_result_despite_newer_revision() {
        let (cache, revision) = (ResultCache::default(), Arc::new(AtomicU64::new(1)));
        let request = || {
            let shared_revision = revision.clone();
            cache.get_or_compute_versioned(
                || (revision.load(SeqCst), 0),
                String::new(),
                move || Ok(shared_revision.fetch_add(1, SeqCst)),
            )
        };
        let guard = cache.job_lock.lock().await;
        let (first, second, ()) = tokio::join!(biased; request(), request(), async { drop(guard) });
        assert_eq!([first, second, request().await].map(|result| *result.unwrap()), [1, 1, 2]);
    }

    #[tokio::test]
    async fn entry_count_is_bounded() {
        let cache = ResultCache::default();
        for key in 0..2 * MAX_ENTRIES {
            let result = cache.get_or_compute_versioned(|| (1, 1), key.to_string(), move || Ok(key)).await;
            assert_eq!(*result.unwrap(), key);
        }
        assert!((1..=MAX_ENTRIES).contains(&cache.entries.lock().len()));
    }
}
