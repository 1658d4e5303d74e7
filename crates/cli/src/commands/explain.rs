//! `bagwatch explain`

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use bagwatch_api::explain::{Options, run_job};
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
    /// The node to explain
    #[arg(long, allow_hyphen_values = true)]
    node: String,
    /// Which run, if the log has several
    #[arg(long)]
    run: Option<String>,
    /// How many pieces of evidence the table lists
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
    let Args { node, run, top, .. } = args;
    let (log_options, engine_options) = (args.log_options.into(), args.engine_options.into());
    let options = Options { logs: convert_to_sources(args.logs), node, run, top, log_options, engine_options };
    options.validate()?;
    let mut context = create_context(Some(&args.model));
    let result = run_job(Arc::new(model::read(&args.model)?), &options, &mut context)?;
    args.output.write_result(&result, &context, out)
}
