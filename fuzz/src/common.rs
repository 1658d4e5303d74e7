//! Fixtures and assertions that several targets share.

use std::io::{Cursor, Write};
use std::sync::LazyLock;

use bagwatch_engine::model::Model;
use bagwatch_formats::model::{self, Format};
use bagwatch_ingest::InputError;
use bagwatch_ingest::ReadOptions;
use bagwatch_ingest::text::times::{DateOrder, parse_zone};
use tempfile::NamedTempFile;
use zip::write::SimpleFileOptions;

/// The model that logs and tables are read against.
pub static OFFICE_MODEL: LazyLock<Model> =
    LazyLock::new(|| model::parse(include_str!("../seeds/model/office.yaml"), "office.yaml").unwrap());

/// The value, or `None` for an error, which must give a next step and be safe to print.
pub fn check_result<T>(result: Result<T, InputError>) -> Option<T> {
    let check = |error: &InputError| {
        let text = error.to_string();
        assert!(text.contains("help: "), "no next step: {text}");
        assert_printable(text.lines());
    };
    result.inspect_err(check).ok()
}

pub fn assert_printable(lines: impl IntoIterator<Item = impl AsRef<str>>) {
    for line in lines {
        assert!(!line.as_ref().contains(char::is_control), "not safe to print: {:?}", line.as_ref());
    }
}

pub fn serialize_model(model: &Model, format: Format) -> String {
    let mut text = Vec::new();
    model::write(model, format, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

pub fn assert_round_trip(model: &Model) {
    for format in [Format::Yaml, Format::Json] {
        let text = serialize_model(model, format);
        let read = model::parse(&text, "written").unwrap_or_else(|error| panic!("{error}\n{text}"));
        assert_eq!(&read, model, "{text}");
    }
}

/// Options that vary with the input's length, so that a seed needs no extra byte to choose them.
pub fn select_read_options(bytes: &[u8]) -> ReadOptions {
    let mut options = ReadOptions::default();
    if bytes.len() % 2 == 1 {
        options.zone = Some(parse_zone("Europe/Vienna").unwrap());
        options.year = Some(2024);
    }
    options.date_order = [None, Some(DateOrder::DayFirst), Some(DateOrder::MonthFirst)][bytes.len() % 3];
    options
}

pub fn write_temp_file(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

pub fn build_zip<'a>(entries: impl IntoIterator<Item = (impl AsRef<str>, &'a [u8])>) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (path, bytes) in entries {
        archive.start_file(path.as_ref(), stored).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}
