//! The server's threads, listener and shutdown.

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use crate::app_state::AppState;
use crate::{ModelFile, Service, Token, Webhook, follow, http, maintenance};

/// Each may hold a connection to the store.
const MAX_BLOCKING_THREADS: usize = 32;

/// The inputs and outputs of a [`Service`]. Messages for the operator are `tracing` events.
pub struct Server {
    /// A bound socket for the API and the dashboard.
    pub listener: TcpListener,
    /// The secret that requests must present.
    pub token: Token,
    /// Reloaded when it changes.
    pub model_file: ModelFile,
    /// Files and pipes; `-` is standard input.
    pub followed_paths: Vec<PathBuf>,
    /// Where alarms are delivered.
    pub webhook: Option<Webhook>,
}

impl Server {
    /// Serves until SIGTERM or SIGINT, and then stops `service`.
    pub fn run(self, service: Arc<Service>) -> io::Result<()> {
        let Self { listener, token, model_file, followed_paths, webhook } = self;
        let app_state = AppState::new(service);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .max_blocking_threads(MAX_BLOCKING_THREADS)
            .enable_all()
            .build()?;
        // The threads are detached: a pipe may block indefinitely, and the store is consistent at any time.
        let spawn_thread = |name: &str, task: Box<dyn FnOnce(&AppState) + Send>| {
            let app_state = app_state.clone();
            thread::Builder::new().name(name.into()).spawn(move || task(&app_state)).map(drop)
        };
        let result = runtime.block_on(async {
            let shutdown_signal = listen_for_shutdown()?;
            listener.set_nonblocking(true)?;
            let listener = tokio::net::TcpListener::from_std(listener)?;
            let address = listener.local_addr()?;
            tracing::info!("listening on http://{address}");
            spawn_thread("store", Box::new(maintenance::monitor_store))?;
            spawn_thread("model", Box::new(|app_state| model_file.watch(app_state)))?;
            if let Some(webhook) = webhook {
                spawn_thread("webhook", Box::new(move |app_state| webhook.run_delivery_loop(app_state)))?;
            }
            for path in followed_paths {
                spawn_thread("follow", Box::new(move |app_state| follow::follow_log(app_state, &path)))?;
            }
            let shutdown = async {
                shutdown_signal.await;
                app_state.stop();
            };
            let router = http::build_router(&app_state, token);
            tokio::join!(shutdown, http::connections::serve_connections(listener, router, &app_state));
            Ok(())
        });
        app_state.stop();
        app_state.service.stop();
        runtime.shutdown_timeout(Duration::from_secs(1));
        result
    }
}

#[cfg(unix)]
fn listen_for_shutdown() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    // By default, SIGXFSZ kills the process when a file reaches its size limit. With a handler, the write fails instead.
    _ = signal(SignalKind::from_raw(libc::SIGXFSZ))?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

#[cfg(not(unix))]
fn listen_for_shutdown() -> io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
