//! Writes models and converts between their formats. A different file at the output path is kept as a backup.

use std::path::Path;

use bagwatch_engine::model::Model;
use bagwatch_formats::networks;
use bagwatch_formats::output::write_with_backup;

use crate::{Context, Result};

/// Writes `model` in the format of the extension of `output`. XDSL keeps the layout of the context's model file.
pub fn save_model(model: &Model, output: &Path, context: &mut Context) -> Result<()> {
    let warnings = write_with_backup(output, || networks::write(model, output, context.provenance.get_model_path()))?;
    context.add_warnings(warnings);
    Ok(())
}

/// Rewrites the model or network file `input` in the format of the extension of `output`.
pub fn convert_model(input: &Path, output: &Path, context: &mut Context) -> Result<()> {
    context.add_warnings(write_with_backup(output, || networks::convert(input, output))?);
    Ok(())
}
