//! `bagwatch evaluate`

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use bagwatch_api::Source;
use bagwatch_api::evaluate::{BreakdownChoice, DEFAULT_RUN_COUNT, DEFAULT_STEP_COUNT, Options, run_job};
use bagwatch_engine::evaluation::Sweep;
use bagwatch_formats::model;

use crate::failure::Result;
use crate::options::{EngineArgs, LogArgs, ResponseArgs, build_keyword_parser, convert_to_sources};
use crate::output::OutputArgs;
use crate::terminal::create_context;

#[derive(clap::Args)]
#[command(mut_arg("steps", |arg| {
    arg.help(format!("End at step N [default: {DEFAULT_STEP_COUNT} if simulated, else the last step with a row]"))
}))]
pub struct Args {
    /// The model file
    model: PathBuf,
    /// Event logs to score. Without any, runs are simulated
    #[arg(value_name = "LOG")]
    logs: Vec<PathBuf>,
    /// The nodes that really were compromised in each step of the logs
    #[arg(long, value_name = "FILE")]
    truth: Option<PathBuf>,
    #[arg(long, value_name = "R", help = format!("How many runs to simulate [default: {DEFAULT_RUN_COUNT}]"))]
    runs: Option<u32>,
    /// Vary a setting, as in miss=0,0.5,1 or inspect=2,4; repeat for every combination of several
    #[arg(long, value_name = "NAME=VALUES")]
    sweep: Vec<Sweep>,
    /// Run the experiments of the detection paper's figures 2 to 6 on this model
    #[arg(long)]
    paper: bool,
    /// Also list the metrics by step, by node or by range of probability; JSON always has all three
    #[arg(long, value_parser = build_keyword_parser::<BreakdownChoice>())]
    by: Option<BreakdownChoice>,
    /// Do not score the first N steps of each run
    #[arg(long, value_name = "N", default_value_t = Options::default().warm_up)]
    warm_up: u64,
    /// Do not score this node; repeat for more
    #[arg(long, value_name = "NODE")]
    leave_out: Vec<String>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    response_options: ResponseArgs,
    #[command(flatten)]
    log_options: LogArgs,
    #[command(flatten)]
    engine_options: EngineArgs,
}

pub fn run(args: Args, out: &mut dyn Write) -> Result {
    let Args { runs, sweep, paper, by, warm_up, leave_out, .. } = args;
    let (logs, truth) = (convert_to_sources(args.logs), args.truth.map(Source::Path));
    let response_options = args.response_options.into();
    let (log_options, engine_options) = (args.log_options.into(), args.engine_options.into());
    let options = Options {
        logs,
        truth,
        runs,
        sweep,
        paper,
        by,
        warm_up,
        leave_out,
        response_options,
        log_options,
        engine_options,
    };
    options.validate()?;
    let mut context = create_context(Some(&args.model));
    let result = run_job(Arc::new(model::read(&args.model)?), &options, None, &mut context)?;
    args.output.write_result(&result, &context, out)
}
