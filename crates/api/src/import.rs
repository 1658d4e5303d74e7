//! Builds a model from scans, attack graphs or alert logs.

use std::path::PathBuf;

use bagwatch_engine::time::DAY;
use bagwatch_engine::units::format_count;
pub use bagwatch_formats::import::Assumptions;
use bagwatch_formats::import::{ImportOptions, OverwritePolicy, import_paths, save_import};
use bagwatch_ingest::text::error::format_name_list;
use bagwatch_ingest::text::times::format_duration;
use ipnet::IpNet;

use crate::options::LogFormatOptions;
use crate::options::validation::{build_value_error, check_range, check_required};
use crate::results::import::ImportResult;
use crate::{Context, Result};

const MAX_LISTED_EDITS: usize = 20;

/// The options of [`run_job`].
#[derive(Clone, Default)]
pub struct Options {
    /// The files and directories to import; at least one. Formats are detected from the contents.
    pub sources: Vec<PathBuf>,
    /// Where to save the model. Edits in an earlier file at this path are carried over.
    pub output: Option<PathBuf>,
    /// A CSV file of reachability rules, for scans. `None` means a flat network.
    pub reach: Option<PathBuf>,
    /// A file of EPSS scores, for scans.
    pub epss: Option<PathBuf>,
    /// CISA's catalogue of known exploited vulnerabilities, for scans.
    pub kev: Option<PathBuf>,
    /// The defender's own networks.
    pub home: Vec<IpNet>,
    /// Discards the edits in `output`. The earlier file is kept as a backup.
    pub replace: bool,
    /// The step length, of at most a year, and the daily rates, from 0 to a million.
    pub assumptions: Assumptions,
    /// How alert logs are decoded.
    pub log_format: LogFormatOptions,
}

impl Options {
    fn validate(&self) -> Result<()> {
        let Assumptions { step, attempts_per_day, outside_per_day, unseen_per_day } = self.assumptions;
        check_required("at least one file or directory", !self.sources.is_empty())?;
        if !(1..=366 * DAY).contains(&step) {
            let expected = "expected a time such as 5m or 1h, of at most a year";
            return Err(build_value_error("--step", format_duration(step), expected));
        }
        check_range("--attempts-per-day", Some(attempts_per_day), 0.0..=1e6)?;
        check_range("--outside-per-day", Some(outside_per_day), 0.0..=1e6)?;
        check_range("--unseen-per-day", Some(unseen_per_day), 0.0..=1e6)
    }
}

/// Imports the sources. With `output`, it saves the model, and the result includes the edits that were carried over.
pub fn run_job(options: &Options, context: &mut Context) -> Result<ImportResult> {
    options.validate()?;
    let Options { sources, output, reach, epss, kev, home, replace, assumptions, log_format } = options.clone();
    let read_options = log_format.load_read_options()?;
    let settings = ImportOptions { reach, epss, kev, home_networks: home, assumptions, read_options };
    let mut imported = import_paths(&sources, &settings)?;
    imported.warnings.push(assumptions.format_description());
    let mut edits = Vec::new();
    if let Some(output) = &output {
        let policy = if replace { OverwritePolicy::Replace } else { OverwritePolicy::KeepEdits };
        let saved = save_import(&imported, &sources, output, policy)?;
        if !saved.edits.is_empty() {
            let names = format_name_list(saved.edits.iter().map(String::as_str), MAX_LISTED_EDITS);
            imported.warnings.push(format!("kept {}: {names}", format_count(saved.edits.len(), "edit")));
        }
        if let Some(backup) = &saved.backup_path {
            let discarded = if replace { "edits" } else { "comments and layout" };
            imported.warnings.push(format!("the earlier file, with its {discarded}, is now {}", backup.display()));
        }
        (imported.model, edits) = (saved.model, saved.edits);
    }
    context.add_warnings(imported.warnings.clone());
    Ok(ImportResult { model: imported.model, counts: imported.counts, warnings: imported.warnings, edits, output })
}
