//! Records files in xlsx.

use std::io::{Cursor, Write};

use bagwatch_engine::records::MISSING_STATE;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use zip::write::SimpleFileOptions;

use crate::make_seeded_config;
use crate::records::{build_host_model, read_records};

/// A sheet's XML for rows of cells between `|`, typed as a spreadsheet would type them.
fn build_sheet_xml(rows: &[&str]) -> String {
    let format_cell = |cell_reference: String, text: &str| match text {
        "" => String::new(),
        "TRUE" => format!(r#"<c r="{cell_reference}" t="b"><v>1</v></c>"#),
        "#N/A" => format!(r#"<c r="{cell_reference}" t="e"><v>#N/A</v></c>"#),
        _ if text.starts_with('=') => format!(r#"<c r="{cell_reference}"><f>{}</f></c>"#, &text[1..]),
        _ if text.parse::<f64>().is_ok() => format!(r#"<c r="{cell_reference}"><v>{text}</v></c>"#),
        _ => format!(r#"<c r="{cell_reference}" t="inlineStr"><is><t>{text}</t></is></c>"#),
    };
    let rows = rows.iter().zip(1..).map(|(row, row_number)| {
        let cells = row.split('|').zip('A'..).map(|(text, column)| format_cell(format!("{column}{row_number}"), text));
        format!(r#"<row r="{row_number}">{}</row>"#, cells.collect::<String>())
    });
    format!("<worksheet><sheetData>{}</sheetData></worksheet>", rows.collect::<String>())
}

fn build_workbook(sheets: &[(&str, String)]) -> Vec<u8> {
    const RELATIONSHIP_NAMESPACE: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let format_relationship = |id: &str, kind: &str, target: &str| {
        format!(r#"<Relationship Id="{id}" Type="{RELATIONSHIP_NAMESPACE}/{kind}" Target="{target}"/>"#)
    };
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut add_file = |path: &str, text: &str| {
        archive.start_file(path, SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    };
    let (mut sheet_list, mut relationships) = (String::new(), String::new());
    for (name, text) in sheets {
        sheet_list += &format!(r#"<sheet name="{name}" r:id="{name}"/>"#);
        relationships += &format_relationship(name, "worksheet", &format!("worksheets/{name}.xml"));
        add_file(&format!("xl/worksheets/{name}.xml"), text);
    }
    let root = format_relationship("root", "officeDocument", "xl/workbook.xml");
    add_file("_rels/.rels", &format!("<Relationships>{root}</Relationships>"));
    add_file(
        "xl/workbook.xml",
        &format!(r#"<workbook xmlns:r="{RELATIONSHIP_NAMESPACE}"><sheets>{sheet_list}</sheets></workbook>"#),
    );
    add_file("xl/_rels/workbook.xml.rels", &format!("<Relationships>{relationships}</Relationships>"));
    archive.finish().unwrap().into_inner()
}

#[test]
fn selects_sheet_with_records() {
    let legend = build_sheet_xml(&["web|the shop", "db|its data"]);
    let data =
        build_sheet_xml(&["Incidents, 2025", "", "|Web\nserver|db", "|TRUE|0||a \"note\"", "", "|#N/A|1.0", "|clean"]);
    let bytes = build_workbook(&[("Empty", build_sheet_xml(&[])), ("Legend", legend), ("Data", data)]);
    let records = read_records(&build_host_model(), bytes).unwrap();
    assert_eq!(records.rows, [[1, 0], [MISSING_STATE, 1], [0, MISSING_STATE]]);
    assert_eq!(records.lines, [4, 6, 7]);
    assert_eq!(records.diagnostics.format_messages(), ["read the sheet `Data`, and not `Empty`, `Legend`"]);
}

#[test]
fn reports_invalid_workbooks() {
    let valid_sheet = build_sheet_xml(&["web|db", "1|0", "0|1"]);
    let files = [
        build_workbook(&[("Data", build_sheet_xml(&["web|db", "", "1|cleen"]))]),
        build_workbook(&[("Data", build_sheet_xml(&["web|db", "1|=A2"]))]),
        build_workbook(&[("Data", build_sheet_xml(&["mail", "1"]))]),
        build_workbook(&[("Data", valid_sheet.replace("B3", "B1"))]),
        build_workbook(&[("Data", valid_sheet[..valid_sheet.len() - 60].to_owned())]),
        build_workbook(&[("Data", valid_sheet)])[..300].to_vec(),
    ];
    insta::assert_snapshot!(files.map(|bytes| read_records(&build_host_model(), bytes).unwrap_err()).join("\n\n"));
}

proptest! {
    #![proptest_config(make_seeded_config(500))]

    #[test]
    fn mutated_sheet_gives_valid_states_or_error_with_help(
        index in any::<Index>(),
        removed_count in 0..4usize,
        fragment in select(&["", "<", ">", "\"", "&", "0", "ZZZZZZZZ", "99999999999", " t=\"s\""][..]),
    ) {
        let mut text = build_sheet_xml(&["web|db", "TRUE|0", "clean|#N/A"]);
        let start = index.index(text.len() - removed_count);
        text.replace_range(start..start + removed_count, fragment);
        match read_records(&build_host_model(), build_workbook(&[("Data", text)])) {
            Ok(records) => prop_assert!(records.rows.concat().iter().all(|state| [0, 1, MISSING_STATE].contains(state))),
            Err(error) => prop_assert!(error.contains("help: "), "{}", error),
        }
    }
}
