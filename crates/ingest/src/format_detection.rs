//! Selects a stream's decoder, from its first lines or from its saved state.

use std::borrow::Cow;
use std::ops::Range;

use crate::decoder::{Decoder, is_blank_line};
use crate::decoders::{NATIVE_DECODERS, Registry, TOOL_DECODERS};
use crate::options::ReadOptions;
use crate::processor::FormatState;
use crate::text::input::{LineReader, PieceEnd, count_line_breaks, split_first_line};
use crate::text::table::Header;
use crate::{InputError, json};

/// How many non-empty lines are searched for one that identifies the format, without and with `--input-format`.
const SAMPLE_LINE_COUNT: usize = 100;
const NAMED_FORMAT_SAMPLE_LINE_COUNT: usize = 10_000;
const MAX_DOCUMENT_BYTES: usize = 512 << 20;

#[derive(Clone)]
pub(crate) struct NamedDecoder<'a> {
    /// The value of [`FormatState::name`].
    pub name: Cow<'static, str>,
    pub decoder: &'a dyn Decoder,
}

/// How the records of an input are delimited.
pub(crate) enum Layout {
    Lines,
    /// CSV rows. The header has been consumed.
    Table(Header),
    /// A JSON document, with the range of each record in the unread text.
    Document(Vec<Range<usize>>),
}

pub(crate) type Selection<'a> = (NamedDecoder<'a>, Layout);

/// The decoders to try: the user's mappings with the tools' formats, and then bagwatch's own.
fn list_candidates<'a>(options: &'a ReadOptions, first_line: &str) -> [Vec<NamedDecoder<'a>>; 2] {
    let list_entries = |registry: &'static Registry| {
        let entries = registry.iter().filter(|(format, _)| options.input_format.is_none_or(|named| named == *format));
        entries.map(|(format, decoder)| NamedDecoder { name: format.name().into(), decoder })
    };
    let native_decoders: Vec<_> = list_entries(&NATIVE_DECODERS).collect();
    if options.mappings.is_empty() && native_decoders.iter().any(|native| native.decoder.excludes_tools(first_line)) {
        return [Vec::new(), native_decoders];
    }
    let mut tool_decoders = Vec::new();
    for (index, mapping) in options.mappings.iter().enumerate() {
        tool_decoders
            .push(NamedDecoder { name: format!("mapping:{index}:{}", mapping.name()).into(), decoder: mapping });
    }
    tool_decoders.extend(list_entries(&TOOL_DECODERS));
    [tool_decoders, native_decoders]
}

/// The first of `candidates` that matches `text` as a record, or else as a CSV header.
fn match_line<'a>(candidates: &[NamedDecoder<'a>], text: &str, line: usize) -> Option<Selection<'a>> {
    if let Some(candidate) = candidates.iter().find(|candidate| candidate.decoder.matches_line(text)) {
        return Some((candidate.clone(), Layout::Lines));
    }
    let find_decoder = |names: &[String]| candidates.iter().find(|candidate| candidate.decoder.matches_header(names));
    let header = Header::parse(text, line, |names| find_decoder(names).is_some())?;
    Some((find_decoder(&header.names)?.clone(), Layout::Table(header)))
}

/// The decoder with which `state` continues at `line`; `None` if the format must be detected.
///
/// The header alone identifies the format if the saved name is absent, or if `options` no longer offer it.
pub(crate) fn resume_format<'a>(state: &FormatState, line: usize, options: &'a ReadOptions) -> Option<Selection<'a>> {
    state.name.as_ref().or(state.header.as_ref())?;
    let candidates = list_candidates(options, state.header.as_deref().unwrap_or_default()).concat();
    let saved = candidates.iter().find(|candidate| state.name.as_deref() == Some(&candidate.name)).cloned();
    let Some(header) = &state.header else { return Some((saved?, Layout::Lines)) };
    match_line(saved.as_slice(), header, line).or_else(|| match_line(&candidates, header, line))
}

/// Detects the format of the unread lines. `None` if they hold no record, or if a later piece may still decide it.
pub(crate) fn detect_format<'a>(
    lines: &mut LineReader,
    options: &'a ReadOptions,
) -> Result<Option<Selection<'a>>, InputError> {
    let sample_size = if options.input_format.is_some() { NAMED_FORMAT_SAMPLE_LINE_COUNT } else { SAMPLE_LINE_COUNT };
    let has_full_sample = lines.fill_lines(sample_size)?;
    let mut groups = list_candidates(options, split_first_line(lines.unread_text()).0);
    if !groups[0].is_empty() && json::is_document(lines.unread_text()) {
        let Some(records) = split_document(lines)? else { return Ok(None) };
        let tool_decoders = std::mem::take(&mut groups[0]);
        let mut sample = records.iter().take(sample_size).map(|record| &lines.unread_text()[record.clone()]);
        if let Some(tool) = sample.find_map(|text| tool_decoders.iter().find(|tool| tool.decoder.matches_line(text))) {
            return Ok(Some((tool.clone(), Layout::Document(records))));
        }
    }
    if let Some(selection) = groups.iter().find_map(|candidates| match_sample(candidates, lines, sample_size)) {
        return Ok(Some(selection));
    }
    let text = lines.unread_text();
    if lines.end() == PieceEnd::More && !has_full_sample {
        return Ok(None);
    }
    if matches!(text.trim(), "" | "[]") || lines.end() != PieceEnd::Final && text.lines().all(is_blank_line) {
        lines.advance(text.len(), count_line_breaks(text));
        return Ok(None);
    }
    let mut decoders = groups.iter().flatten().filter(|_| options.input_format.is_none());
    let explanation = decoders.find_map(|candidate| candidate.decoder.explain_mismatch(lines));
    Err(explanation.unwrap_or_else(|| make_mismatch_error(lines, options)))
}

/// The decoder of the first line that one of `candidates` matches. A header is consumed, with the lines above it.
fn match_sample<'a>(
    candidates: &[NamedDecoder<'a>],
    lines: &mut LineReader,
    sample_size: usize,
) -> Option<Selection<'a>> {
    let (mut offset, mut line_count) = (0, 0);
    let mut remaining_count = if candidates.is_empty() { 0 } else { sample_size };
    while remaining_count > 0 && offset < lines.unread_text().len() {
        let (text, length) = split_first_line(&lines.unread_text()[offset..]);
        let line = lines.line() + line_count;
        offset += length;
        line_count += 1;
        if text.is_empty() {
            continue;
        }
        remaining_count -= 1;
        if let Some(selection) = match_line(candidates, text, line) {
            if let Layout::Table(_) = selection.1 {
                lines.advance(offset, line_count);
            }
            return Some(selection);
        }
    }
    None
}

/// Reads the rest of the input as one JSON document. `None` if a later piece may complete it.
fn split_document(lines: &mut LineReader) -> Result<Option<Vec<Range<usize>>>, InputError> {
    loop {
        if lines.unread_text().len() > MAX_DOCUMENT_BYTES {
            let message = format!("this JSON document is past the limit of {} MiB", MAX_DOCUMENT_BYTES >> 20);
            let help = "JSON Lines has no limit; convert an array with `jq -c '.[]'`";
            return Err(InputError::new(lines.name(), message).with_help(help));
        }
        if !lines.fill_window()? {
            break;
        }
    }
    match json::split_records(lines.unread_text()) {
        Ok(records) => Ok(Some(records)),
        Err(error) if error.is_eof() && lines.can_defer_unread_text() => Ok(None),
        Err(error) => Err(InputError::new(lines.name(), format!("this JSON document is damaged: {error}"))
            .with_line(lines.line() + error.line() - 1)
            .with_help("export it again, as JSON Lines if the tool can")),
    }
}

/// The error for an input that is not in the format that `options` name.
fn make_mismatch_error(lines: &mut LineReader, options: &ReadOptions) -> InputError {
    let name = options.input_format.map_or("", |format| format.name());
    let text = lines.unread_text();
    let error = InputError::new(lines.name(), format!("the log is not in the format `{name}` of `--input-format`"));
    let error = error.with_excerpt(text, lines.line(), 0..text.len());
    let default_options = ReadOptions::default();
    let groups = list_candidates(&default_options, split_first_line(text).0);
    error.with_help(match groups.iter().find_map(|candidates| match_sample(candidates, lines, SAMPLE_LINE_COUNT)) {
        Some((detected, _)) => format!("it looks like `{}`; name that format, or omit `--input-format`", detected.name),
        None => "check the file, or name its fields with `--mapping`".to_owned(),
    })
}
