//! Changing the model.

use std::sync::Arc;

use bagwatch_engine::detection::DetectError;
use bagwatch_engine::events::TimeBase;
use bagwatch_engine::model::Model;
use bagwatch_engine::time::Micros;
use bagwatch_formats::model::{self, Format};
use bagwatch_store::{ModelVersion, Store};

use crate::detection_worker::compute_current_step;
use crate::error::{ErrorKind, Result, ServiceError};
use crate::loaded_model::{LoadedModel, ModelUpdate};
use crate::service::{InvalidationWatermark, Service};

impl Service {
    /// The newest model.
    pub fn model(&self) -> Arc<LoadedModel> {
        self.models.get_newest()
    }

    /// Applies `model` from the next step on. On error, the previous model stays in effect.
    pub fn set_model(&self, model: Model) -> Result<ModelUpdate> {
        self.apply_model(LoadedModel::validate_and_load(model, &self.settings)?, false)
    }

    /// Recomputes the retained history under the newest model alone.
    pub fn replay_history(&self) -> Result<ModelUpdate> {
        self.apply_model(self.model(), true)
    }

    pub(crate) fn apply_model(&self, loaded: Arc<LoadedModel>, replay: bool) -> Result<ModelUpdate> {
        let mut json = Vec::new();
        model::write(&loaded.model, Format::Json, &mut json).map_err(ServiceError::storage)?;
        let json = String::from_utf8_lossy(&json);
        let store_model = |store: &Store, watermark: &mut InvalidationWatermark| {
            let newest = store.list_models()?.pop();
            let extent = store.read_extent()?;
            if extent.clock == Some(TimeBase::Time) && loaded.model.step.is_none() {
                return Err(DetectError::NoStepLength.into());
            }
            let since = match newest {
                Some(ModelVersion { id, since })
                    if (!replay || since == Micros::MIN) && store.load_model_json(id)? == json =>
                {
                    return Ok((id, ModelUpdate::Unchanged));
                }
                Some(ModelVersion { id, since }) if !replay && extent.range.is_some() => {
                    let step = self.models.get(store, id, &self.settings)?.model.step;
                    if extent.clock == Some(TimeBase::Time) && step != loaded.model.step {
                        let help = "restore `step`, or restart with `--replay` to recompute the history";
                        return Err(ServiceError::new(ErrorKind::Conflict, "the model's `step` has changed", help));
                    }
                    // The open step keeps the old model: it may contain the compromise that prompted the change.
                    let (grid, end) = compute_current_step(&extent, step, &self.settings);
                    grid.first_timestamp_after(end).max(since)
                }
                _ => Micros::MIN,
            };
            watermark.invalidate_from(since);
            let update = if since == Micros::MIN { ModelUpdate::EntireHistory } else { ModelUpdate::FromNextStep };
            Ok((store.insert_model(since, &json)?, update))
        };
        let (_, update) = self.write_with_commit_hook(store_model, |&(id, _)| {
            self.models.set_newest(id, loaded.clone());
            self.coverage.lock().clear();
        })?;
        Ok(update)
    }
}
