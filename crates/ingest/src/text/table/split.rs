//! Splits one CSV record into cells.
//!
//! General CSV parsers accept an unclosed quote, so one truncated line absorbs the rows after it.
//! This one is strict about quotes, which lets the caller drop that line alone.

use std::ops::Range;

use crate::text::input::{count_line_breaks, measure_line_break};

/// The cells of one record, in buffers that the next record reuses.
#[derive(Default)]
pub(super) struct CellBuffer {
    /// Where each cell lies in the record, inside any quotes.
    pub spans: Vec<Range<usize>>,
    /// The cells that hold doubled quotes, by index, unescaped.
    pub unescaped: Vec<(usize, String)>,
}

pub(super) enum SplitResult {
    /// A record of this many bytes and lines, with its line break.
    Record { length: usize, line_count: usize },
    /// The text ends inside quotes.
    Unclosed,
    /// A quote closes in the middle of a cell, or joins lines into more than `width` cells.
    Misquoted,
}

impl CellBuffer {
    /// Reads the record that `text` starts with.
    #[inline(always)]
    pub fn split_record(&mut self, text: &str, delimiter: u8, width: usize) -> SplitResult {
        self.spans.clear();
        self.unescaped.clear();
        let bytes = text.as_bytes();
        let (mut offset, mut line_count) = (0, 1);
        loop {
            let start = offset;
            offset = skip_spaces(bytes, offset);
            if bytes.get(offset) == Some(&b'"') {
                let Some(end) = self.push_quoted(text, offset + 1) else { return SplitResult::Unclosed };
                line_count += count_line_breaks(&text[offset..end]);
                if line_count > 1 && self.spans.len() > width {
                    return SplitResult::Misquoted;
                }
                offset = skip_spaces(bytes, end + 1);
            } else {
                offset = find_cell_end(bytes, offset, delimiter);
                self.spans.push(start..offset);
            }
            match bytes.get(offset) {
                Some(&byte) if byte == delimiter => offset += 1,
                None | Some(b'\n' | b'\r') => {
                    return SplitResult::Record { length: offset + measure_line_break(&bytes[offset..]), line_count };
                }
                Some(_) => return SplitResult::Misquoted,
            }
        }
    }

    /// Adds the cell that starts at `start`, after a quote, and returns the offset of its closing quote.
    fn push_quoted(&mut self, text: &str, start: usize) -> Option<usize> {
        let bytes = text.as_bytes();
        let first_quote = start + memchr::memchr(b'"', &bytes[start..])?;
        let mut end = first_quote;
        while bytes.get(end + 1) == Some(&b'"') {
            end += 2 + memchr::memchr(b'"', &bytes[end + 2..])?;
        }
        if end > first_quote {
            self.unescaped.push((self.spans.len(), text[start..end].replace("\"\"", "\"")));
        }
        self.spans.push(start..end);
        Some(end)
    }

    /// A cell of the record `text` without the space around it or an escaping apostrophe; empty past the last cell.
    #[inline]
    pub fn get<'a>(&'a self, text: &'a str, index: usize) -> &'a str {
        let Some(span) = self.spans.get(index) else { return "" };
        let cell = if self.unescaped.is_empty() {
            &text[span.clone()]
        } else {
            self.find_unescaped(index).unwrap_or(&text[span.clone()])
        };
        match cell.as_bytes() {
            [] => cell,
            [b'\'', ..] => trim_cell(cell),
            bytes if bytes[0].is_ascii_graphic() && bytes[bytes.len() - 1].is_ascii_graphic() => cell,
            _ => trim_cell(cell),
        }
    }

    #[cold]
    fn find_unescaped(&self, index: usize) -> Option<&str> {
        let entry_index = self.unescaped.binary_search_by_key(&index, |&(position, _)| position).ok()?;
        Some(&self.unescaped[entry_index].1)
    }
}

#[inline]
fn skip_spaces(bytes: &[u8], mut offset: usize) -> usize {
    while bytes.get(offset) == Some(&b' ') {
        offset += 1;
    }
    offset
}

/// Whether `text` is written with an apostrophe in front, so that a spreadsheet does not run it as a formula.
/// Text that already starts that way gets another apostrophe, and the reader removes one.
pub fn needs_apostrophe(text: &str) -> bool {
    text.trim_start_matches('\'').starts_with(['=', '+', '-', '@', '\t', '\r'])
}

/// Fixed-width exports pad with NUL, and concatenated files have a byte-order mark in the middle.
#[inline(never)]
fn trim_cell(cell: &str) -> &str {
    let cell = cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{feff}'));
    cell.strip_prefix('\'').filter(|text| needs_apostrophe(text)).map_or(cell, str::trim_start)
}

/// The offset of the next delimiter or line break. Cells are too short for `memchr` to be faster, and a loop
/// over bytes mispredicts its end, so this looks at eight bytes in one word.
#[inline]
fn find_cell_end(bytes: &[u8], mut offset: usize, delimiter: u8) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    while let Some(&chunk) = bytes[offset..].first_chunk() {
        // The lowest bit set marks the first byte that equals `byte`.
        let match_byte = |byte: u8| {
            let difference = u64::from_le_bytes(chunk) ^ (ONES * u64::from(byte));
            difference.wrapping_sub(ONES) & !difference & (ONES << 7)
        };
        let match_mask = match_byte(delimiter) | match_byte(b'\n') | match_byte(b'\r');
        if match_mask != 0 {
            return offset + match_mask.trailing_zeros() as usize / 8;
        }
        offset += 8;
    }
    offset + bytes[offset..].iter().take_while(|byte| ![delimiter, b'\n', b'\r'].contains(byte)).count()
}
