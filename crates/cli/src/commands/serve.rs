//! `bagwatch serve`

use std::io;
use std::net::TcpListener;
use std::path::PathBuf;

use bagwatch_api::options::{EngineOptions, LogFormatOptions, check_probability, parse_duration};
use bagwatch_engine::detection::THRESHOLD;
use bagwatch_engine::time::Micros;
use bagwatch_ingest::text::error::sanitize_text;
use bagwatch_server::{ModelFile, ModelUpdate, Server, Service, Settings, TimeSource, Token, Webhook};
use tracing_subscriber::fmt::{MakeWriter, format};
use tracing_subscriber::util::SubscriberInitExt;

use crate::failure::Failure;
use crate::options::{EngineArgs, LogFormatArgs};

const TOKEN_VARIABLE: &str = "BAGWATCH_TOKEN";
const WEBHOOK_VARIABLE: &str = "BAGWATCH_WEBHOOK";

#[derive(Clone, Copy, clap::ValueEnum)]
enum PaceChoice {
    /// This machine's clock
    Clock,
    /// The latest event, for replaying old logs
    Events,
}

#[derive(clap::Args)]
#[command(
    after_help = "Callers need the token in BAGWATCH_TOKEN. If that is unset, one is generated in the data directory."
)]
pub struct Args {
    /// The model file; a change to it applies from the next step
    model: PathBuf,
    /// A log to read as it grows, or - for standard input; may be repeated
    #[arg(long, value_name = "LOG")]
    follow: Vec<PathBuf>,
    /// Where events and state are kept
    #[arg(long, value_name = "DIRECTORY", default_value = "bagwatch-data")]
    data: PathBuf,
    /// The address and port to serve on; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8470")]
    listen: String,
    /// What advances timestamped steps
    #[arg(long, value_enum, default_value = "clock")]
    pace: PaceChoice,
    /// Delete events that are older than this, such as 90d, and keep the state that they led to [default: keep all]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    retain: Option<Micros>,
    /// Count a source that is quiet for this long as an outage
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = parse_duration)]
    silent_after: Micros,
    /// Accept events from far before or after the others
    #[arg(long)]
    allow_gaps: bool,
    /// Recompute the retained history under this model
    #[arg(long)]
    replay: bool,
    /// Where to post when a node crosses the threshold; BAGWATCH_WEBHOOK keeps it out of the process list
    #[arg(long, value_name = "URL", help_heading = "Webhook")]
    webhook: Option<String>,
    /// The probability above which the webhook fires
    #[arg(long, value_name = "P", default_value_t = THRESHOLD, help_heading = "Webhook")]
    threshold: f64,
    /// Fire only for this node or group; may be repeated
    #[arg(long, value_name = "NODE_OR_GROUP", help_heading = "Webhook")]
    monitor: Vec<String>,
    #[command(flatten)]
    reading: LogFormatArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

fn read_variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

/// Writes each event as one `note:` line. Messages quote logs, so their control characters are escaped.
fn build_subscriber(writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) -> impl tracing::Subscriber {
    let fields = format::debug_fn(|line, field, value| {
        let text = format!("{value:?}");
        match field.name() {
            "message" => write!(line, "note: {}", sanitize_text(&text)),
            name => write!(line, " {name}={}", sanitize_text(&text)),
        }
    });
    // Reporting a failed write would panic if stderr is closed.
    let builder = tracing_subscriber::fmt().log_internal_errors(false).with_writer(writer);
    builder.without_time().with_level(false).with_target(false).fmt_fields(fields).finish()
}

pub fn run(mut args: Args) -> Result<(), Failure> {
    check_probability("--threshold", Some(args.threshold))?;
    build_subscriber(io::stderr).init();
    let token = read_variable(TOKEN_VARIABLE).map(|text| Token::new(&text, TOKEN_VARIABLE)).transpose()?;
    let webhook = args.webhook.or_else(|| read_variable(WEBHOOK_VARIABLE).filter(|address| !address.is_empty()));
    let webhook = webhook.as_deref().map(Webhook::new).transpose()?;
    if webhook.is_none() && (!args.monitor.is_empty() || args.threshold != THRESHOLD) {
        tracing::warn!("`--monitor` and `--threshold` do nothing without `--webhook`");
    }
    if let Some(directory) = args.follow.iter().find(|path| path.is_dir()) {
        let problem = format!("--follow: {} is a directory", directory.display());
        return Err(Failure::new(problem, "name a file inside it"));
    }
    args.follow.sort();
    args.follow.dedup();
    let (model_file, model) = ModelFile::read(&args.model)?;
    let settings = Settings {
        read_options: LogFormatOptions::from(args.reading).load_read_options()?,
        limit: EngineOptions::from(args.engine).resolve_limits()?,
        time_source: match args.pace {
            PaceChoice::Clock => TimeSource::WallClock,
            PaceChoice::Events => TimeSource::EventTime,
        },
        allow_gaps: args.allow_gaps,
        retention: args.retain,
        silence_timeout: args.silent_after,
        notify: webhook.is_some(),
        threshold: args.threshold,
        monitored: args.monitor,
        ..Settings::new(&args.data)
    };
    let service = Service::open(model, args.replay, settings)?;
    if service.initial_model_update() == ModelUpdate::FromNextStep {
        tracing::warn!(
            "this is not the model that the stored events were filtered under, so it applies from the next step; \
              pass `--replay` to apply it to them all, or `--data` to start afresh"
        );
    }
    let listener = TcpListener::bind(&args.listen).map_err(|error| {
        let problem = format!("cannot listen on {}: {error}", args.listen);
        Failure::new(problem, "give `--listen` a free address and port, such as 127.0.0.1:8471")
    })?;
    if !listener.local_addr()?.ip().is_loopback() {
        tracing::warn!(
            "other machines can reach this address, and the token travels unencrypted; put a TLS proxy in front"
        );
    }
    let load_token = || -> Result<Token, Failure> {
        let (token, path) = Token::load_or_create(&args.data)?;
        tracing::info!("the token is in {}", path.display());
        Ok(token)
    };
    let token = token.map_or_else(load_token, Ok)?;
    Ok(Server { listener, token, model_file, followed_paths: args.follow, webhook }.run(service)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logs_one_sanitized_line_per_event() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let message = "a\x1b[2Jb\nc";
        tracing::subscriber::with_default(build_subscriber(file.reopen().unwrap()), || {
            tracing::info!("listening on http://127.0.0.1:8470");
            tracing::debug!("hidden");
            tracing::warn!(line = 3, "{message}");
        });
        let log = std::fs::read_to_string(file.path()).unwrap();
        assert_eq!(log, format!("note: listening on http://127.0.0.1:8470\nnote: {} line=3\n", sanitize_text(message)));
        assert!(!log.contains('\x1b') && log.lines().count() == 2, "{log:?}");
    }
}
