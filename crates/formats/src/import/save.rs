//! Writing an imported model while preserving the user's edits to the previous import.
//!
//! A hidden copy of each import is stored beside the model, as the base of the next three-way merge.

use std::path::{Path, PathBuf};

use bagwatch_engine::model::Model;
use bagwatch_ingest::InputError;
use bagwatch_ingest::text::error::sanitize_text;
use bagwatch_ingest::text::input;

use super::merge::merge_models;
use super::{ImportResult, format_truncated_list};
use crate::model::{self, Format, MAX_FILE_BYTES};
use crate::networks;
use crate::output::create_backup;

const REPLACE_HELP: &str = "name another file after -o, or add --replace to keep this one as a backup";

/// How [`save_import`] treats an existing model that differs from the previous import.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OverwritePolicy {
    /// Merge its edits into the new import, or fail if there is no previous import to compare with.
    KeepEdits,
    /// Copy it to a backup, and write the new import unchanged.
    Replace,
}

/// The outcome of [`save_import`].
#[derive(Debug)]
pub struct SaveResult {
    /// The model as written, including merged edits.
    pub model: Model,
    /// A description of each merged edit.
    pub edits: Vec<String>,
    /// The backup of the previous file, if the new one lacks some of its content, such as comments.
    pub backup_path: Option<PathBuf>,
}

/// Writes the imported model to `path`. In YAML, a header comment lists `sources` and the warnings.
pub fn save_import(
    imported: &ImportResult,
    sources: &[PathBuf],
    path: &Path,
    overwrite_policy: OverwritePolicy,
) -> Result<SaveResult, InputError> {
    let (name, format) = (&path.display().to_string(), networks::detect_model_format(path)?);
    let header = if format == Format::Yaml { format_header(imported, sources) } else { String::new() };
    let serialize_file = |header: &str, model: &Model| [header.as_bytes(), &model::to_bytes(model, format)].concat();
    let imported_bytes = serialize_file(&header, &imported.model);
    let base_path = path.with_file_name(format!(".{}.imported", path.file_name().unwrap_or_default().display()));
    let base = read_if_exists(&base_path)?;
    let current = read_if_exists(path)?.filter(|text| !text.trim().is_empty() && text.as_bytes() != imported_bytes);

    let mut saved = SaveResult { model: imported.model.clone(), edits: Vec::new(), backup_path: None };
    match (current, base) {
        (None, _) => {}
        (Some(current), Some(base)) if current == base => {}
        (Some(_), _) if overwrite_policy == OverwritePolicy::Replace => saved.backup_path = Some(create_backup(path)?),
        (Some(_), None) => {
            let message = "this file is not known to come from an import, so its edits cannot be told apart";
            return Err(InputError::new(name, message).with_help(REPLACE_HELP));
        }
        (Some(current), Some(base)) => {
            let edited = model::parse(&current, name)?;
            let old_header: String = base.split_inclusive('\n').take_while(|line| line.starts_with('#')).collect();
            let has_canonical_format = current.as_bytes() == serialize_file(&old_header, &edited);
            let base = model::parse(&base, &base_path.display().to_string()).map_err(|error| {
                error.with_help(format!("this record of the last import is corrupt; {REPLACE_HELP}"))
            })?;
            let merged = merge_models(base, edited, saved.model).map_err(|error| {
                let message = format!("the edits in this file do not fit the new import: {}", error.message());
                InputError::new(name, message).with_help(REPLACE_HELP)
            })?;
            let backup_path = (!has_canonical_format).then(|| create_backup(path)).transpose()?;
            saved = SaveResult { model: merged.model, edits: merged.edits, backup_path };
        }
    }
    let merged = (!saved.edits.is_empty()).then(|| serialize_file(&header, &saved.model));
    networks::save_file(path, |out| out.write_all(merged.as_ref().unwrap_or(&imported_bytes)))?;
    networks::save_file(&base_path, |out| out.write_all(&imported_bytes))?;
    Ok(saved)
}

fn format_header(imported: &ImportResult, sources: &[PathBuf]) -> String {
    let names: Vec<_> = sources.iter().map(|path| path.display().to_string()).collect();
    let names = format_truncated_list(&names);
    let first_line = format!("Written by `bagwatch import` from {names}. A later import keeps your edits.");
    let lines = std::iter::once(first_line).chain(imported.warnings.iter().map(|warning| format!("- {warning}")));
    // YAML forbids these two characters even in comments.
    lines.map(|line| format!("# {}\n", sanitize_text(&line).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))).collect()
}

fn read_if_exists(path: &Path) -> Result<Option<String>, InputError> {
    path.is_file().then(|| input::open(path)?.read_text(MAX_FILE_BYTES)).transpose()
}
