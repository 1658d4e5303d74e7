//! The error type of a command.

use std::fmt::Display;
use std::io;

use bagwatch_api::{Error, ErrorKind};
use bagwatch_ingest::InputError;
use bagwatch_server::ServiceError;

pub type Result<T = (), E = Failure> = std::result::Result<T, E>;

pub enum Failure {
    /// The reader of standard output closed it, which is not an error.
    BrokenPipe,
    Error(Error),
}

impl Failure {
    pub fn new(problem: impl Display, help: impl Display) -> Self {
        Self::Error(Error::new(ErrorKind::Other, problem, help))
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe { Self::BrokenPipe } else { Self::Error(error.into()) }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<InputError> for Failure {
    fn from(error: InputError) -> Self {
        Self::Error(error.into())
    }
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        Self::new(error.message, error.help)
    }
}
