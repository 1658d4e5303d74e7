//! The XML reader for scan reports and network files: `quick-xml` events, assembled into closed elements in memory
//! that does not grow with the file.
//!
//! Only the five predefined entities and character references are resolved, so there is no entity expansion and no
//! external resource is read.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use bagwatch_ingest::InputError;
use bagwatch_ingest::text::error::{quote_text, sanitize_text};
use bagwatch_ingest::text::input::{Input, make_read_error};
use encoding_rs_io::DecodeReaderBytesBuilder;
use quick_xml::escape::unescape;
use quick_xml::events::attributes::{AttrError, Attribute, Attributes};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

pub(crate) const DECLARATION: &str = r#"<?xml version="1.0" encoding="UTF-8"?>"#;
const MAX_DEPTH: usize = 100;
const MAX_FILE_BYTES: u64 = 16 << 30;
/// The limit on one tag, comment or text node of a report.
const MAX_TOKEN_BYTES: u64 = 64 << 20;
/// A report's element text is truncated to this length. Only descriptions and attachments are longer.
const MAX_TEXT_BYTES: usize = 1 << 16;

/// A streamed scan report, or a document in memory.
///
/// A report is read leniently and with bounded memory, and its errors give a line. A document in memory is read
/// strictly and in full, and its errors show an excerpt.
#[derive(Clone, Copy)]
pub(crate) struct Document<'a> {
    name: &'a str,
    /// `None` for a report.
    text: Option<&'a str>,
}

/// The byte range of a token, and the line on which it starts.
#[derive(Clone, Copy, Default)]
pub(crate) struct Location {
    pub start: usize,
    pub end: usize,
    line: usize,
}

impl From<Range<usize>> for Location {
    /// For a document in memory, whose errors derive the line from the range.
    fn from(Range { start, end }: Range<usize>) -> Self {
        Self { start, end, line: 0 }
    }
}

/// An open element. Its buffers are reused by the next element at the same depth.
#[derive(Default)]
struct Frame {
    tag: String,
    attributes: String,
    text: String,
    start_tag: Location,
}

impl Frame {
    fn reset(&mut self, tag: &BytesStart, location: Location) {
        tag.name().0.clone_into(&mut self.tag);
        tag.attributes_raw().clone_into(&mut self.attributes);
        self.text.clear();
        self.start_tag = location;
    }
}

/// An element whose end tag has just been read.
#[derive(Clone, Copy)]
pub(crate) struct ClosedElement<'a> {
    document: &'a Document<'a>,
    frame: &'a Frame,
    ancestors: &'a [Frame],
    /// Empty for a self-closing element.
    pub end_tag: Location,
}

impl<'a> ClosedElement<'a> {
    pub fn tag(&self) -> &'a str {
        &self.frame.tag
    }

    pub fn start_tag(&self) -> Location {
        self.frame.start_tag
    }

    /// 0 for the root.
    pub fn depth(&self) -> usize {
        self.ancestors.len()
    }

    /// The element's own text, trimmed, without that of its children.
    pub fn text(&self) -> &'a str {
        self.frame.text.trim()
    }

    pub fn untrimmed_text(&self) -> &'a str {
        &self.frame.text
    }

    /// The source text of the start tag after its name.
    pub fn raw_attributes(&self) -> &'a str {
        &self.frame.attributes
    }

    /// Whether its nearest ancestors have these tags, outermost first.
    pub fn has_ancestors(&self, tags: &[&str]) -> bool {
        let nearest = self.ancestors.iter().rev().map(|frame| frame.tag.as_str());
        nearest.take(tags.len()).eq(tags.iter().rev().copied())
    }

    /// The trimmed value, or an empty string if the attribute is absent.
    pub fn get_attribute(&self, name: &str) -> Result<String, InputError> {
        let mut attributes = Attributes::new(&self.frame.attributes, 0);
        match attributes.with_checks(false).find(|attribute| attribute.as_ref().map_or(true, |a| a.key.0 == name)) {
            Some(attribute) => Ok(self.decode_attribute(attribute)?.1.trim().to_owned()),
            None => Ok(String::new()),
        }
    }

    /// The name and the unescaped value of one of this element's attributes.
    pub fn decode_attribute<'s>(
        &self,
        attribute: Result<Attribute<'s>, AttrError>,
    ) -> Result<(&'s str, Cow<'s, str>), InputError> {
        let attribute = attribute.map_err(|error| self.document.malformed_error(self.start_tag(), error))?;
        let value = attribute.normalized_value(XmlVersion::Explicit1_0);
        Ok((attribute.key.0, value.map_err(|error| self.document.convert_error(self.start_tag(), error))?))
    }

    pub fn create_error(&self, message: impl AsRef<str>) -> InputError {
        self.document.create_error(self.start_tag(), message)
    }
}

/// The tag of the first element, if `head` is the start of an XML document.
pub(crate) fn find_root_tag(head: &str) -> Option<String> {
    let mut reader = Reader::from_str(head);
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) | Event::Empty(tag) => return Some(tag.name().0.to_owned()),
            Event::Text(text) if !text.trim().is_empty() => return None,
            Event::Eof => return None,
            _ => {}
        }
    }
}

/// Streams a scan report. See [`Document::for_each_element`].
pub(crate) fn read_report(
    input: Input,
    visit: impl FnMut(ClosedElement) -> Result<(), InputError>,
) -> Result<(), InputError> {
    let name = &input.name().to_owned();
    // Service banners contain invalid UTF-8, which is replaced so that the rest of the report can be read.
    let bytes = DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).build(input.into_reader());
    Document { name, text: None }.for_each_element(bytes, visit)
}

impl<'a> Document<'a> {
    pub fn in_memory(name: &'a str, text: &'a str) -> Self {
        Self { name, text: Some(text) }
    }

    /// Calls `visit` with each element of `bytes` as it closes, so children precede their parent.
    pub fn for_each_element(
        &self,
        bytes: impl Read,
        mut visit: impl FnMut(ClosedElement) -> Result<(), InputError>,
    ) -> Result<(), InputError> {
        let is_report = self.text.is_none();
        let max_text_bytes = if is_report { MAX_TEXT_BYTES } else { usize::MAX };
        let max_token_bytes = if is_report { MAX_TOKEN_BYTES } else { MAX_FILE_BYTES };
        let inner = BufReader::with_capacity(1 << 16, bytes);
        let mut reader = Reader::from_reader(CountingReader { inner, line: 1, offset: 0, max_offset: 0 });
        reader.config_mut().expand_empty_elements = true;
        reader.config_mut().allow_dangling_amp = is_report;
        let (mut frames, mut depth, mut buffer) = (Vec::<Frame>::new(), 0, Vec::new());
        loop {
            buffer.clear();
            let counter = reader.get_mut();
            counter.max_offset = MAX_FILE_BYTES.min(counter.offset + max_token_bytes);
            let (line, start) = (counter.line, reader.buffer_position() as usize);
            let event = reader.read_event_into(&mut buffer);
            let location = Location { start, end: reader.buffer_position() as usize, line };
            let mut append_text = |text: &str| {
                if let Some(frame) = frames[..depth].last_mut() {
                    frame.text += &text[..text.floor_char_boundary(max_text_bytes.saturating_sub(frame.text.len()))];
                }
            };
            match event.map_err(|error| self.convert_error(location, error))? {
                Event::Start(_) if depth == MAX_DEPTH => {
                    return Err(self.limit_error(location, &format!("{MAX_DEPTH} levels")));
                }
                Event::Start(tag) => {
                    frames.resize_with(frames.len().max(depth + 1), Frame::default);
                    frames[depth].reset(&tag, location);
                    depth += 1;
                }
                // `quick-xml` rejects an end tag without a start tag, so `depth` is positive.
                Event::End(_) => {
                    depth -= 1;
                    let (frame, ancestors) = (&frames[depth], &frames[..depth]);
                    visit(ClosedElement { document: self, frame, ancestors, end_tag: location })?;
                }
                Event::Text(text) => append_text(&text),
                Event::CData(text) => append_text(&text),
                Event::GeneralRef(name) => {
                    let entity = format!("&{};", &*name);
                    append_text(&unescape(&entity).map_err(|_| {
                        let help = "write the text itself; only XML's own entities, such as `&amp;`, are read";
                        self.create_error(location, format!("unknown entity {}", quote_text(&entity))).with_help(help)
                    })?);
                }
                // An interrupted Nmap scan leaves complete hosts in an unclosed root.
                Event::Eof if depth == 0 || is_report && depth == 1 && frames[0].tag == "nmaprun" => return Ok(()),
                Event::Eof if is_report => {
                    let message = format!("the report is cut off inside {}", quote_text(&frames[depth - 1].tag));
                    let help = "let the scan finish, or copy the file again";
                    return Err(self.create_error(location, message).with_help(help));
                }
                Event::Eof => {
                    let Frame { start_tag, tag, .. } = &frames[depth - 1];
                    let name_span = start_tag.start..start_tag.start + 1 + tag.len();
                    return Err(self.malformed_error(name_span.into(), "it ends before this element is closed"));
                }
                _ => {}
            }
        }
    }

    fn create_error(&self, location: Location, message: impl AsRef<str>) -> InputError {
        let error = InputError::new(self.name, message);
        match self.text {
            None => error.with_line(location.line).with_help("correct it, or export the report again from the scanner"),
            Some(text) => error
                .with_excerpt(text, 1, location.start..location.end)
                .with_help("correct it here or just before, or save the file again from the program that made it"),
        }
    }

    pub fn malformed_error(&self, location: Location, cause: impl Display) -> InputError {
        self.create_error(location, format!("the file is not well-formed XML: {cause}"))
    }

    pub fn limit_error(&self, location: Location, limit: &str) -> InputError {
        let alternative = if self.text.is_none() { ", or export the report in parts" } else { "" };
        let error = self.create_error(location, format!("the XML passes the limit of {limit}"));
        error.with_help(format!("check that this is the file you meant{alternative}"))
    }

    fn convert_error(&self, location: Location, error: quick_xml::Error) -> InputError {
        match error {
            quick_xml::Error::Io(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                let limit = format!("{} GiB, or {} MiB in one piece", MAX_FILE_BYTES >> 30, MAX_TOKEN_BYTES >> 20);
                self.limit_error(location, &limit)
            }
            quick_xml::Error::Io(error) => make_read_error(self.name, &error).with_line(location.line),
            quick_xml::Error::IllFormed(cause) => self.malformed_error(location, cause),
            quick_xml::Error::Syntax(cause) => self.malformed_error(location, cause),
            quick_xml::Error::Escape(cause) => self.malformed_error(location, cause),
            other => self.malformed_error(location, other),
        }
    }
}

/// Counts the lines that the parser has consumed, and fails once `offset` exceeds `max_offset`.
struct CountingReader<R> {
    inner: BufReader<R>,
    line: usize,
    offset: u64,
    max_offset: u64,
}

impl<R: Read> Read for CountingReader<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let byte_count = self.fill_buf()?.read(out)?;
        self.consume(byte_count);
        Ok(byte_count)
    }
}

impl<R: Read> BufRead for CountingReader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.offset > self.max_offset {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.inner.fill_buf()
    }

    fn consume(&mut self, byte_count: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.inner.buffer()[..byte_count]).count();
        self.offset += byte_count as u64;
        self.inner.consume(byte_count);
    }
}

/// Escapes `text` for an element or an attribute, and replaces characters that XML forbids.
pub(crate) fn escape_text(text: &str) -> String {
    quick_xml::escape::escape(sanitize_text(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).into_owned()
}

/// The encoding that the declaration at the start of `bytes` names, and the declaration's length.
pub(crate) fn parse_declared_encoding(bytes: &[u8]) -> Option<(&'static encoding_rs::Encoding, usize)> {
    let length = memchr::memchr(b'>', bytes.strip_prefix(b"<?xml")?)? + "<?xml>".len();
    let Ok(Event::Decl(declaration)) = Reader::from_reader(&bytes[..length]).read_event() else {
        return None;
    };
    Some((encoding_rs::Encoding::for_label(declaration.encoding()?.ok()?.as_bytes())?, length))
}
