//! The flagged nodes, which only an analyst's action unflags, and the alarms for the webhook.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use bagwatch_engine::detection::{CurrentEstimate, StepGrid, THRESHOLD};
use bagwatch_engine::events::{Event, EventKind, SourceLocation, TimeBase};
use bagwatch_engine::time::Micros;
use bagwatch_ingest::EventType;
use bagwatch_ingest::text::times::format_instant;
use bagwatch_store::{EventQuery, FlagRecord, FlagTables, Store};
use serde_json::json;

use crate::Service;
use crate::error::{ErrorKind, Result, ServiceError};
use crate::loaded_model::LoadedModel;
use crate::snapshot::OpenFlag;

/// A peak is stored again when it has risen by this much.
const MIN_PEAK_INCREASE: f64 = 0.01;

/// The estimate at the open step.
pub(crate) struct CurrentState<'a> {
    pub loaded: &'a LoadedModel,
    pub grid: StepGrid,
    pub step: u64,
    pub estimate: &'a CurrentEstimate,
}

/// Updates `flags` to the detector's, but keeps those that it dropped and no analyst has handled.
fn merge_flags(flags: &mut BTreeMap<String, FlagRecord>, store: &Store, current: &CurrentState) -> Result<()> {
    let CurrentState { loaded, grid, estimate, .. } = *current;
    let is_flagged = |id: &str| loaded.names.find_by_id(id).is_some_and(|node| estimate.flags[node as usize].is_some());
    // A late event can also remove the detector's flag, and that must not unflag the node.
    if let Some(earliest) = flags.iter().filter(|(id, _)| !is_flagged(id)).map(|(_, entry)| entry.since).min() {
        let handled = find_last_handled_times(store, loaded, earliest)?;
        let is_handled = |id: &str, since| handled.get(id).is_some_and(|&timestamp| timestamp >= since);
        flags.retain(|id, entry| is_flagged(id) || !entry.is_closed && !is_handled(id, entry.since));
    }
    for ((node, flag), &probability) in loaded.model.nodes.iter().zip(&estimate.flags).zip(&estimate.probabilities) {
        let Some(flag) = flag else { continue };
        let (since, peak) = (grid.first_timestamp_after(flag.since.saturating_sub(1)), flag.peak);
        let entry = flags.entry(node.id.clone()).or_insert(FlagRecord { since, peak, is_closed: false });
        let is_closed = entry.is_closed && probability <= THRESHOLD && entry.since == since;
        if entry.since != since || peak > entry.peak + MIN_PEAK_INCREASE || entry.is_closed != is_closed {
            *entry = FlagRecord { since, peak, is_closed };
        }
    }
    Ok(())
}

/// Updates the alarms in `tables`, and returns the JSON body of each new one.
fn raise_alarms(tables: &mut FlagTables, current: &CurrentState, threshold: f64) -> Vec<String> {
    let CurrentState { loaded, grid, step, estimate } = *current;
    let get_peak = |id: &str| tables.flags.get(id).filter(|entry| !entry.is_closed).map_or(0.0, |entry| entry.peak);
    let get_probability =
        |id: &str| loaded.names.find_by_id(id).map_or(0.0, |node| estimate.probabilities[node as usize]);
    // Hysteresis: a probability that oscillates around the threshold is one crossing.
    tables.alarms.retain(|id| get_peak(id) > threshold || get_probability(id) > threshold / 2.0);
    let mut bodies = Vec::new();
    for (index, node) in loaded.model.nodes.iter().enumerate().filter(|&(index, _)| loaded.monitored[index]) {
        let (probability, id) = (estimate.probabilities[index], &node.id);
        let peak = if estimate.flags[index].is_some() { get_peak(id).max(probability) } else { probability };
        if peak > threshold && tables.alarms.insert(id.clone()) {
            let time = grid.step_end_time(step).map(format_instant);
            let body = json!({
                "node": id, "probability": probability, "peak": peak, "threshold": threshold, "step": step, "time": time
            });
            bodies.push(body.to_string());
        }
    }
    bodies
}

/// The timestamp of each node's latest reimage or dismissal from `earliest` on.
fn find_last_handled_times(store: &Store, loaded: &LoadedModel, earliest: Micros) -> Result<BTreeMap<String, Micros>> {
    let mut handled = BTreeMap::new();
    store.scan_events(TimeBase::Time, EventQuery::FlagClosing(earliest), |event| {
        let (row, node) = (&event.record, loaded.names.find_by_id(event.record.node));
        let reimage = node.filter(|_| row.event_type == EventType::Reimage).map(|node| EventKind::Reimage { node });
        let reimage =
            reimage.map(|kind| Event { timestamp: row.timestamp, run: 0, kind, location: SourceLocation::default() });
        let host_node_ids =
            loaded.get_sensors(false).iter_reimaged_nodes(reimage.as_slice()).map(|node| &*loaded.model.node(node).id);
        for id in host_node_ids.chain([row.node]) {
            let latest = handled.entry(id.to_owned()).or_insert(row.timestamp);
            *latest = row.timestamp.max(*latest);
        }
        ControlFlow::Continue(())
    })?;
    Ok(handled)
}

impl Service {
    /// Updates the stored flags and queues new alarms. The returned flags are valid even if the inner result,
    /// that of the write, is an error.
    pub(crate) fn update_flags(&self, reader: &Store, current: &CurrentState) -> Result<(Vec<OpenFlag>, Result<()>)> {
        let compute_changes = |store: &Store| -> Result<_> {
            let before = store.load_flags()?;
            let mut after = before.clone();
            merge_flags(&mut after.flags, store, current)?;
            let bodies = self.settings.notify.then(|| raise_alarms(&mut after, current, self.settings.threshold));
            Ok((before, after, bodies.unwrap_or_default()))
        };
        let (before, after, _) = compute_changes(reader)?;
        // A flag may have been closed since the read, so the transaction recomputes the changes.
        let save = || {
            self.write_transaction(|store, _| {
                let (before, after, bodies) = compute_changes(store)?;
                for body in bodies {
                    store.insert_delivery(&body, self.now())?;
                }
                Ok(store.save_flags(&before, &after)?)
            })
        };
        let save_result = if after == before { Ok(()) } else { save() };
        let open_flags = after.flags.into_iter().filter(|(_, entry)| !entry.is_closed).map(|(node, entry)| {
            let flag = current.loaded.names.find_by_id(&node).and_then(|node| current.estimate.flags[node as usize]);
            let peak = flag.map_or(entry.peak, |flag| flag.peak.max(entry.peak));
            OpenFlag { node, since: current.grid.timestamp_to_step(entry.since), peak }
        });
        Ok((open_flags.collect(), save_result))
    }

    /// Closes the flag of `node`. Fails while its probability is above the threshold.
    pub fn close_flag(&self, node: &str) -> Result<()> {
        let snapshot = self.snapshot();
        let index = snapshot.loaded.names.find_by_id(node);
        if index.is_some_and(|index| snapshot.probabilities[index as usize] > THRESHOLD) {
            let message = format!("`{node}` is probably still compromised");
            let help = "record a reimage, a clean inspection or a false positive first";
            return Err(ServiceError::new(ErrorKind::Conflict, message, help));
        }
        self.write_transaction(|store, watermark| {
            if !store.close_flag(node)? {
                let message = format!("`{node}` is not flagged");
                return Err(ServiceError::new(ErrorKind::NotFound, message, "reload the list"));
            }
            watermark.invalidate_from(Micros::MAX);
            Ok(())
        })
    }
}
