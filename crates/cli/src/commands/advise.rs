//! `bagwatch advise`

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use bagwatch_api::advise::{Options, run_job};
use bagwatch_api::options::parse_horizon;
use bagwatch_engine::detection::Horizon;
use bagwatch_formats::model;

use crate::failure::Result;
use crate::options::{EngineArgs, LogArgs, convert_to_sources};
use crate::output::OutputArgs;
use crate::terminal::create_context;

#[derive(clap::Args)]
#[command(after_help = "With none of --inspect, --reimage and --patch, you get three of each.")]
pub struct Args {
    /// The model file
    model: PathBuf,
    /// Event logs; with none, the advice is based on the model's prior
    #[arg(value_name = "LOG")]
    logs: Vec<PathBuf>,
    /// Name M nodes to inspect next, for the fewest misclassified nodes
    #[arg(long, value_name = "M")]
    inspect: Option<usize>,
    /// Name K hosts to reimage, for the least loss over the horizon
    #[arg(long, value_name = "K")]
    reimage: Option<usize>,
    /// Name K exploits to patch, for the least static risk
    #[arg(long, value_name = "K")]
    patch: Option<usize>,
    /// How far reimaging looks ahead [default: 7d if the model has a `step`, else 10]
    #[arg(long, value_name = "DURATION_OR_STEPS", value_parser = parse_horizon)]
    horizon: Option<Horizon>,
    /// How many attacks to sample where exact patch advice does not fit [default: a fixed budget of work]
    #[arg(long, value_name = "N")]
    samples: Option<u64>,
    /// Seeds the sampled attacks
    #[arg(long, default_value_t = Options::default().seed)]
    seed: u64,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    log_options: LogArgs,
    #[command(flatten)]
    engine_options: EngineArgs,
}

pub fn run(args: Args, out: &mut dyn Write) -> Result {
    let Args { inspect, reimage, patch, horizon, samples, seed, .. } = args;
    let logs = convert_to_sources(args.logs);
    let (log_options, engine_options) = (args.log_options.into(), args.engine_options.into());
    let options = Options { logs, inspect, reimage, patch, horizon, samples, seed, log_options, engine_options };
    options.validate()?;
    let mut context = create_context(Some(&args.model));
    let result = run_job(Arc::new(model::read(&args.model)?), &options, &mut context)?;
    args.output.write_result(&result, &context, out)
}
