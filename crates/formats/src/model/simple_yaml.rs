//! A fast path that transcodes a subset of YAML to JSON for `serde_json`.
//!
//! The subset is what programs write: block mappings and lists, comments, and unambiguous single-line values.
//! Any other input gives `None`, and goes to the YAML parser.
//!
//! Every command loads a model. Without this module, `detect` on 2,000 nodes and 100 steps executes 30% more
//! instructions.

/// Greater than the nesting depth of any valid model.
const MAX_DEPTH: usize = 8;
/// Plain scalars that YAML may resolve to a type other than string, compared case-insensitively.
const KEYWORDS: [&str; 6] = ["null", "true", "false", "inf", "infinity", "nan"];

/// Copies numbers and quoted strings verbatim, so the JSON parser validates them.
pub(super) fn to_json(text: &str) -> Option<String> {
    if has_unusual_characters(text) {
        return None;
    }
    let json = String::with_capacity(text.len() + text.len() / 4);
    let mut transcoder = YamlToJsonTranscoder { text, offset: 0, line_start: 0, json };
    transcoder.skip_to_content();
    transcoder.transcode_mapping(0)?;
    transcoder.column().is_none().then_some(transcoder.json)
}

/// YAML has special rules for tabs, control characters and line breaks other than LF and CRLF.
fn has_unusual_characters(text: &str) -> bool {
    let bytes = text.as_bytes();
    let is_control = |byte: u8| (byte < b' ' || byte == 0x7f) && byte != b'\n' && byte != b'\r';
    let is_non_printable =
        |c: char| matches!(c, '\u{80}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    // Without an early exit, the fold is vectorised.
    bytes.iter().fold(false, |found, &byte| found | is_control(byte))
        || memchr::memchr_iter(b'\r', bytes).any(|offset| bytes.get(offset + 1) != Some(&b'\n'))
        || !text.is_ascii() && text.contains(is_non_printable)
}

struct YamlToJsonTranscoder<'a> {
    text: &'a str,
    offset: usize,
    line_start: usize,
    json: String,
}

impl YamlToJsonTranscoder<'_> {
    fn remaining(&self) -> &[u8] {
        &self.text.as_bytes()[self.offset..]
    }

    /// `None` at the end of the text.
    fn column(&self) -> Option<usize> {
        (self.offset < self.text.len()).then_some(self.offset - self.line_start)
    }

    fn skip_spaces(&mut self) {
        while let [b' ', ..] = self.remaining() {
            self.offset += 1;
        }
    }

    /// Skips spaces, comments and line breaks. Returns true if it reaches another line or the end.
    fn skip_to_content(&mut self) -> bool {
        let line = self.line_start;
        loop {
            self.skip_spaces();
            match self.remaining() {
                [] => return true,
                [b'#', ..] if self.offset > self.line_start && self.text.as_bytes()[self.offset - 1] != b' ' => {
                    break;
                }
                rest @ [b'#' | b'\r' | b'\n', ..] => {
                    self.offset += memchr::memchr(b'\n', rest).map_or(rest.len(), |end| end + 1);
                    self.line_start = self.offset;
                }
                _ => break,
            }
        }
        self.line_start > line
    }

    /// Whether the next byte is the indicator `delimiter` (`-` or `:`), and not part of a scalar.
    fn is_at_indicator(&self, delimiter: u8) -> bool {
        matches!(self.remaining(), [first, b' ' | b'\r' | b'\n', ..] if *first == delimiter)
    }

    /// Copies `delimiter` to the output if it is the next byte.
    fn consume_byte(&mut self, delimiter: u8) -> bool {
        let found = self.remaining().first() == Some(&delimiter);
        if found {
            self.offset += 1;
            self.json.push(delimiter.into());
        }
        found
    }

    /// A block ends at a line with another indentation. If no enclosing block has it, [`to_json`] fails.
    fn transcode_mapping(&mut self, depth: usize) -> Option<()> {
        let column = self.column().filter(|_| depth < MAX_DEPTH)?;
        self.json.push('{');
        loop {
            self.transcode_key()?;
            if !self.skip_to_content() {
                self.transcode_line_value(depth + 1)?;
            } else if self.is_at_indicator(b'-') && self.column()? >= column {
                self.transcode_list(depth + 1)?;
            } else if self.column()? > column {
                self.transcode_mapping(depth + 1)?;
            } else {
                return None;
            }
            if self.column() != Some(column) {
                self.json.push('}');
                return Some(());
            }
            self.json.push(',');
        }
    }

    fn transcode_list(&mut self, depth: usize) -> Option<()> {
        let column = self.column();
        self.json.push('[');
        loop {
            self.offset += 1;
            self.skip_spaces();
            let (offset, length) = (self.offset, self.json.len());
            let opens_mapping = self.transcode_key().is_some();
            self.offset = offset;
            self.json.truncate(length);
            if opens_mapping { self.transcode_mapping(depth + 1) } else { self.transcode_line_value(depth + 1) }?;
            if self.column() != column || !self.is_at_indicator(b'-') {
                self.json.push(']');
                return Some(());
            }
            self.json.push(',');
        }
    }

    fn transcode_key(&mut self) -> Option<()> {
        self.transcode_scalar()?;
        (self.is_at_indicator(b':') && self.consume_byte(b':')).then_some(())
    }

    fn transcode_line_value(&mut self, depth: usize) -> Option<()> {
        self.transcode_value(depth)?;
        self.skip_to_content().then_some(())
    }

    /// Transcodes a scalar or a flow collection.
    fn transcode_value(&mut self, depth: usize) -> Option<()> {
        self.skip_spaces();
        let closing_bracket = match self.remaining() {
            [b'{', ..] if depth < MAX_DEPTH => b'}',
            [b'[', ..] if depth < MAX_DEPTH => b']',
            _ => return self.transcode_scalar(),
        };
        self.consume_byte(self.remaining()[0]);
        while !self.consume_byte(closing_bracket) {
            if closing_bracket == b'}' {
                self.skip_spaces();
                self.transcode_key()?;
            }
            self.transcode_value(depth + 1)?;
            self.skip_spaces();
            if !self.consume_byte(b',') && self.remaining().first() != Some(&closing_bracket) {
                return None;
            }
        }
        Some(())
    }

    fn transcode_scalar(&mut self) -> Option<()> {
        let rest = &self.text[self.offset..];
        let (scalar, needs_quotes) = if rest.starts_with('"') {
            (&rest[..measure_quoted_scalar(rest.as_bytes())?], false)
        } else {
            let length = rest.bytes().position(|byte| PLAIN_SCALAR_TERMINATORS[usize::from(byte)]);
            let scalar = rest[..length.unwrap_or(rest.len())].trim_ascii_end();
            (scalar, is_string(scalar)?)
        };
        self.offset += scalar.len();
        self.json.extend(needs_quotes.then_some('"'));
        self.json += scalar;
        self.json.extend(needs_quotes.then_some('"'));
        Some(())
    }
}

/// Where YAML would continue a scalar past one of these bytes, the transcoder fails on the remainder.
static PLAIN_SCALAR_TERMINATORS: [bool; 256] = {
    let (mut is_terminator, mut delimiters) = ([false; 256], b",:#[]{}\"\\\r\n".as_slice());
    while let [delimiter, rest @ ..] = delimiters {
        is_terminator[*delimiter as usize] = true;
        delimiters = rest;
    }
    is_terminator
};

/// The length in bytes, including both quotes.
fn measure_quoted_scalar(bytes: &[u8]) -> Option<usize> {
    let mut offset = 1;
    loop {
        offset += memchr::memchr2(b'"', b'\\', bytes.get(offset..)?)?;
        if bytes[offset] == b'"' {
            return Some(offset + 1);
        }
        offset += 2;
    }
}

/// Whether a plain scalar is a string (true) or a number (false). `None` if only a full YAML parser can tell.
fn is_string(scalar: &str) -> Option<bool> {
    if scalar.starts_with(char::is_alphabetic) {
        return (!KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(scalar))).then_some(true);
    }
    let is_address = || scalar.bytes().filter(|&byte| byte == b'.').count() > 1;
    let is_duration = scalar.ends_with(['s', 'm', 'h', 'd']) && !scalar.starts_with('0');
    scalar.starts_with(|c: char| c.is_ascii_digit()).then(|| is_duration || is_address())
}

#[cfg(test)]
mod tests {
    use super::to_json;

    #[test]
    fn transcodes_supported_subset() {
        let yaml = "# Imported\r\nstep: 5m\nnodes:\n- {id: web 1, addresses: [10.0.1.5, \"a\\\"#\"]}  # note\n\n\
                    - id: db\n  table:\n    - [0.5, 1.0e-9]\n  parents:\n  - web\ngroups:\n  all: []";
        let json = r##"{"step":"5m","nodes":[{"id":"web 1","addresses":["10.0.1.5","a\"#"]},{"id":"db","table":[[0.5,1.0e-9]],"parents":["web"]}],"groups":{"all":[]}}"##;
        assert_eq!(to_json(yaml).as_deref(), Some(json));
    }

    #[test]
    fn rejects_yaml_outside_subset() {
        for yaml in [
            "a: b\n  c",
            "a: b, c",
            "a: b#c",
            "a: b:c",
            "a:\nb: c",
            "a: Null",
            "a: &x b",
            "a: 'b'",
            "a: |\n  b",
            "a: [b,\n  c]",
            "a:\n    b: c\n  d: e",
            "a: b\n---\nc: d",
            "# a\rb: c\nd: e",
            "a: b: c",
            "",
        ] {
            assert_eq!(to_json(yaml), None, "{yaml:?}");
        }
    }
}
