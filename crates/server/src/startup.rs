//! Starting the service.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;

use bagwatch_engine::model::Model;

use crate::error::{ErrorKind, Result, ServiceError};
use crate::{LoadedModel, Service, Settings, detection_worker};

impl Service {
    /// Opens or creates the store, and starts the detection worker. If `model` differs from the stored one, it
    /// applies from the next step on, or to the retained history if `replay` is set.
    pub fn open(model: Model, replay: bool, settings: Settings) -> Result<Arc<Self>> {
        let loaded = LoadedModel::validate_and_load(model, &settings)?;
        let service = Arc::new(Self::new(loaded.clone(), settings)?);
        _ = service.initial_model_update.set(service.apply_model(loaded, replay)?);
        let worker_service = service.clone();
        let worker_thread = thread::Builder::new().name("detection".into()).spawn(move || {
            // Without an error, a stale state would look like a quiet network.
            if catch_unwind(AssertUnwindSafe(|| detection_worker::run_worker(&worker_service))).is_err() {
                let (message, help) = ("a bug in bagwatch stopped detection", "restart it; no event is lost");
                *worker_service.worker_error.lock() = Some(ServiceError::new(ErrorKind::Storage, message, help));
            }
        });
        *service.worker_thread.lock() = Some(worker_thread.map_err(ServiceError::storage)?);
        Ok(service)
    }
}
