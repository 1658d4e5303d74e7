use bagwatch_formats::model::parse;

use crate::OFFICE_MODEL;

fn format_errors(texts: impl IntoIterator<Item = String>) -> String {
    let errors = texts.into_iter().map(|text| parse(&text, "model.yaml").expect_err(&text));
    errors.map(|error| format!("error: {error}\n\n")).collect()
}

/// The errors for the office model with one piece of text replaced at a time.
fn format_errors_after_edits(edits: &[(&str, &str)]) -> String {
    format_errors(edits.iter().map(|(old, new)| OFFICE_MODEL.replacen(old, new, 1)))
}

#[test]
fn reports_invalid_keys() {
    insta::assert_snapshot!(format_errors_after_edits(&[
        ("external:", "extrenal:"),
        ("p: 0.2", "probability: 0.2"),
        ("p: 0.2", "p: 0,2"),
        ("p: 0.2", "p:0.2"),
        ("p: 0.8, ", ""),
        ("false_alarm: 0.01, ", ""),
        ("p: 0.2", "p: 0.2, p: 0.3"),
        ("version: 1", "version: 2"),
        ("version: 1", "version: 2\nzones: []"),
    ]));
}

#[test]
fn reports_invalid_numbers() {
    insta::assert_snapshot!(format_errors_after_edits(&[
        ("p: 0.2", "p: 20%"),
        ("p: 0.2", "p: 1.5"),
        ("p: 0.2", "p: -0.1"),
        ("p: 0.2", "p: .nan"),
        ("p: 0.2", "p: "),
        ("external: 0.01", "external: 0,01"),
        ("value: 10", "value: .inf"),
        ("step: 5m", "step: 300"),
        ("step: 5m\n", ""),
    ]));
}

#[test]
fn reports_invalid_names() {
    insta::assert_snapshot!(format_errors_after_edits(&[
        ("to: office", "to: ofice"),
        ("from: web", "from: 10.0.1.5"),
        ("to: root", "to: web"),
        ("id: pc2", "id: pc1"),
        ("id: pc2", "id: ''"),
        ("{from: web", "{id: sudo, from: web"),
        ("office: [", "web: ["),
        ("[pc1, pc2]", "[pc1, pc1]"),
        ("[pc1, pc2]", "[pc1, pc2]\n  all: [web, office]"),
        ("id: pc2", "id: pc2, addresses: ['2001:DB8:0::1']"),
        ("10.0.1.5", "10.0.1.5/24"),
        ("gate: and", "gate: xor"),
        ("id: ids", "id: graded"),
        ("watches: all", "watches: [web, printer]"),
    ]));
}

#[test]
fn reports_invalid_tables() {
    insta::assert_snapshot!(format_errors_after_edits(&[
        ("[0.25, 0.75]", "[0.25, 0.7]"),
        ("[0.25, 0.75]", "[1]"),
        ("parents: [root]", "parents: [root, web]"),
        ("parents: [root]", "parents: [loss]"),
        (
            "{id: pc2}",
            "{id: pc2}\n  - {id: a, states: [s], parents: b, table: [[1]]}\n  - {id: b, states: [s], parents: a, table: [[1]]}"
        ),
        ("to: root", "to: loss"),
        ("[pc1, pc2]", "[pc1, loss]"),
        ("id: loss", "id: loss, external: 0.1"),
        ("id: pc2", "id: pc2, parents: [web]"),
    ]));
}

#[test]
fn reports_invalid_ignore_rules() {
    insta::assert_snapshot!(format_errors_after_edits(&[
        ("{source: scanner}", "{}"),
        ("10.0.9.0/24", "10.0.9.*"),
        ("2025-03-01", "01/03/2025"),
        ("2025-03-01", "2025-03-02"),
    ]));
}

#[test]
fn reports_syntax_errors() {
    let texts = [
        "# nothing yet\n",
        "nodes: []",
        "step,node,event\n1,web,alert\n",
        "nodes: [web, db]",
        "nodes:\n  web: {}",
        "nodes: [{id: [a, b]}]",
        "nodes:\n\t- id: web",
        "nodes:\n  - {id: web\n  - {id: db}",
        "nodes: [{id: a}]\n---\nnodes: [{id: b}]",
        "{\"nodes\": [\n  {\"id\": \"w\u{e9}b\", \"prior\": 2}\n]}",
        "{\"nodes\": [\n  {\"id\": \"web\"},",
    ];
    insta::assert_snapshot!(format_errors(texts.map(str::to_owned)));
}

#[test]
fn truncates_and_sanitises_excerpts() {
    let nodes: String = (0..500).map(|index| format!(r#"{{"id": "n{index}"}}, "#)).collect();
    let text = format!(r#"{{"nodes": [{nodes}{{"id": "x", "gate": "\u001b[2J"}}]}}"#);
    let error = parse(&text, "model.json").unwrap_err().to_string();
    assert!(error.contains(&format!("model.json:1:{}\n", text.find(r#""\u001b"#).unwrap() + 1)), "{error}");
    assert!(error.len() < 500 && !error.contains('\x1b'), "{error}");
}

#[test]
fn rejects_bare_number_as_name_list() {
    let parse_with_members = |members| {
        bagwatch_formats::model::parse(&format!("nodes: [{{id: 7}}, {{id: 007}}]\ngroups: {{g: {members}}}"), "model")
    };
    assert_eq!(parse_with_members("[007]").unwrap().groups[0].members, [1]);
    let error = parse_with_members("007").unwrap_err().to_string();
    assert!(error.contains("model:2") && error.contains("`[007]`"), "{error}");
}
