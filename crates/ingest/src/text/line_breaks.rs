//! Line breaks: LF, CRLF or CR.

/// The first line of `text`, and its length with the line break.
pub fn split_first_line(text: &str) -> (&str, usize) {
    let end = memchr::memchr2(b'\n', b'\r', text.as_bytes()).unwrap_or(text.len());
    (&text[..end], end + measure_line_break(&text.as_bytes()[end..]))
}

/// The length of the line break that `bytes` starts with, if any.
pub fn measure_line_break(bytes: &[u8]) -> usize {
    match bytes {
        [b'\r', b'\n', ..] => 2,
        [b'\r' | b'\n', ..] => 1,
        _ => 0,
    }
}

/// CRLF counts as one.
pub fn count_line_breaks(text: &str) -> usize {
    let bytes = text.as_bytes();
    memchr::memchr2_iter(b'\n', b'\r', bytes).filter(|&offset| measure_line_break(&bytes[offset..]) == 1).count()
}
