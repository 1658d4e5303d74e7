//! The model file, in YAML or JSON.
//!
//! Text is deserialised to a `ModelFile`, and then validated into a [`Model`]. Neither stores source locations:
//! an error carries the path to its value, and a second pass over the text finds the line.

mod edges;
mod error;
mod file;
mod graded;
mod nodes;
mod scope;
mod sensors;
mod simple_yaml;
mod syntax;
mod tables;
mod tree;
mod values;
mod write;

use std::path::Path;

use bagwatch_engine::model::{DEFAULT_REIMAGE_FAILURE, Model};
use bagwatch_engine::time::{DAY, Micros};
use bagwatch_ingest::InputError;
use bagwatch_ingest::text::error::quote_text;
use bagwatch_ingest::text::{input, times};
use error::{ErrorPath, ValidationError};
use file::{ModelFile, VERSION, build_version_error};
use scope::Scope;
pub(crate) use tables::find_node_on_cycle;
pub use tables::normalise_row;
pub use tree::Format;
pub(crate) use write::to_bytes;
pub use write::write;

/// The size limit of a model or network file, after decompression.
pub(crate) const MAX_FILE_BYTES: usize = 512 << 20;

/// Reads a model from a file, which may be gzipped, or from standard input for `-`.
pub fn read(path: &Path) -> Result<Model, InputError> {
    let mut input = input::open(path)?;
    parse(&input.read_text(MAX_FILE_BYTES)?, input.name())
}

/// Parses a model from YAML or JSON. `name` is the file name in error messages.
pub fn parse(text: &str, name: &str) -> Result<Model, InputError> {
    let text = text.trim_start_matches('\u{feff}');
    // Fast path. On any error, the YAML parser runs to locate it.
    if let Some(json) = simple_yaml::to_json(text)
        && let Ok(file) = serde_json::from_str(&json)
        && let Ok(model) = validate(file)
    {
        return Ok(model);
    }
    validate(syntax::parse(text, name)?).map_err(|error| error.locate(text, name))
}

/// The JSON Schema of the model file.
pub fn generate_schema() -> String {
    format!("{:#}\n", schemars::schema_for!(ModelFile).as_value())
}

fn validate(file: ModelFile) -> Result<Model, ValidationError> {
    if let Some(version) = file.version.filter(|version| version.0 != VERSION) {
        return Err(build_version_error(version.0));
    }
    let step = file.step.map(|step| parse_step_length(&step)).transpose().with_path("step")?;
    let prior = values::validate_probability(file.prior, "prior")?.unwrap_or(0.0);
    let reimage_failure =
        values::validate_probability(file.reimage_failure, "reimage_failure")?.unwrap_or(DEFAULT_REIMAGE_FAILURE);

    let (mut nodes, table_entries) = nodes::read_nodes(file.nodes, step).with_path("nodes")?;
    let mut scope = Scope::new(&nodes).with_path("nodes")?;
    let groups = scope.read_groups(file.groups.unwrap_or_default()).with_path("groups")?;
    let tables = tables::read_tables(table_entries, &scope).with_path("nodes")?;
    let edges = edges::read_edges(file.edges.unwrap_or_default(), &scope, &groups, step).with_path("edges")?;
    let sensors = sensors::read_sensors(file.sensors.unwrap_or_default(), &scope).with_path("sensors")?;
    let graded = graded::read_graded(file.graded.unwrap_or_default(), &scope).with_path("graded")?;
    let ignore = sensors::read_ignore_rules(file.ignore.unwrap_or_default(), &scope).with_path("ignore")?;
    for (node, table) in tables {
        nodes[node as usize].table = Some(Box::new(table));
    }
    Ok(Model { step, prior, reimage_failure, nodes, groups, edges, sensors, graded, ignore })
}

fn parse_step_length(text: &str) -> Result<Micros, ValidationError> {
    times::parse_duration(text).filter(|&step| step <= 366 * DAY).ok_or_else(|| {
        let help = "write a positive number with its unit, such as `30s`, `5m`, `1h` or `1d`, of at most a year";
        ValidationError::new(format!("{} is not a step length", quote_text(text)), help)
    })
}
