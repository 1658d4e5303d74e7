//! bagwatch's own JSON Lines.

use std::borrow::Cow;
use std::fmt;

use foldhash::HashMap;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::InputError;
use crate::decoder::Decoder;
use crate::json::{INVALID_JSON_REASON, Key, strip_array_syntax, unquote_string};
use crate::processor::RecordProcessor;
use crate::record::{Column, PerColumn};
use crate::rejection::Rejection;
use crate::text::input::LineReader;

/// How many distinct keys are cached. Any others are resolved each time they appear.
const MAX_KEYS: usize = 4096;

pub(super) struct JsonLinesDecoder;

impl Decoder for JsonLinesDecoder {
    fn tool_name(&self) -> Option<&str> {
        None
    }

    fn matches_line(&self, line: &str) -> bool {
        line.trim_start_matches(|c: char| c == '[' || c.is_whitespace()).starts_with('{')
    }

    fn excludes_tools(&self, first_line: &str) -> bool {
        let is_flat = |object: &str| !object.contains('{') && !object.contains("::");
        first_line.strip_prefix('{').is_some_and(|object| object.contains("\"node\":") && is_flat(object))
    }

    fn decode_lines(&self, lines: &mut LineReader, processor: &mut RecordProcessor) -> Result<(), InputError> {
        let mut keys = KeyCache::default();
        let mut is_first = processor.state.name.is_none();
        lines.for_each(|line, text| {
            let object = strip_array_syntax(text.trim());
            if object.is_empty() || object.starts_with('#') {
                return Ok(());
            }
            let mut fields = Fields::default();
            let mut parser = serde_json::Deserializer::from_str(object);
            let visitor = FieldVisitor { keys: &mut keys, fields: &mut fields };
            if parser.deserialize_map(visitor).and_then(|()| parser.end()).is_err() {
                if is_first && (object == "{" || text.trim_start().starts_with("[{")) {
                    let message = "this JSON does not have one object on each line";
                    return Err(InputError::new(&processor.diagnostics.name, message)
                        .with_excerpt(text, line, 0..text.len())
                        .with_help("convert an array with `jq -c '.[]'`, or a series of objects with `jq -c .`"));
                }
                processor.skip_line(line, text, INVALID_JSON_REASON);
                return Ok(());
            }
            is_first = false;
            let record =
                PerColumn(fields.0.each_ref().map(|field| field.as_ref().map_or("", |field| field.text.trim())));
            match processor.process_record(&record, line) {
                Ok(()) => {}
                Err(Rejection::Malformed(reason)) => processor.skip_line(line, text, reason),
                Err(Rejection::InvalidValue(invalid_value)) => {
                    let raw = fields.0[invalid_value.column_index].as_ref().map_or(object, |field| field.raw);
                    let start = raw.as_ptr().addr() - text.as_ptr().addr();
                    return processor.reject_line(&invalid_value, line, text, start..start + raw.len());
                }
            }
            Ok(())
        })?;
        processor.diagnostics.warnings.extend(keys.collect_typo_warnings());
        Ok(())
    }
}

/// The keys seen so far, with the column and rank of each.
#[derive(Default)]
struct KeyCache(HashMap<Box<str>, Option<(Column, usize)>>);

impl KeyCache {
    fn resolve_column(&mut self, key: &str) -> Option<(Column, usize)> {
        self.0.get(key).copied().unwrap_or_else(|| {
            let column = Column::find_by_name(key);
            if self.0.len() < MAX_KEYS {
                self.0.insert(key.into(), column);
            }
            column
        })
    }

    fn collect_typo_warnings(&self) -> Vec<String> {
        let is_absent = |column: &Column| self.0.values().flatten().all(|(present_column, _)| present_column != column);
        let unknown_keys = self.0.iter().filter(|(_, column)| column.is_none());
        let mut warnings: Vec<_> = unknown_keys
            .filter_map(|(key, _)| Some(Column::find_similar(key).filter(is_absent)?.format_typo_warning(key)))
            .collect();
        warnings.sort_unstable();
        warnings
    }
}

type Fields<'a> = PerColumn<Option<Field<'a>>>;

struct Field<'a> {
    rank: usize,
    /// The value's JSON, within the line.
    raw: &'a str,
    /// A string's content, or the digits of a number as they were written.
    text: Cow<'a, str>,
}

struct FieldVisitor<'r, 'a> {
    keys: &'r mut KeyCache,
    fields: &'r mut Fields<'a>,
}

impl<'a> Visitor<'a> for FieldVisitor<'_, 'a> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(Key(key)) = object.next_key()? {
            let is_best =
                |&(column, rank): &(Column, usize)| self.fields[column].as_ref().is_none_or(|field| rank <= field.rank);
            let Some((column, rank)) = self.keys.resolve_column(&key).filter(is_best) else {
                object.next_value::<IgnoredAny>()?;
                continue;
            };
            let raw = object.next_value::<&RawValue>()?.get();
            let text = match raw.as_bytes() {
                b"null" => continue,
                // A nested value under an alias, such as `host`, is some other tool's field.
                [b'{' | b'[', ..] if rank > 0 => continue,
                [b'"', ..] => unquote_string(raw).map_err(serde::de::Error::custom)?,
                _ => Cow::Borrowed(raw),
            };
            self.fields[column] = Some(Field { rank, raw, text });
        }
        Ok(())
    }
}
