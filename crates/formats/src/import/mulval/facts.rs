//! Interpretation of vertex labels and metrics.

use super::graph::{Graph, Vertex, VertexKind};

/// The probability that MulVAL's own assessment assigns to a rule without a metric.
const UNRATED_RULE_PROBABILITY: f64 = 0.8;

/// The probabilities in MulVAL's default rule file, by description prefix. Rule numbers vary between files.
const DEFAULT_RULE_PROBABILITIES: [(&str, f64); 17] = [
    ("When a principal is compromised", 0.5),
    ("local exploit", 1.0),
    ("remote exploit of a server program", 1.0),
    ("remote exploit for a client program", 0.5),
    ("Trojan horse installation", 0.8),
    ("multi-hop access", 0.5),
    ("direct network access", 1.0),
    ("direct on-host access", 1.0),
    ("Access a host through", 1.0),
    ("execCode implies file access", 1.0),
    ("password sniffing", 0.8),
    ("NFS semantics", 1.0),
    ("NFS shell", 0.8),
    ("Introducing hypothetical bug", 1.0),
    ("Library bug", 1.0),
    ("Browsing a malicious website", 0.8),
    ("Browsing a compromised website", 0.4),
];
/// The default rule file has a second rule for malicious websites, for `competent` users.
const COMPETENT_BROWSING_PROBABILITY: f64 = 0.1;

/// The predicates whose first argument is known to be a host.
const HOST_PREDICATES: [&str; 8] = [
    "execCode",
    "netAccess",
    "accessFile",
    "canAccessHost",
    "accessMaliciousInput",
    "dos",
    "vulExists",
    "networkServiceInfo",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ProbabilitySource {
    Metric,
    RuleFile,
    Assumed,
}

impl Vertex {
    pub(super) fn predicate(&self) -> &str {
        self.label.split('(').next().unwrap_or_default()
    }

    /// The text in the outermost parentheses: a fact's arguments, or a rule's description.
    pub(super) fn parenthesized_text(&self) -> Option<&str> {
        self.label.split_once('(')?.1.strip_suffix(')')
    }

    /// The unquoted argument at `index`, or `None` if it is a Prolog variable.
    pub(super) fn get_argument(&self, index: usize) -> Option<&str> {
        let (mut is_quoted, mut depth) = (false, 0);
        let is_separator = |character| {
            match character {
                '\'' => is_quoted = !is_quoted,
                '(' | '[' if !is_quoted => depth += 1,
                ')' | ']' if !is_quoted => depth -= 1,
                _ => {}
            }
            character == ',' && !is_quoted && depth == 0
        };
        let argument = self.parenthesized_text()?.split(is_separator).nth(index)?.trim();
        Some(argument.trim_matches('\'').trim()).filter(|name| !name.is_empty() && !argument.starts_with('_'))
    }

    pub(super) fn is_code_execution(&self) -> bool {
        self.kind == VertexKind::Derived && self.predicate() == "execCode"
    }

    pub(super) fn host_name(&self) -> Option<&str> {
        self.get_argument(0).filter(|_| HOST_PREDICATES.contains(&self.predicate()))
    }

    pub(super) fn vulnerability_id(&self) -> Option<&str> {
        self.get_argument(1).filter(|_| self.predicate() == "vulExists")
    }
}

impl Graph {
    /// `probAssess.sh` overwrites the metrics with cumulative probabilities, and nothing else sets a derived fact's.
    pub(super) fn is_assessed(&self) -> bool {
        self.vertices.iter().any(|vertex| vertex.kind == VertexKind::Derived && vertex.metric.is_some())
    }

    /// For each vertex, the probability that it holds, given that its inputs hold.
    pub(super) fn compute_probabilities(&self) -> Vec<(f64, ProbabilitySource)> {
        let is_assessed = self.is_assessed();
        // A given fact has no inputs, so its cumulative probability is its own.
        let get_metric = |vertex: &Vertex| vertex.metric.filter(|_| !is_assessed || vertex.kind == VertexKind::Given);
        let compute_probability = |vertex: &Vertex| match get_metric(vertex).filter(|&metric| metric <= 1.0) {
            Some(metric) => (metric, ProbabilitySource::Metric),
            None if vertex.kind != VertexKind::Rule => (1.0, ProbabilitySource::RuleFile),
            None => self
                .find_default_probability(vertex)
                .map_or((UNRATED_RULE_PROBABILITY, ProbabilitySource::Assumed), |p| (p, ProbabilitySource::RuleFile)),
        };
        self.vertices.iter().map(compute_probability).collect()
    }

    fn find_default_probability(&self, rule: &Vertex) -> Option<f64> {
        let description = rule.parenthesized_text()?.trim();
        let &(matched_prefix, p) = match description {
            // The rules without a description only restate facts.
            "" => return Some(1.0),
            _ => DEFAULT_RULE_PROBABILITIES.iter().find(|(prefix, _)| description.starts_with(prefix))?,
        };
        let is_competent = || rule.inputs.iter().any(|&input| self.vertices[input].predicate() == "competent");
        Some(if matched_prefix.contains("malicious") && is_competent() { COMPETENT_BROWSING_PROBABILITY } else { p })
    }
}
