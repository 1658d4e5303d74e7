//! The registry of decoders. A new format is one file in this directory and one line below.

pub(crate) mod mapping;
mod mapping_file;
mod signatures;

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use crate::decoder::Decoder;
use crate::text::error::quote_text;

/// Decoders with their names, in the order in which they are tried on a line.
pub(crate) struct Registry {
    names: &'static [&'static str],
    /// Lazy, since the built-in mappings are parsed from YAML.
    decoders: LazyLock<Vec<Box<dyn Decoder>>>,
}

/// Defines a [`Registry`] from entries `"name" => decoder,` and declares the module that an entry names before it.
macro_rules! register_decoders {
    ($(#[$doc:meta])* $registry:ident: $($(mod $module:ident;)? $name:literal => $decoder:expr,)*) => {
        $($(mod $module;)?)*
        $(#[$doc])*
        pub(crate) static $registry: Registry =
            Registry { names: &[$($name),*], decoders: LazyLock::new(|| vec![$(Box::new($decoder)),*]) };
    };
}

register_decoders! {
    /// Other tools' formats. The names are stored in follow cursors and given to `--input-format`.
    TOOL_DECODERS:
    mod wazuh; "wazuh" => wazuh::WazuhDecoder,
    mod suricata; "suricata-eve" => suricata::EveDecoder,
    mod zeek; "zeek" => zeek::TsvDecoder,
    "zeek-json" => zeek::JsonDecoder,
    mod fast_log; "fast-log" => fast_log::FastLogDecoder,
    "hayabusa" => load_mapping(include_str!("mappings/hayabusa.yaml")),
    "hayabusa-timesketch" => load_mapping(include_str!("mappings/hayabusa-timesketch.yaml")),
    "ecs" => load_mapping(include_str!("mappings/ecs.yaml")),
    "snort-json" => load_mapping(include_str!("mappings/snort.yaml")),
    mod wazuh_csv; "wazuh-csv" => wazuh_csv::WazuhCsvDecoder,
}

register_decoders! {
    /// bagwatch's own formats. They match almost any JSON or CSV, so they are tried after the tools'.
    NATIVE_DECODERS:
    mod json_lines; "jsonl" => json_lines::JsonLinesDecoder,
    mod csv; "csv" => csv::CsvDecoder,
}

fn load_mapping(yaml: &str) -> mapping::Mapping {
    mapping::Mapping::parse(yaml, "").expect("the built-in mappings are tested")
}

impl Registry {
    pub fn iter(&self) -> impl Iterator<Item = (InputFormat, &dyn Decoder)> {
        self.names.iter().zip(&*self.decoders).map(|(&name, decoder)| (InputFormat(name), &**decoder))
    }
}

/// A log format, selected by its name in the registry of decoders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InputFormat(&'static str);

impl InputFormat {
    /// The names that [`FromStr`] accepts.
    pub fn list_names() -> Vec<&'static str> {
        [NATIVE_DECODERS.names, TOOL_DECODERS.names].concat()
    }

    /// The format's entry in [`Self::list_names`].
    pub fn name(self) -> &'static str {
        self.0
    }
}

impl FromStr for InputFormat {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let names = Self::list_names();
        let format = names.iter().find(|name| name.eq_ignore_ascii_case(text)).map(|&name| Self(name));
        format.ok_or_else(|| format!("unknown input format {}; use one of {}", quote_text(text), names.join(", ")))
    }
}

impl fmt::Display for InputFormat {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.0)
    }
}
