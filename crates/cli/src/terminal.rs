//! Warnings and progress on standard error.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use bagwatch_api::{Context, Listener, ProgressCallback};
use bagwatch_ingest::text::error::sanitize_text;
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

/// A job that finishes sooner shows no progress.
const PROGRESS_DELAY: Duration = Duration::from_secs(1);
/// How often a progress line is written where standard error is a file or a pipe.
const LINE_INTERVAL: Duration = Duration::from_secs(10);

pub fn print_note(message: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "note: {}", sanitize_text(message.as_ref()));
}

/// A context that reports to standard error.
pub fn create_context(model_path: Option<&Path>) -> Context<'static> {
    Context::new(&StderrListener, model_path)
}

struct StderrListener;

impl Listener for StderrListener {
    fn on_warning(&self, message: &str) {
        print_note(message);
    }

    fn start_progress(&self, unit: &'static str) -> ProgressCallback {
        let (unit, bound, qualifier) =
            unit.strip_suffix(" at most").map_or((unit, "", "about "), |unit| (unit, "at most ", "at most "));
        let create_bar = move |total| {
            let template = format!("{{wide_bar}} {{human_pos}} of {bound}{{human_len}} {unit}, {bound}{{eta}} left");
            let style = ProgressStyle::with_template(&template).expect("the template is valid");
            ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear)
        };
        let (start, mut next_line_time, mut bar) = (Instant::now(), LINE_INTERVAL / 2, None);
        Box::new(move |completed, total| {
            let elapsed = start.elapsed();
            if elapsed >= PROGRESS_DELAY && io::stderr().is_terminal() {
                bar.get_or_insert_with(|| create_bar(total)).set_position(completed);
            } else if elapsed >= next_line_time {
                next_line_time = elapsed + LINE_INTERVAL;
                let remaining =
                    HumanDuration(elapsed.mul_f64(total.saturating_sub(completed) as f64 / completed.max(1) as f64));
                print_note(format!("{completed} of {bound}{total} {unit} done, {qualifier}{remaining} left"));
            }
        })
    }
}
