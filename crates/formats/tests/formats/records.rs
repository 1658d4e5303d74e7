//! Records files in CSV, in the dialects that spreadsheets and data frames write.

use std::io::Write;
use std::path::Path;

use bagwatch_engine::model::Model;
use bagwatch_engine::records::{MISSING_STATE, RecordBlock};
use bagwatch_formats::records::{self, RecordDiagnostics};
use bagwatch_ingest::InputError;

type ReadFunction = fn(&Path, &Model, &mut dyn FnMut(RecordBlock)) -> Result<RecordDiagnostics, InputError>;

#[derive(Debug, PartialEq)]
pub struct ParsedRecords {
    pub rows: Vec<Vec<u16>>,
    pub lines: Vec<u32>,
    pub diagnostics: RecordDiagnostics,
}

/// A model of the nodes in `entries`, a YAML list without its brackets.
pub fn build_model(entries: &str) -> Model {
    bagwatch_formats::model::parse(&format!("version: 1\nnodes: [{entries}]"), "model.yaml").unwrap()
}

pub fn format_table_node(id: &str, states: &[&str]) -> String {
    format!("{{id: {id}, states: {states:?}, table: [{:?}]}}", vec![1.0 / states.len() as f64; states.len()])
}

/// An error comes as its text, in which the file is called `records`.
pub fn read_records_with(
    reader: ReadFunction,
    model: &Model,
    bytes: impl AsRef<[u8]>,
) -> Result<ParsedRecords, String> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    let (mut rows, mut lines) = (Vec::new(), Vec::new());
    let diagnostics = reader(file.path(), model, &mut |block| {
        assert_eq!(block.states.len(), block.line_numbers.len() * model.nodes.len());
        assert!((1..=4096).contains(&block.line_numbers.len()));
        rows.extend(block.states.chunks(model.nodes.len()).map(<[u16]>::to_vec));
        lines.extend(block.line_numbers);
    });
    let diagnostics =
        diagnostics.map_err(|error| error.to_string().replace(file.path().to_str().unwrap(), "records"))?;
    assert_eq!(diagnostics.record_count, rows.len() as u64);
    Ok(ParsedRecords { rows, lines, diagnostics })
}

pub fn read_records(model: &Model, bytes: impl AsRef<[u8]>) -> Result<ParsedRecords, String> {
    read_records_with(records::read_records, model, bytes)
}

pub fn build_host_model() -> Model {
    build_model("{id: web, label: Web server}, {id: db}")
}

#[test]
fn reads_csv_dialects_identically() {
    for text in [
        "web,db\ncompromised,clean\n?,compromised\n",
        "\u{feff}DB;Web Server\r\n0,0;1,0\r\n\r\n;\r\nTRUE;NA",
        "Incidents\nTarget:,web\n\nnote,web,db\n\"a, \"\"b\"\"\nc\",Yes,no\nd,,1.0\n",
        "\"\",\"web_server\",\"db\"\n\"1\",\"Compromised\",\"CLEAN\"\n\"2\",NA,\"y\"\n",
        "web\tdb\tnote\n 1 \t0\n# joined here\nweb\tdb\tnote\n#N/A\t1\tlate\n",
        "sep=;\r\nweb;db\r\nWAHR;FALSCH\r\n#NV;ja\r\n",
        "web;db\r\nVRAI;non\r\n#N/A;\u{ff11}\r\n",
        "web,db,\nWeb server,db,\n1,0,\nnan,1\n",
    ] {
        assert_eq!(read_records(&build_host_model(), text).unwrap().rows, [[1, 0], [MISSING_STATE, 1]], "{text}");
    }
}

#[test]
fn normalises_unicode_and_rejects_other_encodings() {
    let model = build_model(&format!("{{id: web}}, {}", format_table_node("Büro", &["low", "élevé"])));
    assert_eq!(read_records(&model, "web;Bu\u{308}ro\n0;e\u{301}leve\u{301}\n").unwrap().rows, [[0, 1]]);
    for bytes in [&b"web;B\xfcro\n0;low\n"[..], b"B\xfcro\nlow\n", b"B\xc3\xbcro\n\xe9lev\xe9\n"] {
        assert!(read_records(&model, bytes).unwrap_err().contains("UTF-8"));
    }
    assert_eq!(read_records(&build_host_model(), b"web;Gr\xf6\xdfe\n1;2\n").unwrap().rows, [[1, MISSING_STATE]]);
}

#[test]
fn unescapes_formula_prefixes_on_fast_path() {
    let model = build_model(&format!("{{id: \"@web\"}}, {}", format_table_node("x", &["-a", "'-a"])));
    let text = format!("'@web,x\n{}", "1,'-a\n0,''-a\n".repeat(50));
    assert_eq!(read_records(&model, text).unwrap().rows.concat(), [1, 0, 0, 1].repeat(50));
}

#[test]
fn reads_gzip() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(b"db,web\n1,0\n").unwrap();
    assert_eq!(read_records(&build_host_model(), encoder.finish().unwrap()).unwrap().rows, [[0, 1]]);
}

#[test]
fn keeps_all_missing_rows_and_skips_blank_rows() {
    let records =
        read_records_with(records::read_with_names, &build_host_model(), "Case,web,db\n,?,?\n,,\nbase,,\n").unwrap();
    assert_eq!(records.rows, [[MISSING_STATE; 2]; 2]);
    assert_eq!(records.lines, [2, 4]);
    assert_eq!(records.diagnostics.names, ["", "base"]);
    assert!(read_records(&build_host_model(), "Case,web\nbase,1\n").unwrap().diagnostics.names.is_empty());
}

#[test]
fn distinguishes_ids_with_arguments() {
    let graph = build_model(r#"{id: "ssh(1,2)"}, {id: "ssh(12)"}, {id: "link(0,1)"}"#);
    for header in ["ssh(12),\"ssh(1,2)\",\"link(0,1)\"", "ssh(12),ssh(1,2),link(0, 1)", "SSH 12,ssh.1.2.,link_0_1"] {
        assert_eq!(
            read_records(&graph, format!("{header}\n0,1,?\n")).unwrap().rows,
            [[1, 0, MISSING_STATE]],
            "{header}"
        );
    }
    let diagnostics = read_records(&graph, "ssh(12),link(01)\n1,1\n").unwrap().diagnostics;
    assert_eq!(diagnostics.has_column, [false, true, false]);
}

#[test]
fn prefers_exact_names_and_ids_over_labels() {
    let model = build_model("{id: a, label: b}, {id: A}, {id: b}");
    assert_eq!(read_records(&model, "b,A,a\n?,0,1\n").unwrap().rows, [[1, 0, MISSING_STATE]]);
}

#[test]
fn prefers_state_name_over_boolean_meaning() {
    let cases: [(&[&str], &str, Option<u16>); 19] = [
        (&["1", "0"], "0", Some(1)),
        (&["1", "0"], "TRUE", Some(0)),
        (&["1", "2", "3"], "2.0", Some(1)),
        (&["1", "2"], "0", None),
        (&["0.50", "1000", "1"], "0,5", Some(0)),
        (&["0.50", "1000", "1"], "1,000", None),
        (&["None", "NA"], "na", Some(1)),
        (&["None", "NA"], "none", Some(0)),
        (&["None", "NA"], "?", Some(MISSING_STATE)),
        (&["TRUE", "FALSE"], "1", Some(0)),
        (&["yes", "no"], "0.0", Some(1)),
        (&["on", "off"], "no", Some(1)),
        (&["absent", "present"], "true", Some(1)),
        (&["yes", "no", "maybe"], "1", None),
        (&["low", "high"], "1", None),
        (&["low", "very_high"], "Very High", Some(1)),
        (&["aa", "Aa"], "Aa", Some(1)),
        (&["aa", "Aa"], "AA", None),
        (&["yes", "no"], "None", None),
    ];
    for (states, cell, expected) in cases {
        let records = read_records(&build_model(&format_table_node("x", states)), format!("x\n\"{cell}\"\n"));
        assert_eq!(records.ok().map(|records| records.rows[0][0]), expected, "{cell} among {states:?}");
    }
}

#[test]
fn warns_about_ignored_input() {
    let model = build_model("{id: web}, {id: historian}, {id: db}");
    let diagnostics = read_records(&model, "id,web,histroian,date\n# none yet\n").unwrap().diagnostics;
    assert_eq!(
        diagnostics.format_messages(),
        [
            "the column `histroian` is ignored; rename it if you meant `historian`",
            "ignored 1 column named after no node: `date`",
            "no column for 2 nodes: `historian`, `db`",
            "skipped 1 comment line",
            "there are no records below the header",
        ]
    );
}

#[test]
fn reports_invalid_records() {
    let loss = format_table_node("loss", &["low", "high"]);
    let model = build_model(&format!("{{id: web, label: Shop}}, {{id: db_1}}, {{id: DB1}}, {loss}"));
    let texts = [
        "web,loss\n1,hihg\n",
        "web,loss\n1,1\n",
        "web,loss\n2,low\n",
        "web,loss\n-,low\n",
        "web,loss\n#REF!,low\n",
        "web,loss\n1\n0,low\n",
        "web,loss,note\n1,low",
        "web,loss\n1,low,0\n",
        "web,loss\n1,\"low\n0,low\n",
        "id,web\na,1\nb,1\nTotal,2\n",
        "web,loss,shop\n",
        "web,db 1\n",
        "wbe,lost\n1,low\n",
        "1,low\n",
        "",
    ];
    insta::assert_snapshot!(texts.map(|text| read_records(&model, text).unwrap_err()).join("\n\n"));
}
