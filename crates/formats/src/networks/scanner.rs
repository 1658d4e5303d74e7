//! The lexer for BIF, Hugin NET and number lists in XML.

use bagwatch_ingest::text::error::quote_text;
use bagwatch_ingest::text::input::split_first_line;

use super::decimal::parse_short_decimal;
use super::error::{Name, ParseError, Span};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    /// Comments as in C.
    Bif,
    /// Comments start with `%`, `=` is a delimiter, and strings have backslash escapes.
    Net,
    /// Numbers inside an XML element.
    Bare,
}

/// Treated as whitespace, since text copied from a web page contains it.
const NO_BREAK_SPACE: &[u8] = "\u{a0}".as_bytes();

const WHITESPACE: u8 = 1;
const DELIMITER: u8 = 2;
const NET_DELIMITER: u8 = 4;
const BYTE_CLASSES: [u8; 256] = {
    let mut classes = [0; 256];
    let mut byte = 0;
    while byte < classes.len() {
        classes[byte] = match byte as u8 {
            ..=b' ' => WHITESPACE,
            b',' | b';' | b'(' | b')' | b'{' | b'}' | b'[' | b']' | b'|' | b'"' => DELIMITER,
            b'=' | b'%' => NET_DELIMITER,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

#[derive(Clone)]
pub(super) struct Scanner<'a> {
    text: &'a str,
    /// The start of the next token: whitespace and comments are skipped eagerly.
    offset: usize,
    dialect: Dialect,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, dialect: Dialect) -> Self {
        let mut scanner = Self { text, offset: 0, dialect };
        scanner.advance(0);
        scanner
    }

    pub fn remaining(&self) -> &'a str {
        &self.text[self.offset..]
    }

    #[inline]
    pub fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.offset).copied()
    }

    /// The span of the next byte.
    pub fn current_span(&self) -> Span {
        self.offset..self.offset + 1
    }

    /// Consumes `length` bytes and any following whitespace and comments.
    #[inline]
    pub fn advance(&mut self, length: usize) {
        self.offset += length;
        while let Some(byte) = self.peek() {
            match byte {
                ..=b' ' => self.offset += 1,
                0x80.. if self.remaining().as_bytes().starts_with(NO_BREAK_SPACE) => {
                    self.offset += NO_BREAK_SPACE.len()
                }
                b'/' | b'%' if self.skip_comment() => {}
                _ => break,
            }
        }
    }

    fn skip_comment(&mut self) -> bool {
        let rest = self.remaining();
        let length = match (self.dialect, rest.as_bytes()) {
            (Dialect::Bif, [b'/', b'/', ..]) | (Dialect::Net, [b'%', ..]) => split_first_line(rest).1,
            (Dialect::Bif, [b'/', b'*', ..]) => rest[2..].find("*/").map_or(rest.len(), |end| end + 4),
            _ => 0,
        };
        self.offset += length;
        length > 0
    }

    /// Consumes `delimiter` if it is the next byte.
    #[inline]
    pub fn consume_byte(&mut self, delimiter: u8) -> bool {
        let found = self.peek() == Some(delimiter);
        if found {
            self.advance(1);
        }
        found
    }

    #[inline]
    pub fn expect_byte(&mut self, delimiter: u8) -> Result<(), ParseError> {
        if self.consume_byte(delimiter) {
            Ok(())
        } else {
            Err(self.build_unexpected_token_error(&format!("`{}`", delimiter as char)))
        }
    }

    /// Consumes `keyword` if it is the next word, ignoring case.
    pub fn consume_keyword(&mut self, keyword: &str) -> bool {
        let found = self.peek_word().eq_ignore_ascii_case(keyword);
        if found {
            self.advance(keyword.len());
        }
        found
    }

    /// The next word, which is empty at a delimiter or at the end.
    #[inline]
    pub fn peek_word(&self) -> &'a str {
        let terminator_mask = WHITESPACE | DELIMITER | if self.dialect == Dialect::Net { NET_DELIMITER } else { 0 };
        let rest = self.remaining();
        let bytes = rest.as_bytes();
        let is_end = |&offset: &usize| match bytes[offset] {
            b'/' => self.dialect == Dialect::Bif && matches!(bytes.get(offset + 1), Some(b'/' | b'*')),
            0x80.. => bytes[offset..].starts_with(NO_BREAK_SPACE),
            byte => BYTE_CLASSES[byte as usize] & terminator_mask != 0,
        };
        &rest[..(0..bytes.len()).find(is_end).unwrap_or(bytes.len())]
    }

    /// The span of the next word, or else of the next byte.
    pub fn token_span(&self) -> Span {
        self.offset..self.offset + self.peek_word().len().max(1)
    }

    /// Consumes `length` bytes as a name.
    #[inline]
    pub fn consume_name(&mut self, length: usize) -> Name<'a> {
        let span = self.offset..self.offset + length;
        self.advance(length);
        Name { text: self.text[span.clone()].into(), span }
    }

    /// Parses a word or a quoted string. `expected` describes it in the error.
    #[inline]
    pub fn parse_name(&mut self, expected: &str) -> Result<Name<'a>, ParseError> {
        match self.peek_word().len() {
            0 if self.peek() == Some(b'"') => self.parse_string(),
            0 => Err(self.build_unexpected_token_error(expected)),
            length => Ok(self.consume_name(length)),
        }
    }

    /// Parses names, optionally separated by commas, up to and including the delimiter `end`.
    pub fn parse_names_until(&mut self, end: u8, expected: &str) -> Result<Vec<Name<'a>>, ParseError> {
        let mut names = Vec::new();
        while !self.consume_byte(end) {
            names.push(self.parse_name(expected)?);
            self.consume_byte(b',');
        }
        Ok(names)
    }

    fn parse_string(&mut self) -> Result<Name<'a>, ParseError> {
        let content = &self.remaining()[1..];
        let mut is_escaped = false;
        let length = content.bytes().position(|byte| {
            let is_closing_quote = byte == b'"' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped && self.dialect == Dialect::Net;
            is_closing_quote
        });
        let length =
            length.ok_or_else(|| ParseError::new(&self.current_span(), "this quote is never closed", "add a `\"`"))?;
        let (content, span) = (&content[..length], self.consume_name(length + 2).span);
        let has_escapes = self.dialect == Dialect::Net && content.contains('\\');
        Ok(Name { text: if has_escapes { unescape(content).into() } else { content.into() }, span })
    }

    /// Appends to `numbers` up to the next delimiter other than a comma.
    #[inline]
    pub fn parse_numbers(&mut self, numbers: &mut Vec<f64>) -> Result<(), ParseError> {
        let bytes = self.text.as_bytes();
        loop {
            let mut offset = self.offset;
            while let Some((number, length)) = parse_short_decimal(&bytes[offset..]) {
                offset += length
                    + match bytes[offset + length..] {
                        [b',', b' ', ..] => 2,
                        [b',' | ..=b' ', ..] => 1,
                        [b';' | b')', ..] => 0,
                        _ => break,
                    };
                numbers.push(number);
            }
            self.advance(offset - self.offset);
            match self.peek() {
                Some(b',') => self.advance(1),
                Some(byte) if BYTE_CLASSES[byte as usize] & DELIMITER == 0 => numbers.push(self.parse_number()?),
                _ => return Ok(()),
            }
        }
    }

    /// A finite number that is not negative.
    fn parse_number(&mut self) -> Result<f64, ParseError> {
        let word = self.peek_word();
        match word.parse::<f64>() {
            Ok(number) if number >= 0.0 && number.is_finite() => {
                self.advance(word.len());
                // `abs` turns -0 into 0.
                Ok(number.abs())
            }
            _ if word.is_empty() => Err(self.build_unexpected_token_error("a number")),
            _ => {
                let help = "write a number from 0 to 1, such as `0.2` or `1e-4`";
                Err(ParseError::new(&self.token_span(), format!("{} is not a probability", quote_text(word)), help))
            }
        }
    }

    /// Consumes everything up to and including the next `delimiter` outside strings and comments.
    pub fn skip_past(&mut self, delimiter: u8) -> Result<(), ParseError> {
        while !self.consume_byte(delimiter) {
            match self.peek() {
                None => return self.expect_byte(delimiter),
                Some(b'"') => drop(self.parse_string()?),
                Some(_) => self.advance(self.peek_word().len().max(1)),
            }
        }
        Ok(())
    }

    #[cold]
    pub fn build_unexpected_token_error(&self, expected: &str) -> ParseError {
        if self.peek().is_none() {
            let end = self.text.trim_end().len();
            let help = "the file is cut off, or a comment or bracket is never closed; copy or save it again";
            return ParseError::new(&(end..end), format!("the file ends before {expected}"), help);
        }
        let span = self.token_span();
        let message = format!("expected {expected}, found {}", quote_text(&self.text[span.clone()]));
        ParseError::new(&span, message, "look for a missing `;`, bracket or quote here or just before")
    }
}

fn unescape(text: &str) -> String {
    let mut characters = text.chars();
    let next = || match characters.next()? {
        '\\' => characters.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped }),
        character => Some(character),
    };
    std::iter::from_fn(next).collect()
}
