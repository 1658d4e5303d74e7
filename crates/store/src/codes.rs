//! The stored codes of enums. Event ids and the queries in `events.rs` depend on them, so they never change.

use bagwatch_engine::events::{Category, Severity, TimeBase};
use bagwatch_ingest::EventType;

use crate::error::{Result, StoreError};

pub(crate) trait Code: Copy {
    fn encode(self) -> u8;
    fn decode(code: i64) -> Result<Self>;
}

/// Generates both directions from one table. The match in `encode` makes a variant without a code a compile error.
macro_rules! define_codes {
    ($type:ty, $column:literal, { $($variant:ident = $code:literal),+ }) => {
        impl Code for $type {
            fn encode(self) -> u8 {
                match self { $(Self::$variant => $code),+ }
            }

            fn decode(code: i64) -> Result<Self> {
                match code { $($code => Ok(Self::$variant),)+ _ => Err(StoreError::Unsupported($column, code)) }
            }
        }
    };
}

define_codes!(EventType, "events.verb", { Alert = 0, Clear = 1, Reimage = 2, Confirmed = 3, Dismiss = 4, Outage = 5 });
define_codes!(Severity, "events.severity", { Info = 0, Low = 1, Medium = 2, High = 3, Critical = 4 });
define_codes!(Category, "events.category", { Reconnaissance = 0, Exploit = 1, Compromise = 2 });
define_codes!(TimeBase, "facts.clock", { Steps = 0, Time = 1 });
