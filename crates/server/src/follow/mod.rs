//! Follows logs as they grow. Identical events count once, so anything that may be unread is read again.

mod cursor;
mod line_ingester;
mod position;
mod rotation;

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use line_ingester::LineIngester;
use rotation::FileFollower;

use crate::app_state::{AppState, Component};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Follows a file or a pipe until the service stops, or standard input (`-`) until it ends.
pub(crate) fn follow_log(app_state: &AppState, path: &Path) {
    let report_result = |source: &str, result: io::Result<()>| {
        let failure = result.err().filter(|_| !app_state.is_stopping());
        app_state.report_health(
            Component::Log(source),
            failure.map(|error| format!("cannot read {source} for now: {error}")),
        );
    };
    if path == Path::new("-") {
        report_result("stdin", LineIngester::new(app_state, "stdin").ingest_stream(io::stdin(), true));
        return tracing::info!("standard input has ended; the service goes on");
    }
    // The source's name must not depend on the working directory or on the target of a symbolic link.
    let path = std::path::absolute(path).unwrap_or(path.to_owned());
    let source = path.to_string_lossy();
    let Ok(cursor) = app_state.retry_write(|| app_state.service.load_cursor(&source)) else { return };
    let (mut ingester, mut follower) =
        (LineIngester::new(app_state, &source), FileFollower::new(&path, cursor.as_deref()));
    loop {
        let result = match path.metadata() {
            Ok(pipe) if !pipe.is_file() => File::open(&path).and_then(|pipe| ingester.ingest_stream(pipe, true)),
            _ => follower.poll(&mut ingester),
        };
        report_result(&source, result);
        if !app_state.sleep_unless_stopping(POLL_INTERVAL) {
            return;
        }
    }
}
