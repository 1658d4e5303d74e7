//! `bagwatch simulate`

use std::io::Write;
use std::path::PathBuf;

use bagwatch_api::simulate::{Options, save_runs};
use bagwatch_formats::model;

use crate::failure::Result;
use crate::options::{EngineArgs, ResponseArgs};
use crate::output::FormatArgs;
use crate::terminal::create_context;

#[derive(clap::Args)]
pub struct Args {
    /// The model file
    model: PathBuf,
    /// Where to write events.csv and truth.csv; created if missing
    #[arg(short, long, value_name = "DIRECTORY")]
    output: PathBuf,
    /// Replace those files if they exist
    #[arg(long)]
    force: bool,
    /// The steps of each run
    #[arg(long, value_name = "T")]
    steps: u64,
    /// How many independent runs
    #[arg(long, value_name = "R", default_value_t = Options::default().runs)]
    runs: u32,
    #[command(flatten)]
    stdout: FormatArgs,
    #[command(flatten)]
    response_options: ResponseArgs,
    #[command(flatten)]
    engine_options: EngineArgs,
}

pub fn run(args: Args, out: &mut dyn Write) -> Result {
    let (response_options, engine_options) = (args.response_options.into(), args.engine_options.into());
    let options = Options { steps: args.steps, runs: args.runs, response_options, engine_options };
    options.validate()?;
    let (model, mut context) = (model::read(&args.model)?, create_context(Some(&args.model)));
    args.stdout.print_result(&save_runs(&model, &options, &args.output, args.force, &mut context)?, out)
}
