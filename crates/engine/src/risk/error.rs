//! Errors of static inference.

/// Too few samples were consistent with the evidence, which may be rare or impossible.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("the evidence is too rare to sample: {samples} samples were worth only {effective_samples:.0}")]
pub struct TooRare {
    /// The number of samples drawn.
    pub samples: u64,
    /// Their effective sample size.
    pub effective_samples: f64,
    /// A 95% upper bound on the probability of the evidence; 0 if one node was observed in two states.
    pub evidence_upper_bound: f64,
}

/// Why a static risk query has no result.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RiskError {
    /// No node has the requested id or label.
    #[error("the model has no node `{name}`")]
    UnknownNode {
        /// The requested name.
        name: String,
        /// The closest id, or a list of ids.
        help: String,
    },
    /// The node has no state with the requested name.
    #[error("node `{node}` has no state `{name}`")]
    UnknownState {
        /// The node's id.
        node: String,
        /// The requested state.
        name: String,
        /// The closest state, or a list of states.
        help: String,
    },
    /// A minimal set of observations with joint probability 0, each as `NODE=STATE`.
    #[error("{}", describe_conflict(.0))]
    Impossible(Vec<String>),
    /// Sampling failed, and exact inference could not prove the evidence impossible.
    #[error("{0}, and its probability is at most {bound:.1e}", bound = .0.evidence_upper_bound)]
    TooRare(TooRare),
    /// Exact inference was required and exceeds the budget.
    #[error("exact inference on this model does not fit the budget")]
    TooLarge,
}

fn describe_conflict(observations: &[String]) -> String {
    match observations {
        [only] => format!("`{only}` is impossible under the model"),
        _ => format!("these observations cannot all hold under the model: `{}`", observations.join("`, `")),
    }
}

impl RiskError {
    /// A suggested next step for the user.
    pub fn help(&self) -> &str {
        match self {
            Self::UnknownNode { help, .. } | Self::UnknownState { help, .. } => help,
            Self::Impossible(_) => {
                "correct or drop an observation, or soften the 0 or 1 in the model that rules it out"
            }
            Self::TooRare(_) => "it may be impossible: drop an observation, or raise --samples",
            Self::TooLarge => "raise --max-memory, or use a smaller model",
        }
    }
}
