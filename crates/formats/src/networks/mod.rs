//! Bayesian network files, and conversion between them and the model file.
//!
//! Each reader fills a `NetworkBuilder`, which does the validation that all formats share. Each writer takes a
//! `TabularNetwork`, which has only the features that all formats support.

mod bif;
mod builder;
mod decimal;
mod dot;
mod element;
mod error;
mod format;
mod identifiers;
mod net;
mod scanner;
mod source;
mod tabular;
mod xdsl;
mod xmlbif;

use std::io::{self, BufWriter, Write};
use std::path::Path;

use bagwatch_engine::model::Model;
use bagwatch_ingest::InputError;
use flate2::write::GzEncoder;
use format::{EXTENSIONS, Format};
use source::SourceFile;
use tabular::TabularNetwork;

use crate::{model, write_atomically};

/// Reads a network or a model file, which may be gzipped, or standard input for `-`.
/// The format is detected from the extension, or else from the content.
pub fn read(path: &Path) -> Result<Model, InputError> {
    SourceFile::open(path)?.parse_model()
}

/// Parses `text` as the contents of a file called `name`.
pub fn parse(text: &str, name: &str) -> Result<Model, InputError> {
    SourceFile::new(text.trim_start_matches('\u{feff}').to_owned(), name).parse_model()
}

/// Writes `model` in the format of the extension of `path`, and returns warnings about dropped or changed data.
///
/// If `original` and `path` are both XDSL and the model has the original's nodes, states and parents, the
/// output is the original document with the model's probabilities.
pub fn write(model: &Model, path: &Path, original: Option<&Path>) -> Result<Vec<String>, InputError> {
    let format = detect_output_format(path)?;
    let original = original.filter(|original| format == Format::Xdsl && original.is_file());
    write_in_format(format, model, path, original.map(SourceFile::open).transpose()?.as_ref())
}

/// Reads `input` once and [`write()`]s it to `output`.
pub fn convert(input: &Path, output: &Path) -> Result<Vec<String>, InputError> {
    let format = detect_output_format(output)?;
    let source = SourceFile::open(input)?;
    let mut warnings = write_in_format(format, &source.parse_model()?, output, Some(&source))?;
    warnings.extend((format == Format::Xdsl).then(|| xdsl::AGRUM_WARNING.to_owned()));
    Ok(warnings)
}

/// Fails unless [`write()`] supports the extension of `path`, so that a long job can check it first.
pub fn check_output_format(path: &Path) -> Result<(), InputError> {
    detect_output_format(path).map(|_| ())
}

/// The format of a model file that is to be written to `path`.
pub(crate) fn detect_model_format(path: &Path) -> Result<model::Format, InputError> {
    match Format::from_extension(path) {
        Some(Format::Model(format)) => Ok(format),
        _ => Err(InputError::new(&path.display().to_string(), "this is not the name of a model file")
            .with_help("end it in .yaml or .json; `bagwatch convert` makes other formats of that")),
    }
}

fn detect_output_format(path: &Path) -> Result<Format, InputError> {
    Format::from_extension(path).ok_or_else(|| {
        let extensions = EXTENSIONS.map(|(extension, _)| extension).join(", .");
        InputError::new(&path.display().to_string(), "the output's name does not say which format to write")
            .with_help(format!("end it in one of .{extensions}"))
    })
}

fn write_in_format(
    format: Format,
    model: &Model,
    path: &Path,
    original: Option<&SourceFile>,
) -> Result<Vec<String>, InputError> {
    let name = &path.display().to_string();
    let mut warnings = Vec::new();
    if let Some(source) = original.filter(|source| !matches!(source.format, Format::Model(_))) {
        if format == Format::Xdsl
            && matches!(source.format, Format::XmlBif | Format::Xdsl)
            && let Some(text) = source.rewrite_xdsl(model, &mut warnings)?
        {
            return save_file(path, |out| out.write_all(text.as_bytes())).map(|()| warnings);
        }
        if format != Format::Dot && ["<position>", "position ="].iter().any(|marker| source.text.contains(marker)) {
            warnings.push(format!("left out the layout of {}, and any comments or properties", source.name));
        }
    }
    let mut write_tabular = |identifier_rules, write: fn(&TabularNetwork, &mut dyn Write) -> io::Result<()>| {
        let network = TabularNetwork::new(model, identifier_rules, name, &mut warnings)?;
        save_file(path, |out| write(&network, out))
    };
    match format {
        Format::Bif => write_tabular(&bif::IDENTIFIER_RULES, bif::write),
        Format::XmlBif => write_tabular(&xmlbif::IDENTIFIER_RULES, xmlbif::write),
        Format::Xdsl => write_tabular(&xdsl::IDENTIFIER_RULES, xdsl::write),
        Format::Net => write_tabular(&net::IDENTIFIER_RULES, net::write),
        Format::Model(format) => save_file(path, |out| model::write(model, format, out)),
        Format::Dot if model.link_count() > dot::MAX_LINKS => {
            Err(InputError::new(name, format!("the drawing would pass the limit of {} edges", dot::MAX_LINKS))
                .with_help("draw a model with smaller groups"))
        }
        Format::Dot => save_file(path, |out| dot::write(model, out)),
    }?;
    Ok(warnings)
}

/// Writes `path` atomically, compressed if it ends in `.gz`.
pub(crate) fn save_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), InputError> {
    let result = write_atomically(path, |out| {
        if !format::is_gzipped(path) {
            return write(out);
        }
        let mut encoder = BufWriter::new(GzEncoder::new(out, flate2::Compression::default()));
        write(&mut encoder)?;
        encoder.into_inner().map_err(io::IntoInnerError::into_error)?.try_finish()
    });
    result.map_err(|error| {
        InputError::new(&path.display().to_string(), error.to_string())
            .with_help("name a file in a directory that exists and that you may write to")
    })
}
