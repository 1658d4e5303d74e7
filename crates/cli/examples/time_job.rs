//! Prints the seconds that one job takes in Rust alone, without loading the model or printing a result.
//! `benches/python.py` compares the Python package with it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use bagwatch_api::options::LogOptions;
use bagwatch_api::simulate::ResponseOptions;
use bagwatch_api::{Context, Result, Source, detect, evaluate, learn, risk, sensitivity};
use bagwatch_formats::networks;
use bagwatch_report::Render;
use clap::Parser;

#[derive(Parser)]
struct Args {
    model: PathBuf,
    #[arg(value_parser = ["detect", "evaluate", "learn", "sensitivity", "cases"])]
    job: String,
    /// The log of `detect`, or the table of `cases`
    #[arg(required_if_eq("job", "cases"))]
    input: Option<PathBuf>,
    #[arg(long)]
    records: Option<PathBuf>,
    #[arg(long)]
    steps: Option<u64>,
    #[arg(long)]
    history: bool,
    #[arg(long)]
    target: Option<String>,
    #[arg(long)]
    trials: Option<u64>,
    #[arg(long)]
    runs: Option<u32>,
    #[arg(long)]
    inspect: Option<usize>,
}

fn main() -> Result<()> {
    let Args { model, job, input, records, steps, history, target, trials, runs, inspect } = Args::parse();
    let (model, context) = (Arc::new(networks::read(&model)?), &mut Context::new(&(), None));
    let (logs, records) = (Vec::from_iter(input.map(Source::Path)), records.map(Source::Path));
    let log_options = LogOptions { steps, ..Default::default() };
    let response_options = ResponseOptions { inspect, ..Default::default() };
    let start = Instant::now();
    let _result: Box<dyn Render> = match &*job {
        "detect" => {
            let options = detect::Options { logs, history, log_options, ..Default::default() };
            Box::new(detect::run_job(model, &options, context)?)
        }
        "evaluate" => {
            let options = evaluate::Options { runs, response_options, log_options, ..Default::default() };
            Box::new(evaluate::run_job(model, &options, None, context)?)
        }
        "sensitivity" => {
            let options = sensitivity::Options { target, trials, ..Default::default() };
            Box::new(sensitivity::run_job(model, &options, None, context)?)
        }
        "learn" => Box::new(learn::run_job(&model, &learn::Options { records, ..Default::default() }, context)?),
        _ => Box::new(risk::run_cases(model, &logs[0], &Default::default(), context)?),
    };
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}
