//! Fits the graded sensor's level tables to labelled logs, and prints them as a model's `graded` section.
//!
//! `refit_graded TRUTH.csv DIRECTORY... [--skip NODE]...`: see docs/design/graded-sensor.md.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use bagwatch_engine::detection::graded::{GradedAlert, GradedSensor, GradedStep, Level, LevelCounts};
use bagwatch_engine::detection::{Likelihood, Timeline, TimelineOptions};
use bagwatch_engine::events::EventKind;
use bagwatch_engine::model::Model;
use bagwatch_engine::time::MINUTE;
use bagwatch_formats::model;
use bagwatch_ingest::ReadOptions;
use bagwatch_ingest::text::times::TimeReader;
use serde::Deserialize;

type BoxedResult<T> = Result<T, Box<dyn Error>>;

const USAGE: &str = "usage: refit_graded TRUTH.csv DIRECTORY... [--skip NODE]...";

#[derive(Deserialize)]
struct Label {
    /// The name of the scenario's directory.
    scenario: String,
    node: String,
    compromised_from: String,
}

fn main() -> ExitCode {
    refit_tables().inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn refit_tables() -> BoxedResult<()> {
    let mut arguments = std::env::args().skip(1);
    let truth_path = arguments.next().ok_or(USAGE)?;
    let labels: Vec<Label> = csv::Reader::from_path(&truth_path)
        .and_then(|reader| reader.into_deserialize().collect())
        .map_err(|error| format!("{truth_path}: {error}"))?;
    let (mut directories, mut skipped_nodes) = (Vec::new(), Vec::new());
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--skip" => skipped_nodes.push(arguments.next().ok_or(USAGE)?),
            _ => directories.push(PathBuf::from(argument)),
        }
    }

    let mut counts = LevelCounts::default();
    for directory in &directories {
        count_directory_levels(directory, &labels, &skipped_nodes, &mut counts)
            .map_err(|error| format!("{}: {error}", directory.display()))?;
    }
    eprintln!("{counts:?}");
    let tables = counts.fit_tables().ok_or("the logs need clean steps and a compromise that reaches level 5")?;
    println!("graded:\n  tables:");
    for (name, table) in [("clean", tables.clean), ("entry", tables.entry), ("ongoing", tables.ongoing)] {
        println!("    {name}: [{}]", table.map(|probability| format!("{probability:.6e}")).join(", "));
    }
    Ok(())
}

fn count_directory_levels(
    directory: &Path,
    labels: &[Label],
    skipped_nodes: &[String],
    counts: &mut LevelCounts,
) -> BoxedResult<()> {
    // Tables are stated for five minutes, whatever step the model uses.
    let model = Model { step: Some(5 * MINUTE), ..model::read(&directory.join("model.yaml"))? };
    let (log, _) = bagwatch_ingest::read(&[directory.join("alerts.csv.gz")], &model, &ReadOptions::default())?;
    let timeline = Timeline::new(&model, log, TimelineOptions::default())?;
    let run = match &timeline.runs[..] {
        [run] if run.grid.step_end_time(0).is_some() => run,
        _ => return Err("the log must be one run, with times".into()),
    };

    let mut compromised_from = vec![None; model.nodes.len()];
    for label in labels.iter().filter(|label| directory.ends_with(&label.scenario)) {
        let node = model.nodes.iter().position(|node| node.id == label.node);
        let node = node.ok_or_else(|| format!("the model has no node `{}`", label.node))?;
        let time = TimeReader::default()
            .read(&label.compromised_from)
            .map_err(|error| format!("`{}` {}", label.compromised_from, error.message()))?;
        compromised_from[node] = Some(run.grid.timestamp_to_step(time).saturating_sub(1) as usize);
    }
    for (node, levels) in compute_levels(&model, &timeline, &compromised_from)?.iter().enumerate() {
        if !skipped_nodes.contains(&model.nodes[node].id) {
            counts.add_node(levels, compromised_from[node]);
        }
    }
    Ok(())
}

/// Each node's level in each step. The labels replace the posterior, so the current tables have no effect.
fn compute_levels(
    model: &Model,
    timeline: &Timeline,
    compromised_from: &[Option<usize>],
) -> BoxedResult<Vec<Vec<Option<Level>>>> {
    let (run, node_count) = (&timeline.runs[0], model.nodes.len());
    let (is_monitored, is_reimaged) = (&model.graded.watches.to_mask(model), &vec![false; node_count]);
    let (mut sensor, mut steps) = (GradedSensor::new(model), timeline.create_cursor(run));
    let (mut levels, mut unused_likelihoods) = (vec![Vec::new(); node_count], vec![Likelihood::NEUTRAL; node_count]);
    for step_index in 0..run.step_count as usize {
        let mut alerts = Vec::new();
        for event in steps.advance().events {
            match &event.kind {
                EventKind::Alert(alert) => alerts.push(GradedAlert::new(alert, &timeline.log)),
                EventKind::Reimage { .. } | EventKind::Outage { .. } => {
                    return Err("the labels cannot describe a reimage or an outage; end the log before it".into());
                }
                _ => {}
            }
        }
        let compute_label_probability = |from: &Option<usize>| f64::from(from.is_some_and(|from| from < step_index));
        let probabilities = &compromised_from.iter().map(compute_label_probability).collect::<Vec<_>>();
        let step = GradedStep { alerts: &alerts, is_monitored, is_reimaged, probabilities };
        sensor.grade_step(&step, &mut unused_likelihoods);
        levels.iter_mut().zip(sensor.levels()).for_each(|(levels, &level)| levels.push(level));
    }
    Ok(levels)
}
