//! Static risk: the probability that an attacker reaches each node, given the evidence.

use std::sync::Arc;

use bagwatch_engine::model::{Model, NodeIndex};
use bagwatch_engine::risk::sampling::SampleSettings;
use bagwatch_engine::risk::{Budget, CaseEvaluator, CompiledModel, InferenceMethod, RiskOptions, assess_risk};
use bagwatch_engine::units::format_count;

use crate::options::validation::{POSITIVE, check_range};
use crate::options::{GIB, parse_observations, resolve_nodes};
use crate::results::risk::{CaseResult, RiskCasesResult, RiskResult};
use crate::{Context, Result, Source, keyword_enum};

/// Cases are answered in batches with about this many probabilities.
const PROBABILITIES_PER_BATCH: usize = 1 << 20;

keyword_enum! {
    /// The inference method for static risk.
    pub enum RiskEngine {
        /// Exact where it fits the budget, else sampled
        Auto = "auto",
        /// Exact, or an error if it does not fit
        Exact = "exact",
        /// Monte Carlo sampling
        Sampled = "sampled",
    }
}

/// The options of [`run_job`], [`run_cases`] and [`stream_cases`].
#[derive(Clone)]
pub struct Options {
    /// The evidence, each as `NODE=STATE`, or `NODE` for a compromised node.
    pub given: Vec<String>,
    /// The only nodes that the table lists. The first is the page's target.
    pub node: Vec<String>,
    /// How many nodes the table lists if `node` is empty.
    pub top: usize,
    /// The inference method.
    pub engine: RiskEngine,
    /// The memory limit of exact inference, in GiB. `None` means the engine's default budget.
    pub max_memory: Option<f64>,
    /// How many samples to draw; at least 1000. `None` means enough for a standard error near 0.001.
    pub samples: Option<u64>,
    /// Seeds the sampler.
    pub seed: u64,
}

impl Default for Options {
    fn default() -> Self {
        let (given, node, max_memory, samples) = Default::default();
        Self { top: 40, engine: RiskEngine::Auto, seed: 0, given, node, max_memory, samples }
    }
}

impl Options {
    /// Checks all that does not depend on the inputs.
    pub fn validate(&self) -> Result<()> {
        check_range("--max-memory", self.max_memory, POSITIVE)?;
        check_range("--samples", self.samples, 1000..)
    }

    fn build_settings(&self) -> Result<RiskOptions> {
        self.validate()?;
        let method = match self.engine {
            RiskEngine::Auto => InferenceMethod::Auto,
            RiskEngine::Exact => InferenceMethod::Exact,
            RiskEngine::Sampled => InferenceMethod::Sampled,
        };
        let budget = self.max_memory.map_or_else(Budget::default, |gib| Budget::from_memory(gib * GIB));
        Ok(RiskOptions { method, budget, sampling: SampleSettings { seed: self.seed, samples: self.samples } })
    }
}

/// Computes the posterior of every node, and its prior if there is evidence.
pub fn run_job(model: Arc<Model>, options: &Options, context: &mut Context) -> Result<RiskResult> {
    let settings = options.build_settings()?;
    let evidence = parse_observations(&model, &options.given)?;
    let selected_nodes = resolve_nodes(&model, &options.node)?;
    let risk = assess_risk(&model, &evidence, settings, &mut context.start_progress("samples"))?;
    Ok(RiskResult { model, evidence, risk, selected_nodes, max_rows: options.top })
}

/// [`run_job`] with default options, on a circuit that is already compiled. `None` where `run_job` reports an error.
pub fn run_compiled(model: &Arc<Model>, compiled: &CompiledModel, given: &[String]) -> Option<RiskResult> {
    let evidence = parse_observations(model, given).ok()?;
    let risk = compiled.assess_risk(&evidence)?;
    Some(RiskResult {
        model: model.clone(),
        evidence,
        risk,
        selected_nodes: Vec::new(),
        max_rows: Options::default().top,
    })
}

/// Answers each row of `cases` lazily. `consume` receives the answers and the nodes of [`Options::node`].
pub fn stream_cases<T>(
    model: &Model,
    cases: &Source,
    options: &Options,
    context: &mut Context,
    consume: impl FnOnce(&mut dyn Iterator<Item = CaseResult>, &[NodeIndex]) -> T,
) -> Result<T> {
    let settings = options.build_settings()?;
    let evidence = parse_observations(model, &options.given)?;
    let selected_nodes = resolve_nodes(model, &options.node)?;
    let (mut states, mut lines) = (Vec::new(), Vec::new());
    let diagnostics = context.read_records(cases, model, true, &mut |block| {
        states.extend_from_slice(block.states);
        lines.extend_from_slice(block.line_numbers);
    })?;
    let evaluator = CaseEvaluator::compile(model, &evidence, lines.len(), settings)?;
    let batch_size = (PROBABILITIES_PER_BATCH / model.compute_state_offsets()[model.nodes.len()]).max(2);
    let posteriors =
        states.chunks(batch_size * model.nodes.len()).flat_map(|batch| evaluator.compute_posteriors(batch));
    let (mut names, mut progress) = (diagnostics.names.into_iter(), context.start_progress("cases"));
    let (mut failed_count, mut sampled_count) = (0u64, 0u64);
    let mut results = posteriors.zip(&lines).zip(1..).map(|((result, &line), completed_count)| {
        progress(completed_count, lines.len() as u64);
        failed_count += u64::from(result.is_err());
        sampled_count += u64::from(result.as_ref().is_ok_and(|posterior| posterior.as_sampled().is_some()));
        CaseResult { line, name: names.next(), result }
    });
    let output = consume(&mut results, &selected_nodes);
    drop(progress);
    let [sampled, failed] = [sampled_count, failed_count].map(|count| (count > 0).then(|| format_count(count, "case")));
    context.add_warnings(sampled.map(|cases| format!("approximate: sampled {cases} that exact inference did not fit")));
    context.add_warnings(failed.map(|cases| format!("found no answer for {cases}; each has its reason in the result")));
    Ok(output)
}

/// Answers each row of `cases`, and keeps the answers.
pub fn run_cases(
    model: Arc<Model>,
    cases: &Source,
    options: &Options,
    context: &mut Context,
) -> Result<RiskCasesResult> {
    let (cases, selected_nodes) =
        stream_cases(&model, cases, options, context, |results, nodes| (results.collect(), nodes.to_vec()))?;
    Ok(RiskCasesResult { model, cases, selected_nodes })
}
