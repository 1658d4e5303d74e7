//! Delivering the queued alarms.

use std::sync::Arc;
use std::time::Duration;

use bagwatch_engine::time::{HOUR, SECOND};
use bagwatch_report::formatting::format_posterior;
use serde_json::Value;
use ureq::Agent;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

use crate::app_state::{AppState, Component};
use crate::error::{ErrorKind, ServiceError};
use crate::{Service, WebhookDelivery};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const TIMEOUT: Duration = Duration::from_secs(10);

/// An HTTP client for one webhook. The URL is often its only secret, so no message includes it.
pub struct Webhook {
    url: Uri,
    agent: Agent,
}

impl Webhook {
    /// Fails unless `url` is an absolute http or https URL.
    pub fn new(url: &str) -> Result<Self, ServiceError> {
        let is_http = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
        let url = url.trim().parse().ok().filter(is_http).ok_or_else(|| {
            let help = "give a full URL, such as https://hooks.example.org/bagwatch";
            ServiceError::new(ErrorKind::Invalid, "the webhook is not an http or https address", help)
        })?;
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but aws-lc takes minutes to build")]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(TIMEOUT))
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("bagwatch/", env!("CARGO_PKG_VERSION")));
        Ok(Self { url, agent: config.build().into() })
    }

    pub(crate) fn run_delivery_loop(&self, app_state: &AppState) {
        while app_state.sleep_unless_stopping(POLL_INTERVAL) {
            while let (false, Ok(Some(delivery))) = (app_state.is_stopping(), app_state.service.find_due_delivery()) {
                let failure = self.send(&delivery).err();
                let counters = &app_state.counters;
                if failure.is_none() { &counters.delivered } else { &counters.failed_deliveries }.inc();
                // Until this is stored the delivery stays due, and would be sent again.
                _ = app_state.retry_write(|| app_state.service.record_attempt(&delivery, failure.is_none()));
                let error = failure.map(|reason| format!("the webhook will be tried again: {reason}"));
                app_state.report_health(Component::Webhook, error);
            }
        }
    }

    fn send(&self, delivery: &WebhookDelivery) -> Result<(), String> {
        let request = self.agent.post(&self.url).header("bagwatch-delivery", delivery.id);
        match request.content_type("application/json").send(build_request_body(delivery)) {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => Err(format!("it answered {}", response.status())),
            Err(ureq::Error::Io(error)) => Err(error.to_string()),
            Err(error @ (ureq::Error::Timeout(_) | ureq::Error::HostNotFound | ureq::Error::Rustls(_))) => {
                Err(error.to_string())
            }
            // Other errors may quote the URL.
            Err(_) => Err("it could not be reached, or did not answer in HTTP".into()),
        }
    }
}

impl Service {
    /// The oldest delivery whose next attempt is due.
    pub fn find_due_delivery(&self) -> Result<Option<WebhookDelivery>, ServiceError> {
        Ok(self.open_reader()?.find_due_delivery(self.now())?)
    }

    /// The number of alarms that have not been delivered.
    pub fn count_pending_deliveries(&self) -> Result<u32, ServiceError> {
        Ok(self.open_reader()?.count_deliveries()?)
    }

    /// Records the result of an attempt. Retries never end, with exponential backoff from a second to an hour.
    pub fn record_attempt(&self, delivery: &WebhookDelivery, succeeded: bool) -> Result<(), ServiceError> {
        let due_time = self.now() + (SECOND << delivery.attempt_count.min(20)).min(HOUR);
        self.write_transaction(|store, _| match succeeded {
            true => Ok(store.delete_delivery(delivery.id)?),
            false => Ok(store.reschedule_delivery(delivery.id, due_time)?),
        })
    }
}

fn build_request_body(delivery: &WebhookDelivery) -> String {
    let mut alarm: Value = serde_json::from_str(&delivery.body).unwrap_or_default();
    let [peak, threshold] = ["peak", "threshold"].map(|key| format_posterior(alarm[key].as_f64().unwrap_or_default()));
    let node = alarm["node"].as_str().unwrap_or_default();
    let text = format!("bagwatch: the probability that `{node}` is compromised reached {peak} (threshold {threshold})");
    // Chat services read `<...>` as a link or a mention.
    alarm["text"] = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").into();
    alarm["id"] = delivery.id.into();
    alarm.to_string()
}
