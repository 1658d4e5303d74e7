//! Learns a model's parameters from records or from event logs.

mod events;
mod options;
mod records;

use bagwatch_engine::model::Model;
use bagwatch_formats::networks;
pub use options::{Method, Options, PriorKind, RecordOptions};

use crate::model_files::save_model;
use crate::results::learning::LearningResult;
use crate::{Context, FileRole, Result};

/// Fits the parameters, starting from `model`, and saves the learned model if `output` is set.
pub fn run_job(model: &Model, options: &Options, context: &mut Context) -> Result<LearningResult> {
    options.validate()?;
    options.output.as_deref().map(networks::check_output_format).transpose()?;
    let fit = match &options.records {
        Some(source) => records::fit_records(model, source, options, context)?,
        None => events::fit_events(model, options, context)?,
    };
    let result = LearningResult { fit, output: options.output.clone(), max_rows: options.top };
    if let Some(output) = &options.output {
        // Replacing the input model is allowed, because it leaves a backup.
        if context.provenance.find_file_role(output) != Some(FileRole::Model) {
            context.provenance.check_not_input(output)?;
        }
        save_model(result.model(), output, context)?;
    }
    Ok(result)
}
