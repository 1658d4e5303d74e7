//! The options that apply to every input of a log.

use crate::decoders::InputFormat;
use crate::decoders::mapping::Mapping;
use crate::text::times::{DateOrder, TimeZone};

/// How to read what a log does not state itself.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The zone of times that state none; UTC if unset. Messages call it `--timezone`.
    pub zone: Option<TimeZone>,
    /// How to read dates such as 01/02/2024. Messages call it `--date-order`.
    pub date_order: Option<DateOrder>,
    /// The year in which a log without years starts. Messages call it `--year`.
    pub year: Option<i16>,
    /// Tried on each input before the built-in formats. Messages call them `--mapping`.
    pub mappings: Vec<Mapping>,
    /// The only built-in format to try; all of them if unset. Messages call it `--input-format`.
    pub input_format: Option<InputFormat>,
}
