//! The Prometheus metrics.

use bagwatch_engine::time::SECOND;
use prometheus_client::encoding::text;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use crate::app_state::AppState;
use crate::error::{Result, ServiceError};

/// No metric has a label, so that host names stay out of the monitoring system.
pub(crate) fn encode_metrics(app_state: &AppState) -> Result<String> {
    let (AppState { service, counters, .. }, mut registry) = (app_state, Registry::with_prefix("bagwatch"));
    for (name, help, counter) in [
        ("events_stored", "New events", &counters.stored),
        ("events_repeated", "Events that the store already had", &counters.duplicates),
        ("events_unmatched", "Events about hosts that the model lacks", &counters.unmatched),
        ("lines_set_aside", "Lines that were rejected", &counters.rejected),
        ("batches_failed", "Batches that could not be stored", &counters.failed_batches),
        ("webhooks_delivered", "Webhook calls that succeeded", &counters.delivered),
        ("webhooks_failed", "Webhook calls that failed", &counters.failed_deliveries),
    ] {
        registry.register(name, help, counter.clone());
    }
    let (snapshot, sources) = (service.snapshot(), service.list_sources()?);
    let errors = app_state.get_health_errors();
    let silent_count = sources.iter().filter(|source| source.is_silent).count();
    let revision_lag = service.revision().saturating_sub(snapshot.revision);
    let approximated_count = snapshot.partition.approximated_node_count;
    for (name, help, value) in [
        ("step", "The open step", snapshot.step as f64),
        ("revisions_behind", "Writes that the state does not include yet", revision_lag as f64),
        ("nodes", "Nodes in the model", snapshot.probabilities.len() as f64),
        ("nodes_approximated", "Nodes whose probability is approximate", approximated_count as f64),
        ("nodes_flagged", "Open flags", snapshot.flags.len() as f64),
        ("expected_compromised", "The sum of the probabilities", snapshot.probabilities.iter().sum()),
        ("sources", "Sources that have sent alerts", sources.len() as f64),
        ("sources_silent", "Sources whose silence is being stored as an outage", silent_count as f64),
        ("logs_failing", "Followed logs that cannot be read", errors.logs.len() as f64),
        ("model_failing", "1 while the model file is rejected", errors.model.is_some().into()),
        ("store_failing", "1 while storing or detection fails", service.get_error().is_some().into()),
        ("webhooks_pending", "Alarms not yet delivered", service.count_pending_deliveries()?.into()),
        ("start_time_seconds", "When the process started", (app_state.start_time / SECOND) as f64),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    let mut encoded = String::new();
    text::encode(&mut encoded, &registry).map_err(ServiceError::storage)?;
    Ok(encoded)
}
