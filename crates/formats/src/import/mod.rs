//! Importers that build a model from scans, attack graphs, directory collections and alert logs.
//!
//! Each importer is one entry of `IMPORTERS`.

mod alerts;
mod assumptions;
mod bloodhound;
mod interface;
mod merge;
mod mulval;
mod save;
pub mod scan;
mod source;
mod unique;

use std::path::PathBuf;

pub use assumptions::Assumptions;
use assumptions::round_significant;
use bagwatch_ingest::InputError;
use bagwatch_ingest::text::error::format_count;
use interface::format_truncated_list;
pub use interface::{ImportOptions, ImportResult};
pub use save::{OverwritePolicy, SaveResult, save_import};
pub use source::Source;

const UNKNOWN_FORMAT: &str = "this file is in no format that can be imported";

struct Importer {
    /// The input format, as a plural noun for messages.
    name: &'static str,
    matches_format: fn(&Source) -> bool,
    /// Receives every matching source, in the order given.
    import_sources: fn(&[Source], &ImportOptions) -> Result<ImportResult, InputError>,
}

/// A source goes to the first importer that matches it.
const IMPORTERS: &[Importer] = &[
    Importer {
        name: "Nessus, OpenVAS and Nmap reports in XML",
        matches_format: scan::matches_format,
        import_sources: scan::import_scans,
    },
    Importer { name: "MulVAL graphs", matches_format: mulval::matches_format, import_sources: mulval::import_graph },
    Importer {
        name: "BloodHound collections",
        matches_format: bloodhound::matches_format,
        import_sources: bloodhound::import_collection,
    },
    Importer { name: "alert logs", matches_format: alerts::matches_format, import_sources: alerts::import_alert_logs },
];

/// Builds one model from files and directories. The format is detected from the content.
pub fn import_paths(paths: &[PathBuf], options: &ImportOptions) -> Result<ImportResult, InputError> {
    import_sources(Source::collect_from_paths(paths)?, options)
}

/// Builds one model from `sources`, which must all match the same importer.
/// An unrecognised source is an error, unless it was found in a directory.
pub fn import_sources(sources: Vec<Source>, options: &ImportOptions) -> Result<ImportResult, InputError> {
    let first_name = sources.first().map_or("import".to_owned(), |source| source.name.clone());
    let mut selected: Option<(&Importer, Vec<Source>)> = None;
    let mut skipped_files = Vec::new();
    for source in sources {
        match (IMPORTERS.iter().find(|importer| (importer.matches_format)(&source)), &mut selected) {
            (None, _) if source.is_from_directory => skipped_files.push(source.name),
            (None, _) => return Err(unknown_format_error(&source.name, UNKNOWN_FORMAT)),
            (Some(importer), None) => selected = Some((importer, vec![source])),
            (Some(importer), Some((first, sources))) if importer.name == first.name => sources.push(source),
            (Some(importer), Some((first, sources))) => {
                let message = format!("{} and {} do not make one model", first.name, importer.name);
                let help = format!("import this file and {} separately", sources[0].name);
                return Err(InputError::new(&source.name, message).with_help(help));
            }
        }
    }
    let (importer, sources) =
        selected.ok_or_else(|| unknown_format_error(&first_name, "no file here can be imported"))?;
    let mut imported = (importer.import_sources)(&sources, options).map_err(|error| {
        // The importer of alert logs also matches text in no known format, and then finds no header.
        let is_unknown = error.message().starts_with("the log has no header");
        if is_unknown { unknown_format_error(error.file(), UNKNOWN_FORMAT) } else { error }
    })?;
    if !skipped_files.is_empty() {
        let count = format_count(skipped_files.len(), "file");
        imported.warnings.push(format!("skipped {count} of another kind: {}", format_truncated_list(&skipped_files)));
    }
    Ok(imported)
}

fn unknown_format_error(name: &str, message: &str) -> InputError {
    let names: Vec<_> = IMPORTERS.iter().map(|importer| importer.name).collect();
    InputError::new(name, message).with_help(format!("import reads {}", names.join("; ")))
}
