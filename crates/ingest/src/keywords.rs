//! Parses the keywords and step numbers of a log.

use bagwatch_engine::events::{Category, Severity};

/// A step beyond this is a timestamp in the wrong column.
const MAX_STEP: i64 = 1_000_000_000;

/// The value of the `event` column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum EventType {
    /// A sensor raised an alert. An empty `event` means this.
    #[default]
    Alert,
    /// The node was checked, with no finding.
    Clear,
    /// The node's host was reimaged.
    Reimage,
    /// The node is known to be compromised.
    Confirmed,
    /// Earlier alerts on the node were false.
    Dismiss,
    /// A sensor was unavailable, so its silence is no evidence.
    Outage,
}

impl EventType {
    /// Every event type.
    pub const ALL: [Self; 6] = [Self::Alert, Self::Clear, Self::Reimage, Self::Confirmed, Self::Dismiss, Self::Outage];

    /// The keyword in a log.
    pub fn name(self) -> &'static str {
        ["alert", "clear", "reimage", "confirmed", "dismiss", "outage"][self as usize]
    }
}

/// Looks `keyword` up as it is, and failing that in lower case without spaces, hyphens and underscores.
#[inline]
fn match_keyword<T>(keyword: &str, find: impl Fn(&[u8]) -> Option<T>) -> Option<T> {
    find(keyword.as_bytes()).or_else(|| find(normalize_keyword(keyword, &mut [0; 24])?))
}

fn normalize_keyword<'a>(keyword: &str, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let mut length = 0;
    for byte in keyword.bytes().filter(|byte| !b" -_".contains(byte)) {
        *buffer.get_mut(length)? = byte.to_ascii_lowercase();
        length += 1;
    }
    Some(&buffer[..length])
}

#[inline]
pub(super) fn parse_event_type(keyword: &str) -> Option<EventType> {
    match_keyword(keyword, |keyword| match keyword {
        b"alert" | b"" => Some(EventType::Alert),
        b"clear" => Some(EventType::Clear),
        b"reimage" | b"reimaged" => Some(EventType::Reimage),
        b"confirmed" | b"confirm" => Some(EventType::Confirmed),
        b"dismiss" | b"dismissed" => Some(EventType::Dismiss),
        b"outage" => Some(EventType::Outage),
        _ => None,
    })
}

pub(super) fn parse_severity(keyword: &str) -> Option<Severity> {
    match_keyword(keyword, |keyword| match keyword {
        b"info" | b"informational" | b"information" => Some(Severity::Info),
        b"low" => Some(Severity::Low),
        b"medium" | b"med" | b"moderate" => Some(Severity::Medium),
        b"high" => Some(Severity::High),
        b"critical" | b"crit" | b"emergency" | b"emer" => Some(Severity::Critical),
        _ => None,
    })
}

pub(super) fn parse_category(keyword: &str) -> Option<Category> {
    match_keyword(keyword, |keyword| match keyword {
        b"reconnaissance" | b"recon" | b"scan" | b"scanning" | b"probe" => Some(Category::Reconnaissance),
        b"exploit" | b"exploitation" | b"attack" | b"initialaccess" | b"lateralmovement" => Some(Category::Exploit),
        b"compromise" | b"compromised" | b"c2" | b"cnc" | b"c&c" | b"commandandcontrol" | b"exfiltration" => {
            Some(Category::Compromise)
        }
        _ => None,
    })
}

/// Parses a step number, from 1 to 1,000,000,000.
#[inline]
pub fn parse_step(text: &str) -> Option<i64> {
    text.parse().ok().or_else(|| parse_integral_decimal(text)).filter(|step| (1..=MAX_STEP).contains(step))
}

/// A whole number that was saved as a real one: `3.0`, `3,0` or `1e+05`.
#[cold]
fn parse_integral_decimal(text: &str) -> Option<i64> {
    let number: f64 = text.replace(',', ".").parse().ok()?;
    (number.fract() == 0.0 && !may_have_thousands_separator(text)).then_some(number as i64)
}

fn may_have_thousands_separator(text: &str) -> bool {
    let last_group = text.rsplit_once(['.', ',', ' ']).map(|(_, digits)| digits);
    last_group.is_some_and(|digits| digits.len() == 3 && digits.bytes().all(|byte| byte.is_ascii_digit()))
}

/// The next step for a user whose `text` is rejected by [`parse_step`].
pub fn select_step_help(text: &str) -> &'static str {
    let number = text.parse::<i64>().ok();
    if number.is_some_and(|step| step < 1) {
        "steps count from 1; if yours count from 0, add 1 to each"
    } else if number.is_some() || text.contains(':') {
        "steps go up to 1,000,000,000; timestamps belong in a column called `time`"
    } else if may_have_thousands_separator(text) {
        "the separator is ambiguous, since it may mark thousands or decimals; write the step without it"
    } else {
        "write a whole number from 1"
    }
}
