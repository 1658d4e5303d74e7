//! `bagwatch risk`

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use bagwatch_api::Source;
use bagwatch_api::risk::{Options, RiskEngine, run_job, stream_cases};
use bagwatch_formats::networks;
use bagwatch_report::risk::write_cases;

use crate::failure::Result;
use crate::options::build_keyword_parser;
use crate::output::OutputArgs;
use crate::terminal::create_context;

#[derive(clap::Args)]
pub struct Args {
    /// A model file, or a network in BIF, XMLBIF, XDSL or Hugin NET
    model: PathBuf,
    /// Answer once for each row of this CSV or xlsx file, which has a column per observed node
    #[arg(long, value_name = "FILE", conflicts_with_all = ["report", "plots"])]
    cases: Option<PathBuf>,
    /// An observation to condition on; repeat for more
    #[arg(long, value_name = "NODE=STATE", allow_hyphen_values = true)]
    given: Vec<String>,
    /// List only this node in the table; repeat for more. The first is the report's target
    #[arg(long, value_name = "NODE")]
    node: Vec<String>,
    /// How many nodes the table lists
    #[arg(long, value_name = "N", default_value_t = Options::default().top)]
    top: usize,
    /// Which inference to run
    #[arg(long, default_value_t = Options::default().engine, help_heading = "Engine")]
    #[arg(value_parser = build_keyword_parser::<RiskEngine>())]
    engine: RiskEngine,
    /// The memory that exact inference may take [default: 3.5]
    #[arg(long, value_name = "GIB", help_heading = "Engine")]
    max_memory: Option<f64>,
    /// How many samples to draw [default: enough for a standard error near 0.001]
    #[arg(long, value_name = "N", help_heading = "Engine")]
    samples: Option<u64>,
    /// Seeds the sampler
    #[arg(long, default_value_t = Options::default().seed, help_heading = "Engine")]
    seed: u64,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, out: &mut dyn Write) -> Result {
    let Args { given, node, top, engine, max_memory, samples, seed, .. } = args;
    let options = Options { given, node, top, engine, max_memory, samples, seed };
    options.validate()?;
    let (model, mut context) = (networks::read(&args.model)?, create_context(Some(&args.model)));
    if let Some(path) = args.cases {
        return Ok(stream_cases(&model, &Source::Path(path), &options, &mut context, |cases, nodes| {
            write_cases(&model, cases, nodes, args.output.stdout.format, out)
        })??);
    }
    let result = run_job(Arc::new(model), &options, &mut context)?;
    args.output.write_result(&result, &context, out)
}
