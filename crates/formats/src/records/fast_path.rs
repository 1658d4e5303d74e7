//! A fast path for simple lines, with no branch that depends on cell contents.
//!
//! A file has few distinct cell values, so the result of [`StateParser::parse_state`] is cached by the cell's bytes.
//! The reader stops at any other line and reports no errors: the general table reader handles both.
//!
//! Without it, `learn` on 20,000 complete records of the alarm network executes twice as many instructions.

use bagwatch_engine::records::MISSING_STATE;
use bagwatch_ingest::InputError;
use bagwatch_ingest::text::input::{LineReader, measure_line_break};
use bagwatch_ingest::text::table::Row;

use super::blocks::BlockBuffer;
use super::columns::RecordLayout;
use super::values::StateParser;

/// Delimiters are searched in chunks of this size, which may extend past the end of a line.
const CHUNK_BYTES: usize = 64;
/// Cells shorter than this are cached.
const KEY_BYTES: usize = 16;
const SLOT_BITS: u32 = 13;

/// For each length, the mask that selects a cell from the [`KEY_BYTES`] bytes at its start.
static CELL_MASKS: [u128; KEY_BYTES] = {
    let mut masks = [0; KEY_BYTES];
    let mut length = 0;
    while length < KEY_BYTES {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};

#[derive(Clone, Copy)]
struct CacheSlot {
    bytes: u128,
    /// The parser index and the cell's length.
    context: u64,
    state: u16,
}

pub(super) struct FastRecordReader<'a> {
    layout: &'a RecordLayout<'a>,
    delimiter: u8,
    width: usize,
    /// The offset of each cell of the line, and then one past the line's end.
    cell_starts: Vec<usize>,
    /// A direct-mapped cache: a new key evicts the one in its slot.
    cache_slots: Box<[CacheSlot]>,
}

impl<'a> FastRecordReader<'a> {
    /// Takes the delimiter from `row`, which must be as wide as the header. `None` if it has only one cell.
    pub fn from_sample_row(row: &Row, layout: &'a RecordLayout) -> Option<Self> {
        let separator = row.text.get(row.span(0).end..row.span(1).start)?;
        let delimiter = separator.bytes().find(|byte| !b"\" ".contains(byte))?;
        let cache_slots = vec![CacheSlot { bytes: 0, context: u64::MAX, state: MISSING_STATE }; 1 << SLOT_BITS].into();
        let cell_starts = vec![0; row.width() + CHUNK_BYTES + 1];
        Some(Self { layout, delimiter, width: row.width(), cell_starts, cache_slots })
    }

    /// Reads lines until one needs the slow path, or ends within [`CHUNK_BYTES`] of the end of the file.
    pub fn read(&mut self, lines: &mut LineReader, blocks: &mut BlockBuffer) -> Result<(), InputError> {
        loop {
            let text = lines.unread_text();
            let end = memchr::memchr2(b'\n', b'\r', text.as_bytes());
            let Some(end) = end.filter(|end| end + CHUNK_BYTES <= text.len()) else {
                if lines.fill_window()? {
                    continue;
                }
                return Ok(());
            };
            let bytes = text.as_bytes();
            if !self.split_line(bytes, end) || self.parse_record(text, blocks.pending_record_mut()).is_none() {
                return Ok(());
            }
            blocks.commit_record(lines.line());
            lines.advance(end + measure_line_break(&bytes[end..]), 1);
        }
    }

    /// Splits the line at every delimiter, even in quotes. Returns false unless that gives the header's width.
    #[inline]
    fn split_line(&mut self, bytes: &[u8], end: usize) -> bool {
        let cell_starts = &mut self.cell_starts[..];
        let mut cell_count = 1;
        for (chunk, offset) in bytes.as_chunks().0.iter().zip((0..end).step_by(CHUNK_BYTES)) {
            let line_mask = u64::MAX >> CHUNK_BYTES.saturating_sub(end - offset);
            let mut delimiter_mask = compute_match_mask(self.delimiter, chunk) & line_mask;
            while delimiter_mask != 0 {
                cell_starts[cell_count] = offset + delimiter_mask.trailing_zeros() as usize + 1;
                cell_count += 1;
                delimiter_mask &= delimiter_mask - 1;
            }
            if cell_count > self.width {
                return false;
            }
        }
        cell_starts[cell_count] = end + 1;
        cell_count == self.width
    }

    #[inline]
    fn parse_record(&mut self, text: &str, record: &mut [u16]) -> Option<()> {
        let (cell_starts, slots) = (&self.cell_starts[..], &mut self.cache_slots[..1 << SLOT_BITS]);
        for &index in &self.layout.ignored_columns {
            let cell = &text.as_bytes()[cell_starts[index]..cell_starts[index + 1] - 1];
            let inner = if let [b'"', inner @ .., b'"'] = cell { inner } else { cell };
            if inner.contains(&b'"') {
                return None;
            }
        }
        let mut common_bits = MISSING_STATE;
        for column in &self.layout.columns {
            let (start, end) = (cell_starts[column.index], cell_starts[column.index + 1] - 1);
            let parse_state = || parse_cell_state(&text[start..end], &self.layout.state_parsers[column.parser_index]);
            let state = match CELL_MASKS.get(end - start) {
                Some(mask) => {
                    let bytes = u128::from_le_bytes(*text.as_bytes()[start..].first_chunk()?) & mask;
                    let context = (column.parser_index * KEY_BYTES + end - start) as u64;
                    let slot = &mut slots[compute_slot_index(bytes, context)];
                    if slot.bytes != bytes || slot.context != context {
                        *slot = CacheSlot { bytes, context, state: parse_state()? };
                    }
                    slot.state
                }
                None => parse_state()?,
            };
            record[column.node] = state;
            common_bits &= state;
        }
        // A line with only missing states may be blank, which the slow path decides.
        (common_bits != MISSING_STATE).then_some(())
    }
}

#[inline]
fn compute_slot_index(bytes: u128, context: u64) -> usize {
    let mixed = (bytes as u64 ^ ((bytes >> 64) as u64).rotate_left(29)).wrapping_add(context << 20);
    (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS)) as usize
}

/// Parses a raw cell that is surrounded by at most spaces and one pair of quotes.
#[cold]
fn parse_cell_state(raw_cell: &str, state_parser: &StateParser) -> Option<u16> {
    let cell = raw_cell.trim_matches(' ');
    let cell = cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell);
    let is_padding = |c: char| !c.is_ascii_graphic() && !c.is_alphanumeric();
    if cell.contains('"') || cell.starts_with('\'') || cell.starts_with(is_padding) || cell.ends_with(is_padding) {
        return None;
    }
    state_parser.parse_state(cell)
}

/// One bit for each of `bytes`, set where it equals `needle`.
#[inline]
fn compute_match_mask(needle: u8, bytes: &[u8; CHUNK_BYTES]) -> u64 {
    // The comparison is vectorised, and the multiplication packs eight flags into its top byte.
    let flags = bytes.map(|byte| u8::from(byte == needle));
    let gather = |flags: [u8; 8]| u64::from_le_bytes(flags).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |mask, &flags| mask << 8 | gather(flags))
}
