//! The MulVAL graph, independent of its file format.

use bagwatch_ingest::InputError;
use bagwatch_ingest::text::error::{quote_text, sanitize_text};
use foldhash::HashMap;

/// Far above the largest graphs that MulVAL can produce.
const MAX_GRAPH_ELEMENTS: usize = 20_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum VertexKind {
    /// `LEAF`: a fact that is given.
    Given,
    /// `AND`: one firing of a rule, which needs all its inputs.
    Rule,
    /// `OR`: a fact that any one of its inputs derives.
    Derived,
}

impl VertexKind {
    pub(super) fn from_name(kind_name: &str) -> Option<Self> {
        let kinds = [("LEAF", Self::Given), ("AND", Self::Rule), ("OR", Self::Derived)];
        kinds.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(kind_name)).map(|(_, kind)| kind)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Vertex {
    pub number: u64,
    pub kind: VertexKind,
    /// Empty in a DOT file written with `--simple`.
    pub label: String,
    /// `None` if absent, or if 0 or -1, which mean unset.
    pub metric: Option<f64>,
    /// The indices of the vertices that this one depends on, in increasing order.
    pub inputs: Vec<usize>,
}

/// Vertices in the order of their numbers.
#[derive(Clone, Debug, PartialEq)]
pub struct Graph {
    pub vertices: Vec<Vertex>,
}

impl Graph {
    pub fn count_arcs(&self) -> usize {
        self.vertices.iter().map(|vertex| vertex.inputs.len()).sum()
    }

    /// Compares structure and non-empty labels only, since some formats omit labels or metrics.
    pub(super) fn is_equivalent_to(&self, other: &Self) -> bool {
        let is_equivalent = |(a, b): (&Vertex, &Vertex)| {
            (a.kind, &a.inputs) == (b.kind, &b.inputs)
                && (a.label == b.label || a.label.is_empty() || b.label.is_empty())
        };
        self.vertices.len() == other.vertices.len() && self.vertices.iter().zip(&other.vertices).all(is_equivalent)
    }
}

/// A substring of a file, which locates an error.
#[derive(Clone, Copy)]
pub(super) struct SourceSpan<'a> {
    pub file: &'a SourceFile,
    pub text: &'a str,
}

pub(super) struct SourceFile {
    pub name: String,
    pub text: String,
}

impl SourceFile {
    /// The non-empty lines, without trailing whitespace.
    pub fn lines(&self) -> impl Iterator<Item = SourceSpan<'_>> {
        let lines = self.text.split(['\n', '\r']).map(str::trim_end).filter(|line| !line.is_empty());
        lines.map(|text| SourceSpan { file: self, text })
    }
}

impl SourceSpan<'_> {
    pub fn create_error(self, message: impl AsRef<str>, help: &str) -> InputError {
        let SourceFile { name, text } = self.file;
        let start = self.text.as_ptr().addr() - text.as_ptr().addr();
        InputError::new(name, message).with_excerpt(text, 1, start..start + self.text.len()).with_help(help)
    }

    /// For text that is not what MulVAL writes.
    pub fn create_syntax_error(self, expected: &str) -> InputError {
        self.create_error(format!("expected {expected}"), "correct it, or copy the file again from MulVAL's output")
    }

    pub fn parse_metric(self, text: &str) -> Result<Option<f64>, InputError> {
        // Without a metric column, MulVAL's XML repeats the type here.
        if text.is_empty() || VertexKind::from_name(text.trim_matches('"')).is_some() {
            return Ok(None);
        }
        let number = text.replace(',', ".").parse::<f64>().ok().filter(|number| number.is_finite());
        let number = number.ok_or_else(|| self.create_syntax_error(&format!("a number, not {}", quote_text(text))))?;
        Ok((number > 0.0).then_some(number))
    }
}

/// Collects vertices and arcs in any order.
#[derive(Default)]
pub(super) struct GraphBuilder<'a> {
    vertices: Vec<(Vertex, SourceSpan<'a>)>,
    /// A vertex and one of its inputs, unless the whole file is reversed.
    arcs: Vec<(u64, u64, SourceSpan<'a>)>,
}

impl<'a> GraphBuilder<'a> {
    pub fn add_vertex(&mut self, number: u64, kind: VertexKind, text: &str, metric: Option<f64>, span: SourceSpan<'a>) {
        let label = sanitize_text(text.trim()).replace('\u{a0}', " ");
        self.vertices.push((Vertex { number, kind, label, metric, inputs: Vec::new() }, span));
    }

    pub fn add_arc(&mut self, dependent: u64, input: u64, span: SourceSpan<'a>) {
        // Old versions link the goals to a vertex 0 that they do not list.
        if dependent != 0 && input != 0 {
            self.arcs.push((dependent, input, span));
        }
    }

    pub fn append(&mut self, other: Self) {
        self.vertices.extend(other.vertices);
        self.arcs.extend(other.arcs);
    }

    pub fn has_vertices(&self) -> bool {
        !self.vertices.is_empty()
    }

    pub fn has_arcs(&self) -> bool {
        !self.arcs.is_empty()
    }

    pub fn build(mut self, name: &str) -> Result<Graph, InputError> {
        self.check_size(name)?;
        self.vertices.sort_by_key(|(vertex, _)| vertex.number);
        let mut vertices: Vec<Vertex> = Vec::new();
        for (vertex, span) in self.vertices {
            match vertices.last() {
                Some(last) if *last == vertex => {}
                Some(last) if last.number == vertex.number => {
                    let message = format!("vertex {} is listed twice, in different ways", last.number);
                    return Err(span.create_error(message, "import the files of one MulVAL run at a time"));
                }
                _ => vertices.push(vertex),
            }
        }
        let vertex_indices: HashMap<u64, usize> = vertices.iter().map(|vertex| vertex.number).zip(0..).collect();
        let mut arcs = Vec::new();
        for (dependent, input, span) in self.arcs {
            let find_index = |number| {
                let help = "check that the vertices are complete, and from the same run as the arcs";
                let unknown_vertex_error = || span.create_error(format!("there is no vertex {number}"), help);
                vertex_indices.get(&number).copied().ok_or_else(unknown_vertex_error)
            };
            arcs.push((find_index(dependent)?, find_index(input)?, span));
        }
        // Given facts have no inputs, which reveals a DOT file written with `--reverse`.
        let is_given = |index: usize| vertices[index].kind == VertexKind::Given;
        let is_reversed =
            arcs.iter().filter(|arc| is_given(arc.0)).count() > arcs.iter().filter(|arc| is_given(arc.1)).count();
        for (first, second, span) in arcs {
            let (dependent, input) = if is_reversed { (second, first) } else { (first, second) };
            if vertices[dependent].kind == VertexKind::Given {
                let message = format!("vertex {} is a LEAF, but has an input", vertices[dependent].number);
                return Err(span.create_error(message, "write all arcs in one direction, for one MulVAL run"));
            }
            vertices[dependent].inputs.push(input);
        }
        for vertex in &mut vertices {
            vertex.inputs.sort_unstable();
            vertex.inputs.dedup();
        }
        Ok(Graph { vertices })
    }

    fn check_size(&self, name: &str) -> Result<(), InputError> {
        let missing_file_help = "give both VERTICES.CSV and ARCS.CSV, or the directory that holds them";
        let (message, help) = match (self.vertices.len(), self.arcs.len()) {
            (0, 0) => (
                "the file holds no attack graph".to_owned(),
                "MulVAL leaves it empty when it finds no attack path; check `attackGoal` and \
                 `attackerLocated` in its input",
            ),
            (0, _) => ("there are arcs but no vertices".to_owned(), missing_file_help),
            (_, 0) => ("there are vertices but no arcs".to_owned(), missing_file_help),
            (vertex_count, arc_count) if vertex_count + arc_count > MAX_GRAPH_ELEMENTS => (
                format!("the graph passes the limit of {MAX_GRAPH_ELEMENTS} vertices and arcs"),
                "run MulVAL with fewer goals, or on a part of the network",
            ),
            _ => return Ok(()),
        };
        Err(InputError::new(name, message).with_help(help))
    }
}
