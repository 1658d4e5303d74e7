//! Models with their derived data, and the cache of them.

use std::sync::{Arc, OnceLock};

use bagwatch_engine::detection::{FilterPlan, Sensors};
use bagwatch_engine::model::Model;
use bagwatch_engine::suggest::find_closest_match;
use bagwatch_formats::model;
use bagwatch_ingest::NameIndex;
use bagwatch_store::Store;
use parking_lot::Mutex;

use crate::error::{ErrorKind, Result, ServiceError};
use crate::settings::Settings;

/// A model and the data that is derived from it once.
pub struct LoadedModel {
    /// The model as it was parsed.
    pub model: Model,
    /// Resolves ids and addresses to nodes.
    pub names: NameIndex,
    pub(crate) plan: Arc<FilterPlan>,
    /// Indexed by whether the graded sensor is enabled in addition to the model's own.
    sensors: [OnceLock<Arc<Sensors>>; 2],
    /// Per node, whether its threshold crossings go to the webhook.
    pub(crate) monitored: Vec<bool>,
}

impl LoadedModel {
    fn new(model: Model, settings: &Settings) -> Result<Arc<Self>> {
        let (names, plan) = (NameIndex::new(&model.nodes), Arc::new(FilterPlan::new(&model, settings.limit)?));
        let mut monitored = vec![settings.monitored.is_empty(); model.nodes.len()];
        let groups = model.groups.iter().filter(|group| settings.monitored.contains(&group.name));
        let named = settings.monitored.iter().filter_map(|name| names.find_by_id(name));
        named.chain(groups.flat_map(|group| group.members.clone())).for_each(|node| monitored[node as usize] = true);
        Ok(Arc::new(Self { model, names, plan, sensors: Default::default(), monitored }))
    }

    /// Fails if `model` cannot be filtered, or lacks a name in `settings.monitored`.
    pub(crate) fn validate_and_load(model: Model, settings: &Settings) -> Result<Arc<Self>> {
        let names = || model.nodes.iter().map(|node| &*node.id).chain(model.groups.iter().map(|group| &*group.name));
        if let Some(missing) = settings.monitored.iter().find(|&target| names().all(|name| name != target)) {
            let help = find_closest_match(missing, names())
                .map_or("correct `--monitor`".into(), |suggestion| format!("did you mean `{suggestion}`?"));
            let message = format!("the model has no node or group `{missing}` to monitor");
            return Err(ServiceError::new(ErrorKind::Invalid, message, help));
        }
        Self::new(model, settings)
    }

    pub(crate) fn get_sensors(&self, graded: bool) -> &Arc<Sensors> {
        self.sensors[usize::from(graded)].get_or_init(|| Arc::new(Sensors::with_graded(&self.model, graded)))
    }
}

/// The newest model and the most recently used older one, each with its id in the store (0 until it is stored).
pub(crate) struct ModelCache {
    newest: Mutex<(i64, Arc<LoadedModel>)>,
    older: Mutex<Option<(i64, Arc<LoadedModel>)>>,
}

impl ModelCache {
    pub fn new(newest: Arc<LoadedModel>) -> Self {
        Self { newest: Mutex::new((0, newest)), older: Mutex::default() }
    }

    pub fn get_newest(&self) -> Arc<LoadedModel> {
        self.newest.lock().1.clone()
    }

    pub fn set_newest(&self, id: i64, loaded: Arc<LoadedModel>) {
        let previous = std::mem::replace(&mut *self.newest.lock(), (id, loaded));
        if previous.0 != 0 && previous.0 != id {
            *self.older.lock() = Some(previous);
        }
    }

    pub fn get(&self, store: &Store, id: i64, settings: &Settings) -> Result<Arc<LoadedModel>> {
        let cached = [Some(self.newest.lock().clone()), self.older.lock().clone()];
        if let Some((_, loaded)) = cached.into_iter().flatten().find(|(cached_id, _)| *cached_id == id) {
            return Ok(loaded);
        }
        let model = model::parse(&store.load_model_json(id)?, "the stored model").map_err(ServiceError::storage)?;
        let loaded = LoadedModel::new(model, settings)?;
        *self.older.lock() = Some((id, loaded.clone()));
        Ok(loaded)
    }
}

/// The part of the history to which a new model applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelUpdate {
    /// It equals the stored model.
    Unchanged,
    /// From the next step on, with the marginals carried over.
    FromNextStep,
    /// All of the retained history.
    EntireHistory,
}
