//! The one-line alerts of Suricata and of Snort 2 and 3:
//! `TIME [**] [gid:sid:rev] MESSAGE [**] [Classification: TEXT] [Priority: N] {TCP} FROM -> TO`.

use std::net::IpAddr;

use super::signatures::{Signature, is_likely_reply, parse_priority};
use crate::InputError;
use crate::alert::{DecodedAlert, DecodedLine, Traffic};
use crate::decoder::Decoder;
use crate::text::input::LineReader;

pub(super) struct FastLogDecoder;

const FIELD_SEPARATOR: &str = "[**]";
/// Replaces the year where a line has none, as in ISO 8601's `--12-31`.
const YEAR_PLACEHOLDER: &str = "-";

impl Decoder for FastLogDecoder {
    fn tool_name(&self) -> Option<&str> {
        Some("Suricata or Snort fast.log")
    }

    fn matches_line(&self, line: &str) -> bool {
        parse_alert(line).is_some()
    }

    fn decode_line<'a>(&self, line: &'a str) -> DecodedLine<'a> {
        match parse_alert(line) {
            Some(alert) => DecodedLine::Alert(alert),
            None if is_packet_dump(line) => DecodedLine::NonAlert,
            None => DecodedLine::Malformed("not a whole alert"),
        }
    }

    /// Snort's default format spreads each alert over several lines.
    fn explain_mismatch(&self, lines: &LineReader) -> Option<InputError> {
        let first_line = lines.unread_text().trim_start().lines().next()?.trim_end();
        (first_line.starts_with("[**] [") && first_line.ends_with(FIELD_SEPARATOR)).then(|| {
            InputError::new(lines.name(), "this is Snort's full alert format, which is not read")
                .with_line(lines.line())
                .with_help("have Snort write one line for each alert: `-A fast` in Snort 2, `-A alert_fast` in Snort 3")
        })
    }
}

/// Snort 3 can follow an alert with its packet's headers and bytes.
fn is_packet_dump(line: &str) -> bool {
    let is_hex = matches!(line.as_bytes(), [a, b, b' ', ..] if a.is_ascii_hexdigit() && b.is_ascii_hexdigit());
    let is_header = line.ends_with("]:") || [" TTL:", "Seq:", "Len:", " Options ("].iter().any(|m| line.contains(m));
    is_hex || is_header || line.starts_with("- - ") || line.starts_with("=+=+")
}

pub(super) fn parse_alert(line: &str) -> Option<DecodedAlert<'_>> {
    let (head, rest) = line.trim_ascii().split_once(FIELD_SEPARATOR)?;
    let (rule, tail) = rest.split_once(FIELD_SEPARATOR)?;
    let (time, action) = head.split_once(' ')?;
    let (numbers, message) = rule.trim_ascii().strip_prefix('[')?.split_once(']')?;
    let mut numbers = numbers.split(':');
    let (generator, id) = (numbers.next()?, numbers.next()?);
    let message = message.trim_ascii();
    let message = message.strip_prefix('<').and_then(|rest| rest.split_once("> ")).map_or(message, |parts| parts.1);
    let unquoted = message.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let find_labelled_value = |label: &str| Some(tail.split_once(label)?.1.split_once(']')?.0);
    let action = action.trim_ascii();
    let signature = Signature {
        message: unquoted.unwrap_or(message).into(),
        generator: generator.into(),
        id: id.into(),
        class: find_labelled_value("[Classification: ").unwrap_or_default().into(),
        severity: find_labelled_value("[Priority: ").and_then(parse_priority),
        is_blocked: ["[drop]", "[block]", "[reset]"].iter().any(|keyword| keyword.eq_ignore_ascii_case(action)),
    };
    // A second rule means that a truncated line was joined with the next.
    if tail.contains(FIELD_SEPARATOR) && !tail.contains("[Raw pkt: ") {
        return None;
    }
    let traffic = match tail.rsplit_once('{') {
        Some((_, endpoints)) => parse_traffic(endpoints)?,
        None if tail.contains("[Raw pkt: ") => Traffic::default(),
        None => return None,
    };
    Some(signature.into_alert(convert_to_iso_time(time, unquoted.is_some())?.into(), traffic))
}

/// From `TCP} FROM -> TO`.
fn parse_traffic(text: &str) -> Option<Traffic<'_>> {
    let (protocol, endpoints) = text.split_once('}')?;
    // ARP and other packets without IP.
    if endpoints.trim_ascii() == "->" {
        return Some(Traffic::default());
    }
    let (source, destination) = endpoints.trim_ascii().split_once(" -> ")?;
    let is_address = |text: &str| text.parse::<IpAddr>().is_ok();
    let has_ports = matches!(protocol, "TCP" | "UDP" | "SCTP");
    // Snort gives other protocols no port, and IPv6 has no brackets. Suricata always gives one, but it writes
    // IPv6 in full, so that with its port it is no address.
    if !has_ports && is_address(source) && is_address(destination) {
        return Some(Traffic { source: source.into(), destination: destination.into(), ..Traffic::default() });
    }
    let split_endpoint = |endpoint| {
        let with_port = str::rsplit_once(endpoint, ':')
            .filter(|(address, port): &(&str, &str)| is_address(address) && port.parse::<u16>().is_ok());
        with_port.or_else(|| is_address(endpoint).then_some((endpoint, "")))
    };
    let ((source, source_port), (destination, destination_port)) =
        (split_endpoint(source)?, split_endpoint(destination)?);
    let is_reply = has_ports && is_likely_reply(source_port, destination_port);
    Some(Traffic { source: source.into(), destination: destination.into(), is_reply, victim: None })
}

/// A year of two digits comes last in Snort 2 and first in Snort 3, which alone quotes its messages.
fn convert_to_iso_time(text: &str, is_snort_3: bool) -> Option<String> {
    let (date, time_of_day) = text.trim_start_matches('\u{feff}').split_once('-')?;
    let mut parts = date.split('/');
    let (century, year, month, day) = match (parts.next()?, parts.next()?, parts.next()) {
        (month, day, None) => ("", YEAR_PLACEHOLDER, month, day),
        (month, day, Some(year)) if year.len() == 4 => ("", year, month, day),
        (year, month, Some(day)) if is_snort_3 => ("20", year, month, day),
        (month, day, Some(year)) => ("20", year, month, day),
    };
    let is_number = |part: &str| part.len() == 2 && part.bytes().all(|byte| byte.is_ascii_digit());
    (is_number(month) && is_number(day)).then(|| [century, year, "-", month, "-", day, "T", time_of_day].concat())
}
