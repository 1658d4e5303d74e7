//! The schema of a mapping file.

use std::collections::BTreeMap;

use bagwatch_engine::events::Severity;
use serde::Deserialize;

use crate::text::error::{format_suggestion, quote_text};
use crate::{InputError, keywords};

/// Each key names the fields that may hold a value, by precedence.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MappingFile {
    pub name: Option<String>,
    /// Fields that a file must have besides a time and a host or an address.
    #[serde(default)]
    pub needs: StringList,
    /// A record is an alert if one of these holds, or if there are none.
    #[serde(default)]
    pub only: Conditions,
    pub time: StringList,
    #[serde(default)]
    pub host: StringList,
    /// Distinguishes hosts of the same name.
    #[serde(default)]
    pub agent: StringList,
    #[serde(default)]
    pub source: StringList,
    #[serde(default)]
    pub destination: StringList,
    #[serde(default)]
    pub source_port: StringList,
    #[serde(default)]
    pub destination_port: StringList,
    /// If one of these holds, the record is about traffic and its host is only the sensor.
    #[serde(default)]
    pub traffic_if: Conditions,
    #[serde(default)]
    pub rule: StringList,
    #[serde(default)]
    pub rule_number: StringList,
    /// Snort's generator id, which qualifies the rule number.
    #[serde(default)]
    pub generator: StringList,
    #[serde(default)]
    pub category: StringList,
    #[serde(default)]
    pub severity: OneOrMany<SeveritySpec>,
}

pub(super) type StringList = OneOrMany<String>;

/// By field, the values of which it must have one. `*` matches any.
pub(super) type Conditions = BTreeMap<String, StringList>;

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a value or a list of them; put quotes around a number")]
pub(super) enum OneOrMany<T> {
    Many(Vec<T>),
    One(T),
}

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl<T> std::ops::Deref for OneOrMany<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::Many(values) => values,
            Self::One(value) => std::slice::from_ref(value),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub(super) enum SeveritySpec {
    Field(String),
    Scaled {
        field: String,
        /// By severity, its keywords or its lower threshold.
        scale: BTreeMap<String, OneOrMany<ScaleEntry>>,
        #[serde(default, rename = "if")]
        conditions: Conditions,
    },
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub(super) enum ScaleEntry {
    #[serde(rename = "From")]
    Threshold(f64),
    #[serde(rename = "Word")]
    Keyword(String),
}

impl SeveritySpec {
    pub fn field(&self) -> &str {
        let (Self::Field(field) | Self::Scaled { field, .. }) = self;
        field
    }

    pub fn conditions(&self) -> Option<&Conditions> {
        if let Self::Scaled { conditions, .. } = self { Some(conditions) } else { None }
    }

    /// A number gets the severity with the highest threshold that it reaches.
    pub fn resolve_severity(&self, value: &str) -> Option<Severity> {
        let Self::Scaled { scale, .. } = self else { return keywords::parse_severity(value) };
        let number = value.replace(',', ".").parse().unwrap_or(f64::NAN);
        let matching_entries = scale.iter().flat_map(|(name, entries)| {
            entries.iter().filter_map(move |entry| match entry {
                ScaleEntry::Threshold(threshold) => (number >= *threshold).then_some((*threshold, name)),
                ScaleEntry::Keyword(keyword) => keyword.eq_ignore_ascii_case(value).then_some((f64::INFINITY, name)),
            })
        });
        keywords::parse_severity(matching_entries.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(value, |(_, name)| name))
    }
}

impl MappingFile {
    pub fn parse(text: &str, name: &str) -> Result<Self, InputError> {
        let help = "a mapping needs `time`, and `host`, `source` or `destination`, as in `time: Timestamp`";
        let file: Self = serde_saphyr::from_str(text).map_err(|error| {
            let input_error = InputError::new(name, error.without_snippet().to_string()).with_help(help);
            input_error.with_line(error.location().map_or(1, |location| location.line() as usize))
        })?;
        if file.time.is_empty() || [&file.host, &file.source, &file.destination].iter().all(|list| list.is_empty()) {
            return Err(InputError::new(name, "the mapping does not say when or where").with_help(help));
        }
        let scales = file.severity.iter().filter_map(|severity_spec| match severity_spec {
            SeveritySpec::Scaled { scale, .. } => Some(scale),
            SeveritySpec::Field(_) => None,
        });
        let mut scale_keys = scales.flat_map(BTreeMap::keys);
        if let Some(keyword) = scale_keys.find(|keyword| keywords::parse_severity(keyword).is_none()) {
            let start = text.find(keyword.as_str()).unwrap_or(0);
            return Err(InputError::new(name, format!("{} is not a severity", quote_text(keyword)))
                .with_excerpt(text, 1, start..start + keyword.len())
                .with_help(format_suggestion(keyword, &Severity::ALL.map(Severity::name))));
        }
        Ok(file)
    }

    /// Every field that is named, with repeats.
    pub fn iter_field_names(&self) -> impl Iterator<Item = &str> {
        let alert_fields = [&self.time, &self.rule, &self.rule_number, &self.generator, &self.category];
        let endpoint_fields = [&self.source, &self.destination, &self.source_port, &self.destination_port];
        let lists = [&self.needs, &self.host, &self.agent].into_iter().chain(alert_fields).chain(endpoint_fields);
        let conditions =
            self.severity.iter().filter_map(SeveritySpec::conditions).chain([&self.only, &self.traffic_if]);
        let names = lists.flat_map(|list| list.iter()).chain(conditions.flat_map(BTreeMap::keys));
        names.map(String::as_str).chain(self.severity.iter().map(SeveritySpec::field))
    }
}
