//! Checks of ranges, conflicts and requirements. Each fails with [`ErrorKind::Usage`].

use std::fmt::Display;
use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::ops::{Range, RangeBounds};

use crate::{Error, ErrorKind, Result};

pub(crate) const POSITIVE: (Bound<f64>, Bound<f64>) = (Excluded(0.0), Excluded(f64::INFINITY));
/// From one half up, a flipped binary cell carries no information, or the opposite information.
pub(crate) const FLIP_RATES: Range<f64> = 0.0..0.5;
pub(crate) const JUNK_RATES: Range<f64> = 0.0..1.0;

/// An option as a message names it, such as `--runs 5`. `None` if it is not set.
pub(crate) type OptionLabel = Option<String>;

pub(crate) fn label_option(option: &str, value: Option<impl Display>) -> OptionLabel {
    value.map(|value| format!("{option} {value}"))
}

pub(crate) fn label_flag(flag: &str, is_set: bool) -> OptionLabel {
    is_set.then(|| flag.into())
}

pub(crate) fn build_value_error(option: &str, value: impl Display, expected: impl Display) -> Error {
    Error::new(ErrorKind::Usage, format!("invalid value `{value}` for {option}"), expected)
}

/// Fails if `value` is set and is outside `range`.
pub(crate) fn check_range<T>(option: &str, value: Option<T>, range: impl RangeBounds<T>) -> Result<()>
where
    T: Display + PartialOrd,
{
    let Some(value) = value.filter(|value| !range.contains(value)) else { return Ok(()) };
    let describe = |bound: Bound<&T>, inclusive, exclusive| match bound {
        Included(limit) => Some(format!("{inclusive} {limit}")),
        Excluded(limit) => Some(format!("{exclusive} {limit}").replace("below inf", "finite")),
        Unbounded => None,
    };
    let limits = [describe(range.start_bound(), "at least", "above"), describe(range.end_bound(), "at most", "below")];
    let limits = Vec::from_iter(limits.into_iter().flatten()).join(" and ");
    Err(build_value_error(option, value, format!("expected a number that is {limits}")))
}

/// Fails if `value` is set and is not strictly between 0 and 1.
pub fn check_probability(option: &str, value: Option<f64>) -> Result<()> {
    let Some(value) = value.filter(|&value| !(0.0 < value && value < 1.0)) else { return Ok(()) };
    Err(build_value_error(option, value, "expected a probability between 0 and 1, such as 0.05 for 5%"))
}

/// Fails if `option` and any of `others` are both set.
pub(crate) fn check_conflicts(option: OptionLabel, others: impl IntoIterator<Item = OptionLabel>) -> Result<()> {
    let Some((option, other)) = option.zip(others.into_iter().flatten().next()) else { return Ok(()) };
    Err(Error::new(ErrorKind::Usage, format!("`{option}` cannot be used with `{other}`"), "remove one of the two"))
}

/// Fails if any of `dependents` is set while `required` is not.
pub(crate) fn check_dependents(
    required: &str,
    is_set: bool,
    dependents: impl IntoIterator<Item = OptionLabel>,
) -> Result<()> {
    let Some(option) = dependents.into_iter().flatten().find(|_| !is_set) else { return Ok(()) };
    Err(Error::new(
        ErrorKind::Usage,
        format!("`{option}` requires {required}"),
        format!("add {required}, or remove it"),
    ))
}

pub(crate) fn check_required(required: &str, is_set: bool) -> Result<()> {
    let build_error = || Error::new(ErrorKind::Usage, "a required argument is missing", format!("give {required}"));
    is_set.then_some(()).ok_or_else(build_error)
}
