//! `bagwatch check`

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use bagwatch_api::Context;
use bagwatch_api::check::{Options, run_job};
use bagwatch_formats::networks;

use crate::failure::Result;
use crate::options::EngineArgs;
use crate::output::FormatArgs;
use crate::terminal::print_note;

#[derive(clap::Args)]
pub struct Args {
    /// The model file
    model: PathBuf,
    /// How many nodes the table lists
    #[arg(long, value_name = "N", default_value_t = Options::default().top)]
    top: usize,
    /// Seeds the simulated attacks
    #[arg(long, default_value_t = Options::default().seed)]
    seed: u64,
    #[command(flatten)]
    stdout: FormatArgs,
    #[command(flatten)]
    engine_options: EngineArgs,
}

pub fn run(args: Args, out: &mut dyn Write) -> Result {
    let options = Options { top: args.top, seed: args.seed, engine_options: args.engine_options.into() };
    let result = run_job(Arc::new(networks::read(&args.model)?), &options, &mut Context::new(&(), None))?;
    args.stdout.print_result(&result, out)?;
    result.warnings.iter().for_each(print_note);
    Ok(())
}
