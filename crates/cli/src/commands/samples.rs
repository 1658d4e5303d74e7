//! `bagwatch samples`

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use bagwatch_api::samples::{DEFAULT_MAX_RECORDS, Options, SimulationOptions, run_job};
use bagwatch_formats::networks;

use crate::failure::Result;
use crate::output::OutputArgs;
use crate::terminal::create_context;

#[derive(clap::Args)]
pub struct Args {
    /// A model file, or a network in BIF, XMLBIF, XDSL or Hugin NET
    model: Option<PathBuf>,
    /// The number of nodes [default: the model's]
    #[arg(long, value_name = "N")]
    nodes: Option<u64>,
    /// The most parents that a node has [default: the model's]
    #[arg(long, value_name = "K")]
    max_parents: Option<u32>,
    /// The error allowed
    #[arg(long, value_name = "E", default_value_t = Options::default().epsilon)]
    epsilon: f64,
    /// The probability of a larger error
    #[arg(long, value_name = "D", default_value_t = Options::default().delta)]
    delta: f64,
    /// List the bound for other values of each of its inputs
    #[arg(long)]
    sweep: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    simulation: SimulationArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Simulation")]
struct SimulationArgs {
    /// Find by simulation how many records put this probability within epsilon times itself
    #[arg(long, value_name = "NODE[=STATE]", allow_hyphen_values = true)]
    target: Option<String>,
    /// The probability that a cell is wrong [default: 0]
    #[arg(long, value_name = "F")]
    flip_rate: Option<f64>,
    /// The probability that a whole row is random [default: 0]
    #[arg(long, value_name = "F")]
    junk_rate: Option<f64>,
    /// Sets of records to draw at each size [default: 5 / delta, from 100 to 10000]
    #[arg(long, value_name = "N")]
    trials: Option<u32>,
    #[arg(long, value_name = "N", help = format!("The largest size to try [default: {DEFAULT_MAX_RECORDS}]"))]
    max_records: Option<u32>,
    /// Seeds the simulation
    #[arg(long, default_value_t = Options::default().simulation.seed)]
    seed: u64,
}

pub fn run(args: Args, out: &mut dyn Write) -> Result {
    let Args { nodes, max_parents, epsilon, delta, sweep, .. } = args;
    let SimulationArgs { target, flip_rate, junk_rate, trials, max_records, seed } = args.simulation;
    let simulation = SimulationOptions { target, flip_rate, junk_rate, trials, max_records, seed };
    let options = Options { nodes, max_parents, epsilon, delta, sweep, simulation };
    options.validate()?;
    let (model_path, mut context) = (args.model.as_deref(), create_context(args.model.as_deref()));
    let result = run_job(model_path.map(networks::read).transpose()?.map(Arc::new), &options, &mut context)?;
    args.output.write_result(&result, &context, out)
}
