//! The log readers, through their public interface.

mod data_frame;
mod events;
mod events_errors;
mod files;
mod stream;
#[path = "../../../formats/tests/formats/support.rs"]
mod support;
mod table;
mod times;
mod tool_logs;

use support::{build_office_model, make_seeded_config, read_log};
