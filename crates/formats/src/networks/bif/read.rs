//! A parser for the BIF dialects of JavaBayes, bnlearn, pgmpy and aGrUM.

use std::borrow::Cow;

use bagwatch_engine::model::{Model, NodeIndex, TableForm};
use bagwatch_ingest::text::error::{format_count, quote_text};
use foldhash::HashMap;

use crate::networks::builder::{Family, NetworkBuilder, transpose_table};
use crate::networks::error::{Name, ParseError, Span};
use crate::networks::scanner::{Dialect, Scanner};

pub fn read(text: &str) -> Result<Model, ParseError> {
    let mut parser = BifParser {
        scanner: Scanner::new(text, Dialect::Bif),
        builder: NetworkBuilder::default(),
        states: HashMap::default(),
        has_unquoted_states: Vec::new(),
    };
    // A table may come before the variables that it names.
    let mut deferred_tables = Vec::new();
    while parser.scanner.peek().is_some() {
        if parser.scanner.consume_keyword("variable") {
            parser.parse_variable()?;
        } else if parser.scanner.consume_keyword("probability") {
            let names = parser.parse_table_header()?;
            if names.iter().all(|name| parser.builder.find_node(&name.text).is_some()) {
                parser.parse_table(&names)?;
            } else {
                deferred_tables.push((names, parser.scanner.clone()));
                parser.scanner.skip_past(b'}')?;
            }
        } else if parser.scanner.consume_keyword("network") {
            parser.scanner.skip_past(b'{')?;
            while !parser.scanner.consume_byte(b'}') {
                parser.skip_property("`property` or `}`")?;
            }
        } else if !parser.scanner.consume_byte(b';') {
            return Err(parser.scanner.build_unexpected_token_error("`network`, `variable` or `probability`"));
        }
    }
    for (names, scanner) in deferred_tables {
        parser.scanner = scanner;
        parser.parse_table(&names)?;
    }
    parser.builder.finish()
}

struct BifParser<'a> {
    scanner: Scanner<'a>,
    builder: NetworkBuilder,
    states: HashMap<(NodeIndex, Cow<'a, str>), usize>,
    /// Whether each node has states with spaces or brackets and no quotes, such as `(0_5]`.
    has_unquoted_states: Vec<bool>,
}

impl<'a> BifParser<'a> {
    fn skip_property(&mut self, expected: &str) -> Result<(), ParseError> {
        if !self.scanner.consume_keyword("property") {
            return Err(self.scanner.build_unexpected_token_error(expected));
        }
        // The value is free text, in which `//` does not start a comment.
        let mut in_quotes = false;
        let length = self.scanner.remaining().bytes().position(|byte| {
            in_quotes ^= byte == b'"';
            byte == b';' && !in_quotes
        });
        let help = "close its quotes and add `;`";
        let length =
            length.ok_or_else(|| ParseError::new(&self.scanner.current_span(), "this property never ends", help))?;
        self.scanner.advance(length + 1);
        Ok(())
    }

    fn parse_variable(&mut self) -> Result<(), ParseError> {
        let name = self.scanner.parse_name("the variable's name")?;
        self.scanner.expect_byte(b'{')?;
        let (mut states, mut is_unquoted) = (Vec::new(), false);
        while !self.scanner.consume_byte(b'}') {
            if states.is_empty() && self.scanner.consume_keyword("type") {
                (states, is_unquoted) = self.parse_state_list(&name)?;
            } else {
                self.skip_property("`type`, `property` or `}`")?;
            }
        }
        let node = self.builder.declare_node(&name, &states)?;
        self.states.extend(states.into_iter().enumerate().map(|(index, state)| ((node, state.text), index)));
        self.has_unquoted_states.push(is_unquoted);
        Ok(())
    }

    /// Parses `discrete [ 2 ] { yes, no };`. The flag is true if the states needed [`parse_unquoted_states`].
    fn parse_state_list(&mut self, owner: &Name) -> Result<(Vec<Name<'a>>, bool), ParseError> {
        if self.scanner.peek_word() == "continuous" {
            return Err(ParseError::continuous_node(&owner.span));
        }
        if !self.scanner.consume_keyword("discrete") {
            return Err(self.scanner.build_unexpected_token_error("`discrete`"));
        }
        self.scanner.expect_byte(b'[')?;
        let count = self.scanner.parse_name("the number of states")?;
        self.scanner.expect_byte(b']')?;
        self.scanner.expect_byte(b'{')?;
        let is_complete = |states: &Vec<Name>| count.text.parse() == Ok(states.len());

        let start = self.scanner.clone();
        let parsed_names = self.scanner.parse_names_until(b'}', "a state or `}`");
        let (states, is_unquoted) = match parsed_names {
            Ok(states) if is_complete(&states) => (states, false),
            parsed_names => {
                self.scanner = start;
                let Some(states) = parse_unquoted_states(&mut self.scanner).filter(is_complete) else {
                    let (owner, found) = (quote_text(&owner.text), format_count(parsed_names?.len(), "state"));
                    let message = format!("{owner} lists {found}, but announces {}", quote_text(&count.text));
                    return Err(ParseError::new(&count.span, message, "correct the number or the list"));
                };
                (states, true)
            }
        };
        self.scanner.consume_byte(b';');
        Ok((states, is_unquoted))
    }

    /// Reads `( child | parent, parent )`.
    fn parse_table_header(&mut self) -> Result<Vec<Name<'a>>, ParseError> {
        self.scanner.expect_byte(b'(')?;
        let child = self.scanner.parse_name("a variable's name")?;
        self.scanner.consume_byte(b'|');
        self.scanner.consume_byte(b',');
        let mut names = self.scanner.parse_names_until(b')', "a parent or `)`")?;
        names.insert(0, child);
        Ok(names)
    }

    fn parse_table(&mut self, names: &[Name]) -> Result<(), ParseError> {
        let family = self.builder.resolve_family(&names[0], &names[1..], TableForm::Full)?;
        let Family { state_count, row_count, .. } = family;
        let mut rows = vec![0.0; state_count * row_count];
        // The byte offset of each row, or 0 if it has not been read.
        let mut row_offsets = vec![0; row_count];
        let (mut numbers, mut default) = (Vec::with_capacity(state_count), None);
        self.scanner.expect_byte(b'{')?;
        while !self.scanner.consume_byte(b'}') {
            let span = self.scanner.current_span();
            if self.scanner.consume_byte(b'(') {
                let row = self.parse_row_index(&family)?;
                self.parse_row(&family, &mut numbers, &span)?;
                if std::mem::replace(&mut row_offsets[row], span.start) != 0 {
                    let message = format!("{} is given twice", self.builder.format_row_name(&family, row));
                    return Err(ParseError::new(&span, message, "remove one, or correct its states"));
                }
                rows[row * state_count..][..state_count].copy_from_slice(&numbers);
            } else if self.scanner.consume_keyword("default") {
                self.parse_row(&family, &mut numbers, &span)?;
                default = Some((numbers.clone(), span.start));
            } else if self.scanner.consume_keyword("table") {
                self.parse_number_list(&mut numbers)?;
                self.builder.check_size(&family, numbers.len(), &span)?;
                if row_offsets.iter().any(|&start| start != 0) {
                    let message = format!("{} already has rows", self.builder.quote_node_id(family.node));
                    return Err(ParseError::new(&span, message, "keep either the rows or the `table`"));
                }
                rows = transpose_table(&numbers, state_count);
                row_offsets.fill(span.start);
            } else {
                self.skip_property("a row, `table`, `default` or `}`")?;
            }
        }
        for (row, start) in row_offsets.iter_mut().enumerate().filter(|(_, start)| **start == 0) {
            let Some((numbers, default_start)) = &default else {
                let message = format!("{} is missing", self.builder.format_row_name(&family, row));
                return Err(ParseError::new(&family.span, message, "add it, or a `default` row"));
            };
            rows[row * state_count..][..state_count].copy_from_slice(numbers);
            *start = *default_start;
        }
        self.builder.define_table(family, rows, |row| row_offsets[row]..row_offsets[row] + 1)
    }

    /// Reads the parents' states and the closing bracket.
    fn parse_row_index(&mut self, family: &Family) -> Result<usize, ParseError> {
        let mut row = 0;
        for &parent in &family.parents {
            let parent_states = self.builder.states(parent);
            let state = match self.has_unquoted_states[parent as usize] {
                true if let Some(length) = find_longest_prefix(self.scanner.remaining(), parent_states) => {
                    self.scanner.consume_name(length)
                }
                _ => self.scanner.parse_name("a state of each parent")?,
            };
            let key = (parent, state.text);
            let Some(index) = self.states.get(&key) else {
                return Err(self.builder.build_unknown_state_error(parent, &Name { text: key.1, span: state.span }));
            };
            row = row * parent_states.len() + index;
            self.scanner.consume_byte(b',');
        }
        self.scanner.expect_byte(b')')?;
        Ok(row)
    }

    fn parse_row(&mut self, family: &Family, numbers: &mut Vec<f64>, start: &Span) -> Result<(), ParseError> {
        self.parse_number_list(numbers)?;
        if numbers.len() == family.state_count {
            return Ok(());
        }
        let (numbers, states) = (format_count(numbers.len(), "number"), format_count(family.state_count, "state"));
        let message = format!("this row has {numbers}, but {} has {states}", self.builder.quote_node_id(family.node));
        Err(ParseError::new(start, message, "write one probability per state, with a point for decimals"))
    }

    fn parse_number_list(&mut self, numbers: &mut Vec<f64>) -> Result<(), ParseError> {
        numbers.clear();
        self.scanner.parse_numbers(numbers)?;
        if self.scanner.peek() == Some(b'}') { Ok(()) } else { self.scanner.expect_byte(b';') }
    }
}

/// Splits the text up to the closing brace at commas outside brackets.
fn parse_unquoted_states<'a>(scanner: &mut Scanner<'a>) -> Option<Vec<Name<'a>>> {
    let mut states = Vec::new();
    while !scanner.consume_byte(b'}') {
        let rest = scanner.remaining();
        let mut in_brackets = false;
        let end = rest.find(|character| {
            in_brackets = matches!(character, '(' | '[') || in_brackets && !matches!(character, ')' | ']');
            character == '}' || character == ',' && !in_brackets
        });
        states.push(scanner.consume_name(rest[..end?].trim_end().len()));
        scanner.consume_byte(b',');
    }
    Some(states)
}

fn find_longest_prefix(text: &str, states: &[String]) -> Option<usize> {
    states.iter().filter(|state| text.starts_with(state.as_str())).map(String::len).max()
}
