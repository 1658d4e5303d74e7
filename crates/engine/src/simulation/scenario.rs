//! The length of a simulation and its response policies.

use crate::model::Gate;

/// The parameters of a simulated run, apart from the model.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Scenario {
    /// The number of steps in each run.
    pub step_count: u64,
    /// Nodes inspected in each step.
    pub inspections_per_step: usize,
    /// Hosts reimaged in each step. A node with no `host` is a host of its own.
    pub reimages_per_step: usize,
    /// How the inspected nodes are selected.
    pub inspect_policy: InspectPolicy,
    /// How the reimaged hosts are selected.
    pub reimage_policy: ReimagePolicy,
    /// Restricts the hosts that may be reimaged.
    pub reimage_only: ReimageOnly,
    /// The forecast horizon of advised reimaging in steps, or `None` for the adviser's default.
    pub horizon: Option<u64>,
    /// With the run index, determines every random draw.
    pub seed: u64,
}

/// How the nodes to inspect are selected in each step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InspectPolicy {
    /// Sampled uniformly without replacement.
    #[default]
    Random,
    /// The nodes whose predicted probability, after the step's reimaging, is nearest one half.
    Uncertain,
    /// The nodes whose inspection minimises the expected number of misclassifications.
    Advised,
}

/// How the hosts to reimage are selected in each step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReimagePolicy {
    /// Sampled uniformly without replacement.
    #[default]
    Random,
    /// The hosts of the nodes that are most likely compromised.
    Likely,
    /// The hosts that minimise the expected loss over the horizon. Hosts with no benefit are not reimaged.
    Advised,
}

/// Reimage only hosts that have a node with this gate.
pub type ReimageOnly = Option<Gate>;

/// A parameter whose values are selected by name.
pub trait Keyword: Copy + 'static {
    /// Each name with its value.
    const KEYWORDS: &[(&str, Self)];

    /// Parses a name case-insensitively. The error lists the valid names.
    fn parse(text: &str) -> Result<Self, String> {
        let found = Self::KEYWORDS.iter().find(|(keyword, _)| keyword.eq_ignore_ascii_case(text));
        let format_keywords = || Self::KEYWORDS.iter().map(|&(keyword, _)| keyword).collect::<Vec<_>>().join(", ");
        found.map(|&(_, value)| value).ok_or_else(|| format!("one of {}", format_keywords()))
    }
}

impl Keyword for InspectPolicy {
    const KEYWORDS: &[(&str, Self)] =
        &[("random", Self::Random), ("uncertain", Self::Uncertain), ("advised", Self::Advised)];
}

impl Keyword for ReimagePolicy {
    const KEYWORDS: &[(&str, Self)] = &[("random", Self::Random), ("likely", Self::Likely), ("advised", Self::Advised)];
}

impl Keyword for ReimageOnly {
    const KEYWORDS: &[(&str, Self)] = &[("all", None), ("and", Some(Gate::And)), ("or", Some(Gate::Or))];
}

impl Scenario {
    /// Whether a response policy depends on the filter's posterior.
    pub fn requires_filter(&self) -> bool {
        self.inspections_per_step > 0 && self.inspect_policy != InspectPolicy::Random
            || self.reimages_per_step > 0 && self.reimage_policy != ReimagePolicy::Random
    }
}
