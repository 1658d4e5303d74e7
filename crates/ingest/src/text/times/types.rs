//! The option and the error that the timestamp parsers share.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// How to read a date such as 01/02/2024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DateOrder {
    /// 1 February.
    DayFirst,
    /// 2 January.
    MonthFirst,
}

impl FromStr for DateOrder {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "day-first" => Ok(Self::DayFirst),
            "month-first" => Ok(Self::MonthFirst),
            _ => Err("use `day-first` or `month-first`".to_owned()),
        }
    }
}

/// Why a text is not an instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeError {
    /// It is in no known format, or names a date that does not exist.
    InvalidFormat,
    /// A number that is not a plausible count of seconds, or of thousandths of them, since 1970.
    EpochOutOfRange,
    /// Day and month could be either way round.
    AmbiguousOrder,
    /// Day and month are the other way round than was asked for, or than in earlier dates.
    ConflictingOrder,
    /// The year has two digits, and no date order was given to locate it.
    TwoDigitYear,
}

impl TimeError {
    /// Completes a sentence that starts with the text.
    pub fn message(self) -> &'static str {
        match self {
            Self::InvalidFormat => "is not a date and time",
            Self::EpochOutOfRange => "is not a plausible number of seconds or milliseconds since 1970",
            Self::AmbiguousOrder => "is ambiguous: it could have the day or the month first",
            Self::ConflictingOrder => "has day and month in the other order than the rest of the log",
            Self::TwoDigitYear => "is ambiguous: its year has only two digits",
        }
    }

    /// The next step, for a file with a `time` column.
    pub fn help(self) -> &'static str {
        match self {
            Self::InvalidFormat | Self::ConflictingOrder => {
                "write times like `2025-03-01T08:00:00Z` or `2025-03-01 09:00:00+01:00`"
            }
            Self::EpochOutOfRange => {
                "call the column `step` if it counts steps; in a spreadsheet, format it as yyyy-mm-dd hh:mm:ss"
            }
            Self::AmbiguousOrder | Self::TwoDigitYear => {
                "pass `--date-order day-first` or `--date-order month-first`, or write dates like `2025-03-01`"
            }
        }
    }
}
