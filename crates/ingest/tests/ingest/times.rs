use bagwatch_engine::time::{DAY, HOUR, MINUTE, Micros, SECOND};
use bagwatch_ingest::text::times::{DateOrder, TimeError, TimeReader, format_instant, parse_duration, parse_zone};
use proptest::prelude::*;

use crate::make_seeded_config;

/// 2024-01-31T14:05:00Z.
const INSTANT: Micros = 1_706_709_900 * SECOND;

fn parse_time(text: &str) -> Result<Micros, TimeError> {
    TimeReader::default().read(text)
}

#[test]
fn spellings_of_one_instant_agree() {
    for text in [
        "2024-01-31T14:05:00Z",
        "2024-01-31t14:05:00z",
        "2024-01-31 14:05",
        "2024-01-31T15:05:00.000000+0100",
        "2024-01-31 09:05:00 -05:00",
        "2024-01-31 14:05:00 UTC",
        "2024-01-31 16:05:00 GMT+2",
        "2024/1/31 14:05:00",
        "20240131T140500Z",
        "20240131140500",
        "1706709900",
        "1706709900.0",
        "1706709900000",
        "1706709900000000000",
        "31.01.2024 14:05",
        "1/31/2024 2:05:00 PM",
        "31/Jan/2024:14:05:00 +0000",
        "Jan 31, 2024 @ 14:05:00.000",
        "Wed, 31 Jan 2024 14:05:00 GMT",
        "Wed Jan 31 14:05:00 2024",
        "January 31st, 2024 at 2:05pm",
        "1/31/2024 2:05\u{202f}p.m.",
        "Mittwoch, 31. Januar 2024 um 14:05 Uhr",
        "mercredi 31 janv. 2024 à 14:05",
    ] {
        assert_eq!(parse_time(text), Ok(INSTANT), "{text}");
    }
    for text in ["1. Mrz 2024", "1. MÄRZ 2024", "1er mars 2024"] {
        assert_eq!(parse_time(text), parse_time("2024-03-01"), "{text}");
    }
    assert_eq!(parse_time("1706709900.25"), Ok(INSTANT + 250_000));
    assert_eq!(parse_time("1/31/2024 12:05 AM"), Ok(INSTANT - 14 * HOUR));
}

#[test]
fn rejects_ambiguous_and_invalid_times() {
    for (text, error) in [
        ("01/02/2024", TimeError::AmbiguousOrder),
        ("24/01/31 14:05", TimeError::TwoDigitYear),
        ("45322.58", TimeError::EpochOutOfRange),
        ("202401311405", TimeError::EpochOutOfRange),
        ("1.70671E+09", TimeError::InvalidFormat),
        ("2024-01-31 14:05 CST", TimeError::InvalidFormat),
        ("2024-01-31T14:05[Europe/Vienna]", TimeError::InvalidFormat),
        ("2024-01-31 25:05", TimeError::InvalidFormat),
        ("Jan 31 14:05:00", TimeError::InvalidFormat),
        ("1 jui 2024", TimeError::InvalidFormat),
        ("14:05", TimeError::InvalidFormat),
    ] {
        assert_eq!(parse_time(text), Err(error), "{text}");
    }
}

#[test]
fn order_of_day_and_month_comes_from_the_option_or_an_earlier_date() {
    let mut time_reader = TimeReader::default();
    assert_eq!(time_reader.read("31/01/2024 14:05"), Ok(INSTANT));
    assert_eq!(time_reader.read("01/02/2024 14:05"), Ok(INSTANT + DAY));
    assert_eq!(time_reader.read("02/13/2024 14:05"), Err(TimeError::ConflictingOrder));
    assert_eq!(TimeReader::new(None, Some(DateOrder::MonthFirst)).read("2/1/24 14:05"), Ok(INSTANT + DAY));
}

#[test]
fn zone_applies_only_to_times_without_one() {
    let mut time_reader = TimeReader::new(parse_zone("+01:00").ok(), None);
    assert_eq!(time_reader.read("2024-01-31 15:05"), Ok(INSTANT));
    assert_eq!(time_reader.read("2024-01-31 14:05Z"), Ok(INSTANT));
    assert_eq!(time_reader.zoneless_count, 1);
}

#[test]
fn million_tokens_are_parsed_in_one_pass() {
    assert_eq!(parse_time(&format!("14:05 {}31 Jan 2024", "at ".repeat(1_000_000))), Ok(INSTANT));
}

#[test]
fn durations_need_a_unit() {
    assert_eq!(["5m", "5 min", "PT5M", "300s"].map(parse_duration), [Some(5 * MINUTE); 4]);
    assert_eq!(["300", "0s", "-5m", "1 month"].map(parse_duration), [None; 4]);
}

proptest! {
    #![proptest_config(make_seeded_config(1000))]

    #[test]
    fn the_fast_path_agrees_with_the_general_parser(
        text in "[12][09][0-9]{2}-[01][0-9]-[0-3][0-9]T[0-2][0-9]:[0-6][0-9]:[0-6][0-9]Z",
    ) {
        prop_assert_eq!(parse_time(&text).ok(), text.parse().ok().map(jiff::Timestamp::as_microsecond));
    }

    #[test]
    fn written_instants_read_back(instant in -30_000 * DAY..60_000 * DAY) {
        prop_assert_eq!(parse_time(&format_instant(instant)), Ok(instant));
    }
}
