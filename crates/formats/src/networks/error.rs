//! Parse errors in a network file, located by byte span.

use std::borrow::Cow;
use std::ops::Range;

use bagwatch_ingest::InputError;

/// A byte range of the source text.
pub(super) type Span = Range<usize>;

/// A name with its source span.
#[derive(Clone)]
pub(super) struct Name<'a> {
    pub text: Cow<'a, str>,
    pub span: Span,
}

/// The span, message and help. Boxed, so that `Result<f64, ParseError>` is returned in registers.
pub(crate) struct ParseError(Box<(Span, String, String)>);

impl ParseError {
    #[cold]
    pub fn new(span: &Span, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self(Box::new((span.clone(), message.into(), help.into())))
    }

    /// `node_kind` is `decision` or `utility`.
    pub fn influence_diagram(span: &Span, node_kind: &str) -> Self {
        let message = format!("this is an influence diagram, not a Bayesian network: it has a {node_kind} node");
        Self::new(span, message, "remove the utility nodes, and turn each decision into a chance node")
    }

    pub fn dynamic_network(span: &Span) -> Self {
        let message = "this is a dynamic network, which would give wrong answers if read as a static one";
        Self::new(span, message, "unroll it over the steps you need in the program that made it, and save that network")
    }

    pub fn continuous_node(span: &Span) -> Self {
        let message = "only discrete nodes can be read, and this one is continuous or computed";
        Self::new(span, message, "give it states and a table in the program that made the file")
    }

    /// Converts a span that is relative to a substring.
    pub fn map_span(mut self, transform: impl FnOnce(Span) -> Span) -> Self {
        self.0.0 = transform(self.0.0.clone());
        self
    }

    pub fn locate(self, text: &str, file: &str) -> InputError {
        let (span, message, help) = *self.0;
        InputError::new(file, message).with_excerpt(text, 1, span).with_help(help)
    }
}
