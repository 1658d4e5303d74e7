//! Parsers for MulVAL's four output formats.
//!
//! MulVAL escapes nothing, so standard CSV, XML and DOT parsers reject or misread labels that contain `"`, `&` or
//! `<`. Each parser therefore matches the fixed text around the labels.

use std::borrow::Cow;

use bagwatch_ingest::InputError;

use super::graph::{GraphBuilder, SourceFile, SourceSpan, VertexKind};

const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
/// The maximum number of title and header lines above the first row.
const MAX_PREAMBLE_LINES: usize = 20;

/// From the most to the least informative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum GraphFormat {
    /// VERTICES.CSV, ARCS.CSV, or the two interleaved.
    Csv,
    Xml,
    Dot,
    Tree,
}

impl GraphFormat {
    /// `text` is the start of a file.
    pub fn detect_from_text(text: &str) -> Option<Self> {
        let mut lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
        let first_line = lines.clone().next()?;
        if first_line.starts_with('<') && text.contains("<attack_graph") {
            return Some(Self::Xml);
        }
        if text.contains("digraph") && text.contains("shape=") {
            return lines.any(|line| parse_dot_vertex(line).is_some()).then_some(Self::Dot);
        }
        lines.take(MAX_PREAMBLE_LINES).find_map(|line| match parse_csv_row(line) {
            Some(CsvRow::Vertex(..) | CsvRow::Arc { is_unweighted: true, .. }) => Some(Self::Csv),
            _ => parse_derived_fact(line).map(|_| Self::Tree),
        })
    }

    pub fn parse_file<'a>(self, file: &'a SourceFile, builder: &mut GraphBuilder<'a>) -> Result<(), InputError> {
        match self {
            Self::Csv => parse_csv(file, builder),
            Self::Xml => parse_xml(file, builder),
            Self::Dot => parse_dot(file, builder),
            Self::Tree => parse_tree(file, builder),
        }
    }
}

enum CsvRow<'a> {
    /// The number, kind, label and metric.
    Vertex(u64, VertexKind, &'a str, &'a str),
    Arc {
        dependent: u64,
        input: u64,
        is_unweighted: bool,
    },
}

fn strip_quotes(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell).trim()
}

/// Data frames save a column of whole numbers as `1.0`.
fn parse_vertex_number(cell: &str) -> Option<u64> {
    let cell = strip_quotes(cell);
    let to_integer = |number: f64| (number.fract() == 0.0 && (0.0..1e15).contains(&number)).then_some(number as u64);
    cell.parse().ok().or_else(|| to_integer(cell.parse().ok()?))
}

fn parse_csv_row(line: &str) -> Option<CsvRow<'_>> {
    let line = line.trim_start_matches(DELIMITERS);
    let delimiter = line.chars().find(|character| DELIMITERS.contains(character))?;
    let (first, rest) = line.trim_end_matches([delimiter, ' ']).split_once(delimiter)?;
    let number = parse_vertex_number(first)?;
    let rest = rest.trim_start_matches(delimiter);
    // The label may contain delimiters, so the type is searched from the right.
    let mut end = rest.len();
    for (offset, _) in rest.rmatch_indices(delimiter).take(3) {
        if let Some(kind) = VertexKind::from_name(strip_quotes(&rest[offset + 1..end])) {
            let metric = strip_quotes(rest.get(end + 1..).unwrap_or_default());
            return Some(CsvRow::Vertex(number, kind, strip_quotes(&rest[..offset]), metric));
        }
        end = offset;
    }
    let (second, weight) = rest.split_once(delimiter).unwrap_or((rest, ""));
    let input = parse_vertex_number(second)?;
    Some(CsvRow::Arc { dependent: number, input, is_unweighted: strip_quotes(weight).parse() == Ok(-1.0) })
}

fn parse_csv<'a>(file: &'a SourceFile, builder: &mut GraphBuilder<'a>) -> Result<(), InputError> {
    const EXPECTED: &str = r#"a vertex such as `1,"fact","OR",0` or an arc such as `1,2,-1`"#;
    let mut has_started = false;
    for line in file.lines() {
        let content = line.text.trim_matches(|c: char| DELIMITERS.contains(&c) || c == '"' || c == ' ');
        match parse_csv_row(line.text) {
            Some(CsvRow::Vertex(number, kind, label, metric)) => {
                builder.add_vertex(number, kind, label, line.parse_metric(metric)?, line);
            }
            Some(CsvRow::Arc { dependent, input, .. }) => builder.add_arc(dependent, input, line),
            None if content.is_empty() => continue,
            None if !has_started && !content.starts_with(|c: char| c.is_ascii_digit()) => continue,
            None => return Err(line.create_syntax_error(EXPECTED)),
        }
        has_started = true;
    }
    Ok(())
}

/// Yields the content of each `tag` element in `parent`.
fn iter_elements<'a>(parent: SourceSpan<'a>, tag: &str) -> impl Iterator<Item = Result<SourceSpan<'a>, InputError>> {
    let (open, close) = (format!("<{tag}>"), format!("</{tag}>"));
    let mut rest = parent.text;
    std::iter::from_fn(move || {
        let start = rest.find(&open)?;
        let (opening, after) = rest[start..].split_at(open.len());
        let found = after.split_once(&close).filter(|(content, _)| !content.contains(&open));
        rest = found.map_or("", |(_, rest)| rest);
        let unclosed_error =
            || SourceSpan { text: opening, ..parent }.create_syntax_error(&format!("`{close}` to close this"));
        Some(found.map(|(text, _)| SourceSpan { text: text.trim(), ..parent }).ok_or_else(unclosed_error))
    })
}

fn find_child<'a>(parent: SourceSpan<'a>, tag: &str) -> Result<SourceSpan<'a>, InputError> {
    let child = iter_elements(parent, tag).next();
    child.unwrap_or_else(|| Err(parent.create_syntax_error(&format!("<{tag}> in this element"))))
}

fn parse_xml<'a>(file: &'a SourceFile, builder: &mut GraphBuilder<'a>) -> Result<(), InputError> {
    let document = SourceSpan { file, text: &file.text };
    if !document.text.contains("</attack_graph>") {
        let last_line = file.lines().last().unwrap_or(document);
        return Err(last_line.create_syntax_error("`</attack_graph>`; the file is cut off"));
    }
    let parse_number = |parent, tag| {
        let element = find_child(parent, tag)?;
        element.text.parse::<u64>().map_err(|_| element.create_syntax_error("the number of a vertex"))
    };
    for arc in iter_elements(document, "arc") {
        let arc = arc?;
        builder.add_arc(parse_number(arc, "src")?, parse_number(arc, "dst")?, arc);
    }
    for vertex in iter_elements(document, "vertex") {
        let vertex = vertex?;
        let (kind, fact) = (find_child(vertex, "type")?, find_child(vertex, "fact")?.text);
        let kind = VertexKind::from_name(strip_quotes(kind.text))
            .ok_or_else(|| kind.create_syntax_error("AND, OR or LEAF"))?;
        let metric = iter_elements(vertex, "metric").next().transpose()?;
        let metric = metric.map_or(Ok(None), |metric| metric.parse_metric(metric.text))?;
        // The label is escaped if another program has rewritten the file.
        let label = quick_xml::escape::unescape(fact).unwrap_or(Cow::Borrowed(fact));
        builder.add_vertex(parse_number(vertex, "id")?, kind, &label, metric, vertex);
    }
    Ok(())
}

/// The number, label and shape in `1 [label="1:fact:0",shape=diamond];`.
fn parse_dot_vertex(line: &str) -> Option<(u64, &str, &str)> {
    let (number, attributes) = line.split_once('[')?;
    let (label, _) = attributes.split_once("label=\"")?.1.rsplit_once('"')?;
    let shape = attributes.rsplit_once("shape=")?.1.split([',', ']', ' ']).next()?;
    Some((number.trim().parse().ok()?, label, shape))
}

fn parse_dot_arc(line: &str) -> Option<(u64, u64)> {
    let (from, to) = line.split(['[', ';']).next()?.split_once("->")?;
    Some((from.trim().parse().ok()?, to.trim().parse().ok()?))
}

fn parse_dot<'a>(file: &'a SourceFile, builder: &mut GraphBuilder<'a>) -> Result<(), InputError> {
    let shapes = [("diamond", "OR"), ("ellipse", "AND"), ("box", "LEAF")];
    for line in file.lines() {
        if let Some((input, dependent)) = parse_dot_arc(line.text) {
            builder.add_arc(dependent, input, line);
        } else if let Some((number, label, shape)) = parse_dot_vertex(line.text) {
            let shape_entry = shapes.iter().find(|names| shape == names.0 || shape == names.1);
            let (&(shape_name, kind_name), kind) = shape_entry
                .zip(shape_entry.and_then(|names| VertexKind::from_name(names.1)))
                .ok_or_else(|| line.create_syntax_error("the shape diamond, ellipse or box"))?;
            // MulVAL turns the line's first OR into `diamond`, even if that is the one in WORKSTATION.
            let label = if shape == kind_name { label.replacen(shape_name, kind_name, 1) } else { label.to_owned() };
            let rest = label.split_once(':').map_or("", |(_, rest)| rest);
            let (text, last) = rest.rsplit_once(':').unwrap_or(("", rest));
            let (text, metric) = if last.parse::<f64>().is_ok() { (text, last) } else { (rest, "") };
            builder.add_vertex(number, kind, text, line.parse_metric(metric)?, line);
        } else if line.text.trim_start().starts_with(|c: char| c.is_ascii_digit()) {
            return Err(line.create_syntax_error("a vertex with a label and a shape, or an arc such as `2 -> 1;`"));
        }
    }
    match file.lines().last() {
        Some(last) if !file.text.contains('}') => Err(last.create_syntax_error("`}`; the file is cut off")),
        _ => Ok(()),
    }
}

/// The number between `open` and `close` at the start of `line`, and what follows.
fn parse_numbered_prefix<'a>(line: &'a str, open: char, close: &str) -> Option<(u64, &'a str)> {
    let (number, rest) = line.strip_prefix(open)?.split_once(close)?;
    Some((number.parse().ok()?, rest.trim()))
}

/// A fact with several derivations has two bars, and others have one.
fn parse_derived_fact(line: &str) -> Option<(u64, &str)> {
    parse_numbered_prefix(line, '<', ">||--").or_else(|| parse_numbered_prefix(line, '<', ">|--"))
}

fn parse_tree<'a>(file: &'a SourceFile, builder: &mut GraphBuilder<'a>) -> Result<(), InputError> {
    // The indent and number of each vertex that the current line may be nested under.
    let mut ancestors: Vec<(usize, u64)> = Vec::new();
    for line in file.lines() {
        let text = line.text.trim_start();
        let indent = line.text.len() - text.len();
        let reference = || text.rsplit_once("==>").and_then(|(_, to)| parse_numbered_prefix(to, '<', ">"));
        let number = if let Some((number, fact)) = parse_derived_fact(text) {
            builder.add_vertex(number, VertexKind::Derived, fact, None, line);
            number
        } else if let Some((number, fact)) = parse_numbered_prefix(text, '[', "]-") {
            builder.add_vertex(number, VertexKind::Given, fact, None, line);
            number
        } else if let Some((number, rule)) = parse_numbered_prefix(text, '(', ")") {
            let (name, description) = rule.split_once(':').unwrap_or((rule, ""));
            let label = format!("{} ({})", name.trim(), description.trim());
            builder.add_vertex(number, VertexKind::Rule, &label, None, line);
            number
        } else if let Some((number, _)) = reference() {
            number
        } else if ancestors.is_empty() {
            continue;
        } else {
            return Err(line.create_syntax_error("`<1>||--fact`, `(2) RULE`, `[3]-fact` or `fact==><1>`"));
        };
        ancestors.truncate(ancestors.partition_point(|&(depth, _)| depth < indent));
        if let Some(&(_, dependent)) = ancestors.last() {
            builder.add_arc(dependent, number, line);
        }
        ancestors.push((indent, number));
    }
    Ok(())
}
