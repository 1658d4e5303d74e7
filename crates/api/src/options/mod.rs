//! Options that several jobs share, and the parsers of option values.

mod engine;
mod keyword;
mod logs;
pub(crate) mod validation;
mod values;

pub(crate) use engine::GIB;
pub use engine::{EngineChoice, EngineOptions};
pub use keyword::Keyword;
pub use logs::{LogFormatOptions, LogOptions};
pub use validation::check_probability;
pub use values::{parse_duration, parse_horizon, parse_network, parse_noise_rate, parse_option};
pub(crate) use values::{parse_observations, resolve_nodes};
