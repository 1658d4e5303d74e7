//! `bagwatch sensitivity`

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use bagwatch_api::sensitivity::{DEFAULT_WEIGHT, NoiseChoice, Options, PerturbationChoice, run_job};
use bagwatch_formats::networks;

use crate::failure::Result;
use crate::options::{EngineArgs, LogArgs, build_keyword_parser, convert_to_sources};
use crate::output::OutputArgs;
use crate::terminal::create_context;

#[derive(clap::Args)]
#[command(mut_arg("engine", |arg| {
    arg.help("Which inference to run; without --events, `approximate` samples [default: auto]")
}))]
pub struct Args {
    /// A model file, or a network in BIF, XMLBIF, XDSL or Hugin NET
    model: PathBuf,
    /// The probability to study; with --events, the one node that the table lists
    #[arg(long, value_name = "NODE[=STATE]", allow_hyphen_values = true)]
    target: Option<String>,
    /// An observation to condition on; repeat for more
    #[arg(long, value_name = "NODE=STATE", allow_hyphen_values = true)]
    given: Vec<String>,
    /// Perturb this node's parameters; repeat for more [default: five selections, or all nodes with --events]
    #[arg(long, value_name = "NODE", allow_hyphen_values = true)]
    node: Vec<String>,
    /// The kind of noise [default: each in turn]
    #[arg(long, value_parser = build_keyword_parser::<NoiseChoice>())]
    noise: Option<NoiseChoice>,
    /// What the noise is multiplied by [default: 0.1, or 0.5 on the log-odds]
    #[arg(long, value_name = "S")]
    scale: Option<f64>,
    /// Trials in each study [default: 1000, or 200 if they are sampled or with --events]
    #[arg(long, value_name = "N")]
    trials: Option<u64>,
    /// Find the smallest change to one parameter that takes the target to this probability
    #[arg(long, value_name = "P")]
    threshold: Option<f64>,
    #[arg(long, value_name = "N", help = format!(
        "How many observations each parameter is worth, for the credible interval [default: {DEFAULT_WEIGHT}]"
    ))]
    weight: Option<f64>,
    /// Study detection on this log: how often each node's verdict at the last step flips; repeat for more
    #[arg(long, value_name = "LOG")]
    events: Vec<PathBuf>,
    /// With --events, what the noise is added to [default: log-odds]
    #[arg(long, value_parser = build_keyword_parser::<PerturbationChoice>())]
    perturb: Option<PerturbationChoice>,
    /// Seeds the noise
    #[arg(long, default_value_t = Options::default().seed)]
    seed: u64,
    /// How many rows each ranked table lists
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
    let options = Options {
        target: args.target,
        given: args.given,
        node: args.node,
        noise: args.noise,
        scale: args.scale,
        trials: args.trials,
        threshold: args.threshold,
        weight: args.weight,
        perturb: args.perturb,
        seed: args.seed,
        top: args.top,
        events: convert_to_sources(args.events),
        log_options: args.log_options.into(),
        engine_options: args.engine_options.into(),
    };
    options.validate()?;
    let mut context = create_context(Some(&args.model));
    let result = run_job(Arc::new(networks::read(&args.model)?), &options, None, &mut context)?;
    args.output.write_result(&result, &context, out)
}
