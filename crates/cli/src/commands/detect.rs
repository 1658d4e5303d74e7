//! `bagwatch detect`

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use bagwatch_api::detect::{Options, run_job};
use bagwatch_api::options::parse_horizon;
use bagwatch_engine::detection::Horizon;
use bagwatch_formats::model;

use crate::failure::Result;
use crate::options::{EngineArgs, LogArgs, convert_to_sources};
use crate::output::OutputArgs;
use crate::terminal::create_context;

#[derive(clap::Args)]
pub struct Args {
    /// The model file
    model: PathBuf,
    /// Event logs: CSV or JSON Lines, plain or gzipped, or - for standard input
    #[arg(required = true, value_name = "LOG")]
    logs: Vec<PathBuf>,
    /// Report every step, not just the last
    #[arg(long)]
    history: bool,
    /// Also say where the attack spreads if nothing is done for this long, such as 24h, or this many steps
    #[arg(long, value_name = "DURATION_OR_STEPS", value_parser = parse_horizon)]
    forecast: Option<Horizon>,
    /// How many nodes the table lists; flagged nodes are always listed
    #[arg(long, value_name = "N", default_value_t = Options::default().top)]
    top: usize,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    log_options: LogArgs,
    #[command(flatten)]
    engine_options: EngineArgs,
}

pub fn run(args: Args, out: &mut dyn Write) -> Result {
    let Args { history, forecast, top, .. } = args;
    let (logs, keep_downsampled_history) = (convert_to_sources(args.logs), args.output.needs_page());
    let (log_options, engine_options) = (args.log_options.into(), args.engine_options.into());
    let options = Options { logs, history, forecast, top, keep_downsampled_history, log_options, engine_options };
    options.validate()?;
    let mut context = create_context(Some(&args.model));
    let result = run_job(Arc::new(model::read(&args.model)?), &options, &mut context)?;
    args.output.write_result(&result, &context, out)
}
