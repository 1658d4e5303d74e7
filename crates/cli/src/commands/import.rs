//! `bagwatch import`

use std::io::Write;
use std::path::PathBuf;

use bagwatch_api::import::{Assumptions, Options, run_job};
use bagwatch_api::options::{parse_duration, parse_network};
use bagwatch_engine::time::Micros;
use bagwatch_ingest::text::times::format_duration;
use ipnet::IpNet;

use crate::failure::Result;
use crate::options::LogFormatArgs;
use crate::output::FormatArgs;
use crate::terminal::create_context;

#[derive(clap::Args)]
pub struct Args {
    /// Nessus, OpenVAS or Nmap reports, a MulVAL graph, a BloodHound collection, or alert logs
    #[arg(value_name = "FILE_OR_DIRECTORY", required = true)]
    sources: Vec<PathBuf>,
    /// The model to write, ending in .yaml or .json
    #[arg(short, long, value_name = "MODEL", required = true)]
    output: Option<PathBuf>,
    /// For scans: a CSV file of who may reach whom on which port [default: a flat network]
    #[arg(long, value_name = "RULES")]
    reach: Option<PathBuf>,
    /// For scans: EPSS scores, as FIRST publishes them
    #[arg(long, value_name = "FILE")]
    epss: Option<PathBuf>,
    /// For scans: CISA's catalogue of known exploited vulnerabilities
    #[arg(long, value_name = "FILE")]
    kev: Option<PathBuf>,
    /// A network that is yours, such as 10.0.0.0/8; may be repeated
    #[arg(long, value_name = "NETWORK", value_parser = parse_network, value_delimiter = ',')]
    home: Vec<IpNet>,
    /// Do not carry over the edits in MODEL; it is kept as a backup
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    stdout: FormatArgs,
    #[command(flatten)]
    assumptions: AssumptionArgs,
    #[command(flatten)]
    log_format: LogFormatArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Assumptions")]
struct AssumptionArgs {
    /// The length of a step
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    #[arg(default_value = &*format_duration(Assumptions::default().step).leak())]
    step: Micros,
    /// How often an attacker on one host tries to compromise another
    #[arg(long, value_name = "RATE", default_value_t = Assumptions::default().attempts_per_day)]
    attempts_per_day: f64,
    /// How often each entry point is attacked from outside
    #[arg(long, value_name = "RATE", default_value_t = Assumptions::default().outside_per_day)]
    outside_per_day: f64,
    /// Compromises of each host by routes that the sources do not show, such as phishing
    #[arg(long, value_name = "RATE", default_value_t = Assumptions::default().unseen_per_day)]
    unseen_per_day: f64,
}

pub fn run(args: Args, out: &mut dyn Write) -> Result {
    let Args { sources, output, reach, epss, kev, home, replace, .. } = args;
    let AssumptionArgs { step, attempts_per_day, outside_per_day, unseen_per_day } = args.assumptions;
    let assumptions = Assumptions { step, attempts_per_day, outside_per_day, unseen_per_day };
    let log_format = args.log_format.into();
    let options = Options { sources, output, reach, epss, kev, home, replace, assumptions, log_format };
    args.stdout.print_result(&run_job(&options, &mut create_context(None))?, out)
}
