//! `bagwatch learn`

use std::io::Write;
use std::path::PathBuf;

use bagwatch_api::Source;
use bagwatch_api::learn::{Method, Options, PriorKind, RecordOptions, run_job};
use bagwatch_api::options::parse_noise_rate;
use bagwatch_engine::learning::records::{DEFAULT_ETA, NoiseRate};
use bagwatch_formats::networks;

use crate::failure::Result;
use crate::options::{EngineArgs, LogArgs, build_keyword_parser, convert_to_sources};
use crate::output::OutputArgs;
use crate::terminal::create_context;

#[derive(clap::Args)]
pub struct Args {
    /// A model file, or a network in BIF, XMLBIF, XDSL or Hugin NET
    model: PathBuf,
    /// Where to write the learned model, in the format of its extension. A different file of that name is
    /// kept as OUT.bak
    #[arg(short = 'o', long = "output", value_name = "OUT")]
    learned_model: PathBuf,
    /// A CSV or xlsx file with one column per node and one row per observed period or attempt
    #[arg(long, value_name = "FILE")]
    records: Option<PathBuf>,
    /// How many observations the prior is worth [default: 2 if centred, else 1]
    #[arg(long, value_name = "W")]
    prior_weight: Option<f64>,
    /// Stop after this many passes over the data
    #[arg(long, value_name = "N")]
    max_iterations: Option<u32>,
    /// How many parameters the table lists
    #[arg(long, value_name = "N", default_value_t = Options::default().top)]
    top: usize,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    record_options: RecordArgs,
    /// An event log; repeat for more
    #[arg(long, value_name = "LOG", help_heading = "Learning from events")]
    events: Vec<PathBuf>,
    /// The nodes that really were compromised in each step, if that is known
    #[arg(long, value_name = "FILE", help_heading = "Learning from events")]
    truth: Option<PathBuf>,
    #[command(flatten)]
    log_options: LogArgs,
    #[command(flatten)]
    engine_options: EngineArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Learning from records")]
struct RecordArgs {
    /// How to estimate [default: map]
    #[arg(long, value_parser = build_keyword_parser::<Method>())]
    method: Option<Method>,
    /// The prior of map and em [default: centred]
    #[arg(long, value_parser = build_keyword_parser::<PriorKind>())]
    prior: Option<PriorKind>,
    #[arg(long, value_name = "E")]
    #[arg(help = format!("How fast a record's weight decays with its distance, for weighted [default: {DEFAULT_ETA}]"))]
    eta: Option<f64>,
    /// The probability that a cell is wrong, or `auto`
    #[arg(long, value_name = "F", value_parser = parse_noise_rate)]
    flip_rate: Option<NoiseRate>,
    /// The probability that a whole row is random, or `auto`
    #[arg(long, value_name = "F", value_parser = parse_noise_rate)]
    junk_rate: Option<NoiseRate>,
    /// Only records that show this were kept; repeat for "at least one of", or `any` for any node compromised
    #[arg(long, value_name = "NODE=STATE", allow_hyphen_values = true)]
    selected_on: Vec<String>,
}

pub fn run(args: Args, out: &mut dyn Write) -> Result {
    let RecordArgs { method, prior, eta, flip_rate, junk_rate, selected_on } = args.record_options;
    let options = Options {
        records: args.records.map(Source::Path),
        events: convert_to_sources(args.events),
        truth: args.truth.map(Source::Path),
        output: Some(args.learned_model),
        prior_weight: args.prior_weight,
        max_iterations: args.max_iterations,
        top: args.top,
        record_options: RecordOptions { method, prior, eta, flip_rate, junk_rate, selected_on },
        log_options: args.log_options.into(),
        engine_options: args.engine_options.into(),
    };
    options.validate()?;
    let mut context = create_context(Some(&args.model));
    let result = run_job(&networks::read(&args.model)?, &options, &mut context)?;
    args.output.write_result(&result, &context, out)
}
