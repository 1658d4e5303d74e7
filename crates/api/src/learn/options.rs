//! The options of learning, and their validation.

use std::path::PathBuf;

use bagwatch_engine::learning::records::NoiseRate;

use crate::options::validation::{
    FLIP_RATES, JUNK_RATES, OptionLabel, POSITIVE, check_conflicts, check_dependents, check_range, check_required,
    label_option,
};
use crate::options::{EngineOptions, LogOptions};
use crate::{Result, Source, keyword_enum};

pub(super) const NOT_CONVERGED_WARNING: &str = "approximate: EM stopped before it settled; raise --max-iterations";

keyword_enum! {
    /// The estimator for records.
    pub enum Method {
        /// Maximum likelihood
        Mle = "mle",
        /// Maximum a posteriori: the records together with a prior
        Map = "map",
        /// The same as map: every method uses EM where cells are missing or gates need it
        Em = "em",
        /// Maximum likelihood with unusual records down-weighted, which understates risk
        Weighted = "weighted",
    }
}

keyword_enum! {
    /// The Dirichlet prior of [`Method::Map`] and [`Method::Em`].
    pub enum PriorKind {
        /// Centred on the model's own parameters
        Centred = "centred" | "centered",
        /// The same count for every entry
        Flat = "flat",
        /// The weight spread evenly over each table
        Bdeu = "bdeu",
    }
}

/// Exactly one of `records` and `events` must be set.
#[derive(Clone)]
pub struct Options {
    /// A table with one column per node and one row per observed period or attempt.
    pub records: Option<Source>,
    /// The event logs.
    pub events: Vec<Source>,
    /// The nodes that were compromised in each step of `events`, if they are known.
    pub truth: Option<Source>,
    /// Where to save the learned model, in the format of its extension.
    pub output: Option<PathBuf>,
    /// The prior's equivalent sample size. `None` means 2 for a centred prior, and 1 otherwise.
    pub prior_weight: Option<f64>,
    /// The limit on passes over the data; at least 2.
    pub max_iterations: Option<u32>,
    /// How many parameters the table lists.
    pub top: usize,
    /// Only with `records`.
    pub record_options: RecordOptions,
    /// Only with `events`.
    pub log_options: LogOptions,
    /// Only with `events`.
    pub engine_options: EngineOptions,
}

impl Default for Options {
    fn default() -> Self {
        let (records, events, truth, output, prior_weight, max_iterations) = Default::default();
        let (record_options, log_options, engine_options) = Default::default();
        let top = 40;
        Self {
            records,
            events,
            truth,
            output,
            prior_weight,
            max_iterations,
            top,
            record_options,
            log_options,
            engine_options,
        }
    }
}

impl Options {
    /// Checks all that does not depend on the inputs.
    pub fn validate(&self) -> Result<()> {
        let Self { record_options, log_options, engine_options, .. } = self;
        let (records, events) = (label_option("--records", self.records.as_ref()), self.events.first());
        check_range("--prior-weight", self.prior_weight, POSITIVE)?;
        check_range("--max-iterations", self.max_iterations, 2..)?;
        check_required("--records or --events", records.is_some() || events.is_some())?;
        check_conflicts(label_option("--events", events), [records.clone(), record_options.label_first_option()])?;
        check_conflicts(records, [log_options.label_first_option(), engine_options.label_first_option()])?;
        check_dependents("--events", events.is_some(), [label_option("--truth", self.truth.as_ref())])?;
        record_options.validate().and(log_options.validate()).and(engine_options.validate())
    }
}

/// The options that apply only to records.
#[derive(Clone, Default)]
pub struct RecordOptions {
    /// `None` means [`Method::Map`].
    pub method: Option<Method>,
    /// `None` means [`PriorKind::Centred`].
    pub prior: Option<PriorKind>,
    /// How fast a record's weight decays with its distance. Only for [`Method::Weighted`].
    pub eta: Option<f64>,
    /// The probability that a cell is wrong, from 0 to below 0.5. `None` means 0.
    pub flip_rate: Option<NoiseRate>,
    /// The probability that a whole row is random, from 0 to below 1. `None` means 0.
    pub junk_rate: Option<NoiseRate>,
    /// Each record was kept because it shows one of these `NODE=STATE`. `any` stands for any compromised node.
    pub selected_on: Vec<String>,
}

impl RecordOptions {
    fn validate(&self) -> Result<()> {
        check_range("--eta", self.eta, 0.0..f64::INFINITY)?;
        check_range("--flip-rate", self.flip_rate.and_then(get_fixed_rate), FLIP_RATES)?;
        check_range("--junk-rate", self.junk_rate.and_then(get_fixed_rate), JUNK_RATES)
    }

    fn label_first_option(&self) -> OptionLabel {
        let format_rate = |rate| get_fixed_rate(rate).map_or("auto".into(), |rate| rate.to_string());
        label_option("--method", self.method)
            .or(label_option("--prior", self.prior))
            .or(label_option("--eta", self.eta))
            .or(label_option("--flip-rate", self.flip_rate.map(format_rate)))
            .or(label_option("--junk-rate", self.junk_rate.map(format_rate)))
            .or(label_option("--selected-on", self.selected_on.first()))
    }
}

fn get_fixed_rate(rate: NoiseRate) -> Option<f64> {
    if let NoiseRate::Fixed(rate) = rate { Some(rate) } else { None }
}
