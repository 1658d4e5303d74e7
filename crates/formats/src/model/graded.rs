//! The model file's `graded` section.

use std::collections::BTreeMap;

use bagwatch_engine::events::{Category, Severity};
use bagwatch_engine::model::{GradedSettings, LEVEL_COUNT, LevelTables, RuleOverride, SensorCoverage, TrafficEnd};
use bagwatch_ingest::text::error::quote_text;

use super::error::{ErrorPath, ValidationError, convert_items, find_first_duplicate};
use super::file::{GradedEntry, RuleEntry, TablesEntry};
use super::scope::Scope;
use super::values::{Number, Text};

/// The maximum deviation of a table's sum from 1, which allows for rounding.
const SUM_TOLERANCE: f64 = 1e-3;

pub(super) fn read_graded(entry: GradedEntry, scope: &Scope) -> Result<GradedSettings, ValidationError> {
    Ok(GradedSettings {
        watches: scope.resolve_watches(entry.watches, SensorCoverage::All).with_path("watches")?,
        rules: read_rules(entry.rules.unwrap_or_default()).with_path("rules")?,
        tables: entry.tables.map(read_level_tables).transpose().with_path("tables")?,
    })
}

fn read_rules(entries: Vec<RuleEntry>) -> Result<BTreeMap<String, RuleOverride>, ValidationError> {
    if let Some((index, rule)) = find_first_duplicate(entries.iter().map(|entry| &*entry.rule)) {
        return Err(ValidationError::duplicate("rule", rule).with_path("rule").with_path(index));
    }
    let rules = convert_items(entries, |entry| {
        let rule_override = RuleOverride {
            severity: parse_choice(entry.severity, "severity", &Severity::ALL, Severity::name)?,
            category: parse_choice(entry.category, "category", &Category::ALL, Category::name)?,
            affected: parse_choice(entry.affected, "affected", &TrafficEnd::ALL, TrafficEnd::name)?,
        };
        if rule_override == RuleOverride::default() {
            let help = "give a `severity`, a `category` or `affected`; to leave the rule out, list it under `ignore`";
            return Err(ValidationError::new("this entry changes nothing", help));
        }
        Ok((entry.rule.into_name().with_path("rule")?, rule_override))
    })?;
    Ok(rules.into_iter().collect())
}

fn parse_choice<T: Copy>(
    keyword: Option<Text>,
    key: &'static str,
    choices: &[T],
    name: fn(T) -> &'static str,
) -> Result<Option<T>, ValidationError> {
    let Some(keyword) = keyword else { return Ok(None) };
    let choice = choices.iter().copied().find(|&choice| name(choice).eq_ignore_ascii_case(keyword.trim()));
    choice.map(Some).ok_or_else(|| {
        let noun = if key == "affected" { "side of the traffic" } else { key };
        let names: Vec<_> = choices.iter().map(|&choice| quote_text(name(choice))).collect();
        let message = format!("{} is not a {noun}", quote_text(&keyword));
        ValidationError::new(message, format!("write one of {}", names.join(", "))).with_path(key)
    })
}

fn read_level_tables(tables: TablesEntry) -> Result<LevelTables, ValidationError> {
    let read_table = |numbers, key| read_level_table(numbers, key).with_path(key);
    Ok(LevelTables {
        clean: read_table(tables.clean, "clean")?,
        entry: read_table(tables.entry, "entry")?,
        ongoing: read_table(tables.ongoing, "ongoing")?,
    })
}

fn read_level_table(numbers: Vec<Number>, key: &str) -> Result<[f64; LEVEL_COUNT], ValidationError> {
    let probabilities = convert_items(numbers, |number| match number.to_probability(key)? {
        0.0 => {
            Err(ValidationError::new(format!("`{key}` has a probability of 0"), "write a small number, such as `1e-9`"))
        }
        probability => Ok(probability),
    })?;
    let table: [f64; LEVEL_COUNT] = probabilities.try_into().map_err(|values: Vec<f64>| {
        let message = format!("`{key}` needs {LEVEL_COUNT} probabilities and has {}", values.len());
        ValidationError::new(message, "give one for each level, lowest first")
    })?;
    let sum: f64 = table.iter().sum();
    if (sum - 1.0).abs() > SUM_TOLERANCE {
        return Err(ValidationError::new(format!("`{key}` sums to {sum:.4}"), "make its probabilities sum to 1"));
    }
    Ok(table)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Format, parse};

    fn build_graded_model(section: &str) -> String {
        format!("nodes: [{{id: web}}]\ngraded:\n  {section}\n")
    }

    fn build_tables_section(clean: &str) -> String {
        let uniform = "[0.2, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1]";
        format!("tables: {{clean: {clean}, entry: {uniform}, ongoing: {uniform}}}")
    }

    #[test]
    fn round_trips_overrides_and_tables() {
        let rules =
            "rules: [{rule: 2019401, severity: Critical}, {rule: nmap, category: reconnaissance, affected: source}]";
        let tables = build_tables_section("[0.93, 0.01, 0.01, 0.01, 0.01, 0.01, 0.01, 0.01, 1e-9]");
        let model = parse(&build_graded_model(&format!("{rules}\n  {tables}")), "model.yaml").unwrap();
        assert_eq!(model.graded.rules["2019401"].severity, Some(Severity::Critical));
        assert_eq!(model.graded.rules["nmap"].category, Some(Category::Reconnaissance));
        assert_eq!(model.graded.tables.as_ref().unwrap().clean[8], 1e-9);
        for format in [Format::Yaml, Format::Json] {
            let mut text = Vec::new();
            crate::model::write(&model, format, &mut text).unwrap();
            assert_eq!(parse(str::from_utf8(&text).unwrap(), "written").unwrap(), model);
        }
    }

    #[test]
    fn rejects_invalid_settings() {
        for (section, expected_message) in [
            ("rules: [{rule: a, severity: severe}]".to_owned(), "is not a severity"),
            ("rules: [{rule: a, category: worm}]".to_owned(), "is not a category"),
            ("rules: [{rule: a}]".to_owned(), "changes nothing"),
            ("rules: [{rule: a, severity: low}, {rule: a, severity: high}]".to_owned(), "appears twice"),
            (build_tables_section("[0.5, 0.5]"), "needs 9 probabilities and has 2"),
            (build_tables_section("[0.3, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0]"), "`clean` has a probability of 0"),
            (build_tables_section("[0.3, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1]"), "sums to 1.1"),
        ] {
            let error = parse(&build_graded_model(&section), "model.yaml").unwrap_err().to_string();
            assert!(error.contains(expected_message) && error.contains("model.yaml:3"), "{error}");
        }
    }
}
