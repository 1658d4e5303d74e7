//! Reads keyword arguments into the fields of the API's option structs. The jobs check ranges and conflicts.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use bagwatch_api::options::{EngineOptions, LogFormatOptions, LogOptions, parse_horizon, parse_option};
use bagwatch_api::simulate::ResponseOptions;
use bagwatch_api::{Error, ErrorKind, Source};
use bagwatch_ingest::text::times::parse_zone;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::convert::create_exception;
use crate::tables::extract_source;

/// The options that the caller set. Each value is a scalar, or a list if the option repeats.
#[derive(FromPyObject)]
pub struct Keywords<'py>(Bound<'py, PyDict>);

impl<'py> Keywords<'py> {
    fn get_values(&self, name: &str) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let Some(value) = self.0.get_item(name)? else { return Ok(Vec::new()) };
        if value.is_instance_of::<PyList>() { value.extract() } else { Ok(vec![value]) }
    }

    fn take_single<T>(&self, name: &str, mut values: Vec<T>) -> PyResult<Option<T>> {
        if values.len() > 1 {
            let problem = format!("{} takes one value, but got {}", format_flag(name), values.len());
            return Err(create_exception(self.0.py(), &Error::new(ErrorKind::Usage, problem, "pass a scalar")));
        }
        Ok(values.pop())
    }

    /// Applies `parse` to the string form of each value, so that `24` and `"24"` are equivalent.
    pub fn parse_list<T, E: Display>(&self, name: &str, parse: impl Fn(&str) -> Result<T, E>) -> PyResult<Vec<T>> {
        let parse_value = |value: &Bound<PyAny>| {
            parse_option(&format_flag(name), value.str()?.to_str()?, &parse)
                .map_err(|error| create_exception(value.py(), &error))
        };
        self.get_values(name)?.iter().map(parse_value).collect()
    }

    /// Like [`Self::parse_list`], for an option that does not repeat.
    pub fn parse<T, E: Display>(&self, name: &str, parse: impl Fn(&str) -> Result<T, E>) -> PyResult<Option<T>> {
        self.take_single(name, self.parse_list(name, parse)?)
    }

    /// The value of a numeric, string or keyword option, if it is set.
    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> PyResult<Option<T>> {
        self.parse(name, str::parse)
    }

    /// The values of an option that repeats.
    pub fn get_list<T: FromStr<Err: Display>>(&self, name: &str) -> PyResult<Vec<T>> {
        self.parse_list(name, str::parse)
    }

    /// Whether a boolean option is set. A false one is omitted by the caller.
    pub fn get_flag(&self, name: &str) -> PyResult<bool> {
        Ok(self.parse(name, |text| (text == "True").then_some(()).ok_or("expected True or False"))?.is_some())
    }

    /// Unlike [`Self::get_list`], accepts paths that are not valid UTF-8.
    pub fn get_paths(&self, name: &str) -> PyResult<Vec<PathBuf>> {
        self.get_values(name)?.iter().map(|value| value.extract()).collect()
    }

    /// Like [`Self::get_paths`], for an option that does not repeat.
    pub fn get_path(&self, name: &str) -> PyResult<Option<PathBuf>> {
        self.take_single(name, self.get_paths(name)?)
    }

    /// The tables of a log.
    pub fn get_sources(&self, name: &str) -> PyResult<Vec<Source>> {
        self.get_values(name)?.iter().map(extract_source).collect()
    }

    /// A table of records, cases or ground truth.
    pub fn get_source(&self, name: &str) -> PyResult<Option<Source>> {
        self.take_single(name, self.get_sources(name)?)
    }

    /// The options that select a filter.
    pub fn get_engine_options(&self) -> PyResult<EngineOptions> {
        Ok(EngineOptions { engine: self.get("engine")?, max_memory: self.get("max_memory")? })
    }

    /// The options that control how logs are decoded.
    pub fn get_log_format_options(&self) -> PyResult<LogFormatOptions> {
        Ok(LogFormatOptions {
            input_format: self.get("input_format")?,
            timezone: self.parse("timezone", parse_zone)?,
            date_order: self.get("date_order")?,
            year: self.get("year")?,
            mapping: self.get_paths("mapping")?,
        })
    }

    /// The options that control how logs are decoded, and where the timeline ends.
    pub fn get_log_options(&self) -> PyResult<LogOptions> {
        Ok(LogOptions {
            format: self.get_log_format_options()?,
            steps: self.get("steps")?,
            until: self.get("until")?,
            allow_gaps: self.get_flag("allow_gaps")?,
        })
    }

    /// The options of the simulated defenders.
    pub fn get_response_options(&self) -> PyResult<ResponseOptions> {
        Ok(ResponseOptions {
            inspect: self.get("inspect")?,
            reimage: self.get("reimage")?,
            inspect_policy: self.get("inspect_policy")?,
            reimage_policy: self.get("reimage_policy")?,
            reimage_only: self.get("reimage_only")?,
            horizon: self.parse("horizon", parse_horizon)?,
            seed: self.get("seed")?,
        })
    }
}

/// Messages name an option by its command-line flag.
fn format_flag(keyword: &str) -> String {
    format!("--{}", keyword.replace('_', "-"))
}
