//! Parsers of option values. An error says what was expected, and [`parse_option`] adds the option and its value.

use std::fmt::Display;
use std::net::IpAddr;

use bagwatch_engine::detection::Horizon;
use bagwatch_engine::learning::records::NoiseRate;
use bagwatch_engine::model::{Model, NodeIndex};
use bagwatch_engine::risk::{Observation, RiskError, find_node};
use bagwatch_engine::time::Micros;
use bagwatch_ingest::text::times;
use ipnet::IpNet;

use super::validation::build_value_error;
use crate::Error;

/// Applies `parse` to the value of `option`, which is spelled as a flag, such as `--horizon`.
pub fn parse_option<T, E: Display>(option: &str, text: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<T, Error> {
    parse(text).map_err(|expected| build_value_error(option, text, expected))
}

/// Parses a positive step count or a duration.
pub fn parse_horizon(text: &str) -> Result<Horizon, &'static str> {
    let steps = text.parse().ok().filter(|&steps| steps > 0).map(Horizon::Steps);
    steps.or(times::parse_duration(text).map(Horizon::Time)).ok_or("expected a number of steps, or a time such as 24h")
}

/// Parses a positive duration.
pub fn parse_duration(text: &str) -> Result<Micros, &'static str> {
    times::parse_duration(text).ok_or("expected a time such as 30m, 24h or 90d")
}

/// Parses a network in CIDR notation, or a single address.
pub fn parse_network(text: &str) -> Result<IpNet, &'static str> {
    let parse_address = |_| text.trim().parse::<IpAddr>().map(IpNet::from);
    text.trim().parse().or_else(parse_address).map_err(|_| "expected a network such as 10.0.0.0/8")
}

/// Parses a number or `auto`. The job checks the range.
pub fn parse_noise_rate(text: &str) -> Result<NoiseRate, &'static str> {
    match text {
        "auto" => Ok(NoiseRate::Estimated),
        _ => text.parse().map(NoiseRate::Fixed).map_err(|_| "expected a number such as 0.05, or `auto`"),
    }
}

pub(crate) fn parse_observations(model: &Model, texts: &[String]) -> Result<Vec<Observation>, RiskError> {
    texts.iter().map(|text| Observation::parse(model, text)).collect()
}

pub(crate) fn resolve_nodes(model: &Model, names: &[String]) -> Result<Vec<NodeIndex>, RiskError> {
    names.iter().map(|name| find_node(model, name)).collect()
}
