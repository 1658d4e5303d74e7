//! `bagwatch manual`

use std::io::Write;
use std::path::PathBuf;

use crate::failure::{Failure, Result};

#[derive(clap::Args)]
pub struct Args {
    /// Write a page for each command to this directory, such as ~/.local/share/man/man1 [default: print the main page]
    #[arg(short, long, value_name = "DIRECTORY")]
    output: Option<PathBuf>,
}

pub fn run(args: Args, command: clap::Command, out: &mut dyn Write) -> Result {
    let command = command.disable_help_subcommand(true);
    let Some(directory) = args.output else { return Ok(clap_mangen::Man::new(command).render(out)?) };
    std::fs::create_dir_all(&directory).and_then(|()| clap_mangen::generate_to(command, &directory)).map_err(|error| {
        Failure::new(format!("--output: cannot write to {}: {error}", directory.display()), "name a writable directory")
    })
}
