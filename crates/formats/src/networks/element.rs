//! An element tree with source spans, for XMLBIF and XDSL, whose readers need random access.

use std::borrow::Cow;

use bagwatch_ingest::InputError;
use quick_xml::events::attributes::Attributes;

use super::error::{Name, ParseError, Span};
use super::scanner::{Dialect, Scanner};
use crate::xml::{ClosedElement, Document};

const MAX_ELEMENTS: usize = 1 << 22;

pub(super) struct Element<'a> {
    pub tag: &'a str,
    /// The `<` and the name of the start tag.
    pub span: Span,
    /// The bytes between the start tag and the end tag.
    pub content_span: Span,
    /// The offset after the end tag.
    pub end: usize,
    pub children: Vec<Element<'a>>,
    attributes: Vec<(&'a str, Cow<'a, str>)>,
    /// Borrowed only if it equals the source text at the start of `content_span`.
    text: Cow<'a, str>,
}

/// Returns the root element of `text`, the contents of the file `name`.
pub(super) fn parse_tree<'a>(text: &'a str, name: &str) -> Result<Element<'a>, InputError> {
    let document = Document::in_memory(name, text);
    // For each depth, the closed elements whose parent is still open.
    let (mut levels, mut element_count) = (Vec::<Vec<Element>>::new(), 0);
    document.for_each_element(text.as_bytes(), |element| {
        element_count += 1;
        if element_count > MAX_ELEMENTS {
            return Err(document.limit_error(element.start_tag(), &format!("{MAX_ELEMENTS} elements")));
        }
        let depth = element.depth();
        levels.resize_with(levels.len().max(depth + 2), Vec::new);
        let children = std::mem::take(&mut levels[depth + 1]);
        levels[depth].push(Element::new(text, element, children)?);
        Ok(())
    })?;
    let mut roots = levels.into_iter().next().into_iter().flatten();
    match (roots.next(), roots.next()) {
        (Some(root), None) => Ok(root),
        (_, Some(second)) => Err(document.malformed_error(second.span.into(), "it has a second root element")),
        (None, _) => Err(document.malformed_error((0..1).into(), "it has no element")),
    }
}

impl<'a> Element<'a> {
    fn new(source: &'a str, element: ClosedElement, children: Vec<Self>) -> Result<Self, InputError> {
        let start_tag = element.start_tag();
        let span = start_tag.start..start_tag.start + 1 + element.tag().len();
        let content_span = start_tag.end..element.end_tag.start;
        let attributes = Attributes::new(&source[span.end..][..element.raw_attributes().len()], 0);
        let attributes = attributes.map(|attribute| element.decode_attribute(attribute)).collect::<Result<_, _>>()?;
        let own_text = element.untrimmed_text().trim_ascii_end();
        let text = match source[content_span.clone()].get(..own_text.len()) {
            Some(prefix) if prefix == own_text && !prefix.is_empty() => Cow::Borrowed(prefix),
            _ => Cow::Owned(own_text.to_owned()),
        };
        let tag = &source[span.start + 1..span.end];
        Ok(Self { tag, span, content_span, end: element.end_tag.end, children, attributes, text })
    }

    /// Tags and attribute names match in any case, since XMLBIF is written both ways.
    pub fn has_tag(&self, tag: &str) -> bool {
        self.tag.eq_ignore_ascii_case(tag)
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| &**value)
    }

    pub fn find_children(&self, tag: &str) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| child.has_tag(tag))
    }

    pub fn find_child(&self, tag: &str) -> Result<Option<&Self>, ParseError> {
        let mut matches = self.find_children(tag);
        match (matches.next(), matches.next()) {
            (first, None) => Ok(first),
            (_, Some(second)) => {
                let message = format!("<{}> has more than one <{tag}>", self.tag);
                Err(ParseError::new(&second.span, message, "keep only one"))
            }
        }
    }

    pub fn require_child(&self, tag: &str) -> Result<&Self, ParseError> {
        let help = "add it, or save the file again from the program that made it";
        self.find_child(tag)?.ok_or_else(|| ParseError::new(&self.span, format!("<{}> has no <{tag}>", self.tag), help))
    }

    /// Converts a span of `self.text` to a span of the file, or to the start tag if the text was unescaped.
    fn to_file_span(&self, text_span: Span) -> Span {
        match self.text {
            Cow::Borrowed(_) => self.content_span.start + text_span.start..self.content_span.start + text_span.end,
            Cow::Owned(_) => self.span.clone(),
        }
    }

    fn slice_to_name<'s>(&'s self, slice: &'s str) -> Name<'s> {
        let start = slice.as_ptr().addr() - self.text.as_ptr().addr();
        Name { text: slice.into(), span: self.to_file_span(start..start + slice.len()) }
    }

    /// The trimmed text.
    pub fn to_name(&self) -> Name<'_> {
        self.slice_to_name(self.text.trim())
    }

    pub fn split_words(&self) -> impl Iterator<Item = Name<'_>> {
        self.text.split_ascii_whitespace().map(|word| self.slice_to_name(word))
    }

    /// The span of the word at `index`.
    pub fn find_word_span(&self, index: usize) -> Span {
        self.split_words().nth(index).map_or(self.span.clone(), |word| word.span)
    }

    pub fn parse_numbers(&self) -> Result<Vec<f64>, ParseError> {
        let (mut scanner, mut numbers) = (Scanner::new(&self.text, Dialect::Bare), Vec::new());
        let result = scanner.parse_numbers(&mut numbers).and_then(|()| match scanner.peek() {
            None => Ok(numbers),
            Some(_) => Err(scanner.build_unexpected_token_error("a number")),
        });
        result.map_err(|error| error.map_span(|span| self.to_file_span(span)))
    }
}
