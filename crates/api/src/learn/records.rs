//! Learning from records.

use bagwatch_engine::learning::records::{
    DEFAULT_ETA, DEFAULT_PRIOR_WEIGHT, FlaggedRecords, LearnOptions, NoiseRate, Prior, RecordLearningResult,
    SelectionBias, build_any_compromised_selection, learn_from_records,
};
use bagwatch_engine::model::Model;
use bagwatch_engine::risk::Observation;
use bagwatch_engine::units::format_count;

use super::options::{Method, NOT_CONVERGED_WARNING, Options, PriorKind, RecordOptions};
use crate::options::validation::label_option;
use crate::results::learning::Fit;
use crate::{Context, Error, Result, Source};

pub(super) fn fit_records(model: &Model, source: &Source, options: &Options, context: &mut Context) -> Result<Fit> {
    let method = options.record_options.method.unwrap_or(Method::Map);
    let settings = build_settings(model, method, options)?;
    let mut progress = context.start_progress("iterations at most");
    let learned = learn_from_records::<Error>(
        model,
        &settings,
        |visit| Ok(context.read_records(source, model, false, visit).map(drop)?),
        &mut progress,
    )?;
    drop(progress);
    context.add_warnings(collect_warnings(&learned, method));
    Ok(Fit::Records { learned, method: method.to_string(), settings })
}

fn build_settings(model: &Model, method: Method, options: &Options) -> Result<LearnOptions> {
    let (RecordOptions { prior, eta, flip_rate, junk_rate, .. }, weight) =
        (&options.record_options, options.prior_weight);
    let prior = match (method, prior) {
        (Method::Mle | Method::Weighted, _) => {
            if let Some(option) = label_option("--prior", *prior).or(label_option("--prior-weight", weight)) {
                let problem = format!("`{option}` cannot be used with `--method {method}`, which takes no prior");
                return Err(Error::invalid_option(problem, "drop the prior's options, or use --method map"));
            }
            Prior::None
        }
        (_, None | Some(PriorKind::Centred)) => Prior::Centred(weight.unwrap_or(DEFAULT_PRIOR_WEIGHT)),
        (_, Some(PriorKind::Flat)) => Prior::Flat(weight.unwrap_or(1.0)),
        (_, Some(PriorKind::Bdeu)) => Prior::Bdeu(weight.unwrap_or(1.0)),
    };
    if let Some(eta) = eta.filter(|_| method != Method::Weighted) {
        let problem = format!("`--eta {eta}` cannot be used with `--method {method}`");
        return Err(Error::invalid_option(problem, "use --method weighted, or drop --eta"));
    }
    let mut selected_on = Vec::new();
    for text in &options.record_options.selected_on {
        match Observation::parse(model, text) {
            Err(_) if text == "any" && !build_any_compromised_selection(model).is_empty() => {
                selected_on.extend(build_any_compromised_selection(model))
            }
            observation => selected_on.push(observation?),
        }
    }
    Ok(LearnOptions {
        prior,
        eta: (method == Method::Weighted).then_some(eta.unwrap_or(DEFAULT_ETA)),
        flip_rate: flip_rate.unwrap_or(NoiseRate::ZERO),
        junk_rate: junk_rate.unwrap_or(NoiseRate::ZERO),
        selected_on,
        max_iterations: options.max_iterations.map_or(LearnOptions::default().max_iterations, |count| count as usize),
    })
}

fn collect_warnings(learned: &RecordLearningResult, method: Method) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut add_flagged = |flagged: &FlaggedRecords, action: &str, suffix: &str| {
        if flagged.count > 0 {
            warnings.push(format!("{action} {} {suffix}", format_count(flagged.count, "record")));
        }
        warnings.extend(flagged.examples.iter().map(|record| format!("  line {}: {}", record.line, record.reason)));
    };
    let impossible = "that the model calls impossible; if cells can be wrong, add --flip-rate auto";
    add_flagged(&learned.impossible, "left out", impossible);
    add_flagged(&learned.contradicting, "used", "that the starting numbers called impossible");
    add_flagged(&learned.unselected, "left out", "outside --selected-on");
    warnings.extend(learned.selection_bias.map(|bias| describe_selection_bias(&learned.model, bias)));
    let mut warn_if = |applies: bool, warning: &str| warnings.extend(applies.then(|| warning.to_owned()));
    warn_if(
        learned.has_products,
        "only the product of an AND node's edges can be learned, so it is reported as `a * b`",
    );
    warn_if(
        method == Method::Weighted,
        "weighted understates risk, because successful attacks are the unusual records; \
         for noisy records use --flip-rate or --junk-rate",
    );
    warn_if(!learned.has_converged, NOT_CONVERGED_WARNING);
    warn_if(
        learned.has_approximate_intervals,
        "approximate: in a model this large, intervals leave out the uncertainty that distant nodes share",
    );
    warnings
}

fn describe_selection_bias(model: &Model, bias: SelectionBias) -> String {
    let (symptom, value) = match bias {
        SelectionBias::AlwaysCompromised(node) => {
            let id = &model.node(node).id;
            (format!("`{id}` is compromised in every record"), format!("'{id}=compromised'"))
        }
        SelectionBias::AnyCompromised => ("every record has a compromised node".into(), "any".into()),
        SelectionBias::AlwaysPropagated => {
            ("the attack spread in every record".into(), "for each node that got a record kept".into())
        }
    };
    format!("{symptom}; if only incidents were recorded, the risk is overstated: add --selected-on {value}")
}
