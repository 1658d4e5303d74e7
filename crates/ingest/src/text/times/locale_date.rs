//! Dates as spreadsheets and consoles write them, such as `31.01.2024 14:05` or `Jan 31, 2024 2:05 PM`.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;

use super::types::{DateOrder, TimeError};
use crate::text::table::fold_case;

/// In English, German and French. A prefix of three letters or more matches a name.
const MONTHS: [&str; 12] = [
    "january januar jänner janvier",
    "february februar février fevrier",
    "march märz maerz mrz mars",
    "april avril",
    "may mai",
    "june juni juin",
    "july juli juillet",
    "august août aout",
    "september septembre",
    "october oktober octobre",
    "november novembre",
    "december dezember décembre decembre",
];
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday \
                        montag dienstag mittwoch donnerstag freitag samstag sonntag \
                        lundi mardi mercredi jeudi vendredi samedi dimanche";
/// Words around the time of day.
const IGNORED_TOKENS: [&str; 4] = ["at", "um", "uhr", "à"];

pub(super) fn is_all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// `inferred_order` is the order of day and month that earlier dates have shown; this date may set it.
pub(super) fn parse_date_time(
    text: &str,
    configured_order: Option<DateOrder>,
    inferred_order: &mut Option<DateOrder>,
) -> Result<(DateTime, Option<Offset>), TimeError> {
    let (date_text, time, offset) = split_time_of_day(&fold_case(text)).ok_or(TimeError::InvalidFormat)?;
    Ok((parse_date(&date_text, configured_order, inferred_order)?.to_datetime(time), offset))
}

/// Separates the time of day and the zone from the date.
fn split_time_of_day(text: &str) -> Option<(String, Time, Option<Offset>)> {
    // Web servers put a colon between the year and the hour.
    let follows_year = |index: usize| text[..index].bytes().rev().take_while(u8::is_ascii_digit).count() == 4;
    let Some(colon) = text.match_indices(':').map(|(index, _)| index).find(|&index| !follows_year(index)) else {
        return Some((text.to_owned(), Time::midnight(), None));
    };
    let before = text[..colon].trim_end_matches(|c: char| c.is_ascii_digit());
    let rest = &text[before.len()..];
    let after = rest.trim_start_matches(|c: char| c.is_ascii_digit() || matches!(c, ':' | '.' | ','));
    let time_text = rest[..rest.len() - after.len()].trim_end_matches(',');
    let padding = if colon - before.len() == 1 { "0" } else { "" };
    let mut time: Time = format!("{padding}{time_text}").parse().ok()?;

    let ends_with_digit = |head: &&str| head.ends_with(|c: char| c.is_ascii_digit());
    let mut date = before.strip_suffix('t').filter(ends_with_digit).unwrap_or(before).to_owned();
    let mut zone = None;
    for token in after.split_whitespace() {
        if matches!(token, "am" | "pm" | "a.m." | "p.m.") && (1..=12).contains(&time.hour()) {
            time = time.with().hour(time.hour() % 12 + if token.starts_with('p') { 12 } else { 0 }).build().ok()?;
        } else if let Some(offset) = parse_offset(token) {
            // Go writes `+0000 UTC`, and people write `UTC +2`.
            zone = zone.filter(|&previous_offset| previous_offset != Offset::UTC).or(Some(offset));
        } else {
            date.extend([" ", token]);
        }
    }
    Some((date, time, zone))
}

/// `Z`, `UTC`, `+02`, `+0200`, `+02:00` or `UTC+2`. Abbreviations such as CST name several zones.
pub(super) fn parse_offset(text: &str) -> Option<Offset> {
    let text = text.to_ascii_lowercase();
    if matches!(text.as_str(), "z" | "utc" | "gmt") {
        return Some(Offset::UTC);
    }
    let (sign, digits) = match text.trim_start_matches("utc").trim_start_matches("gmt").split_at_checked(1)? {
        ("+", digits) => (1, digits),
        ("-", digits) => (-1, digits),
        _ => return None,
    };
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() == 4 => digits.split_at_checked(2)?,
        None => (digits, "0"),
    };
    let parse_component = |text: &str, limit| text.parse::<u8>().ok().filter(|&value| value < limit).map(i32::from);
    Offset::from_seconds(sign * (parse_component(hours, 24)? * 3600 + parse_component(minutes, 60)? * 60)).ok()
}

fn parse_date(
    text: &str,
    configured_order: Option<DateOrder>,
    inferred_order: &mut Option<DateOrder>,
) -> Result<Date, TimeError> {
    let (mut numbers, mut named_month) = (Vec::new(), None);
    for token in text.split(|c: char| !c.is_alphanumeric()).filter(|token| !token.is_empty()) {
        let is_abbreviation_of = |names: &str| token.len() >= 3 && names.split(' ').any(|name| name.starts_with(token));
        let mut months = MONTHS.iter().zip(1..).filter(|(names, _)| is_abbreviation_of(names));
        let digits =
            ["st", "nd", "rd", "th", "er"].iter().find_map(|suffix| token.strip_suffix(suffix)).unwrap_or(token);
        if is_all_digits(digits) {
            numbers.push((digits.parse::<i16>().map_err(|_| TimeError::InvalidFormat)?, digits.len()));
        } else if let (Some((_, month)), None, None) = (months.next(), months.next(), named_month) {
            named_month = Some(month);
        } else if !IGNORED_TOKENS.contains(&token) && !is_abbreviation_of(WEEKDAYS) {
            return Err(TimeError::InvalidFormat);
        }
    }
    let (year, month, day) = match (named_month, numbers.as_slice()) {
        (Some(month), &[(year, 4), (day, 1 | 2)] | &[(day, 1 | 2), (year, 4)]) => (year, month, day),
        (None, &[(year, 4), (month, 1 | 2), (day, 1 | 2)]) => (year, month, day),
        (Some(month), &[(day, 1 | 2), (year, 2)]) if configured_order.is_some() => (2000 + year, month, day),
        (Some(_), &[(_, 1 | 2), (_, 2)]) => return Err(TimeError::TwoDigitYear),
        (None, &[(first, 1 | 2), (second, 1 | 2), (year, digits @ (2 | 4))]) => {
            if digits == 2 && configured_order.is_none() {
                return Err(TimeError::TwoDigitYear);
            }
            let year = if digits == 2 { 2000 + year } else { year };
            // Dates with dots have the day first wherever they are in use.
            let conventional_order = text.contains('.').then_some(DateOrder::DayFirst);
            match resolve_date_order(first, second, configured_order.or(conventional_order), inferred_order)? {
                DateOrder::DayFirst => (year, second, first),
                DateOrder::MonthFirst => (year, first, second),
            }
        }
        _ => return Err(TimeError::InvalidFormat),
    };
    Date::new(year, month as i8, day as i8).map_err(|_| TimeError::InvalidFormat)
}

fn resolve_date_order(
    first: i16,
    second: i16,
    configured_order: Option<DateOrder>,
    inferred_order: &mut Option<DateOrder>,
) -> Result<DateOrder, TimeError> {
    let known_order = configured_order.or(*inferred_order);
    let implied_order = match (first > 12, second > 12) {
        (true, true) => return Err(TimeError::InvalidFormat),
        (true, false) => DateOrder::DayFirst,
        (false, true) => DateOrder::MonthFirst,
        _ if first == second => return Ok(DateOrder::DayFirst),
        _ => return known_order.ok_or(TimeError::AmbiguousOrder),
    };
    if known_order.is_some_and(|known_order| known_order != implied_order) {
        return Err(TimeError::ConflictingOrder);
    }
    Ok(*inferred_order.insert(implied_order))
}
