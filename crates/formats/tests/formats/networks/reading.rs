use bagwatch_engine::model::TableForm;
use bagwatch_formats::networks::{parse, read};

use super::{BIF, FILES, NET, XDSL, XMLBIF, get_table, parse_fixture};

#[test]
fn reads_all_formats_identically() {
    let mut expected = parse_fixture((
        "plant.yaml",
        "nodes:
          - {id: phish, label: Phishing mail, states: [yes, no], table: [0.3, 0.7]}
          - {id: zone, states: [dmz, ot/plc], parents: [phish], table: [[0.6, 0.4], [0.2, 0.8]]}
          - id: breach
            states: [yes, no]
            parents: [phish, zone]
            table: [[0.9, 0.1], [0.5, 0.5], [0.01, 0.99], [0.25, 0.75]]",
    ));
    assert_eq!(parse_fixture(NET), expected);
    assert_eq!(parse_fixture(XMLBIF), expected);
    expected.nodes[0].label = None;
    assert_eq!(parse_fixture(BIF), expected);
}

#[test]
fn detects_format_from_content() {
    for file @ (_, text) in FILES.into_iter().chain([("office.yaml", crate::OFFICE_MODEL)]) {
        for line_break in ["\n", "\r\n", "\r"] {
            let text = format!("\u{feff}{}", text.replace('\n', line_break));
            assert_eq!(parse_fixture(("download.txt", &text)), parse_fixture(file));
        }
    }
    assert_eq!(parse_fixture(("weka.bif", XMLBIF.1)), parse_fixture(XMLBIF));
    assert_eq!(parse_fixture(("genie.XML", XDSL.1)), parse_fixture(XDSL));
}

#[test]
fn treats_no_break_space_as_whitespace() {
    for file @ (name, text) in [BIF, NET] {
        let pasted = text.replace(' ', "\u{a0}").replace("\u{a0}mail", " mail");
        assert_eq!(parse_fixture((name, &pasted)), parse_fixture(file));
    }
}

#[test]
fn reads_genie_node_kinds_and_labels() {
    let model = parse_fixture(XDSL);
    let labels: Vec<_> = model.nodes.iter().map(|node| node.label.as_deref()).collect();
    assert_eq!(labels, [Some("Attack & abuse"), None, Some("Line outage")]);
    assert_eq!(get_table(&model, 1).rows, [1.0, 0.0, 0.0, 1.0, 0.0, 1.0]);
    assert_eq!(get_table(&model, 2).form, TableForm::NoisyMax);
    let attack = [[0.0, 0.0, 1.0], [0.5, 0.25, 0.25], [0.125, 0.5, 0.375]];
    let alarm_and_leak = [[0.0, 0.0, 1.0], [0.0, 0.5, 0.5], [0.0, 0.25, 0.75]];
    assert_eq!(get_table(&model, 2).rows, [attack, alarm_and_leak].concat().concat());
    // A major attack with the alarm on leaves no outage with probability 0.25 * 0.5 * 0.75.
    assert_eq!(super::expand_table(&model, 2).rows[9..12], [0.5, 0.40625, 0.09375]);
}

#[test]
fn orders_xdsl_rows_by_writing_program() {
    let parse_parents = |program: &str| {
        let states = r#"<state id="x"/><state id="y"/>"#;
        let text = format!(
            r#"<smile><nodes>
            <cpt id="a">{states}<probabilities>1 0</probabilities></cpt>
            <cpt id="b">{states}<probabilities>1 0</probabilities></cpt>
            <cpt id="c">{states}<parents>a b</parents><probabilities>1 0 0 1 1 0 0 1</probabilities></cpt>
            </nodes><extensions><genie app="{program}"/></extensions></smile>"#
        );
        parse(&text, "a.xdsl").ok().map(|model| get_table(&model, 2).parents.clone())
    };
    assert_eq!(parse_parents("GeNIe 2.0.2107.0"), Some(vec![0, 1]));
    assert_eq!(["aGrUM 1.13.2", "aGrUM 3.3.1"].map(parse_parents), [Some(vec![1, 0]), Some(vec![1, 0])]);
    assert_eq!(parse_parents("aGrUM 3.10.0"), None);
}

#[test]
fn keeps_wide_noisy_max_node_factored() {
    let states = r#"<state id="on"/><state id="off"/>"#;
    let ids: Vec<_> = (0..100).map(|index| format!("c{index}")).collect();
    let cause = |id| format!(r#"<cpt id="{id}">{states}<probabilities>0.5 0.5</probabilities></cpt>"#);
    let text = format!(
        r#"<smile><nodes>{}<noisymax id="x">{states}<parents>{}</parents><strengths>{}</strengths>
        <parameters>{}0 1</parameters></noisymax></nodes></smile>"#,
        ids.iter().map(cause).collect::<String>(),
        ids.join(" "),
        "0 1 ".repeat(100),
        "0.1 0.9 0 1 ".repeat(100),
    );
    assert_eq!(get_table(&parse_fixture(("wide.xdsl", &text)), 100).rows.len(), 402);
}

#[test]
fn names_blank_states_by_value() {
    let cases = [
        (r#"states = ("" ""); subtype = boolean;"#, ["false", "true"]),
        (r#"states = ("" ""); subtype = number; state_values = (-1 2.5);"#, ["-1", "2.5"]),
        (r#"subtype = interval; state_values = (0 10 infinity);"#, ["0 - 10", "10 - infinity"]),
        (r#"states = ("low" "high"); subtype = number; state_values = (1 2);"#, ["low", "high"]),
        (r#"states = ("" "");"#, ["0", "1"]),
    ];
    for (attributes, states) in cases {
        let text = format!("net {{}} node a {{ {attributes} }} potential (a) {{ data = (1 0); }}");
        assert_eq!(get_table(&parse_fixture(("a.net", &text)), 0).states, states);
    }
    let text = r#"<smile><nodes><cpt id="a"><state/><state/><intervals>0 1 5</intervals>
        <probabilities>1 0</probabilities></cpt></nodes></smile>"#;
    assert_eq!(get_table(&parse_fixture(("a.xdsl", text)), 0).states, ["0 - 1", "1 - 5"]);
}

#[test]
fn accepts_spaces_and_brackets_in_unquoted_states() {
    for states in [["Not known", "Not known yet"], ["[0,5]", "(5,10]"], ["<7.5", ">=7.5"], ["a (b)", "büro"]] {
        let [first, second] = states;
        let text = format!(
            "variable a {{ type discrete [2] {{ {first}, {second} }}; }}
             variable b {{ type discrete [2] {{ x, y }}; }}
             probability (a) {{ table 0.5, 0.5; }}
             probability (b | a) {{ ({second}) 0, 1; ({first}) 1, 0; }}"
        );
        let model = parse_fixture(("a.bif", &text));
        assert_eq!(get_table(&model, 0).states, states);
        assert_eq!(get_table(&model, 1).rows, [1.0, 0.0, 0.0, 1.0]);
    }
}

#[test]
fn normalises_rounded_rows() {
    let text = "variable a { type discrete [3] { x, y, z }; } probability (a) { table 0.333, 0.333, 0.333; }";
    assert!(get_table(&parse(text, "a.bif").unwrap(), 0).rows.iter().all(|p| (p - 1.0 / 3.0).abs() < 1e-15));
}

#[test]
fn decodes_xml_in_declared_encoding() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("latin.xdsl");
    let latin: Vec<_> = XDSL.1.replace("Line", "Büro").chars().map(|character| character as u8).collect();
    std::fs::write(&path, latin).unwrap();
    assert_eq!(read(&path).unwrap().nodes[2].label.as_deref(), Some("Büro outage"));
}

#[test]
fn reads_xml_text_across_comments_entities_and_cdata() {
    let text = XMLBIF.1.replace("0.01 0.99", "0.01<!-- rare --> <![CDATA[0.]]>9&#57;");
    assert_ne!(text, XMLBIF.1);
    assert_eq!(parse_fixture((XMLBIF.0, &text)), parse_fixture(XMLBIF));
}

/// Only the text of scan reports is truncated.
#[test]
fn reads_xml_table_longer_than_the_read_buffer() {
    let text = XMLBIF.1.replace("0.01 0.99", &format!("0.01{}0.99", " ".repeat(200_000)));
    assert_eq!(parse_fixture((XMLBIF.0, &text)), parse_fixture(XMLBIF));
}
