//! Scans, their auxiliary files, MulVAL graphs and BloodHound collections.
//! A form feed in the input starts another file.

use bagwatch_formats::import::{ImportOptions, Source, import_sources};

use crate::common::{assert_round_trip, build_zip, check_result};

fn split_files(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.splitn(8, |&byte| byte == b'\x0c')
}

fn import<'a>(files: impl Iterator<Item = &'a [u8]>) {
    let sources = files.map(|bytes| Source::from_bytes(bytes, "file")).collect::<Result<_, _>>();
    if let Some(imported) = check_result(sources.and_then(|sources| import_sources(sources, &ImportOptions::default())))
    {
        assert_round_trip(&imported.model);
    }
}

pub fn fuzz_import(bytes: &[u8]) {
    import(split_files(bytes));
}

pub fn fuzz_import_with_scan(bytes: &[u8]) {
    import(split_files(bytes).chain([include_bytes!("../seeds/scans/nessus.xml").as_slice()]));
}

/// Inputs of odd length come as an archive.
pub fn fuzz_collection(bytes: &[u8]) {
    if bytes.len().is_multiple_of(2) {
        return fuzz_import(bytes);
    }
    let entries = split_files(bytes).enumerate().map(|(number, bytes)| (format!("{number}.json"), bytes));
    import([build_zip(entries).as_slice()].into_iter());
}
