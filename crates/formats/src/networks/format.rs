//! Format detection by extension and content.

use std::path::Path;

use super::scanner::{Dialect, Scanner};
use crate::model;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Bif,
    XmlBif,
    Xdsl,
    Net,
    Model(model::Format),
    Dot,
}

pub(super) const EXTENSIONS: [(&str, Format); 12] = [
    ("yaml", Format::Model(model::Format::Yaml)),
    ("yml", Format::Model(model::Format::Yaml)),
    ("json", Format::Model(model::Format::Json)),
    ("bif", Format::Bif),
    ("xml", Format::XmlBif),
    ("bifxml", Format::XmlBif),
    ("xmlbif", Format::XmlBif),
    ("xdsl", Format::Xdsl),
    ("net", Format::Net),
    ("hugin", Format::Net),
    ("dot", Format::Dot),
    ("gv", Format::Dot),
];

pub(super) fn is_gzipped(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

impl Format {
    /// Ignores a final `.gz`.
    pub fn from_extension(path: &Path) -> Option<Self> {
        let path = if is_gzipped(path) { Path::new(path.file_stem()?) } else { path };
        let extension = path.extension()?;
        EXTENSIONS.into_iter().find_map(|(name, format)| extension.eq_ignore_ascii_case(name).then_some(format))
    }

    /// [`Self::XmlBif`] and [`Self::Xdsl`] both mean XML here: the root element selects the reader.
    pub fn detect_from_input(path: &Path, text: &str) -> Self {
        let starts_with = |dialect, keywords: &[&str]| {
            let mut scanner = Scanner::new(text, dialect);
            keywords.iter().any(|keyword| scanner.consume_keyword(keyword)) && scanner.peek() != Some(b':')
        };
        match Self::from_extension(path) {
            Some(format @ Self::Model(_)) => format,
            // XMLBIF is often saved as .bif.
            _ if text.trim_start().starts_with('<') => Self::XmlBif,
            Some(format) => format,
            None if starts_with(Dialect::Bif, &["network", "variable", "probability"]) => Self::Bif,
            None if starts_with(Dialect::Net, &["net", "class", "node"]) => Self::Net,
            None => Self::Model(model::Format::Yaml),
        }
    }
}
