//! The CSV export of Wazuh's dashboard.

use serde_json::Value;

use super::wazuh::WazuhDecoder;
use crate::InputError;
use crate::decoder::{Decoder, for_each_complete_row};
use crate::json::strip_wrapper_key;
use crate::processor::RecordProcessor;
use crate::text::input::LineReader;
use crate::text::table::{Header, Row, is_missing};

pub(super) struct WazuhCsvDecoder;

impl Decoder for WazuhCsvDecoder {
    fn tool_name(&self) -> Option<&str> {
        WazuhDecoder.tool_name()
    }

    fn matches_header(&self, names: &[String]) -> bool {
        let has_field = |field: &str| names.iter().any(|name| strip_wrapper_key(name) == field);
        has_field("agent.name") && has_field("rule.level") && (has_field("timestamp") || has_field("@timestamp"))
    }

    fn decode_table(
        &self,
        header: &Header,
        lines: &mut LineReader,
        processor: &mut RecordProcessor,
    ) -> Result<(), InputError> {
        for_each_complete_row(header, header.names.len(), lines, processor, |row, processor| {
            let json = convert_row_to_json(header, row);
            processor.process_decoded_line(&WazuhDecoder.decode_line(&json), row.line, row.text)
        })
    }
}

/// The alert from which `row` was exported.
fn convert_row_to_json(header: &Header, row: &Row) -> String {
    let convert_cell = |(index, name): (usize, &String)| {
        let cell = Some(row.cell(index)).filter(|cell| !is_missing(cell))?;
        let field = strip_wrapper_key(name);
        let value = match field {
            "rule.groups" => cell.split(['[', ']', ',', ' ', '"', '\'']).collect(),
            _ => Value::from(cell),
        };
        Some((field.to_owned(), value))
    };
    Value::Object(header.names.iter().enumerate().filter_map(convert_cell).collect()).to_string()
}
