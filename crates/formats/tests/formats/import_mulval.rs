//! MulVAL graphs, in each output format and its known variants.

use bagwatch_engine::model::Model;
use bagwatch_formats::import::{ImportOptions, ImportResult, Source, import_paths, import_sources};
use bagwatch_ingest::InputError;
use proptest::prelude::*;
use proptest::sample::select;

use crate::make_seeded_config;
use crate::mutation::mutation_strategy;

/// Label, type and inputs of the vertices from 1 on.
const GRAPH: [(&str, &str, &[usize]); 12] = [
    ("execCode('WORK & PLAY',root)", "OR", &[2]),
    ("RULE 2 (remote exploit of a server program)", "AND", &[3, 4]),
    ("vulExists('WORK & PLAY','CVE-2020-1',\"a<b\",remoteExploit,privEscalation)", "LEAF", &[]),
    ("netAccess('WORK & PLAY',tcp,445)", "OR", &[5]),
    ("RULE 5 (multi-hop access)", "AND", &[6, 7]),
    ("hacl('fe80::1','WORK & PLAY',tcp,445)", "LEAF", &[]),
    ("execCode('fe80::1',apache)", "OR", &[8]),
    ("RULE 40 (guessing: a weak password)", "AND", &[9]),
    ("netAccess('fe80::1',tcp,22)", "OR", &[10]),
    ("RULE 6 (direct network access)", "AND", &[11, 12]),
    ("attackerLocated(internet)", "LEAF", &[]),
    ("hacl(internet,'fe80::1',tcp,22)", "LEAF", &[]),
];

fn format_vertices(format_line: impl Fn(usize, &str, &str, u8) -> String) -> String {
    GRAPH.iter().zip(1..).map(|(&(label, kind, _), id)| format_line(id, label, kind, (kind == "LEAF").into())).collect()
}

fn format_arcs(format_line: impl Fn(usize, usize) -> String) -> String {
    let pairs = GRAPH.iter().zip(1..).flat_map(|(vertex, id)| vertex.2.iter().map(move |&input| (id, input)));
    pairs.map(|(id, input)| format_line(id, input)).collect()
}

fn format_vertex_rows() -> String {
    format_vertices(|id, label, kind, metric| format!("{id},\"{label}\",\"{kind}\",{metric}\n"))
}

fn format_arc_rows() -> String {
    format_arcs(|id, input| format!("{id},{input},-1\n"))
}

fn format_xml(has_metric: bool) -> String {
    let arcs = format_arcs(|id, input| format!("<arc>\n<src>{id}</src>\n<dst>{input}</dst>\n</arc>\n"));
    let vertices = format_vertices(|id, label, kind, metric| {
        let metric = if has_metric { metric.to_string() } else { format!("\"{kind}\"") };
        format!(
            "<vertex>\n<id>{id}</id>\n<fact>{label}</fact>\n<metric>{metric}</metric>\n<type>{kind}</type>\n</vertex>\n"
        )
    });
    format!("<attack_graph>\n<arcs>\n{arcs}</arcs>\n<vertices>\n{vertices}</vertices>\n</attack_graph>\n")
}

/// With the replacements that MulVAL makes on the whole line.
fn format_dot(format_label: impl Fn(&str, u8) -> String, is_reversed: bool) -> String {
    let vertices = format_vertices(|id, label, kind, metric| {
        let line = format!("\t{id} [label=\"{id}{}\",shape={kind}];\n", format_label(label, metric));
        line.replacen("OR", "diamond", 1).replacen("AND", "ellipse", 1).replacen("LEAF", "box", 1)
    });
    let arcs =
        format_arcs(
            |id, input| {
                if is_reversed { format!("\t{id} -> \t{input};\n") } else { format!("\t{input} -> \t{id};\n") }
            },
        );
    format!("digraph G {{\n{vertices}{arcs}}}\n")
}

fn format_tree(id: usize, depth: usize) -> String {
    let (label, kind, inputs) = GRAPH[id - 1];
    let line = match kind {
        "OR" if id == 7 => format!("<{id}>||--{label}"),
        "OR" => format!("<{id}>|--{label}"),
        "AND" => format!("({id}) {}", label.replacen('(', ": ", 1).trim_end_matches(')')),
        _ => format!("[{id}]-{label}"),
    };
    let subtrees: String = inputs.iter().map(|&input| format_tree(input, depth + 1)).collect();
    format!("{}{line}\n{subtrees}", "   ".repeat(depth))
}

fn build_format_variants() -> Vec<String> {
    vec![
        format_vertex_rows() + &format_arc_rows(),
        format_arc_rows()
            + "0,1,-1\n"
            + &format_vertices(|id, label, kind, _| format!("{id},\"{label}\",\"{kind}\"\n")),
        "id;label;type\r\n".to_owned()
            + &format_vertices(|id, label, kind, _| format!("{id};{label};{kind};0,0\r\n;;;\r\n"))
            + &format_arc_rows(),
        format_vertex_rows().replace(' ', "\u{a0}") + &format_arcs(|id, input| format!("{id}.0,,{input}.0,-1.0\n")),
        format_xml(true),
        format_xml(false),
        format_dot(|label, metric| format!(":{label}:{metric}"), false),
        format_dot(|label, _| format!(":{label}"), true),
        format_tree(1, 0) + "\nexecCode('fe80::1',apache)==><7>\n",
    ]
}

fn import_graph(text: impl Into<Vec<u8>>) -> Result<ImportResult, InputError> {
    import_sources(vec![Source::from_bytes(text, "AttackGraph.txt")?], &ImportOptions::default())
}

/// The probabilities of the external attack and of the edge to the second host.
fn get_probabilities(model: &Model) -> (f64, f64) {
    (model.nodes[1].external.p, model.edges[0].probability.p)
}

/// Whether the model passes the checks of the model file unchanged.
pub fn is_valid_model(model: &Model) -> bool {
    use bagwatch_formats::model::{Format, parse, write};
    let mut text = Vec::new();
    write(model, Format::Json, &mut text).unwrap();
    parse(str::from_utf8(&text).unwrap(), "model.json").as_ref() == Ok(model)
}

#[test]
fn contracts_facts_and_rules_into_entry_point_and_edge() {
    let model = import_graph(build_format_variants().remove(0)).unwrap().model;
    let ids: Vec<_> = model.nodes.iter().map(|node| (node.id.as_str(), node.host.as_deref().unwrap())).collect();
    assert_eq!(ids, [("execCode('WORK & PLAY',root)", "WORK & PLAY"), ("execCode('fe80::1',apache)", "fe80::1")]);
    assert_eq!(model.nodes[1].addresses, ["fe80::1"]);
    assert_eq!((model.edges.len(), get_probabilities(&model)), (1, (0.8, 0.5)));
    assert_eq!(model.edges[0].probability.per_day, Some(0.05));
    assert_eq!(
        model.edges[0].source.as_deref().unwrap(),
        "MulVAL: multi-hop access (default 0.5), remote exploit of a server program (default 1); CVE-2020-1"
    );
}

#[test]
fn reads_all_formats_identically() {
    let expected = import_graph(build_format_variants().remove(0)).unwrap().model;
    for variant in build_format_variants() {
        assert_eq!(import_graph(variant.as_str()).unwrap().model, expected, "{variant}");
    }
}

#[test]
fn retains_all_derived_facts_of_unlabelled_dot() {
    let imported = import_graph(format_dot(|_, _| String::new(), false)).unwrap();
    let ids: Vec<_> = imported.model.nodes.iter().map(|node| node.id.as_str()).collect();
    assert_eq!(ids, ["vertex 1", "vertex 4", "vertex 7", "vertex 9"]);
    assert!(imported.warnings.concat().contains("names no host"));
}

#[test]
fn uses_rule_metrics_unless_assessed() {
    let rated = build_format_variants()[0].replace("\"AND\",0", "\"AND\",0.5");
    assert_eq!(get_probabilities(&import_graph(rated.as_str()).unwrap().model), (0.25, 0.25));
    let assessed = import_graph(rated.replace("\"OR\",0", "\"OR\",0.25")).unwrap();
    assert_eq!(get_probabilities(&assessed.model), (0.8, 0.5));
    assert!(assessed.warnings.concat().contains("count risk twice"));
    let rated_vulnerability = rated
        .replace("\"OR\",0", "\"OR\",0.25")
        .replace("privEscalation)\",\"LEAF\",1", "privEscalation)\",\"LEAF\",0.4");
    assert_eq!(get_probabilities(&import_graph(rated_vulnerability).unwrap().model), (0.8, 0.2));
}

#[test]
fn finds_companion_csv_and_reports_selected_file() {
    let directory = tempfile::tempdir().unwrap();
    let other = build_format_variants()[0].replace("apache", "www");
    for (name, text) in [
        ("VERTICES.CSV", format_vertex_rows()),
        ("arcs.csv", format_arc_rows()),
        ("a.xml", format_xml(true)),
        ("b.txt", other),
    ] {
        std::fs::write(directory.path().join(name), text).unwrap();
    }
    let import_file = |name: &str| import_paths(&[directory.path().join(name)], &ImportOptions::default()).unwrap();
    for name in ["VERTICES.CSV", "arcs.csv", ""] {
        assert_eq!(import_file(name).model, import_file("a.xml").model);
    }
    assert_eq!(
        import_file("").warnings[..3],
        [
            "read the MulVAL graph from VERTICES.CSV with arcs.csv",
            "b.txt holds a different graph, of 12 vertices and 11 arcs; name it alone to import it",
            "the same graph is in a.xml"
        ]
    );
}

#[test]
fn rejects_invalid_graphs_with_line_number() {
    let rows = &build_format_variants()[0];
    for (text, message, line) in [
        (String::new(), "the file holds no attack graph", None),
        (format_vertex_rows(), "there are vertices but no arcs", None),
        (format!("{rows}1,99,-1\n"), "there is no vertex 99", Some(24)),
        (format!("{rows}3,1,-1\n"), "vertex 3 is a LEAF, but has an input", Some(24)),
        (format!("{rows}1,\"x\",\"OR\",0\n"), "vertex 1 is listed twice, in different ways", Some(24)),
        (rows.replacen("\"OR\",0", "\"OR\",NaN", 1), "expected a number, not `NaN`", Some(1)),
        ("<attack_graph>\n<arcs>".into(), "expected `</attack_graph>`; the file is cut off", Some(2)),
    ] {
        let error = import_graph(text).unwrap_err();
        assert_eq!((error.message(), error.line()), (message, line));
    }
}

proptest! {
    #![proptest_config(make_seeded_config(3000))]

    #[test]
    fn mutated_graph_gives_valid_model_or_error_with_help(bytes in mutation_strategy(select(build_format_variants()))) {
        match import_graph(bytes) {
            Ok(imported) => prop_assert!(is_valid_model(&imported.model)),
            Err(error) => prop_assert!(error.to_string().contains("help: "), "{}", error),
        }
    }
}
