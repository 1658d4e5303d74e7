//! Parses and formats timestamps, durations and time zones.

mod locale_date;
mod types;
mod year;

use bagwatch_engine::time::{DAY, Micros, SECOND};
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
pub use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use locale_date::is_all_digits;
pub use types::{DateOrder, TimeError};
pub(crate) use year::YearResolver;

/// Reads the instants of one file.
#[derive(Clone, Debug, Default)]
pub struct TimeReader {
    pub(crate) zone: Option<TimeZone>,
    configured_order: Option<DateOrder>,
    /// The order that an earlier date, such as 25/01/2024, has shown.
    pub(crate) inferred_order: Option<DateOrder>,
    /// How many times had no zone of their own.
    pub zoneless_count: usize,
    /// How many of those were in an hour that a daylight saving transition repeats or skips.
    pub dst_transition_count: usize,
}

impl TimeReader {
    /// Times with no zone of their own are read in `zone`, or else in UTC.
    pub fn new(zone: Option<TimeZone>, order: Option<DateOrder>) -> Self {
        Self { zone, configured_order: order, ..Self::default() }
    }

    /// Parses ISO 8601, Unix time or a locale-style date.
    #[inline]
    pub fn read(&mut self, text: &str) -> Result<Micros, TimeError> {
        parse_utc_fast_path(text.as_bytes()).map_or_else(|| self.parse_any_format(text), Ok)
    }

    fn parse_any_format(&mut self, text: &str) -> Result<Micros, TimeError> {
        let (integer_part, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
        let (civil, offset) = if !integer_part.is_empty() && is_all_digits(integer_part) && is_all_digits(fraction) {
            if let Some(instant) = parse_unix_time(integer_part, fraction) {
                return Ok(instant);
            }
            (parse_compact(text).ok_or(TimeError::EpochOutOfRange)?, None)
        } else if let Some(parts) = parse_iso(text) {
            parts
        } else {
            locale_date::parse_date_time(text, self.configured_order, &mut self.inferred_order)?
        };
        self.zoneless_count += usize::from(offset.is_none());
        let instant = match (offset, &self.zone) {
            (None, Some(zone)) => {
                let instant = zone.to_ambiguous_timestamp(civil);
                self.dst_transition_count += usize::from(instant.is_ambiguous());
                instant.compatible()
            }
            _ => offset.unwrap_or(Offset::UTC).to_timestamp(civil),
        };
        instant.map(Timestamp::as_microsecond).map_err(|_| TimeError::InvalidFormat)
    }
}

/// The fast path for the usual format, 2024-01-31T12:00:00Z.
#[inline]
fn parse_utc_fast_path(bytes: &[u8]) -> Option<Micros> {
    let bytes: &[u8; 20] = bytes.try_into().ok()?;
    if [bytes[4], bytes[7], bytes[10], bytes[13], bytes[16], bytes[19]] != *b"--T::Z" {
        return None;
    }
    let parse_two_digits = |offset: usize| {
        let (tens, units) = (bytes[offset].wrapping_sub(b'0'), bytes[offset + 1].wrapping_sub(b'0'));
        (tens < 10 && units < 10).then(|| (tens * 10 + units) as i8)
    };
    let year = i16::from(parse_two_digits(0)?) * 100 + i16::from(parse_two_digits(2)?);
    let date = Date::new(year, parse_two_digits(5)?, parse_two_digits(8)?).ok()?;
    let time = Time::new(parse_two_digits(11)?, parse_two_digits(14)?, parse_two_digits(17)?, 0).ok()?;
    let civil = date.to_datetime(time);
    Some(Offset::UTC.to_timestamp(civil).ok()?.as_second() * SECOND)
}

fn parse_iso(text: &str) -> Option<(DateTime, Option<Offset>)> {
    let pieces = Pieces::parse(text).ok()?;
    let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let offset = pieces.to_numeric_offset();
    // A zone in brackets with no offset must not be ignored.
    (offset.is_some() || pieces.time_zone_annotation().is_none()).then_some((civil, offset))
}

/// 20240131120000 or 20240131.
fn parse_compact(text: &str) -> Option<DateTime> {
    match text.len() {
        8 => parse_iso(text),
        14 => parse_iso(&format!("{}T{}", &text[..8], &text[8..])),
        _ => None,
    }
    .map(|(civil, _)| civil)
    .filter(|civil| (1970..2200).contains(&civil.year()))
}

/// Seconds, milliseconds, microseconds or nanoseconds: only one of them falls between 1985 and 2128.
fn parse_unix_time(integer_part: &str, fraction: &str) -> Option<Micros> {
    let tick_count: i64 = integer_part.parse().ok()?;
    let is_in_range = |ticks_per_second: &i64| (500_000_000..5_000_000_000).contains(&(tick_count / ticks_per_second));
    let ticks_per_second = [1, 1_000, 1_000_000, 1_000_000_000].into_iter().find(is_in_range)?;
    let digits = fraction.bytes().chain(std::iter::repeat(b'0')).take(6);
    let millionths = digits.fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
    Some(
        tick_count / ticks_per_second * SECOND
            + (tick_count % ticks_per_second * SECOND + millionths) / ticks_per_second,
    )
}

/// An instant in RFC 3339, in UTC. Instants beyond the year 9999 are shown as its end.
pub fn format_instant(instant: Micros) -> String {
    let limit = if instant < 0 { Timestamp::MIN } else { Timestamp::MAX };
    Timestamp::from_microsecond(instant).unwrap_or(limit).to_string()
}

/// A positive duration with its unit, such as `5m`, `1 hour` or `PT30S`. A day is 24 hours.
pub fn parse_duration(text: &str) -> Option<Micros> {
    let span: Span = text.trim().parse().ok()?;
    let duration = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    Micros::try_from(duration.as_micros()).ok().filter(|&micros| micros > 0)
}

/// A text that [`parse_duration`] reads back exactly.
pub fn format_duration(duration: Micros) -> String {
    match duration % DAY {
        0 => format!("{}d", duration / DAY),
        _ => format!("{:#}", SignedDuration::from_micros(duration)),
    }
}

/// A zone by its name, such as `Europe/Vienna`, or its offset, such as `+02:00`.
pub fn parse_zone(text: &str) -> Result<TimeZone, String> {
    let zone = locale_date::parse_offset(text).map(TimeZone::fixed).or_else(|| TimeZone::get(text).ok());
    zone.ok_or_else(|| "use a name such as `Europe/Vienna` or an offset such as `+02:00`".to_owned())
}
