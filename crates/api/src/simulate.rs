//! Simulates attacks on a model, and writes their event log and ground truth.

use std::io;
use std::path::Path;

use bagwatch_engine::detection::Horizon;
use bagwatch_engine::interrupt;
use bagwatch_engine::model::{Gate, Model};
use bagwatch_engine::simulation::{InspectPolicy, ReimagePolicy, Scenario, Simulator};
use bagwatch_formats::output::{create_directory, reject_existing_paths, write_atomically};
use bagwatch_formats::simulated::SimulationWriter;
use bagwatch_formats::tabular::{CsvWriter, RowSink};

use crate::options::EngineOptions;
use crate::options::validation::{OptionLabel, check_range, label_flag, label_option};
use crate::results::simulation::SimulationResult;
use crate::{Context, Result, keyword_enum};

keyword_enum! {
    /// How the nodes to inspect are chosen in each step.
    pub enum InspectChoice {
        /// Uniformly, without replacement
        Random = "random",
        /// Those whose predicted probability is nearest one half
        Uncertain = "uncertain",
        /// As `advise` would
        Advised = "advised",
    }
}

keyword_enum! {
    /// How the hosts to reimage are chosen in each step.
    pub enum ReimageChoice {
        /// Uniformly, without replacement
        Random = "random",
        /// Those that are most likely compromised
        Likely = "likely",
        /// As `advise` would
        Advised = "advised",
    }
}

keyword_enum! {
    /// Which hosts may be reimaged.
    pub enum GateChoice {
        /// Every host
        All = "all",
        /// Hosts with an AND node
        And = "and",
        /// Hosts with an OR node
        Or = "or",
    }
}

/// The simulated defenders' actions. The fields are optional because `evaluate` rejects any that is set with a log.
#[derive(Clone, Copy, Default)]
pub struct ResponseOptions {
    /// How many nodes are inspected in each step. `None` means 0.
    pub inspect: Option<usize>,
    /// How many hosts are reimaged in each step. `None` means 0.
    pub reimage: Option<usize>,
    /// `None` means [`InspectChoice::Random`].
    pub inspect_policy: Option<InspectChoice>,
    /// `None` means [`ReimageChoice::Random`].
    pub reimage_policy: Option<ReimageChoice>,
    /// `None` means [`GateChoice::All`].
    pub reimage_only: Option<GateChoice>,
    /// The horizon of advised reimaging. `None` means the default of `advise`.
    pub horizon: Option<Horizon>,
    /// Seeds the simulation. `None` means 0.
    pub seed: Option<u64>,
}

impl ResponseOptions {
    /// Covers the options that the paper's experiments set themselves.
    pub(crate) fn label_first_action(&self) -> OptionLabel {
        label_option("--inspect", self.inspect)
            .or(label_option("--reimage", self.reimage))
            .or(label_option("--reimage-only", self.reimage_only))
    }

    pub(crate) fn label_first_option(&self) -> OptionLabel {
        self.label_first_action()
            .or(label_option("--inspect-policy", self.inspect_policy))
            .or(label_option("--reimage-policy", self.reimage_policy))
            .or(label_flag("--horizon", self.horizon.is_some()))
            .or(label_option("--seed", self.seed))
    }

    pub(crate) fn build_scenario(&self, model: &Model, step_count: u64) -> Result<Scenario> {
        Ok(Scenario {
            step_count,
            inspections_per_step: self.inspect.unwrap_or_default(),
            reimages_per_step: self.reimage.unwrap_or_default(),
            inspect_policy: match self.inspect_policy {
                None | Some(InspectChoice::Random) => InspectPolicy::Random,
                Some(InspectChoice::Uncertain) => InspectPolicy::Uncertain,
                Some(InspectChoice::Advised) => InspectPolicy::Advised,
            },
            reimage_policy: match self.reimage_policy {
                None | Some(ReimageChoice::Random) => ReimagePolicy::Random,
                Some(ReimageChoice::Likely) => ReimagePolicy::Likely,
                Some(ReimageChoice::Advised) => ReimagePolicy::Advised,
            },
            reimage_only: match self.reimage_only {
                None | Some(GateChoice::All) => None,
                Some(GateChoice::And) => Some(Gate::And),
                Some(GateChoice::Or) => Some(Gate::Or),
            },
            horizon: self.horizon.map(|horizon| horizon.to_step_count(model)).transpose()?,
            seed: self.seed.unwrap_or_default(),
        })
    }
}

/// The options of [`run_job`] and [`save_runs`].
#[derive(Clone)]
pub struct Options {
    /// The steps of each run. It has no valid default.
    pub steps: u64,
    /// How many independent runs to simulate.
    pub runs: u32,
    /// The defenders' actions.
    pub response_options: ResponseOptions,
    /// The filter that the defenders' policies use.
    pub engine_options: EngineOptions,
}

impl Default for Options {
    fn default() -> Self {
        Self { steps: 0, runs: 1, response_options: Default::default(), engine_options: Default::default() }
    }
}

impl Options {
    /// Checks all that does not depend on the model.
    pub fn validate(&self) -> Result<()> {
        check_range("--steps", Some(self.steps), 1..)?;
        check_range("--runs", Some(self.runs), 1..).and(self.engine_options.validate())
    }
}

/// Simulates every run, and writes the event log and the ground truth as tables.
pub fn run_job(
    model: &Model,
    options: &Options,
    log: &mut dyn RowSink,
    truth: &mut dyn RowSink,
    context: &mut Context,
) -> Result<SimulationResult> {
    Simulation::new(model, options)?.write_runs(log, truth, context)
}

/// [`run_job`] into `events.csv` and `truth.csv` in `directory`. Existing files are replaced only with `force`.
pub fn save_runs(
    model: &Model,
    options: &Options,
    directory: &Path,
    force: bool,
    context: &mut Context,
) -> Result<SimulationResult> {
    let simulation = Simulation::new(model, options)?;
    let paths = ["events.csv", "truth.csv"].map(|name| directory.join(name));
    if !force {
        reject_existing_paths(&paths, "name another directory, or pass --force to replace it")?;
    }
    paths.iter().try_for_each(|path| context.provenance.check_not_input(path))?;
    create_directory(directory)?;

    // Neither file is replaced until every run has been written to both.
    let mut result = None;
    let written = write_atomically(&paths[0], |log| {
        write_atomically(&paths[1], |truth| {
            let (mut log, mut truth) = (CsvWriter::new(log), CsvWriter::new(truth));
            match result.insert(simulation.write_runs(&mut log, &mut truth, context)) {
                Ok(_) => log.finish().and(truth.finish()),
                Err(error) => Err(io::Error::other(error.to_string())),
            }
        })
    });
    // A simulation error takes precedence over the I/O error that wraps it.
    let result = result.transpose()?;
    written?;
    let model_path = context.provenance.get_model_path().map(Path::to_path_buf);
    Ok(SimulationResult { model_path, output_paths: Some(paths), ..result.expect("the files were written") })
}

/// Warns of the features of `model` that a simulation does not cover.
pub(crate) fn collect_limitation_warnings(model: &Model, has_inspections: bool) -> Vec<String> {
    let mut warnings = Vec::new();
    if model.sensors.is_empty() {
        warnings.push(
            "the model lists no sensor, and the graded sensor's rule alerts cannot be simulated, so it counts as \
             down; list a sensor with `false_alarm`, `miss` and `watches` to simulate alerts",
        );
    }
    if !has_inspections && model.sensors.iter().all(|sensor| !sensor.coverage.to_mask(model).contains(&true)) {
        warnings.push("nothing is watched or inspected, so there are no readings; try --inspect");
    }
    if model.ignore.iter().any(|rule| rule.source.is_none() && rule.rule.is_none()) {
        warnings.push("`ignore` plays no part in a simulation");
    }
    warnings.into_iter().map(String::from).collect()
}

/// A simulation whose options have been checked against its model.
struct Simulation<'a> {
    model: &'a Model,
    options: &'a Options,
    simulator: Simulator<'a>,
}

impl<'a> Simulation<'a> {
    fn new(model: &'a Model, options: &'a Options) -> Result<Self> {
        options.validate()?;
        let scenario = options.response_options.build_scenario(model, options.steps)?;
        Ok(Self {
            model,
            options,
            simulator: Simulator::new(model, scenario, options.engine_options.resolve_limits()?)?,
        })
    }

    fn write_runs(
        &self,
        log: &mut dyn RowSink,
        truth: &mut dyn RowSink,
        context: &mut Context,
    ) -> Result<SimulationResult> {
        let Options { runs, steps, response_options, .. } = *self.options;
        context.add_warnings(collect_limitation_warnings(self.model, response_options.inspect > Some(0)));
        let (mut events, mut compromised_count) = (0, 0);
        let (mut progress, total_steps) = (context.start_progress("steps"), u64::from(runs) * steps);
        let mut writer = SimulationWriter::new(self.model, runs, log, truth)?;
        for run in 0..runs {
            let mut trial = self.simulator.start_trial(run);
            for step in 1..=steps {
                interrupt::unwind_if_cancelled();
                trial.advance()?;
                writer.write_step(u64::from(run) + 1, step, &trial)?;
                events += trial.events().len() as u64;
                compromised_count += trial.iter_compromised_nodes().count() as u64;
                progress(u64::from(run) * steps + step, total_steps);
            }
        }
        let compromised_rate = compromised_count as f64 / (total_steps as f64 * self.model.nodes.len().max(1) as f64);
        Ok(SimulationResult { runs, steps, events, compromised_rate, model_path: None, output_paths: None })
    }
}
