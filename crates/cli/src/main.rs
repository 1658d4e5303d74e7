//! The `bagwatch` command line.

mod commands;
mod failure;
mod options;
mod output;
mod terminal;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use bagwatch_api::ErrorKind;
use clap::Parser;
use failure::Failure;

/// The status with which clap also exits on a usage error.
const USAGE_STATUS: u8 = 2;

fn main() -> ExitCode {
    let command = commands::Command::parse();
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match command.run(&mut out).and_then(|()| Ok(out.flush()?)) {
        Ok(()) | Err(Failure::BrokenPipe) => ExitCode::SUCCESS,
        Err(Failure::Error(error)) => {
            let _ = writeln!(io::stderr(), "error: {error}");
            if error.kind == ErrorKind::Usage { USAGE_STATUS.into() } else { ExitCode::FAILURE }
        }
    }
}
