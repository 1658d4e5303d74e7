//! The readers and writers, through their public interface.

mod files;
mod import_bloodhound;
mod import_mulval;
mod model;
mod model_errors;
mod model_golden;
mod mutation;
mod networks;
mod records;
mod records_fast_path;
mod records_workbook;
mod round_trip;
mod scans;
mod support;
mod truth;

use support::{OFFICE_MODEL, build_office_model, make_seeded_config, read_log};
