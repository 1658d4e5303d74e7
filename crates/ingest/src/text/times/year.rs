//! Infers the year of timestamps that have none.

use std::borrow::Cow;

use jiff::ToSpan;

/// Gives each time that lacks one the year that puts it nearest to the time before it.
pub(crate) struct YearResolver {
    /// The year of the first time.
    pub configured_year: Option<i16>,
    /// The year of the first time, if it had to be inferred from the clock.
    pub assumed_year: Option<i16>,
    /// The year and month of the previous time.
    pub previous: Option<(i16, i8)>,
}

impl YearResolver {
    /// Completes a time that starts with `--MM-DD`, and returns any other unchanged.
    #[inline]
    pub fn add_missing_year<'t>(&mut self, time: &'t str) -> Cow<'t, str> {
        let date = time
            .strip_prefix("--")
            .and_then(|rest| Some((rest.get(..2)?.parse().ok()?, rest.get(3..5)?.parse().ok()?)));
        let Some((month @ 1..=12, day)): Option<(i8, i8)> = date else { return time.into() };
        let year = match (self.previous, self.configured_year) {
            (Some((year, previous_month)), _) => {
                year.saturating_add(i16::from(previous_month - month > 6) - i16::from(month - previous_month > 10))
            }
            (None, Some(year)) => year,
            (None, None) => *self.assumed_year.insert(infer_latest_year(month, day)),
        };
        self.previous = Some((year, month));
        format!("{year:04}{}", &time[1..]).into()
    }
}

/// The latest year in which the date is not in the future in every zone.
fn infer_latest_year(month: i8, day: i8) -> i16 {
    let tomorrow = jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now() + 24.hours()).date();
    let year = tomorrow.year() - i16::from((month, day) > (tomorrow.month(), tomorrow.day()));
    (year - 8..=year).rev().find(|&year| jiff::civil::Date::new(year, month, day).is_ok()).unwrap_or(year)
}
