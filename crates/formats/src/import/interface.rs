//! The options and the result that all importers share.

use std::path::PathBuf;

use bagwatch_engine::model::Model;
use bagwatch_ingest::ReadOptions;
use bagwatch_ingest::text::error::format_name_list;
use ipnet::IpNet;

use super::assumptions::Assumptions;

/// Settings of an import. An importer ignores those that do not apply to its format.
#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    /// A CSV file of reachability rules. Without rules, a scanned network is assumed to be flat.
    pub reach: Option<PathBuf>,
    /// A CSV file of EPSS scores, which set the attempt rate of a scan's findings.
    pub epss: Option<PathBuf>,
    /// CISA's Known Exploited Vulnerabilities catalogue, whose CVEs get the highest attempt rate.
    pub kev: Option<PathBuf>,
    /// Address ranges that count as internal.
    pub home_networks: Vec<IpNet>,
    /// The step length and attack rates to write into the model.
    pub assumptions: Assumptions,
    /// Options for parsing alert logs.
    pub read_options: ReadOptions,
}

/// An imported model, with a summary of its inputs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ImportResult {
    /// The model, before any user edits are merged into it.
    pub model: Model,
    /// What was assumed or skipped, one line each.
    pub warnings: Vec<String>,
    /// Counts of the inputs' contents, under names such as `open_ports`.
    pub counts: Vec<(&'static str, usize)>,
}

/// Lists the first five of `names` for a warning, and counts the rest.
pub(super) fn format_truncated_list(names: &[impl AsRef<str>]) -> String {
    format_name_list(names, 5)
}
