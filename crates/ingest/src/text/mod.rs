//! Text input shared by every reader: decompression and decoding, CSV, timestamps, name lookup and located errors.

pub mod data_frame;
pub mod error;
pub mod input;
mod line_breaks;
pub mod names;
pub mod table;
pub mod times;
