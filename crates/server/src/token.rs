//! The bearer token that authenticates requests.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use subtle::ConstantTimeEq;

use crate::error::{ErrorKind, Result, ServiceError};

/// A secret that is compared in constant time and never printed.
pub struct Token(String);

impl Token {
    /// Validates `text`. `origin` names its variable or file in errors.
    pub fn new(text: &str, origin: &str) -> Result<Self> {
        let message = match text.trim() {
            "" => "is empty",
            text if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) => return Ok(Self(text.to_owned())),
            _ => "contains characters that are invalid in an HTTP header",
        };
        let help = "give it a long random ASCII text, or remove it to have a token generated";
        Err(ServiceError::new(ErrorKind::Invalid, format!("{origin} {message}"), help))
    }

    /// Returns the token in `directory` and the path of its file, which is generated on first use.
    pub fn load_or_create(directory: &Path) -> Result<(Self, PathBuf)> {
        let path = directory.join("token");
        let text = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => generate_token_file(directory, &path),
            result => result,
        };
        let text = text.map_err(|error| ServiceError::storage(format!("{}: {error}", path.display())))?;
        Ok((Self::new(&text, &path.display().to_string())?, path))
    }

    pub(crate) fn matches(&self, candidate: &str) -> bool {
        self.0.as_bytes().ct_eq(candidate.as_bytes()).into()
    }
}

fn generate_token_file(directory: &Path, path: &Path) -> io::Result<String> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(io::Error::other)?;
    let text: String = secret.iter().map(|byte| format!("{byte:02x}")).collect();
    // A temporary file has owner-only permissions from its creation.
    let mut temporary_file = tempfile::NamedTempFile::new_in(directory)?;
    writeln!(temporary_file, "{text}")?;
    temporary_file.as_file().sync_all()?;
    temporary_file.persist(path)?;
    Ok(text)
}
