//! Records, cases and truth files.

use bagwatch_engine::records::{MISSING_STATE, RecordBlock};
use bagwatch_formats::records;
use bagwatch_formats::truth;

use crate::common::{OFFICE_MODEL, assert_printable, build_zip, check_result, select_read_options, write_temp_file};

/// The fast path for records must agree with the general reader, which also reads `risk --cases`.
pub fn fuzz_records(bytes: &[u8]) {
    let file = write_temp_file(bytes);
    let [fast, reference] = [records::read_records, records::read_with_names].map(|read| {
        let (mut states, mut lines) = (Vec::new(), Vec::new());
        let mut collect_block = |block: RecordBlock| {
            states.extend_from_slice(block.states);
            lines.extend_from_slice(block.line_numbers);
        };
        read(file.path(), &OFFICE_MODEL, &mut collect_block)
            .map(|diagnostics| (states, lines, diagnostics.format_messages()))
    });
    assert_eq!(fast, reference);
    let Some((states, lines, messages)) = check_result(fast) else { return };
    assert_eq!(states.len(), lines.len() * OFFICE_MODEL.nodes.len());
    for (&state, node) in states.iter().zip(OFFICE_MODEL.nodes.iter().cycle()) {
        assert!(state == MISSING_STATE || usize::from(state) < node.state_count());
    }
    assert_printable(messages);
}

/// The input is a sheet's XML, since changes to an archive would only break its checksums.
pub fn fuzz_workbook(sheet: &[u8]) {
    const KINDS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link = |kind: &str, target: &str| {
        format!(r#"<Relationships><Relationship Id="a" Type="{KINDS}/{kind}" Target="{target}"/></Relationships>"#)
    };
    let sheets = format!(r#"<workbook xmlns:r="{KINDS}"><sheets><sheet name="a" r:id="a"/></sheets></workbook>"#);
    fuzz_records(&build_zip([
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml").as_bytes()),
        ("xl/workbook.xml", sheets.as_bytes()),
        ("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/a.xml").as_bytes()),
        ("xl/sharedStrings.xml", b"<sst><si><t>web</t></si><si><t>clean</t></si></sst>"),
        ("xl/worksheets/a.xml", sheet),
    ]));
}

pub fn fuzz_truth(bytes: &[u8]) {
    let options = select_read_options(bytes);
    let (log, _) =
        bagwatch_ingest::parse(b"time,node\n2025-03-01T08:00:00Z,web\n", "log", &OFFICE_MODEL, &options).unwrap();
    let Some(truth) = check_result(truth::read_truth(write_temp_file(bytes).path(), &OFFICE_MODEL, &log, &options))
    else {
        return;
    };
    for entry in &truth.compromised {
        assert!(entry.step >= 0 && (entry.node as usize) < OFFICE_MODEL.nodes.len());
        assert!((entry.run as usize) < truth.runs.len().max(1));
    }
}
