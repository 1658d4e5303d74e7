//! `bagwatch convert`

use std::io::Write;
use std::path::PathBuf;

use bagwatch_api::model_files::convert_model;
use bagwatch_report::text::write_line;

use crate::failure::Result;
use crate::terminal::create_context;

#[derive(clap::Args)]
pub struct Args {
    /// A model file, or a network in BIF, XMLBIF, XDSL or Hugin NET; `-` for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The file to write, ending in .yaml, .json, .bif, .bifxml, .xdsl, .net or .dot, and in .gz to compress it.
    /// A different file of that name is kept as OUT.bak
    #[arg(value_name = "OUT")]
    output: PathBuf,
}

pub fn run(Args { input, output }: Args, out: &mut dyn Write) -> Result {
    convert_model(&input, &output, &mut create_context(None))?;
    Ok(write_line(out, &format!("Wrote {}.", output.display()))?)
}
