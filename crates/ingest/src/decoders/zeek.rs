//! Zeek's notice.log, tab-separated or in JSON.

use std::sync::LazyLock;

use bagwatch_engine::events::{Category, Severity};
use bagwatch_engine::model::TrafficEnd;

use crate::InputError;
use crate::alert::{AlertSubject, DecodedAlert, DecodedLine, Text, Traffic};
use crate::decoder::Decoder;
use crate::json::{Field, FieldExtractor, INVALID_JSON_REASON};
use crate::processor::RecordProcessor;
use crate::record::Record;
use crate::text::input::LineReader;

pub(super) struct JsonDecoder;
pub(super) struct TsvDecoder;

const TOOL_NAME: &str = "Zeek notice.log";
const FIELD_PATHS: [&str; 6] = ["ts", "note", "src", "dst", "id.orig_h", "id.resp_h"];

static FIELD_EXTRACTOR: LazyLock<FieldExtractor> = LazyLock::new(|| FieldExtractor::new(FIELD_PATHS));

impl Decoder for JsonDecoder {
    fn tool_name(&self) -> Option<&str> {
        Some(TOOL_NAME)
    }

    fn matches_line(&self, line: &str) -> bool {
        FIELD_EXTRACTOR
            .extract_fields::<6>(line)
            .is_some_and(|[time, notice_type, ..]| time.is_present() && is_notice_type(&notice_type.to_text()))
    }

    fn decode_line<'a>(&self, line: &'a str) -> DecodedLine<'a> {
        FIELD_EXTRACTOR
            .extract_fields(line)
            .map_or(DecodedLine::Malformed(INVALID_JSON_REASON), |fields| decode_notice(fields.map(Field::to_text)))
    }
}

impl Decoder for TsvDecoder {
    fn tool_name(&self) -> Option<&str> {
        Some(TOOL_NAME)
    }

    fn matches_line(&self, line: &str) -> bool {
        line.strip_prefix("#fields").and_then(|rest| rest.get(1..)).is_some_and(|names| names.starts_with("ts"))
    }

    /// The columns differ by site, and concatenated files have several `#fields` lines.
    fn decode_lines(&self, lines: &mut LineReader, processor: &mut RecordProcessor) -> Result<(), InputError> {
        let mut layout = FieldLayout::parse(processor.state.header.as_deref().unwrap_or_default());
        lines.for_each(|line, text| {
            let text = text.trim_start_matches('\u{feff}');
            if self.matches_line(text) {
                layout = FieldLayout::parse(text);
                if let [_, None, ..] = layout.column_indices {
                    return Err(InputError::new(&processor.diagnostics.name, "this Zeek log has no `note` column")
                        .with_excerpt(text, line, 0..text.len())
                        .with_help("give Zeek's notice.log, which holds its alerts"));
                }
                processor.state.header = Some(text.to_owned());
            }
            if text.starts_with('#') || text.trim().is_empty() {
                return Ok(());
            }
            processor.process_decoded_line(&layout.decode_row(text), line, text)
        })
    }
}

/// The content of a `#fields` line.
struct FieldLayout {
    separator: char,
    width: usize,
    /// The column of each of [`FIELD_PATHS`].
    column_indices: [Option<usize>; FIELD_PATHS.len()],
}

impl FieldLayout {
    fn parse(header: &str) -> Self {
        let separator = header.chars().nth("#fields".len()).unwrap_or('\t');
        let names: Vec<_> = header.trim_end().split(separator).skip(1).collect();
        let column_indices = FIELD_PATHS.map(|path| names.iter().position(|&name| name == path));
        Self { separator, width: names.len(), column_indices }
    }

    fn decode_row<'a>(&self, text: &'a str) -> DecodedLine<'a> {
        let cells: Vec<_> = text.split(self.separator).map(str::trim).collect();
        if cells.get(self.width..).is_none_or(|extra_cells| extra_cells.iter().any(|cell| !cell.is_empty())) {
            return DecodedLine::Malformed("not as many cells as `#fields` names");
        }
        let get_cell = |index: usize| Some(cells[index]).filter(|&cell| cell != "-" && cell != "(empty)");
        decode_notice(self.column_indices.map(|index| index.and_then(get_cell).unwrap_or_default().into()))
    }
}

fn decode_notice([time, notice_type, source, destination, client, server]: [Text; FIELD_PATHS.len()]) -> DecodedLine {
    if notice_type.is_empty() {
        return DecodedLine::Malformed("no `note`");
    }
    let (source_address, destination_address) = match (source.is_empty(), destination.is_empty()) {
        (true, _) => (client, server),
        (false, true) if source == server => (source, client),
        (false, true) => (source, server),
        (false, false) => (source, destination),
    };
    DecodedLine::Alert(build_alert(time, notice_type, source_address, destination_address))
}

/// Whether a rule's title is the name of a notice.
pub(super) fn is_notice_type(title: &str) -> bool {
    title.contains("::") && !title.contains(' ')
}

pub(super) fn build_alert<'a>(
    time: Text<'a>,
    notice_type: Text<'a>,
    source: Text<'a>,
    destination: Text<'a>,
) -> DecodedAlert<'a> {
    let (severity, category, victim) = classify_notice(&notice_type);
    // A notice about a victim has it as `src`, as a reply would.
    let traffic = Traffic { source, destination, is_reply: victim == Some(TrafficEnd::Source), victim };
    let record = Record { rule: notice_type, severity, category, ..Record::default() };
    DecodedAlert::new(record, time, Text::default(), AlertSubject::Traffic(traffic))
}

/// Notices have no severity, so it is derived from the notice types in Zeek's scripts and common packages.
fn classify_notice(notice_type: &str) -> (Option<Severity>, Option<Category>, Option<TrafficEnd>) {
    let contains_any = |substrings: &[&str]| substrings.iter().any(|substring| notice_type.contains(substring));
    let module = notice_type.split("::").next().unwrap_or_default();
    let (severity, category, victim) = match module {
        _ if contains_any(&["_Victim"]) => (Severity::Medium, Some(Category::Exploit), Some(TrafficEnd::Source)),
        _ if contains_any(&["Scan", "Guessing", "Bruteforc"]) => {
            (Severity::Medium, Some(Category::Reconnaissance), None)
        }
        "TeamCymruMalwareHashRegistry" => (Severity::High, Some(Category::Compromise), None),
        "Heartbleed" => (Severity::High, Some(Category::Exploit), None),
        _ if module.starts_with("CVE") => (Severity::High, Some(Category::Exploit), None),
        _ if module == "ATTACK" || contains_any(&["_Attacker"]) => (Severity::Medium, Some(Category::Exploit), None),
        "Intel" | "Signatures" => (Severity::Medium, None, None),
        "SSL" | "Weird" | "CaptureLoss" | "PacketFilter" | "ProtocolDetector" | "Software" | "Conn" | "Traceroute"
        | "DNS" => (Severity::Info, None, None),
        _ => return (None, None, None),
    };
    (Some(severity), category, victim)
}
