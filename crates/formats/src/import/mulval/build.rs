//! Construction of the model from a MulVAL graph.

use std::collections::BTreeSet;

use bagwatch_engine::model::{Edge, Endpoint, Gate as GateKind, Model, Node, NodeIndex};
use bagwatch_ingest::text::error::format_count;
use foldhash::{HashMap, HashSet};

use super::contraction::{Attempt, EXTERNAL_VERTEX, Gate, LabelSample, contract_graph};
use super::facts::ProbabilitySource;
use super::graph::{Graph, Vertex, VertexKind};
use crate::import::unique::UniqueNames;
use crate::import::{Assumptions, format_truncated_list};

pub(super) fn build_model(graph: &Graph, assumptions: &Assumptions, warnings: &mut Vec<String>) -> Model {
    let probabilities = graph.compute_probabilities();
    add_graph_warnings(graph, &probabilities, warnings);
    let (vertex_attempts, labels) = build_vertex_attempts(graph, &probabilities);
    let is_retained = select_retained_vertices(graph);
    let gates = contract_graph(graph, vertex_attempts, &is_retained);
    let is_node = |&index: &usize| is_retained[index] || !gates[index].outputs.is_empty();
    let mut order: Vec<_> = (0..is_retained.len()).filter(is_node).collect();
    let ids: HashMap<_, _> = order.iter().map(|&index| (index, format_node_id(graph, &gates, index))).collect();
    order.sort_by_key(|index| (!is_retained[*index], &ids[index]));

    let model = assumptions.create_empty_model();
    let mut builder = ModelBuilder { graph, gates, is_retained, labels, assumptions, model };
    builder.add_nodes(&order, &ids);
    builder.add_edges(&order);
    let intermediate_count = order.iter().filter(|&&index| !builder.is_retained[index]).count();
    if intermediate_count > 0 {
        let nodes = format_count(intermediate_count, "intermediate node");
        warnings.push(format!("kept {nodes} with `value: 0`, where folding would change the risk"));
    }
    builder.model
}

/// Selects the facts that always become nodes: control of a host or an account, and the goals.
fn select_retained_vertices(graph: &Graph) -> Vec<bool> {
    let used: HashSet<usize> = graph.vertices.iter().flat_map(|vertex| &vertex.inputs).copied().collect();
    let has_code_execution = graph.vertices.iter().any(Vertex::is_code_execution);
    let should_retain = |(index, vertex): (usize, &Vertex)| {
        let is_goal = index == 0 || !used.contains(&index);
        let is_control = vertex.is_code_execution() || vertex.predicate() == "principalCompromised";
        vertex.kind == VertexKind::Derived && (is_goal || is_control || !has_code_execution)
    };
    graph.vertices.iter().enumerate().map(should_retain).collect()
}

/// Returns each vertex's own attempt, and the interned labels that the attempts index.
fn build_vertex_attempts(graph: &Graph, probabilities: &[(f64, ProbabilitySource)]) -> (Vec<Attempt>, Vec<String>) {
    let (mut labels, mut label_indices) = (Vec::new(), HashMap::default());
    let mut create_label_sample = |text: Option<String>| {
        let intern_label = |text: String| {
            *label_indices.entry(text).or_insert_with_key(|text| {
                labels.push(text.clone());
                labels.len() as u32 - 1
            })
        };
        LabelSample { label_indices: text.map(intern_label).into_iter().collect(), is_truncated: false }
    };
    let attempt = |(vertex, &(p, origin)): (&Vertex, &(f64, ProbabilitySource))| {
        let origin = match origin {
            ProbabilitySource::Metric => "metric",
            ProbabilitySource::RuleFile => "default",
            ProbabilitySource::Assumed => "assumed",
        };
        let name = match vertex.kind {
            _ if vertex.label.is_empty() => (vertex.kind == VertexKind::Rule).then_some("rule"),
            VertexKind::Rule => Some(vertex.parenthesized_text().unwrap_or(&vertex.label)).filter(|s| !s.is_empty()),
            _ => (p < 1.0).then(|| vertex.predicate()),
        };
        let rules =
            create_label_sample(name.or((p < 1.0).then_some("rule")).map(|name| format!("{name} ({origin} {p})")));
        Attempt { p, rules, vulnerabilities: create_label_sample(vertex.vulnerability_id().map(str::to_owned)) }
    };
    (graph.vertices.iter().zip(probabilities).map(attempt).collect(), labels)
}

/// The vertex's label. Rule labels are not unique, so a rule's id includes the fact that it derives.
fn format_node_id(graph: &Graph, gates: &[Gate], index: usize) -> String {
    let vertex = &graph.vertices[index];
    match (vertex.kind, gates[index].outputs.first()) {
        _ if vertex.label.is_empty() => format!("vertex {}", vertex.number),
        (VertexKind::Rule, Some(&derived)) => {
            let rule = vertex.label.split('(').next().unwrap_or_default().trim();
            format!("{rule} for {}", graph.vertices[derived].label).trim().to_owned()
        }
        _ => vertex.label.clone(),
    }
}

fn add_graph_warnings(graph: &Graph, probabilities: &[(f64, ProbabilitySource)], warnings: &mut Vec<String>) {
    let rules = |origin| {
        let rated_rules =
            graph.vertices.iter().zip(probabilities).filter(|(vertex, _)| vertex.kind == VertexKind::Rule);
        rated_rules.filter_map(move |(rule, &(_, source))| (source == origin).then_some(rule))
    };
    if graph.is_assessed() {
        warnings.push(
            "the metrics are the result of an assessment, and would count risk twice, so only those of given facts are used".into(),
        );
    } else if graph.vertices.iter().any(|vertex| vertex.metric.is_some_and(|metric| metric > 1.0)) {
        warnings.push("metrics above 1 are not probabilities, and are not used".into());
    }
    for (origin, source) in
        [(ProbabilitySource::Metric, "the graph's metric"), (ProbabilitySource::RuleFile, "MulVAL's default rule file")]
    {
        let count = rules(origin).count();
        if count > 0 {
            warnings.push(format!("the probability of {} comes from {source}", format_count(count, "rule firing")));
        }
    }
    let unrated_rules: BTreeSet<_> =
        rules(ProbabilitySource::Assumed).map(|rule| rule.parenthesized_text().unwrap_or("no text")).collect();
    if !unrated_rules.is_empty() {
        let names = format_truncated_list(&Vec::from_iter(unrated_rules));
        warnings.push(format!("rules with no number get 0.8, as in MulVAL's own assessment: {names}"));
    }
    let lacks_inputs = |vertex: &&Vertex| vertex.kind != VertexKind::Given && vertex.inputs.is_empty();
    let numbers: Vec<_> = graph.vertices.iter().filter(lacks_inputs).map(|vertex| vertex.number.to_string()).collect();
    if !numbers.is_empty() {
        warnings.push(format!("the arcs may be cut off: nothing leads to vertex {}", format_truncated_list(&numbers)));
    }
    if !graph.vertices.iter().any(|vertex| vertex.host_name().is_some()) {
        warnings.push("the graph names no host, so alerts reach a node only by its id; add `addresses`".into());
    }
}

struct ModelBuilder<'a> {
    graph: &'a Graph,
    gates: Vec<Gate>,
    is_retained: Vec<bool>,
    labels: Vec<String>,
    assumptions: &'a Assumptions,
    model: Model,
}

/// Rounds to 14 significant digits, which removes the floating-point error of products.
fn round_float_error(p: f64) -> f64 {
    format!("{p:.13e}").parse().unwrap_or(p)
}

impl<'a> ModelBuilder<'a> {
    fn is_and_gate(&self, index: usize) -> bool {
        self.gates[index].is_conjunction && self.gates[index].inputs.len() > 1
    }

    fn add_nodes(&mut self, order: &[usize], ids: &HashMap<usize, String>) {
        let vertices: &'a [Vertex] = &self.graph.vertices;
        let hosts: HashSet<&str> = vertices.iter().filter_map(Vertex::host_name).collect();
        let mut names = UniqueNames::default();
        for &index in order {
            let gate = &self.gates[index];
            let fact = match (vertices[index].kind, gate.outputs.first()) {
                (VertexKind::Rule, Some(&derived)) => &vertices[derived],
                _ => &vertices[index],
            };
            let host =
                fact.get_argument(0).filter(|name| hosts.contains(name) && fact.predicate() != "principalCompromised");
            let entry_p = gate.inputs.get(&EXTERNAL_VERTEX).map_or(0.0, |attempt| round_float_error(attempt.p));
            let is_exposed = self.is_retained[index] || entry_p > 0.0;
            let external = is_exposed.then(|| self.assumptions.compute_external_probability(entry_p));
            self.model.nodes.push(Node {
                id: names.allocate_name(&ids[&index]),
                gate: if self.is_and_gate(index) { GateKind::And } else { GateKind::Or },
                external: external.unwrap_or_default(),
                host: host.map(str::to_owned),
                value: (!self.is_retained[index]).then_some(0.0),
                ..Node::default()
            });
        }
        // A host's address goes to a non-root `execCode` node if it has one: an alert does not imply root.
        let mut candidates: Vec<_> = order.iter().copied().zip(&mut self.model.nodes).collect();
        candidates.retain(|&(index, _)| self.is_retained[index]);
        let get_rank = |vertex: &Vertex| (!vertex.is_code_execution(), vertex.get_argument(1) == Some("root"));
        candidates.sort_by_key(|&(index, _)| get_rank(&vertices[index]));
        for (_, node) in candidates {
            node.addresses.extend(node.host.clone().filter(|host| names.try_reserve_address(host)));
        }
    }

    fn add_edges(&mut self, order: &[usize]) {
        let nodes: HashMap<usize, NodeIndex> = order.iter().copied().zip(0..).collect();
        let mut edges = Vec::new();
        for &to in order {
            let mut inputs: Vec<_> =
                self.gates[to].inputs.iter().filter(|(from, _)| **from != EXTERNAL_VERTEX).collect();
            inputs.sort_by_key(|(from, _)| nodes[from]);
            let combined =
                inputs.iter().fold(Attempt { p: 1.0, ..Attempt::default() }, |combined, input| combined.and(input.1));
            for (input_index, &(&from, attempt)) in inputs.iter().enumerate() {
                // Dividing by the source count too keeps a server's rate from growing with its number of clients.
                let attempt_fraction = 1.0 / self.gates[from].outputs.len().max(inputs.len()) as f64;
                let convert_attempt = |attempt: &Attempt| {
                    let p = round_float_error(attempt.p);
                    (self.assumptions.compute_lateral_probability(p, attempt_fraction), self.format_source(attempt))
                };
                let (probability, source) = match self.is_and_gate(to) {
                    true if input_index == 0 => convert_attempt(&combined),
                    true => (1.0.into(), "MulVAL: also needed by this rule".to_owned()),
                    false if self.is_and_gate(from) && attempt.p == 1.0 => (1.0.into(), self.format_source(attempt)),
                    false => convert_attempt(attempt),
                };
                let (from, to) = (Endpoint::Node(nodes[&from]), Endpoint::Node(nodes[&to]));
                edges.push(Edge { id: None, from, to, probability, source: Some(source) });
            }
        }
        self.model.edges = edges;
    }

    fn format_source(&self, attempt: &Attempt) -> String {
        let format_labels = |sample: &LabelSample| {
            let texts = sample.label_indices.iter().map(|&text| self.labels[text as usize].as_str());
            texts.chain(sample.is_truncated.then_some("and more")).collect::<Vec<_>>().join(", ")
        };
        match (format_labels(&attempt.rules), format_labels(&attempt.vulnerabilities)) {
            (rules, _) if rules.is_empty() => "MulVAL: follows from the source".to_owned(),
            (rules, vulnerabilities) if vulnerabilities.is_empty() => format!("MulVAL: {rules}"),
            (rules, vulnerabilities) => format!("MulVAL: {rules}; {vulnerabilities}"),
        }
    }
}
