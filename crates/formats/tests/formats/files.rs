//! Reading a compressed model, and atomic writes.

use std::fs;
use std::io::{self, Write};

use bagwatch_formats::{model, write_atomically};
use flate2::write::GzEncoder;

use crate::{OFFICE_MODEL, build_office_model};

#[test]
fn a_model_may_be_gzipped_utf16() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let utf16: Vec<u8> = format!("\u{feff}{OFFICE_MODEL}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut encoder = GzEncoder::new(&file, flate2::Compression::fast());
    encoder.write_all(&utf16).unwrap();
    encoder.finish().unwrap();
    assert_eq!(model::read(file.path()), Ok(build_office_model()));
}

#[test]
fn failed_write_keeps_old_file_and_removes_temporary_file() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("out.csv");
    write_atomically(&path, |out| out.write_all(b"old")).unwrap();
    let result = write_atomically(&path, |out| out.write_all(&[0; 100_000]).and(Err(io::Error::other("disk full"))));
    assert!(result.unwrap_err().to_string().ends_with("out.csv: disk full"));
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn new_file_is_private_and_replaced_file_keeps_permissions() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("model.yaml");
    let write = |text: &str| write_atomically(&path, |out| out.write_all(text.as_bytes()));
    let read_permissions = || fs::metadata(&path).map(|file| (file.mode() & 0o777, file.uid(), file.gid())).unwrap();
    write("first").unwrap();
    assert_eq!(read_permissions().0, 0o600);

    // This works only for root; anyone else tests the mode alone.
    _ = chown(&path, Some(1234), Some(5678));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    let original_permissions = read_permissions();
    write("second").unwrap();
    assert_eq!(read_permissions(), original_permissions);

    fs::set_permissions(&path, fs::Permissions::from_mode(0o444)).unwrap();
    assert!(write("third").unwrap_err().to_string().ends_with("it is read-only"));
    assert_eq!(fs::read(&path).unwrap(), b"second");
}
