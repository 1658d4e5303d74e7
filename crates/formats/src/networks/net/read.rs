//! A parser for Hugin NET: a `net`, or a single `class` without instances.

use bagwatch_engine::model::{Model, TableForm};
use bagwatch_ingest::text::error::{format_count, quote_text};

use crate::networks::builder::{Family, NetworkBuilder, name_blank_states};
use crate::networks::error::{Name, ParseError, Span};
use crate::networks::scanner::{Dialect, Scanner};

pub fn read(text: &str) -> Result<Model, ParseError> {
    let mut parser = NetParser { scanner: Scanner::new(text, Dialect::Net), builder: NetworkBuilder::default() };
    let scanner = &mut parser.scanner;
    let is_class = scanner.consume_keyword("class");
    if is_class {
        scanner.parse_name("the class's name")?;
        scanner.expect_byte(b'{')?;
    } else if scanner.consume_keyword("net") {
        scanner.skip_past(b'}')?;
    }
    // Potentials are parsed after all nodes, so that an influence diagram is reported as such.
    let mut potentials = Vec::new();
    while if is_class { !parser.scanner.consume_byte(b'}') } else { parser.scanner.peek().is_some() } {
        if parser.scanner.consume_keyword("potential") {
            potentials.push(parser.scanner.clone());
            parser.scanner.skip_past(b'}')?;
        } else if !parser.scanner.consume_byte(b';') {
            parser.parse_declaration()?;
        }
    }
    if parser.scanner.peek().is_some() {
        return Err(build_multiple_classes_error(&parser.scanner.token_span()));
    }
    for scanner in potentials {
        parser.scanner = scanner;
        parser.parse_potential()?;
    }
    parser.builder.finish()
}

fn build_multiple_classes_error(span: &Span) -> ParseError {
    let help = "have Hugin flatten the classes into one network, and save that as NET";
    ParseError::new(span, "this network is built from several classes", help)
}

struct NetParser<'a> {
    scanner: Scanner<'a>,
    builder: NetworkBuilder,
}

impl<'a> NetParser<'a> {
    fn parse_declaration(&mut self) -> Result<(), ParseError> {
        const EXPECTED: &str = "`node` or `potential`";
        self.scanner.consume_keyword("discrete");
        let start = self.scanner.clone();
        let Name { text: keyword, span } = self.scanner.parse_name(EXPECTED)?;
        if self.scanner.consume_byte(b'=') {
            return self.scanner.skip_past(b';');
        }
        match &*keyword.to_ascii_lowercase() {
            "node" => self.parse_node(),
            kind @ ("decision" | "utility") => Err(ParseError::influence_diagram(&span, kind)),
            "continuous" | "function" => Err(ParseError::continuous_node(&span)),
            "temporal" => Err(ParseError::dynamic_network(&span)),
            "instance" | "class" => Err(build_multiple_classes_error(&span)),
            _ => Err(start.build_unexpected_token_error(EXPECTED)),
        }
    }

    /// The name of the next attribute in a pair of braces, if there is one.
    fn parse_attribute_name(&mut self) -> Result<Option<Name<'a>>, ParseError> {
        if self.scanner.consume_byte(b'}') {
            return Ok(None);
        }
        let name = self.scanner.parse_name("an attribute or `}`")?;
        self.scanner.expect_byte(b'=')?;
        Ok(Some(name))
    }

    fn parse_list(&mut self) -> Result<Vec<Name<'a>>, ParseError> {
        self.scanner.expect_byte(b'(')?;
        self.scanner.parse_names_until(b')', "a value or `)`")
    }

    fn parse_node(&mut self) -> Result<(), ParseError> {
        let name = self.scanner.parse_name("the node's name")?;
        self.scanner.expect_byte(b'{')?;
        let (mut states, mut values, mut label, mut subtype) = (Vec::new(), Vec::new(), None, "".into());
        while let Some(attribute) = self.parse_attribute_name()? {
            match &*attribute.text {
                "states" => states = self.parse_list()?,
                "state_values" => values = self.parse_list()?,
                "label" => label = Some(self.scanner.parse_name("a label")?.text),
                "subtype" => subtype = self.scanner.parse_name("a subtype")?.text,
                _ => {
                    self.scanner.skip_past(b';')?;
                    continue;
                }
            }
            self.scanner.expect_byte(b';')?;
        }
        let values: Vec<_> = match &*subtype {
            "boolean" => vec!["false", "true"],
            _ => values.iter().map(|value| &*value.text).collect(),
        };
        if states.is_empty() {
            let count = values.len().saturating_sub(usize::from(subtype == "interval"));
            states = vec![Name { text: "".into(), span: name.span.clone() }; count];
        }
        name_blank_states(&mut states, &values);
        let node = self.builder.declare_node(&name, &states)?;
        self.builder.set_label(node, label.as_deref().unwrap_or_default());
        Ok(())
    }

    fn parse_potential(&mut self) -> Result<(), ParseError> {
        self.scanner.expect_byte(b'(')?;
        let child = self.scanner.parse_name("a node's name")?;
        if !self.scanner.consume_byte(b'|') && self.scanner.peek() != Some(b')') {
            return Err(self.scanner.build_unexpected_token_error("`|` or `)`, since a potential is for one node"));
        }
        let parents = self.scanner.parse_names_until(b')', "a parent or `)`")?;
        let family = self.builder.resolve_family(&child, &parents, TableForm::Full)?;
        self.scanner.expect_byte(b'{')?;
        let (mut data, mut expression) = (None, None);
        while let Some(attribute) = self.parse_attribute_name()? {
            if attribute.text == "data" {
                data = Some(self.parse_data(&family)?);
                self.scanner.expect_byte(b';')?;
            } else {
                expression = expression.or((attribute.text == "model_data").then_some(attribute.span));
                self.scanner.skip_past(b';')?;
            }
        }
        let id = quote_text(&child.text);
        match (data, expression) {
            (Some((rows, row_offsets)), _) => self.builder.define_table(family, rows, |row| {
                row_offsets.get(row).map_or(child.span.clone(), |&start| start..start + 1)
            }),
            (None, Some(span)) => {
                let help = "have Hugin generate the table, so that the potential has `data`";
                Err(ParseError::new(&span, format!("the table of {id} is given only as an expression"), help))
            }
            (None, None) => Err(ParseError::new(
                &child.span,
                format!("the potential of {id} has no `data`"),
                "add its probabilities",
            )),
        }
    }

    /// Returns the numbers in arbitrarily nested brackets, and the offset of each row's opening bracket.
    fn parse_data(&mut self, family: &Family) -> Result<(Vec<f64>, Vec<usize>), ParseError> {
        let (mut numbers, mut row_offsets, mut depth) = (Vec::new(), Vec::new(), 1usize);
        let mut bracket_span = self.scanner.current_span();
        self.scanner.expect_byte(b'(')?;
        while depth > 0 {
            let previous_count = numbers.len();
            self.scanner.parse_numbers(&mut numbers)?;
            if !numbers.len().is_multiple_of(family.state_count) {
                let count = format_count(numbers.len() - previous_count, "number");
                let (id, states) = (self.builder.quote_node_id(family.node), format_count(family.state_count, "state"));
                let message = format!("these brackets hold {count}, but {id} has {states}");
                let help = "write one probability per state, with a point for decimals";
                return Err(ParseError::new(&bracket_span, message, help));
            }
            row_offsets.resize(numbers.len() / family.state_count, bracket_span.start);
            bracket_span = self.scanner.current_span();
            if self.scanner.consume_byte(b'(') {
                depth += 1;
            } else {
                self.scanner.expect_byte(b')')?;
                depth -= 1;
            }
        }
        Ok((numbers, row_offsets))
    }
}
