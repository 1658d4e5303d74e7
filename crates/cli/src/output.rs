//! The flags that print a job's result, and save it as a page or as figures.

use std::io::Write;
use std::path::{Path, PathBuf};

use bagwatch_api::{Context, Provenance};
use bagwatch_formats::output::{create_directory, write_atomically};
use bagwatch_report::{Format, Render, build_annotated_page};

use crate::failure::Result;
use crate::options::build_keyword_parser;
use crate::terminal::print_note;

/// Lists these flags after the job's own in the help.
const DISPLAY_ORDER: usize = 100;

#[derive(clap::Args)]
pub struct FormatArgs {
    /// How to print the result
    #[arg(long, default_value_t = Format::Table, value_parser = build_keyword_parser::<Format>())]
    #[arg(display_order = DISPLAY_ORDER)]
    pub format: Format,
}

impl FormatArgs {
    pub fn print_result(&self, result: &dyn Render, out: &mut dyn Write) -> Result {
        result.get_format_warning(self.format).inspect(|warning| print_note(warning));
        Ok(result.write(self.format, out)?)
    }
}

#[derive(clap::Args)]
pub struct OutputArgs {
    #[command(flatten)]
    pub stdout: FormatArgs,
    /// Also write the result as one page that opens offline
    #[arg(long, value_name = "FILE.html", value_parser = parse_page_path, display_order = DISPLAY_ORDER + 1)]
    report: Option<PathBuf>,
    /// Also write each figure of that page into this directory, as SVG
    #[arg(long, value_name = "DIRECTORY", display_order = DISPLAY_ORDER + 2)]
    plots: Option<PathBuf>,
}

impl OutputArgs {
    pub fn needs_page(&self) -> bool {
        self.report.is_some() || self.plots.is_some()
    }

    pub fn write_result(&self, result: &dyn Render, context: &Context, out: &mut dyn Write) -> Result {
        // The page is saved first, because a broken pipe ends the command.
        if self.needs_page() {
            self.save_page(result, &context.provenance)?;
        }
        self.stdout.print_result(result, out)
    }

    fn save_page(&self, result: &dyn Render, provenance: &Provenance) -> Result {
        let mut page = build_annotated_page(result, provenance)?;
        page.set_command(format_command_line());
        let write_file = |path: &Path, text: String| -> Result {
            provenance.check_not_input(path)?;
            Ok(write_atomically(path, |out| out.write_all(text.as_bytes()))?)
        };
        if let Some(directory) = &self.plots {
            create_directory(directory)?;
            for (figure, number) in page.figures().iter().zip(1..) {
                write_file(&directory.join(format!("{number}-{}.svg", figure.file_stem())), figure.render_svg())?;
            }
        }
        self.report.as_ref().map_or(Ok(()), |path| write_file(path, page.render_html()))
    }
}

/// Requires the extension, so that `--report` without a file name cannot overwrite the next argument, often an input.
fn parse_page_path(text: &str) -> Result<PathBuf, &'static str> {
    let is_html = [".html", ".htm"].iter().any(|extension| text.to_ascii_lowercase().ends_with(extension));
    is_html.then(|| text.into()).ok_or("the report is a web page, so its name must end in .html")
}

fn format_command_line() -> String {
    let arguments = std::env::args_os().skip(1);
    let quoted = arguments.map(|argument| shell_escape::unix::escape(argument.to_string_lossy()).into_owned());
    format!("bagwatch {}", quoted.collect::<Vec<_>>().join(" "))
}
