//! One function per job, which builds the job's options from keywords and runs it.

use std::sync::Arc;

use bagwatch_api::options::{parse_duration, parse_horizon, parse_network, parse_noise_rate};
use bagwatch_api::{self as api, Context, Error, ErrorKind};
use bagwatch_engine::sharding::{Shard, ShardMismatch, ShardReaders};
use bagwatch_formats::import::Assumptions;
use bagwatch_report::Render;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::job_result::JobResult;
use crate::keywords::Keywords;
use crate::model::Model;
use crate::tables::{ColumnSink, OutputColumn};
use crate::thread_pool::run_detached;

type SharedModel = Arc<bagwatch_engine::model::Model>;
/// The output of every shard of a study, if an executor ran them.
type Shards = Option<Vec<PyBackedBytes>>;

fn run_job<T: Render>(
    py: Python,
    model: &Model,
    job: impl FnOnce(SharedModel, &mut Context) -> api::Result<T> + Send,
) -> PyResult<JobResult> {
    run_detached(py, || {
        let mut context = model.create_context();
        Ok(JobResult::new(job(model.inner.clone(), &mut context)?, context))
    })
}

fn run_study<T: Render>(
    py: Python,
    model: &Model,
    shards: Shards,
    job: impl FnOnce(SharedModel, Option<&mut ShardReaders>, &mut Context) -> api::Result<T> + Send,
) -> PyResult<JobResult> {
    run_job(py, model, |model, context| {
        let mut readers = shards.as_deref().map(ShardReaders::new).transpose()?;
        let result = job(model, readers.as_mut(), context)?;
        readers.map(ShardReaders::finish).transpose()?;
        Ok(result)
    })
}

fn run_shard(
    py: Python,
    index: u32,
    count: u32,
    job: impl FnOnce(&mut Shard, &mut Context) -> api::Result<()> + Send,
) -> PyResult<Vec<u8>> {
    run_detached(py, || {
        let mut shard = Shard::new(index, count).ok_or(ShardMismatch)?;
        job(&mut shard, &mut Context::new(&(), None))?;
        Ok(shard.into_bytes())
    })
}

/// Filters a log.
#[pyfunction]
pub fn detect(py: Python, model: &Model, keywords: Keywords) -> PyResult<JobResult> {
    let defaults = api::detect::Options::default();
    let options = api::detect::Options {
        logs: keywords.get_sources("log")?,
        history: keywords.get_flag("history")?,
        forecast: keywords.parse("forecast", parse_horizon)?,
        top: keywords.get("top")?.unwrap_or(defaults.top),
        log_options: keywords.get_log_options()?,
        engine_options: keywords.get_engine_options()?,
        ..defaults
    };
    run_job(py, model, |model, context| api::detect::run_job(model, &options, context))
}

/// Explains the compromise of one node.
#[pyfunction]
pub fn explain(py: Python, model: &Model, keywords: Keywords) -> PyResult<JobResult> {
    let defaults = api::explain::Options::default();
    let options = api::explain::Options {
        logs: keywords.get_sources("log")?,
        node: keywords.get("node")?.unwrap_or(defaults.node),
        run: keywords.get("run")?,
        top: keywords.get("top")?.unwrap_or(defaults.top),
        log_options: keywords.get_log_options()?,
        engine_options: keywords.get_engine_options()?,
    };
    run_job(py, model, |model, context| api::explain::run_job(model, &options, context))
}

/// Recommends inspections, reimages and patches.
#[pyfunction]
pub fn advise(py: Python, model: &Model, keywords: Keywords) -> PyResult<JobResult> {
    let defaults = api::advise::Options::default();
    let options = api::advise::Options {
        logs: keywords.get_sources("log")?,
        inspect: keywords.get("inspect")?,
        reimage: keywords.get("reimage")?,
        patch: keywords.get("patch")?,
        horizon: keywords.parse("horizon", parse_horizon)?,
        samples: keywords.get("samples")?,
        seed: keywords.get("seed")?.unwrap_or(defaults.seed),
        log_options: keywords.get_log_options()?,
        engine_options: keywords.get_engine_options()?,
    };
    run_job(py, model, |model, context| api::advise::run_job(model, &options, context))
}

fn build_risk_options(keywords: &Keywords) -> PyResult<api::risk::Options> {
    let defaults = api::risk::Options::default();
    Ok(api::risk::Options {
        given: keywords.get_list("given")?,
        node: keywords.get_list("node")?,
        top: keywords.get("top")?.unwrap_or(defaults.top),
        engine: keywords.get("engine")?.unwrap_or(defaults.engine),
        max_memory: keywords.get("max_memory")?,
        samples: keywords.get("samples")?,
        seed: keywords.get("seed")?.unwrap_or(defaults.seed),
    })
}

/// Computes the static risk.
#[pyfunction]
pub fn risk(py: Python, model: &Model, keywords: Keywords) -> PyResult<JobResult> {
    let options = build_risk_options(&keywords)?;
    run_job(py, model, |model, context| api::risk::run_job(model, &options, context))
}

/// `risk` with default options. The model's cached circuit is evaluated on this thread, which takes less time than a
/// handoff to the pool. A model that is too large for that, or an error, takes the general path.
#[pyfunction]
pub fn risk_compiled(py: Python, model: &Model, given: Vec<String>) -> PyResult<JobResult> {
    let compiled = model.get_or_compile(py)?;
    if let Some(result) = compiled.and_then(|compiled| api::risk::run_compiled(&model.inner, compiled, &given)) {
        return Ok(JobResult::new(result, model.create_context()));
    }
    let options = api::risk::Options { given, ..Default::default() };
    run_job(py, model, |model, context| api::risk::run_job(model, &options, context))
}

/// Computes the static risk for each row of a table.
#[pyfunction]
pub fn risk_cases(py: Python, model: &Model, keywords: Keywords) -> PyResult<JobResult> {
    let cases = keywords.get_source("cases")?;
    let options = build_risk_options(&keywords)?;
    run_job(py, model, |model, context| {
        let cases = cases.ok_or_else(|| Error::new(ErrorKind::Usage, "`cases` is None", "pass a file or a table"))?;
        api::risk::run_cases(model, &cases, &options, context)
    })
}

/// Estimates parameters from records or from a log.
#[pyfunction]
pub fn learn(py: Python, model: &Model, keywords: Keywords) -> PyResult<JobResult> {
    let defaults = api::learn::Options::default();
    let options = api::learn::Options {
        records: keywords.get_source("records")?,
        events: keywords.get_sources("events")?,
        truth: keywords.get_source("truth")?,
        prior_weight: keywords.get("prior_weight")?,
        max_iterations: keywords.get("max_iterations")?,
        top: keywords.get("top")?.unwrap_or(defaults.top),
        record_options: api::learn::RecordOptions {
            method: keywords.get("method")?,
            prior: keywords.get("prior")?,
            eta: keywords.get("eta")?,
            flip_rate: keywords.parse("flip_rate", parse_noise_rate)?,
            junk_rate: keywords.parse("junk_rate", parse_noise_rate)?,
            selected_on: keywords.get_list("selected_on")?,
        },
        log_options: keywords.get_log_options()?,
        engine_options: keywords.get_engine_options()?,
        ..defaults
    };
    run_job(py, model, |model, context| api::learn::run_job(&model, &options, context))
}

/// Estimates how many records learning needs.
#[pyfunction]
pub fn samples(py: Python, model: &Model, keywords: Keywords) -> PyResult<JobResult> {
    let defaults = api::samples::Options::default();
    let options = api::samples::Options {
        nodes: keywords.get("nodes")?,
        max_parents: keywords.get("max_parents")?,
        epsilon: keywords.get("epsilon")?.unwrap_or(defaults.epsilon),
        delta: keywords.get("delta")?.unwrap_or(defaults.delta),
        sweep: keywords.get_flag("sweep")?,
        simulation: api::samples::SimulationOptions {
            target: keywords.get("target")?,
            flip_rate: keywords.get("flip_rate")?,
            junk_rate: keywords.get("junk_rate")?,
            trials: keywords.get("trials")?,
            max_records: keywords.get("max_records")?,
            seed: keywords.get("seed")?.unwrap_or(defaults.simulation.seed),
        },
    };
    run_job(py, model, |model, context| api::samples::run_job(Some(model), &options, context))
}

fn build_evaluate_options(keywords: &Keywords) -> PyResult<api::evaluate::Options> {
    let defaults = api::evaluate::Options::default();
    Ok(api::evaluate::Options {
        logs: keywords.get_sources("log")?,
        truth: keywords.get_source("truth")?,
        runs: keywords.get("runs")?,
        sweep: keywords.get_list("sweep")?,
        paper: keywords.get_flag("paper")?,
        by: keywords.get("by")?,
        warm_up: keywords.get("warm_up")?.unwrap_or(defaults.warm_up),
        leave_out: keywords.get_list("leave_out")?,
        response_options: keywords.get_response_options()?,
        log_options: keywords.get_log_options()?,
        engine_options: keywords.get_engine_options()?,
    })
}

/// Scores detection, or merges the `shards` of [`evaluate_shard`].
#[pyfunction]
pub fn evaluate(py: Python, model: &Model, keywords: Keywords, shards: Shards) -> PyResult<JobResult> {
    let options = build_evaluate_options(&keywords)?;
    run_study(py, model, shards, |model, shards, context| api::evaluate::run_job(model, &options, shards, context))
}

/// Runs shard `index` of `count`, and returns its serialised output.
#[pyfunction]
pub fn evaluate_shard(py: Python, model: &Model, keywords: Keywords, index: u32, count: u32) -> PyResult<Vec<u8>> {
    let options = build_evaluate_options(&keywords)?;
    run_shard(py, index, count, |shard, context| api::evaluate::run_shard(&model.inner, &options, shard, context))
}

fn build_sensitivity_options(keywords: &Keywords) -> PyResult<api::sensitivity::Options> {
    let defaults = api::sensitivity::Options::default();
    Ok(api::sensitivity::Options {
        target: keywords.get("target")?,
        given: keywords.get_list("given")?,
        node: keywords.get_list("node")?,
        noise: keywords.get("noise")?,
        scale: keywords.get("scale")?,
        trials: keywords.get("trials")?,
        threshold: keywords.get("threshold")?,
        weight: keywords.get("weight")?,
        events: keywords.get_sources("events")?,
        perturb: keywords.get("perturb")?,
        seed: keywords.get("seed")?.unwrap_or(defaults.seed),
        top: keywords.get("top")?.unwrap_or(defaults.top),
        log_options: keywords.get_log_options()?,
        engine_options: keywords.get_engine_options()?,
    })
}

/// Perturbs the model's parameters, or merges the `shards` of [`sensitivity_shard`].
#[pyfunction]
pub fn sensitivity(py: Python, model: &Model, keywords: Keywords, shards: Shards) -> PyResult<JobResult> {
    let options = build_sensitivity_options(&keywords)?;
    run_study(py, model, shards, |model, shards, context| api::sensitivity::run_job(model, &options, shards, context))
}

/// Runs shard `index` of `count`, and returns its serialised output.
#[pyfunction]
pub fn sensitivity_shard(py: Python, model: &Model, keywords: Keywords, index: u32, count: u32) -> PyResult<Vec<u8>> {
    let options = build_sensitivity_options(&keywords)?;
    run_shard(py, index, count, |shard, context| api::sensitivity::run_shard(&model.inner, &options, shard, context))
}

/// Returns the event log, the ground truth and the warnings.
#[pyfunction]
pub fn simulate(
    py: Python,
    model: &Model,
    keywords: Keywords,
) -> PyResult<(Vec<OutputColumn>, Vec<OutputColumn>, Vec<String>)> {
    let defaults = api::simulate::Options::default();
    let options = api::simulate::Options {
        steps: keywords.get("steps")?.unwrap_or(defaults.steps),
        runs: keywords.get("runs")?.unwrap_or(defaults.runs),
        response_options: keywords.get_response_options()?,
        engine_options: keywords.get_engine_options()?,
    };
    run_detached(py, || {
        let (mut log, mut truth, mut context) = (ColumnSink::default(), ColumnSink::default(), model.create_context());
        api::simulate::run_job(&model.inner, &options, &mut log, &mut truth, &mut context)?;
        Ok((log.finish(), truth.finish(), context.provenance.warnings))
    })
}

/// Returns the model and the warnings.
#[pyfunction]
pub fn import_model(py: Python, keywords: Keywords) -> PyResult<(Model, Vec<String>)> {
    let defaults = Assumptions::default();
    let parse_networks = |text: &str| text.split(',').map(parse_network).collect::<Result<Vec<_>, _>>();
    let options = api::import::Options {
        sources: keywords.get_paths("sources")?,
        output: keywords.get_path("output")?,
        reach: keywords.get_path("reach")?,
        epss: keywords.get_path("epss")?,
        kev: keywords.get_path("kev")?,
        home: keywords.parse_list("home", parse_networks)?.concat(),
        replace: keywords.get_flag("replace")?,
        assumptions: Assumptions {
            step: keywords.parse("step", parse_duration)?.unwrap_or(defaults.step),
            attempts_per_day: keywords.get("attempts_per_day")?.unwrap_or(defaults.attempts_per_day),
            outside_per_day: keywords.get("outside_per_day")?.unwrap_or(defaults.outside_per_day),
            unseen_per_day: keywords.get("unseen_per_day")?.unwrap_or(defaults.unseen_per_day),
        },
        log_format: keywords.get_log_format_options()?,
    };
    let result = run_detached(py, || api::import::run_job(&options, &mut Context::new(&(), None)))?;
    Ok((Model::new(result.model, options.output), result.warnings))
}
