//! Atomic file writes that preserve permissions, and backups of replaced files.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use bagwatch_ingest::InputError;

/// Replaces the file at `path` with the output of `write`, or leaves it unchanged on failure.
///
/// A new file has mode 0600, since models and reports list a network's vulnerabilities. A replaced file keeps
/// its permissions, and symbolic links to it stay valid. Errors include `path`.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    replace_file(path, write)
        .map_err(|error| io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display())))
}

fn replace_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let write_contents = |file: &File| {
        let mut out = BufWriter::with_capacity(1 << 16, file);
        write(&mut out)?;
        out.flush()
    };
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        // A pipe or a device cannot be replaced by a rename.
        return write_contents(&File::create(path)?);
    }
    // A rename checks only the directory's permissions, so it would replace a read-only file.
    if existing.as_ref().is_some_and(|metadata| metadata.permissions().readonly()) {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is read-only"));
    }
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let directory = target.parent().unwrap_or(&target);
    let temporary_file = tempfile::Builder::new().prefix(".bagwatch-").make_in(directory, create_private_file)?;
    if let Some(metadata) = existing {
        inherit_permissions(temporary_file.as_file(), &metadata)?;
    }
    write_contents(temporary_file.as_file())?;
    temporary_file.as_file().sync_data()?;
    temporary_file.persist(&target)?;
    Ok(())
}

/// Unlike the errors of `tempfile`, these omit the temporary path.
fn create_private_file(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)
}

fn inherit_permissions(temporary_file: &File, original: &Metadata) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
        // Both may fail: changing the owner needs root, and changing the group needs membership.
        _ = fchown(temporary_file, Some(original.uid()), None);
        _ = fchown(temporary_file, None, Some(original.gid()));
        if temporary_file.metadata()?.gid() != original.gid() {
            // The file now has another group, which gets only the original permissions of "other".
            let mode = (original.mode() & 0o707) | ((original.mode() & 0o007) << 3);
            return temporary_file.set_permissions(fs::Permissions::from_mode(mode));
        }
    }
    temporary_file.set_permissions(original.permissions())
}

/// Runs `write`, which must replace the file at `path` atomically, and returns its warnings.
/// If it changes an existing file, the original is kept as a backup, which a final warning names.
pub fn write_with_backup(
    path: &Path,
    write: impl FnOnce() -> Result<Vec<String>, InputError>,
) -> Result<Vec<String>, InputError> {
    if !fs::metadata(path).is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0) {
        return write();
    }
    let (backup, write_result) = (create_backup(path)?, write());
    if matches!((fs::read(path), fs::read(&backup)), (Ok(current), Ok(original)) if current == original) {
        _ = fs::remove_file(&backup);
        return write_result;
    }
    let mut warnings = write_result?;
    warnings.push(format!("the earlier {} is now {}", path.display(), backup.display()));
    Ok(warnings)
}

/// Copies the file to the first unused name of `NAME.bak`, `NAME.bak2` and so on.
pub(crate) fn create_backup(path: &Path) -> Result<PathBuf, InputError> {
    let (mut backup, mut suffix_number) = (path.with_added_extension("bak"), 1);
    while backup.symlink_metadata().is_ok() {
        suffix_number += 1;
        backup = path.with_added_extension(format!("bak{suffix_number}"));
    }
    let copy = |out: &mut dyn Write| io::copy(&mut File::open(path)?, out).map(drop);
    replace_file(&backup, copy).map_err(|error| {
        InputError::new(&backup.display().to_string(), format!("cannot write the backup: {error}"))
            .with_help("check that you may write to this directory")
    })?;
    Ok(backup)
}

/// Creates `directory` and any missing parents.
pub fn create_directory(directory: &Path) -> Result<(), InputError> {
    fs::create_dir_all(directory).map_err(|error| {
        InputError::new(&directory.display().to_string(), format!("cannot create the directory: {error}"))
            .with_help("name a directory that you may write to")
    })
}

/// Fails with `help` if one of `paths` exists, even as a dangling symbolic link.
pub fn reject_existing_paths(paths: &[PathBuf], help: &str) -> Result<(), InputError> {
    let Some(path) = paths.iter().find(|path| path.symlink_metadata().is_ok()) else { return Ok(()) };
    Err(InputError::new(&path.display().to_string(), "this file already exists").with_help(help))
}
