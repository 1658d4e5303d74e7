//! The truth file: a CSV of the nodes that were compromised at each step.

use std::path::Path;

use bagwatch_engine::detection::StepGrid;
use bagwatch_engine::events::{EventLog, TimeBase};
use bagwatch_engine::interner::Interner;
use bagwatch_engine::model::Model;
use bagwatch_engine::time::Micros;
use bagwatch_engine::truth::{CompromiseRecord, GroundTruth};
use bagwatch_ingest::text::error::quote_text;
use bagwatch_ingest::text::input::{self, LineReader};
use bagwatch_ingest::text::names::NodeNameResolver;
use bagwatch_ingest::text::table::{Header, find_encoding_help, is_missing, normalize_column_name};
use bagwatch_ingest::text::times::TimeReader;
use bagwatch_ingest::{InputError, ReadOptions, keywords};

use crate::records::parse_binary_state;

/// The maximum total of steps that `since` may add, so that one mistyped year cannot exhaust memory.
const MAX_SPANNED_STEPS: u64 = 10_000_000;

/// The index of each column.
struct TruthColumns {
    /// `step`, or else `time`.
    end: usize,
    is_timed: bool,
    node: usize,
    since: Option<usize>,
    run: Option<usize>,
    /// Lets a file list clean nodes too.
    compromised: Option<usize>,
    /// A second column that seems to end the row's span.
    other_end: Option<usize>,
}

impl TruthColumns {
    fn from_header_names(names: &[String]) -> Option<Self> {
        let keys: Vec<_> = names.iter().map(|name| normalize_column_name(name)).collect();
        let find_column = |names: &[&str]| names.iter().find_map(|name| keys.iter().position(|key| key == name));
        let step = find_column(&["step", "timestep"]);
        let until = find_column(&["until", "end", "endtime", "to"]);
        let end = step.or(find_column(&["time", "timestamp", "datetime", "date"])).or(until)?;
        Some(Self {
            end,
            is_timed: step.is_none(),
            node: find_column(&["node", "nodeid", "host", "hostname"])?,
            since: find_column(&["since", "start", "starttime", "from"]),
            run: find_column(&["run"]),
            compromised: find_column(&["compromised", "state"]),
            other_end: until.filter(|&until| until != end),
        })
    }
}

/// Reads the truth about `log`. No row is skipped, since that would bias a score: one from before the log
/// gets step 0.
pub fn read_truth(
    path: &Path,
    model: &Model,
    log: &EventLog,
    options: &ReadOptions,
) -> Result<GroundTruth, InputError> {
    read_input(input::open(path)?, model, log, options)
}

/// Like [`read_truth`], from a file, a buffer or a data frame.
pub fn read_input(
    input: input::Input,
    model: &Model,
    log: &EventLog,
    options: &ReadOptions,
) -> Result<GroundTruth, InputError> {
    let mut lines = LineReader::new(input);
    let file = lines.name().to_owned();
    let (header, columns) = find_header(&mut lines)?;
    let grids = columns.is_timed.then(|| build_run_grids(model, log));
    let mut time_reader = TimeReader::new(options.zone.clone(), options.date_order);

    let names = NodeNameResolver::new(&model.nodes);
    let mut runs = Interner::default();
    for run in &log.runs {
        runs.intern(run);
    }
    let mut spans = Vec::new();
    let (mut has_row_without_run, mut spanned_step_count) = (false, 0);
    header.for_each_row(&mut lines, |row| {
        let make_error = |column: usize, message: &str, help: &str| {
            let error = InputError::new(&file, message).with_excerpt(row.text, row.line, row.span(column));
            error.with_label("here").with_help(help)
        };
        let make_value_error = |column: usize, predicate: &str, help: &str| {
            make_error(column, &format!("{} {predicate}", quote_text(row.cell(column))), help)
        };
        if !row.has_balanced_quotes {
            return Err(make_error(0, "the quotes in this row do not pair up", "close the quote"));
        }
        if !row.is_blank_from(header.names.len()) {
            let help = "put quotes around text that holds the delimiter, or name the extra column";
            return Err(make_error(header.names.len(), "the row has more cells than the header", help));
        }
        if header.is_repeated_by(row) {
            return Ok(());
        }
        let (name, run) = (row.cell(columns.node), columns.run.map_or("", |column| row.cell(column)));
        has_row_without_run |= run.is_empty();
        let run = if run.is_empty() { 0 } else { runs.intern(run) };
        if has_row_without_run && runs.names.len() > 1 {
            let help = "give every row the name of its run, in a `run` column";
            return Err(make_error(columns.run.unwrap_or(0), "there are several runs, but a row names none", help));
        }
        let mut parse_step_cell = |column: usize| {
            let text = row.cell(column);
            let Some(grids) = &grids else {
                let step = keywords::parse_step(text);
                return step.ok_or_else(|| make_value_error(column, "is not a step", keywords::select_step_help(text)));
            };
            let time =
                time_reader.read(text).map_err(|error| make_value_error(column, error.message(), error.help()))?;
            let grid = grids.get(run as usize).copied().flatten().ok_or_else(|| {
                let help = "count in steps here too, or give the log times and the model a `step`";
                make_error(column, "this row has a time, but the log gives its run's steps none", help)
            })?;
            Ok(grid.timestamp_to_step(time) as i64)
        };
        let last_step = parse_step_cell(columns.end)?;
        let since_column = columns.since.filter(|&column| !is_missing(row.cell(column)));
        let first_step = since_column.map_or(Ok(last_step), parse_step_cell)?;
        let node = names.find_by_any_name(name).ok_or_else(|| {
            let suggestion = names.suggest_name(name).map(|similar| format!("did you mean {}?", quote_text(similar)));
            let help = find_encoding_help(name).or(suggestion.as_deref());
            let help = help.unwrap_or("add it to the model, or remove its rows");
            make_error(columns.node, &format!("the model has no node called {}", quote_text(name)), help)
        })?;
        if first_step > last_step {
            let help = "`since` is the start of the compromise and the row's own step or time is its end";
            return Err(make_error(columns.since.unwrap_or(0), "`since` is later than the row itself", help));
        }
        if let Some(column) = columns.compromised {
            let help = "write 1 or 0, or remove the column if every row is a compromise";
            match parse_binary_state(row.cell(column)) {
                None => return Err(make_value_error(column, "does not say whether the node is compromised", help)),
                Some(0) => return Ok(()),
                Some(_) => {}
            }
        }
        spanned_step_count += first_step.abs_diff(last_step);
        if spanned_step_count > MAX_SPANNED_STEPS {
            let message = format!("with this row, `since` covers over {MAX_SPANNED_STEPS} steps in all");
            return Err(make_error(columns.end, &message, "end each row where the log ends"));
        }
        spans.push((run, node, first_step..=last_step));
        Ok(())
    })?;
    let steps =
        spans.into_iter().flat_map(|(run, node, steps)| steps.map(move |step| CompromiseRecord { run, step, node }));
    let mut compromised: Vec<_> = steps.collect();
    // Each span is already in order, which the stable sort makes use of.
    compromised.sort();
    compromised.dedup();
    Ok(GroundTruth { runs: runs.names, compromised })
}

fn find_header(lines: &mut LineReader) -> Result<(Header, TruthColumns), InputError> {
    let header = Header::find(lines, |names| TruthColumns::from_header_names(names).is_some())?;
    let Some((columns, header)) =
        header.and_then(|header| Some((TruthColumns::from_header_names(&header.names)?, header)))
    else {
        return Err(InputError::new(lines.name(), "the truth file has no `step` and `node` columns")
            .with_excerpt(lines.unread_text(), 1, 0..lines.unread_text().len())
            .with_help(
                "start it with the line `step,node` or `time,node`, and list each compromised node at each step",
            ));
    };
    if let Some(other) = columns.other_end {
        let (end, other) = (&header.names[columns.end], &header.names[other]);
        let message = format!("either {} or {} could end each compromise", quote_text(end), quote_text(other));
        let help = "call its start `since`, and its end `step` or `time`";
        return Err(header.make_column_error(other, lines.name(), message).with_help(help));
    }
    Ok((header, columns))
}

/// For each run of the log, its step grid, if it has timestamps.
fn build_run_grids(model: &Model, log: &EventLog) -> Vec<Option<StepGrid>> {
    let mut earliest: Vec<Option<Micros>> = vec![None; log.runs.len().max(1)];
    for event in log.events.iter().filter(|_| log.time_base == TimeBase::Time) {
        let run_start = earliest[event.run as usize].get_or_insert(event.timestamp);
        *run_start = event.timestamp.min(*run_start);
    }
    let make_grid =
        |(start_time, step_length): (Micros, Micros)| StepGrid::from_first_timestamp(start_time, step_length);
    earliest.into_iter().map(|start_time| start_time.zip(model.step).map(make_grid)).collect()
}
