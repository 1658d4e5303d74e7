//! `bagwatch init`

use std::io::Write;
use std::path::PathBuf;

use bagwatch_formats::output::{create_directory, reject_existing_paths, write_atomically};
use bagwatch_report::text::write_line;

use crate::failure::Result;

const FILES: [(&str, &str); 2] =
    [("model.yaml", include_str!("../starter/model.yaml")), ("events.csv", include_str!("../starter/events.csv"))];

#[derive(clap::Args)]
pub struct Args {
    /// Where to write model.yaml and events.csv; created if missing
    directory: PathBuf,
}

pub fn run(Args { directory }: Args, out: &mut dyn Write) -> Result {
    let paths = FILES.map(|(name, _)| directory.join(name));
    reject_existing_paths(&paths, "name a new or empty directory")?;
    create_directory(&directory)?;
    for (path, (_, text)) in paths.iter().zip(FILES) {
        write_atomically(path, |file| file.write_all(text.as_bytes()))?;
    }
    let [model, events] = paths.each_ref().map(|path| path.display());
    write_line(out, &format!("Wrote {model} and {events}. Try them, then put in your own network and log:"))?;
    write_line(out, &format!("  bagwatch check {model}"))?;
    Ok(write_line(out, &format!("  bagwatch detect {model} {events}"))?)
}
