//! BloodHound collections: a collector's JSON files, optionally zipped, and OpenGraph files.

mod build;
mod directory;
mod file;
mod ingest;
mod reduce;
mod rights;

use bagwatch_ingest::InputError;
use bagwatch_ingest::text::error::format_count;
use bagwatch_ingest::text::input::Input;
use directory::{Directory, ObjectKind};
use zip::ZipArchive;
use zip::result::ZipError;

use super::{ImportOptions, ImportResult, Source, format_truncated_list};

const MAX_FILE_BYTES: usize = 1 << 30;
/// The limit on the total decompressed size of one archive.
const MAX_ARCHIVE_BYTES: u64 = 4 << 30;
const MAX_ENTRIES: usize = 10_000;

pub(super) fn matches_format(source: &Source) -> bool {
    if source.is_zip {
        // A corrupt archive matches too, so that the import reports the error.
        let archive = source.open_raw().ok().and_then(|bytes| ZipArchive::new(bytes).ok());
        return archive.is_none_or(|archive| archive.file_names().flatten().any(|name| is_json(&name)));
    }
    let Some(object) = source.head.trim_start().strip_prefix('{') else { return false };
    let has_key = |key: &str| object.contains(&format!("\"{key}\""));
    match object.split('"').nth(1) {
        Some("data" | "meta") => {
            has_key("ObjectIdentifier")
                || has_key("ComputerSID")
                || has_key("meta") && has_key("count")
                || object.contains("\"AZ")
        }
        Some("graph" | "metadata" | "$schema") => has_key("graph") && (has_key("nodes") || has_key("edges")),
        // Version 3 matches so that the import can report it as unsupported.
        Some("computers" | "users" | "groups" | "domains" | "gpos" | "ous") => has_key("ObjectIdentifier"),
        _ => false,
    }
}

/// macOS adds a hidden `._NAME` for each file that it zips.
fn is_json(path: &str) -> bool {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path);
    name.to_lowercase().ends_with(".json") && !name.starts_with('.')
}

pub(super) fn import_collection(sources: &[Source], options: &ImportOptions) -> Result<ImportResult, InputError> {
    let mut reader = CollectionReader::default();
    for source in sources {
        match source.is_zip {
            true => reader.add_archive(source)?,
            false => reader.add_json(&source.open()?.read_text(MAX_FILE_BYTES)?, &source.name)?,
        }
    }
    let CollectionReader { mut directory, skipped_files } = reader;
    directory.resolve_references();
    let counts = collect_counts(&directory);
    let mut warnings = Vec::new();
    let reduced = reduce::reduce_directory(&mut directory, &mut warnings);
    let skipped_list = format_truncated_list(&skipped_files);
    if !directory.objects.iter().any(|object| object.is_entry_point()) {
        let help = match skipped_files.is_empty() {
            true => "give the whole collection, with its users and computers".to_owned(),
            false => format!("give SharpHound's JSON files or OpenGraph files; not read: {skipped_list}"),
        };
        let name = sources.first().map_or("import", |source| &source.name);
        return Err(InputError::new(name, "the collection has no enabled account or computer").with_help(help));
    }
    let model = build::build_model(&directory, &reduced, &options.assumptions, &mut warnings);
    add_coverage_warnings(&directory, &mut warnings);
    if !skipped_files.is_empty() {
        warnings.push(format!("not read, being no Active Directory or OpenGraph data: {skipped_list}"));
    }
    Ok(ImportResult { model, warnings, counts })
}

#[derive(Default)]
struct CollectionReader {
    directory: Directory,
    skipped_files: Vec<String>,
}

impl CollectionReader {
    fn add_json(&mut self, json: &str, name: &str) -> Result<(), InputError> {
        let file = file::parse_collection_file(json, name)?;
        let file_type = file.meta.as_ref().map_or("", |meta| file::str_or_empty(&meta.r#type));
        match (&file.graph, &file.data, file.meta.as_ref().and_then(|meta| meta.version)) {
            (Some(graph), ..) => self.directory.add_open_graph(graph),
            (_, _, Some(version @ ..4)) => {
                return Err(InputError::new(name, format!("version {version} of the format is too old to read"))
                    .with_help("collect again with a current SharpHound"));
            }
            (_, Some(_), _) if file_type.is_empty() => {
                return Err(InputError::new(name, "the file does not say what type its objects are")
                    .with_help(r#"add it after the data, as in `"meta": {"type": "users"}`"#));
            }
            (_, Some(objects), _) if file_type != "azure" => {
                objects.iter().for_each(|object| self.directory.add_object(object, file_type));
            }
            _ => self.skipped_files.push(name.to_owned()),
        }
        Ok(())
    }

    /// Entries are read into memory. Their paths are used only in messages.
    fn add_archive(&mut self, source: &Source) -> Result<(), InputError> {
        let archive_error = |error: ZipError| {
            InputError::new(&source.name, format!("cannot read the zip archive: {error}"))
                .with_help("copy it again; if it has a password, unpack it and import the directory")
        };
        let limit_error = || {
            let (max_file_gib, max_archive_gib) = (MAX_FILE_BYTES >> 30, MAX_ARCHIVE_BYTES >> 30);
            let message = format!(
                "the archive passes a limit: {MAX_ENTRIES} entries, {max_file_gib} GiB each, {max_archive_gib} GiB in all"
            );
            InputError::new(&source.name, message).with_help("check that this is the file you meant")
        };
        let mut archive = ZipArchive::new(source.open_raw()?).map_err(archive_error)?;
        if archive.len() > MAX_ENTRIES || archive.decompressed_size() > Some(MAX_ARCHIVE_BYTES.into()) {
            return Err(limit_error());
        }
        let mut remaining_bytes = MAX_ARCHIVE_BYTES as usize;
        for index in 0..archive.len() {
            let entry = archive.by_index(index).map_err(archive_error)?;
            let path = String::from_utf8_lossy(entry.name_raw()).into_owned();
            let name = format!("{}: {path}", source.name);
            if entry.size() > MAX_FILE_BYTES as u64 {
                return Err(limit_error());
            } else if is_json(&path) {
                // The declared sizes are untrusted.
                let json = Input::new(entry, &name)?.read_text(remaining_bytes.min(MAX_FILE_BYTES))?;
                remaining_bytes -= json.len();
                self.add_json(&json, &name)?;
            } else if path.to_lowercase().ends_with(".zip") {
                self.skipped_files.push(name);
            }
        }
        Ok(())
    }
}

fn collect_counts(directory: &Directory) -> Vec<(&'static str, usize)> {
    let counts = &directory.counts;
    let count_kind = |kind| counts.object_counts_by_kind.get(&kind).copied().unwrap_or(0);
    let collector_counts = [
        ("objects", counts.object_count),
        ("domains", count_kind(ObjectKind::Domain)),
        ("computers", count_kind(ObjectKind::Computer)),
        ("users", count_kind(ObjectKind::User)),
        ("groups", count_kind(ObjectKind::Group)),
        ("aces", counts.ace_count),
    ];
    let opengraph_counts =
        [("opengraph_nodes", counts.opengraph_node_count), ("opengraph_edges", counts.opengraph_edge_count)];
    let has_opengraph = counts.opengraph_node_count + counts.opengraph_edge_count > 0;
    let collector_counts = collector_counts.into_iter().filter(|_| counts.object_count > 0);
    collector_counts.chain(opengraph_counts.into_iter().filter(|_| has_opengraph)).collect()
}

fn add_coverage_warnings(directory: &Directory, warnings: &mut Vec<String>) {
    let counts = &directory.counts;
    if counts.object_count > 0 {
        warnings.push(
            "not derived, so the risk may be higher: certificate services (ADCS ESC paths, GoldenCert), NTLM relay, \
             Kerberoasting, SyncLAPSPassword, trusts between forests, and Entra ID"
                .into(),
        );
    }
    let missing = [(counts.missing_sessions_count, "sessions"), (counts.missing_local_groups_count, "local groups")];
    for (count, data_kind) in missing.into_iter().filter(|&(count, _)| count > 0) {
        let computers = format_count(count, "computer");
        warnings.push(format!("the {data_kind} of {computers} were not collected, so those edges are missing"));
    }
    if counts.unmatched_edge_count > 0 {
        let edges = format_count(counts.unmatched_edge_count, "OpenGraph edge");
        warnings.push(format!("left out {edges} with an end that is neither an id nor one node's name"));
    }
}
