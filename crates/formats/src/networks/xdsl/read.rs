//! Reading XDSL: table, deterministic and noisy-max nodes, and their labels.

use bagwatch_engine::model::{Model, TableForm};
use bagwatch_ingest::text::error::{format_count, quote_text};
use foldhash::HashMap;

use crate::networks::builder::{Family, NetworkBuilder, name_blank_states};
use crate::networks::element::Element;
use crate::networks::error::{Name, ParseError};

/// The model has one node per child of `<nodes>`, in the same order.
pub fn read(root: &Element) -> Result<Model, ParseError> {
    let nodes = &root.require_child("nodes")?.children;
    let slices = root.find_children("dynamic").filter(|slices| !slices.children.is_empty());
    if let Some(element) = nodes.iter().filter(|node| node.attribute("dynamic").is_some()).chain(slices).next() {
        return Err(ParseError::dynamic_network(&element.span));
    }
    let genie = root.find_children("extensions").flat_map(|extensions| extensions.find_children("genie")).next();
    let mut builder = NetworkBuilder::default();
    for node in nodes {
        check_node_kind(node)?;
        let mut states: Vec<_> = node.find_children("state").map(get_id).collect();
        let value_lists = node.find_children("intervals").chain(node.find_children("pointvalues"));
        let values: Vec<_> = value_lists.flat_map(Element::split_words).collect();
        name_blank_states(&mut states, &values.iter().map(|value| &*value.text).collect::<Vec<_>>());
        builder.declare_node(&get_id(node), &states)?;
    }
    for node in nodes {
        let mut parents: Vec<_> = node.find_child("parents")?.into_iter().flat_map(Element::split_words).collect();
        if parents.len() > 1 && is_first_parent_fastest(genie)? {
            parents.reverse();
        }
        let form = if node.has_tag("noisymax") { TableForm::NoisyMax } else { TableForm::Full };
        let family = builder.resolve_family(&get_id(node), &parents, form)?;
        let (table, state_count) = (find_definition(node)?, family.state_count);
        if node.has_tag("deterministic") {
            let rows = build_deterministic_rows(&builder, &family, table)?;
            builder.define_table(family, rows, |row| table.find_word_span(row))?;
        } else if node.has_tag("noisymax") {
            let state_counts = family.parents.iter().map(|&parent| builder.states(parent).len());
            let order = parse_row_order(node, state_counts)?;
            let numbers = table.parse_numbers()?;
            builder.check_size(&family, numbers.len(), &table.span)?;
            let rows = order.iter().flat_map(|&row| &numbers[row * state_count..][..state_count]).copied().collect();
            builder.define_table(family, rows, |row| table.find_word_span(order[row] * state_count))?;
        } else {
            builder.define_table(family, table.parse_numbers()?, |row| table.find_word_span(row * state_count))?;
        }
    }
    if let Some(genie) = genie {
        read_labels(genie, &mut builder);
    }
    builder.finish()
}

/// In GeNIe's tables the last parent varies fastest, and in aGrUM's the first. The `app` attribute identifies aGrUM.
fn is_first_parent_fastest(genie: Option<&Element>) -> Result<bool, ParseError> {
    const LAST_KNOWN_AGRUM_VERSION: [u32; 3] = [3, 3, 1];
    let agrum_signature = genie.and_then(|genie| Some((genie, genie.attribute("app")?.strip_prefix("aGrUM ")?)));
    let Some((genie, version)) = agrum_signature else { return Ok(false) };
    if version.split('.').take(3).map(|component| component.parse().unwrap_or(u32::MAX)).le(LAST_KNOWN_AGRUM_VERSION) {
        return Ok(true);
    }
    let message =
        format!("aGrUM {} may order a table's rows as GeNIe does, or as aGrUM 3.3.1 does", quote_text(version));
    Err(ParseError::new(&genie.span, message, "save the network from aGrUM as .bifxml, which has one order"))
}

fn get_id<'a>(element: &'a Element) -> Name<'a> {
    Name { text: element.attribute("id").unwrap_or_default().into(), span: element.span.clone() }
}

fn check_node_kind(node: &Element) -> Result<(), ParseError> {
    match node.tag {
        "cpt" | "deterministic" | "noisymax" => Ok(()),
        "decision" | "list" => Err(ParseError::influence_diagram(&node.span, "decision")),
        "utility" | "mau" => Err(ParseError::influence_diagram(&node.span, "utility")),
        "equation" => Err(ParseError::continuous_node(&node.span)),
        kind => Err(ParseError::new(
            &node.span,
            format!("{} is a {} node, which cannot be read", quote_text(&get_id(node).text), quote_text(kind)),
            "in GeNIe, change its type to a general chance node",
        )),
    }
}

/// The element that holds a node's numbers or resulting states.
pub(super) fn find_definition<'a>(node: &'a Element) -> Result<&'a Element<'a>, ParseError> {
    node.require_child(match node.tag {
        "deterministic" => "resultingstates",
        "noisymax" => "parameters",
        _ => "probabilities",
    })
}

fn build_deterministic_rows(
    builder: &NetworkBuilder,
    family: &Family,
    results: &Element,
) -> Result<Vec<f64>, ParseError> {
    let count = results.split_words().count();
    if count != family.row_count {
        let (owner, count) = (builder.quote_node_id(family.node), format_count(count, "resulting state"));
        let message = format!("{owner} has {count} but needs {}", family.row_count);
        return Err(ParseError::new(&results.span, message, "list one per combination of the parents' states"));
    }
    let states: HashMap<_, usize> = builder.states(family.node).iter().map(String::as_str).zip(0..).collect();
    let mut rows = vec![0.0; count * family.state_count];
    for (row, result) in rows.chunks_exact_mut(family.state_count).zip(results.split_words()) {
        row[*states.get(&*result.text).ok_or_else(|| builder.build_unknown_state_error(family.node, &result))?] = 1.0;
    }
    Ok(rows)
}

/// For each row of a noisy-max table, its index among the node's `<parameters>`.
///
/// `<strengths>` lists the states of each parent in the order in which the file has their rows.
pub(super) fn parse_row_order(
    node: &Element,
    parent_state_counts: impl Iterator<Item = usize>,
) -> Result<Vec<usize>, ParseError> {
    let strengths = node.find_child("strengths")?;
    let build_error = || {
        let id = quote_text(&get_id(node).text);
        let message = format!("the strengths of {id} do not list each state of each parent once");
        let help = "for each parent in turn, list its states by number from 0, strongest first";
        ParseError::new(&strengths.unwrap_or(node).span, message, help)
    };
    let words = strengths.into_iter().flat_map(Element::split_words);
    let mut state_indices = words.map(|word| word.text.parse::<usize>().ok());
    let mut order = Vec::new();
    for size in parent_state_counts {
        let start = order.len();
        order.resize(start + size, usize::MAX);
        for position in start..start + size {
            let slot = state_indices.next().flatten().and_then(|state| order[start..].get_mut(state));
            *slot.filter(|slot| **slot == usize::MAX).ok_or_else(build_error)? = position;
        }
    }
    // The leak row is last in both orders.
    order.push(order.len());
    if state_indices.next().is_some() { Err(build_error()) } else { Ok(order) }
}

fn read_labels(layout: &Element, builder: &mut NetworkBuilder) {
    for node in layout.find_children("node") {
        if let Some((index, name)) = builder.find_node(&get_id(node).text).zip(node.find_children("name").next()) {
            builder.set_label(index, &name.to_name().text);
        }
    }
    layout.find_children("submodel").for_each(|submodel| read_labels(submodel, builder));
}
