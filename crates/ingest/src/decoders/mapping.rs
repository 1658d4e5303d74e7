//! Alerts in any CSV or JSON Lines, read through a mapping that names their fields.

use std::path::Path;

use foldhash::HashMap;

use super::mapping_file::{Conditions, MappingFile, SeveritySpec};
use super::signatures::{Signature, is_likely_reply};
use super::zeek;
use crate::alert::{AlertSubject, DecodedAlert, DecodedLine, Text, Traffic};
use crate::decoder::{Decoder, for_each_complete_row};
use crate::json::{Field, FieldExtractor, INVALID_JSON_REASON, strip_wrapper_key};
use crate::processor::RecordProcessor;
use crate::record::Record;
use crate::text::input::{self, LineReader};
use crate::text::table::{Header, is_missing, normalize_column_name};
use crate::{InputError, keywords};

const MAX_MAPPING_BYTES: usize = 1 << 20;
const MAX_FIELDS: usize = 200;
const MAX_PATH_BYTES: usize = 200;

/// A decoder that is defined by data: the fields of a CSV or JSON log that hold each value of an alert.
#[derive(Clone, Debug)]
pub struct Mapping {
    name: String,
    file: MappingFile,
    /// Each named field's index among a record's values.
    slots: HashMap<String, usize>,
    extractor: FieldExtractor,
}

impl Mapping {
    /// Reads a mapping from a YAML file.
    pub fn read(path: &Path) -> Result<Self, InputError> {
        let mut input = input::open(path)?;
        Self::parse(&input.read_text(MAX_MAPPING_BYTES)?, input.name())
    }

    /// Parses a mapping in YAML. `name` identifies the text in messages.
    pub fn parse(text: &str, name: &str) -> Result<Self, InputError> {
        let file = MappingFile::parse(text, name)?;
        let mut fields: Vec<_> = file.iter_field_names().collect();
        if fields.len() > MAX_FIELDS || fields.iter().any(|field| field.len() > MAX_PATH_BYTES) {
            let message = format!("a mapping may name {MAX_FIELDS} fields, of {MAX_PATH_BYTES} bytes each");
            return Err(InputError::new(name, message).with_help("name only the fields that hold a value"));
        }
        fields.sort_unstable();
        fields.dedup();
        let slots = fields.iter().map(|&field| field.to_owned()).zip(0..).collect();
        let extractor = FieldExtractor::new(fields);
        Ok(Self { name: file.name.clone().unwrap_or_else(|| name.to_owned()), file, slots, extractor })
    }

    /// The mapping's `name` key, or else the name of its file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether a record or header has the fields that this mapping needs.
    fn matches_fields(&self, has_field: impl Fn(&str) -> bool) -> bool {
        let MappingFile { needs, time, host, source, destination, only, .. } = &self.file;
        let has_any_field = |fields: &[String]| fields.iter().any(|field| has_field(field));
        needs.iter().all(|field| has_field(field))
            && has_any_field(time)
            && (has_any_field(host) || has_any_field(source) || has_any_field(destination))
            && (only.is_empty() || only.keys().any(|field| has_field(field)))
    }

    /// Each slot's column index, or `usize::MAX`. `None` if the header does not match this mapping.
    fn find_column_indices(&self, names: &[String]) -> Option<Vec<usize>> {
        let keys: Vec<_> = names.iter().map(|name| normalize_column_name(strip_wrapper_key(name))).collect();
        let find_column = |field: &str| {
            let expected_key = normalize_column_name(field);
            keys.iter().position(|key| *key == expected_key)
        };
        self.matches_fields(|field| find_column(field).is_some()).then(|| {
            let mut columns = vec![usize::MAX; self.slots.len()];
            self.slots.iter().for_each(|(field, &slot)| columns[slot] = find_column(field).unwrap_or(usize::MAX));
            columns
        })
    }

    /// `values` returns the values of a field, by its slot.
    fn decode_values<'a, I: Iterator<Item = Text<'a>>>(&self, values: impl Fn(usize) -> I) -> DecodedLine<'a> {
        let file = &self.file;
        let values = |field: &str| values(self.slots[field]);
        let get_first_value =
            |fields: &[String]| fields.iter().find_map(|field| values(field).next()).unwrap_or_default();
        let matches_conditions = |conditions: &Conditions| {
            conditions.iter().any(|(field, expected)| {
                values(field).any(|value| {
                    expected.iter().any(|expected| expected == "*" || expected.eq_ignore_ascii_case(&value))
                })
            })
        };
        if !file.only.is_empty() && !matches_conditions(&file.only) {
            return DecodedLine::NonAlert;
        }
        let [time, title, source] = [&file.time, &file.rule, &file.source].map(|fields| get_first_value(fields));
        if time.is_empty() {
            return DecodedLine::Malformed("no time");
        }
        let applies =
            |spec: &&SeveritySpec| spec.conditions().is_none_or(|all| all.is_empty() || matches_conditions(all));
        let severity_spec =
            file.severity.iter().filter(applies).find_map(|spec| Some((spec, values(spec.field()).next()?)));
        let severity = severity_spec.as_ref().and_then(|(spec, value)| spec.resolve_severity(value));
        let unknown_severity = severity_spec.filter(|_| severity.is_none()).map(|(_, value)| value.into());
        let category =
            file.category.iter().flat_map(|field| values(field)).find_map(|keyword| keywords::parse_category(&keyword));

        let names = file.host.iter().flat_map(|field| values(field)).filter(|name| !is_shared_address(name));
        let names: Vec<_> = names.map(extract_first_machine).collect();
        let mut rule_numbers = file.rule_number.iter().flat_map(|field| values(field));
        let rule_number = rule_numbers.find(|text| text.bytes().all(|byte| byte.is_ascii_digit())).unwrap_or_default();
        let mut alert = if !names.is_empty() && !matches_conditions(&file.traffic_if) {
            let subject = AlertSubject::Machine { names, agent: get_first_value(&file.agent), remote: source };
            DecodedAlert::new(Record { rule: title, severity, ..Record::default() }, time, rule_number, subject)
        } else if zeek::is_notice_type(&title) {
            let mut alert = zeek::build_alert(time, title, source, get_first_value(&file.destination));
            alert.record.severity = severity.or(alert.record.severity);
            DecodedAlert { rule_number, ..alert }
        } else {
            let is_reply =
                is_likely_reply(&get_first_value(&file.source_port), &get_first_value(&file.destination_port));
            let traffic = Traffic { source, destination: get_first_value(&file.destination), is_reply, victim: None };
            let generator = if rule_number.is_empty() { Text::default() } else { get_first_value(&file.generator) };
            let class = get_first_value(&file.category);
            let signature =
                Signature { message: title, generator, id: rule_number, class, severity, is_blocked: false };
            signature.into_alert(time, traffic)
        };
        alert.record.category = category.or(alert.record.category);
        alert.unknown_severity = unknown_severity;
        DecodedLine::Alert(alert)
    }

    fn extract_fields<'a>(&self, line: &'a str) -> Option<Vec<Field<'a>>> {
        let mut fields = vec![Field::default(); self.slots.len()];
        self.extractor.extract_into(line, &mut fields).then_some(fields)
    }
}

/// Hayabusa's counting rules list every machine that took part.
fn extract_first_machine(names: Text) -> Text {
    match names.split_once('¦') {
        Some((first, _)) => first.trim_end().to_owned().into(),
        None => names,
    }
}

/// Addresses that identify no host: loopback, link-local and Docker's bridge.
fn is_shared_address(name: &str) -> bool {
    name == "::1" || name == "172.17.0.1" || ["127.", "169.254.", "fe80:"].iter().any(|prefix| name.starts_with(prefix))
}

impl Decoder for Mapping {
    fn tool_name(&self) -> Option<&str> {
        Some(&self.name)
    }

    fn matches_line(&self, line: &str) -> bool {
        self.extract_fields(line)
            .is_some_and(|fields| self.matches_fields(|field| fields[self.slots[field]].is_present()))
    }

    fn decode_line<'a>(&self, line: &'a str) -> DecodedLine<'a> {
        self.extract_fields(line).map_or(DecodedLine::Malformed(INVALID_JSON_REASON), |fields| {
            self.decode_values(|slot| fields[slot].iter_texts())
        })
    }

    fn matches_header(&self, names: &[String]) -> bool {
        names.len() > 1 && self.find_column_indices(names).is_some()
    }

    fn decode_table(
        &self,
        header: &Header,
        lines: &mut LineReader,
        processor: &mut RecordProcessor,
    ) -> Result<(), InputError> {
        let Some(columns) = self.find_column_indices(&header.names) else { return Ok(()) };
        let min_width = columns.iter().filter(|&&index| index != usize::MAX).max().map_or(0, |last| last + 1);
        for_each_complete_row(header, min_width, lines, processor, |row, processor| {
            let get_cell = |slot: usize| Some(row.cell(columns[slot])).filter(|cell| !is_missing(cell));
            let decoded = self.decode_values(|slot| get_cell(slot).map(Text::from).into_iter());
            processor.process_decoded_line(&decoded, row.line, row.text)
        })
    }
}
