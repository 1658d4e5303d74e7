//! The flags that several commands share. Clap only parses them; `bagwatch_api` checks ranges and conflicts.

use std::path::PathBuf;

use bagwatch_api::Source;
use bagwatch_api::options::{EngineChoice, EngineOptions, Keyword, LogFormatOptions, LogOptions, parse_horizon};
use bagwatch_api::simulate::{GateChoice, InspectChoice, ReimageChoice, ResponseOptions};
use bagwatch_engine::detection::Horizon;
use bagwatch_ingest::InputFormat;
use bagwatch_ingest::text::times::{DateOrder, TimeZone, parse_zone};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

/// A parser that also gives the keywords to the help and to shell completions.
pub fn build_keyword_parser<T: Keyword>() -> impl TypedValueParser<Value = T> {
    let values = T::KEYWORDS.iter().map(|&(names, help)| PossibleValue::new(names[0]).aliases(&names[1..]).help(help));
    PossibleValuesParser::new(values).try_map(|keyword| keyword.parse::<T>())
}

pub fn convert_to_sources(paths: Vec<PathBuf>) -> Vec<Source> {
    paths.into_iter().map(Source::Path).collect()
}

#[derive(clap::Args)]
#[command(next_help_heading = "Engine")]
pub struct EngineArgs {
    /// Which filter to run [default: auto]
    #[arg(long, value_parser = build_keyword_parser::<EngineChoice>())]
    engine: Option<EngineChoice>,
    /// Refuse work that needs more memory than this [default: what is free]
    #[arg(long, value_name = "GIB")]
    max_memory: Option<f64>,
}

impl From<EngineArgs> for EngineOptions {
    fn from(EngineArgs { engine, max_memory }: EngineArgs) -> Self {
        Self { engine, max_memory }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Reading logs")]
pub struct LogFormatArgs {
    /// The format of every log [default: detected for each log]
    #[arg(long, value_name = "NAME")]
    #[arg(value_parser = PossibleValuesParser::new(InputFormat::list_names()).try_map(|name| name.parse::<InputFormat>()))]
    input_format: Option<InputFormat>,
    /// The zone of times that state none, such as Europe/Vienna or +02:00 [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = parse_zone, allow_hyphen_values = true)]
    timezone: Option<TimeZone>,
    /// How to read dates such as 01/02/2024: day-first or month-first
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// The year in which a Snort log without years starts [default: the latest that is past]
    #[arg(long)]
    year: Option<i16>,
    /// A file that names the fields of another tool's CSV or JSON Lines; may be repeated
    #[arg(long, value_name = "FILE")]
    mapping: Vec<PathBuf>,
}

impl From<LogFormatArgs> for LogFormatOptions {
    fn from(LogFormatArgs { input_format, timezone, date_order, year, mapping }: LogFormatArgs) -> Self {
        Self { input_format, timezone, date_order, year, mapping }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Reading logs")]
pub struct LogArgs {
    #[command(flatten)]
    format: LogFormatArgs,
    /// End at step N: silence counts up to it, and later rows are left out
    #[arg(long, value_name = "N")]
    steps: Option<u64>,
    /// End with the step that holds TIME, or `now`
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Accept a gap of a year or more between records
    #[arg(long)]
    allow_gaps: bool,
}

impl From<LogArgs> for LogOptions {
    fn from(LogArgs { format, steps, until, allow_gaps }: LogArgs) -> Self {
        Self { format: format.into(), steps, until, allow_gaps }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Simulated response")]
pub struct ResponseArgs {
    /// Inspect M nodes in each step [default: 0]
    #[arg(long, value_name = "M")]
    inspect: Option<usize>,
    /// Reimage K hosts in each step [default: 0]
    #[arg(long, value_name = "K")]
    reimage: Option<usize>,
    /// How the nodes to inspect are chosen [default: random]
    #[arg(long, value_name = "POLICY", value_parser = build_keyword_parser::<InspectChoice>())]
    inspect_policy: Option<InspectChoice>,
    /// How the hosts to reimage are chosen [default: random]
    #[arg(long, value_name = "POLICY", value_parser = build_keyword_parser::<ReimageChoice>())]
    reimage_policy: Option<ReimageChoice>,
    /// Reimage only hosts that have a node with this gate [default: all]
    #[arg(long, value_name = "GATE", value_parser = build_keyword_parser::<GateChoice>())]
    reimage_only: Option<GateChoice>,
    /// How far advised reimaging looks ahead, in steps or as a time [default: that of `advise`]
    #[arg(long, value_name = "STEPS_OR_TIME", value_parser = parse_horizon)]
    horizon: Option<Horizon>,
    /// The same seed gives the same result [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

impl From<ResponseArgs> for ResponseOptions {
    fn from(args: ResponseArgs) -> Self {
        let ResponseArgs { inspect, reimage, inspect_policy, reimage_policy, reimage_only, horizon, seed } = args;
        Self { inspect, reimage, inspect_policy, reimage_policy, reimage_only, horizon, seed }
    }
}
