//! A loaded network or model file, and dispatch to the parser for its format.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use bagwatch_engine::model::Model;
use bagwatch_ingest::InputError;
use bagwatch_ingest::text::input::{self, Input};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::error::ParseError;
use super::format::Format;
use super::{bif, element, net, xdsl, xmlbif};
use crate::model::{self, MAX_FILE_BYTES};
use crate::xml;

pub(super) struct SourceFile {
    pub name: String,
    pub text: String,
    pub format: Format,
}

impl SourceFile {
    pub fn new(text: String, name: &str) -> Self {
        Self { name: name.to_owned(), format: Format::detect_from_input(Path::new(name), &text), text }
    }

    pub fn open(path: &Path) -> Result<Self, InputError> {
        let mut input = open_with_declared_encoding(path).unwrap_or_else(|| input::open(path))?;
        Ok(Self::new(input.read_text(MAX_FILE_BYTES)?, input.name()))
    }

    /// See [`xdsl::rewrite_probabilities`]. The file must be XML.
    pub fn rewrite_xdsl(&self, model: &Model, warnings: &mut Vec<String>) -> Result<Option<String>, InputError> {
        let root = element::parse_tree(&self.text, &self.name)?;
        xdsl::rewrite_probabilities(model, &root, &self.text, warnings)
            .map_err(|error| error.locate(&self.text, &self.name))
    }

    pub fn parse_model(&self) -> Result<Model, InputError> {
        let text = &self.text;
        let model = match self.format {
            Format::Model(_) => return model::parse(text, &self.name),
            Format::Dot => {
                return Err(InputError::new(&self.name, "a Graphviz drawing cannot be read as a model")
                    .with_help("use the file that it was drawn from"));
            }
            Format::Bif => bif::read(text),
            Format::Net => net::read(text),
            Format::XmlBif | Format::Xdsl => match element::parse_tree(text, &self.name)? {
                root if root.has_tag("smile") => xdsl::read(&root),
                root if root.has_tag("BIF") => xmlbif::read(&root),
                root => Err(ParseError::new(
                    &root.span,
                    "this XML is neither XMLBIF nor XDSL, which start with <BIF> and <smile>",
                    "save the network in one of these formats, or check that this is the file you meant",
                )),
            },
        };
        model.map_err(|error| error.locate(text, &self.name))
    }
}

/// Opens a file whose XML declaration names a non-Unicode encoding, as older versions of GeNIe write.
fn open_with_declared_encoding(path: &Path) -> Option<Result<Input<'static>, InputError>> {
    // Reading the prefix of a pipe would consume it.
    let mut file = BufReader::with_capacity(256, File::open(Some(path).filter(|path| path.is_file())?).ok()?);
    let (encoding, _) = xml::parse_declared_encoding(file.fill_buf().ok()?)?;
    let text = DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(file);
    (encoding.output_encoding() != encoding_rs::UTF_8).then(|| Input::new(text, &path.display().to_string()))
}
