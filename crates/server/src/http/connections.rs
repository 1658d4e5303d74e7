//! Accepts connections, with a limit on their number and timeouts on their I/O.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;

use crate::app_state::AppState;

const MAX_CONNECTIONS: usize = 512;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// The timeout for reading a request's head, reading each chunk of its body, and each write of the response.
pub(super) const IO_TIMEOUT: Duration = Duration::from_secs(10);
const LINGER_TIMEOUT: Duration = Duration::from_secs(2);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);
const RETRY_DELAY: Duration = Duration::from_millis(20);

/// Whether a connection has sent a valid token.
#[derive(Clone, Default)]
pub(super) struct AuthenticationFlag(Arc<AtomicBool>);

impl AuthenticationFlag {
    pub fn mark_authenticated(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Ordered from oldest to newest.
type OpenConnections = Vec<(AuthenticationFlag, JoinHandle<()>)>;

/// Serves until shutdown, and then waits up to [`SHUTDOWN_TIMEOUT`] for the requests in progress.
pub(crate) async fn serve_connections(listener: TcpListener, router: Router, app_state: &Arc<AppState>) {
    let mut connections = OpenConnections::new();
    let accept = async {
        loop {
            // The process may be temporarily out of file descriptors.
            let Ok((stream, _)) = listener.accept().await else {
                sleep(RETRY_DELAY).await;
                continue;
            };
            while !free_connection_slot(&mut connections) {
                sleep(RETRY_DELAY).await;
            }
            let authentication = AuthenticationFlag::default();
            let connection = serve_connection(stream, router.clone(), authentication.clone(), app_state.clone());
            connections.push((authentication, tokio::spawn(connection)));
        }
    };
    tokio::select! { () = app_state.wait_for_shutdown() => {}, () = accept => {} }
    drop(listener);
    _ = timeout(SHUTDOWN_TIMEOUT, futures_util::future::join_all(connections.into_iter().map(|(_, task)| task))).await;
}

/// Returns whether a slot is free. At the limit, it closes the oldest unauthenticated connection, so that idle
/// connections cannot exclude authenticated clients.
fn free_connection_slot(connections: &mut OpenConnections) -> bool {
    connections.retain(|(_, task)| !task.is_finished());
    if connections.len() >= MAX_CONNECTIONS
        && let Some(index) = connections.iter().position(|(flag, _)| !flag.0.load(Ordering::Relaxed))
    {
        connections.remove(index).1.abort();
    }
    connections.len() < MAX_CONNECTIONS
}

async fn serve_connection(
    mut stream: TcpStream,
    router: Router,
    authentication: AuthenticationFlag,
    app_state: Arc<AppState>,
) {
    _ = stream.set_nodelay(true);
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(authentication.clone());
        router.call(request)
    });
    {
        let mut timeout_writer = TimeoutWriter::new(&mut stream);
        timeout_writer.set_timeout(Some(IO_TIMEOUT));
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(IO_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(Box::pin(timeout_writer)), service));
        tokio::select! {
            result = &mut connection => if result.is_err() { return },
            () = app_state.wait_for_shutdown() => {
                connection.as_mut().graceful_shutdown();
                _ = connection.await;
                return;
            }
        }
    }
    // Lingering close: closing with unread input would reset the connection before the client reads the response.
    let discard = async {
        let mut discard_buffer = vec![0; MAX_HEAD_BYTES];
        while stream.readable().await.is_ok() {
            match stream.try_read(&mut discard_buffer) {
                Ok(1..) => tokio::task::yield_now().await,
                Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
                _ => break,
            }
        }
    };
    _ = timeout(LINGER_TIMEOUT, discard).await;
}
