//! What the reader skipped or assumed, for warnings.

use crate::text::error::{format_count, quote_text, sanitize_text};

pub(super) const MAX_LISTED_SKIPPED_LINES: usize = 3;
/// How many of the unknown hosts, most frequent first, get a suggestion.
pub(super) const MAX_SUGGESTED_HOSTS: usize = 5;

/// A count of occurrences, with the first value as an example.
#[derive(Default)]
pub(crate) struct OccurrenceCount(Option<(String, usize)>);

impl OccurrenceCount {
    pub fn add(&mut self, example: &str) {
        self.0.get_or_insert_with(|| (quote_text(example), 0)).1 += 1;
    }

    /// The quoted example, and the count followed by `noun`; `None` if the count is zero.
    pub fn describe(&self, noun: &str) -> Option<(&str, String)> {
        self.0.as_ref().map(|(example, count)| (example.as_str(), format_count(*count, noun)))
    }
}

/// What was skipped or assumed in a log of one or more inputs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReadDiagnostics {
    /// In the order of [`EventLog::files`](bagwatch_engine::events::EventLog::files).
    pub files: Vec<FileDiagnostics>,
    /// The names that the model lacks, most rows first.
    pub unknown_hosts: Vec<UnknownHost>,
    /// Rows about further unknown hosts, whose names were not kept.
    pub overflow_row_count: usize,
    /// What was assumed about the log as a whole, as sentences.
    pub warnings: Vec<String>,
}

/// What was read, skipped or assumed in one input.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileDiagnostics {
    /// The input's name in messages.
    pub name: String,
    /// The tool that wrote the file, unless it is in bagwatch's own format.
    pub format: Option<String>,
    /// A tool's lines that hold no alert.
    pub non_alert_line_count: usize,
    /// The rows that became events, including those about unknown hosts.
    pub row_count: usize,
    /// How many malformed lines were skipped.
    pub skipped_line_count: usize,
    /// The first few of them.
    pub first_skipped_lines: Vec<SkippedLine>,
    /// Anything else that was assumed or ignored, as sentences.
    pub warnings: Vec<String>,
}

/// A line that gave no record because it is malformed or invalid.
#[derive(Clone, Debug, PartialEq)]
pub struct SkippedLine {
    /// Counted from 1.
    pub line: usize,
    /// What is wrong with the line, as a phrase.
    pub reason: String,
    /// The start of the line.
    pub text: String,
}

/// A host that the log names and the model lacks.
#[derive(Clone, Debug, PartialEq)]
pub struct UnknownHost {
    /// As the log spells it.
    pub name: String,
    /// How many rows name it.
    pub row_count: usize,
    /// The name that was most likely meant. Only the most frequent hosts are given one.
    pub suggestion: Option<String>,
}

impl ReadDiagnostics {
    /// How many rows are about hosts that the model lacks.
    pub fn count_unmatched_rows(&self) -> usize {
        self.unknown_hosts.iter().map(|host| host.row_count).sum::<usize>() + self.overflow_row_count
    }

    /// One line for each thing that the user should know; none for a clean log.
    pub fn format_messages(&self) -> Vec<String> {
        let mut messages: Vec<_> = self.files.iter().flat_map(FileDiagnostics::format_messages).collect();
        messages.extend(self.warnings.iter().map(|warning| sanitize_text(warning)));
        if !self.unknown_hosts.is_empty() {
            let row_count = format_count(self.count_unmatched_rows(), "row");
            let qualifier = if self.overflow_row_count > 0 { "over " } else { "" };
            let host_count = format_count(self.unknown_hosts.len(), "host");
            let hosts = self.format_unknown_hosts();
            messages.push(format!("left out {row_count} about {qualifier}{host_count} not in the model: {hosts}"));
        }
        messages
    }

    pub(super) fn format_unknown_hosts(&self) -> String {
        let format_host = |host: &UnknownHost| {
            let suggestion = host.suggestion.as_ref().map(|name| format!("; did you mean {}?", quote_text(name)));
            let row_count = format_count(host.row_count, "row");
            format!("{} ({row_count}{})", quote_text(&host.name), suggestion.unwrap_or_default())
        };
        let first_hosts = self.unknown_hosts.iter().take(MAX_SUGGESTED_HOSTS).map(format_host);
        format_truncated_list(first_hosts, self.unknown_hosts.len())
    }
}

impl FileDiagnostics {
    /// One sanitised line for each warning, prefixed with the input's name.
    pub fn format_messages(&self) -> impl Iterator<Item = String> {
        let skipped_message = (self.skipped_line_count > 0).then(|| {
            let first_lines = self.first_skipped_lines.iter().take(MAX_LISTED_SKIPPED_LINES);
            let lines = first_lines.map(|SkippedLine { line, reason, .. }| format!("line {line} ({reason})"));
            let count = format_count(self.skipped_line_count, "damaged line");
            format!("skipped {count}: {}", format_truncated_list(lines, self.skipped_line_count))
        });
        let messages = skipped_message.into_iter().chain(self.warnings.iter().cloned());
        messages.map(|message| sanitize_text(&format!("{}: {message}", self.name)))
    }
}

/// The first items of `total_count`, and how many more there are.
fn format_truncated_list(first_items: impl Iterator<Item = String>, total_count: usize) -> String {
    let mut items: Vec<_> = first_items.collect();
    if total_count > items.len() {
        items.push(format!("and {} more", total_count - items.len()));
    }
    items.join(", ")
}
