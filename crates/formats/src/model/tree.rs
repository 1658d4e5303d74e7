//! A value tree and its layout as YAML or JSON. Serde's writers cannot choose flow or block style by line width.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::{self, Write};

/// A list or mapping that would exceed this width is written in block style.
const MAX_LINE_WIDTH: usize = 120;

/// The syntax of a model file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// YAML that both 1.1 and 1.2 parsers read identically.
    Yaml,
    /// JSON with the same keys and line layout.
    Json,
}

pub(super) enum Value<'a> {
    Text(Cow<'a, str>),
    Number(f64),
    List(Vec<Value<'a>>),
    Entry(Entry<'a>),
}

/// A mapping in insertion order.
#[derive(Default)]
pub(super) struct Entry<'a>(Vec<(&'a str, Value<'a>)>);

impl<'a> Entry<'a> {
    pub fn with(mut self, key: &'a str, value: impl Into<Value<'a>>) -> Self {
        self.0.push((key, value.into()));
        self
    }

    pub fn with_optional(self, key: &'a str, value: Option<impl Into<Value<'a>>>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    pub fn into_non_empty(self) -> Option<Self> {
        (!self.0.is_empty()).then_some(self)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<f64> for Value<'_> {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl<'a> From<Entry<'a>> for Value<'a> {
    fn from(entry: Entry<'a>) -> Self {
        Self::Entry(entry)
    }
}

impl<'a, T: Into<Value<'a>>> FromIterator<T> for Value<'a> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

/// Writes the top-level mapping incrementally, so that a long list is never buffered whole.
pub(super) struct DocumentWriter<'a> {
    out: &'a mut dyn Write,
    format: Format,
    /// Output that has not been flushed to `out`.
    buffer: String,
    is_empty: bool,
}

impl<'a> DocumentWriter<'a> {
    pub fn new(out: &'a mut dyn Write, format: Format) -> Self {
        let buffer = if format == Format::Json { "{" } else { "" }.to_owned();
        Self { out, format, buffer, is_empty: true }
    }

    /// Adds each key of `entry` to the top level, with a mapping's keys on lines of their own.
    pub fn write_fields(&mut self, entry: Entry) {
        for (key, value) in &entry.0 {
            let indent = self.write_top_level_key(key);
            match value {
                Value::Entry(_) => self.write_block(value, indent),
                _ => self.write_value(value, indent, " "),
            }
        }
    }

    /// Adds a list with one item per line, unless it is empty.
    pub fn write_list<'v>(&mut self, key: &str, items: impl ExactSizeIterator<Item = Entry<'v>>) -> io::Result<()> {
        if items.len() == 0 {
            return Ok(());
        }
        let indent = self.write_top_level_key(key);
        self.write_json_punctuation(" [");
        for (index, item) in items.enumerate() {
            self.write_item(index, &item.into(), indent + 2);
            self.out.write_all(self.buffer.as_bytes())?;
            self.buffer.clear();
        }
        self.write_closing_bracket(indent, "]");
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.write_closing_bracket(0, "}");
        writeln!(self.out, "{}", self.buffer)
    }

    /// Returns the key's indentation.
    fn write_top_level_key(&mut self, key: &str) -> usize {
        let indent = if self.format == Format::Json { 2 } else { 0 };
        if !self.is_empty || self.format == Format::Json {
            self.start_line(usize::from(!self.is_empty), indent);
        }
        self.is_empty = false;
        self.write_key(key);
        indent
    }

    fn write_json_punctuation(&mut self, punctuation: &str) {
        if self.format == Format::Json {
            self.buffer += punctuation;
        }
    }

    /// Starts the line of a collection's item number `index`.
    fn start_line(&mut self, index: usize, indent: usize) {
        self.write_json_punctuation(if index > 0 { "," } else { "" });
        self.buffer.push('\n');
        self.buffer.extend(std::iter::repeat_n(' ', indent));
    }

    fn write_closing_bracket(&mut self, indent: usize, bracket: &str) {
        if self.format == Format::Json {
            self.start_line(0, indent);
            self.buffer += bracket;
        }
    }

    fn write_key(&mut self, key: &str) {
        self.write_string(key);
        self.buffer.push(':');
    }

    fn write_item(&mut self, index: usize, item: &Value, indent: usize) {
        self.start_line(index, indent);
        match self.format {
            Format::Yaml => {
                self.buffer.push('-');
                self.write_value(item, indent, " ");
            }
            Format::Json => self.write_value(item, indent, ""),
        }
    }

    /// Writes `separator` and `value` in flow style if that fits on the current line, and otherwise in block style.
    fn write_value(&mut self, value: &Value, indent: usize, separator: &str) {
        let start = self.buffer.len();
        self.buffer += separator;
        self.write_flow(value);
        let column = self.buffer.len() - self.buffer.rfind('\n').map_or(0, |offset| offset + 1);
        let can_use_block_style = match value {
            // A row of a table stays on one line.
            Value::List(items) => items.first().is_some_and(|item| !matches!(item, Value::Number(_))),
            Value::Entry(entry) => !entry.0.is_empty(),
            _ => false,
        };
        if column > MAX_LINE_WIDTH && can_use_block_style {
            self.buffer.truncate(start);
            self.write_block(value, indent);
        }
    }

    fn write_block(&mut self, value: &Value, indent: usize) {
        self.write_json_punctuation(if self.buffer.ends_with(':') { " " } else { "" });
        match value {
            Value::List(items) => {
                self.write_json_punctuation("[");
                items.iter().enumerate().for_each(|(index, item)| self.write_item(index, item, indent + 2));
                self.write_closing_bracket(indent, "]");
            }
            Value::Entry(entry) => {
                self.write_json_punctuation("{");
                for (index, (key, value)) in entry.0.iter().enumerate() {
                    if index == 0 && self.buffer.ends_with('-') {
                        self.buffer.push(' ');
                    } else {
                        self.start_line(index, indent + 2);
                    }
                    self.write_key(key);
                    self.write_value(value, indent + 2, " ");
                }
                self.write_closing_bracket(indent, "}");
            }
            _ => self.write_flow(value),
        }
    }

    fn write_flow(&mut self, value: &Value) {
        match value {
            Value::Text(text) => self.write_string(text),
            Value::Number(number) => self.write_number(*number),
            Value::List(items) => {
                self.buffer.push('[');
                for (index, item) in items.iter().enumerate() {
                    self.buffer += if index > 0 { ", " } else { "" };
                    self.write_flow(item);
                }
                self.buffer.push(']');
            }
            Value::Entry(entry) => {
                self.buffer.push('{');
                for (index, (key, value)) in entry.0.iter().enumerate() {
                    self.buffer += if index > 0 { ", " } else { "" };
                    self.write_key(key);
                    self.buffer.push(' ');
                    self.write_flow(value);
                }
                self.buffer.push('}');
            }
        }
    }

    /// Writes the shortest representation that round-trips.
    fn write_number(&mut self, number: f64) {
        if number == 0.0 || (1e-6..1e15).contains(&number.abs()) {
            let _ = write!(self.buffer, "{number}");
        } else {
            // YAML 1.1 parses `1e-9` as a string: a float needs a decimal point and a signed exponent.
            let text = format!("{number:e}");
            let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
            let point = if digits.contains('.') { "" } else { ".0" };
            let sign = if exponent.starts_with('-') { "" } else { "+" };
            let _ = write!(self.buffer, "{digits}{point}e{sign}{exponent}");
        }
    }

    fn write_string(&mut self, text: &str) {
        if self.format == Format::Yaml && is_plain_scalar(text) {
            self.buffer += text;
            return;
        }
        // These escapes mean the same in both formats.
        self.buffer.push('"');
        for character in text.chars() {
            let is_non_printable = matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
            if is_non_printable || character.is_control() {
                let _ = write!(self.buffer, "\\u{:04x}", character as u32);
            } else {
                self.buffer += if matches!(character, '"' | '\\') { "\\" } else { "" };
                self.buffer.push(character);
            }
        }
        self.buffer.push('"');
    }
}

/// Whether every YAML parser reads the unquoted `text` as a string.
fn is_plain_scalar(text: &str) -> bool {
    const KEYWORDS: [&str; 9] = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"];
    let is_word =
        text.starts_with(char::is_alphabetic) && !KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(text));
    let is_address = text.starts_with(|c: char| c.is_ascii_digit()) && text.matches('.').count() == 3;
    let is_duration = text.strip_suffix(['s', 'm', 'h', 'd']).is_some_and(|count| count.parse::<u32>().is_ok());
    (is_word || is_address || is_duration) && text.chars().all(|c| c.is_alphanumeric() || "_-./@()".contains(c))
}
