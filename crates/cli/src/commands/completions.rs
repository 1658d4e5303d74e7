//! `bagwatch completions`

use std::io::Write;

use clap_complete::Shell;

use crate::failure::Result;

#[derive(clap::Args)]
pub struct Args {
    /// The shell that will run the script
    shell: Shell,
}

pub fn run(args: Args, mut command: clap::Command, out: &mut dyn Write) -> Result {
    // The generator panics on a broken pipe, so it writes to a buffer.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "bagwatch", &mut script);
    Ok(out.write_all(&script)?)
}
