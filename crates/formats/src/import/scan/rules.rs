//! The reachability file: allowed combinations of source, destination and port.

use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;

use bagwatch_ingest::InputError;
use bagwatch_ingest::text::error::{format_suggestion, quote_text};
use bagwatch_ingest::text::names::normalize_name;
use bagwatch_ingest::text::table::normalize_column_name;

use super::csv_schema::{Cell, CsvSchema};
use super::inventory::parse_network;
use super::scan_data::{Port, Protocol};
use crate::import::{Source, format_truncated_list};

pub(super) const RULES_SCHEMA: CsvSchema<7> = CsvSchema {
    description: "reachability rules",
    example_header: "source,destination,port",
    column_aliases: [
        &["source", "from", "src", "sourceaddress", "sourceip", "srcip", "sourcenetwork"],
        &[
            "destination",
            "to",
            "dst",
            "dest",
            "target",
            "destinationaddress",
            "destinationip",
            "dstip",
            "destip",
            "destinationnetwork",
        ],
        &[
            "destinationport",
            "destinationports",
            "dstport",
            "destport",
            "dport",
            "toport",
            "port",
            "ports",
            "service",
            "services",
        ],
        &["protocol", "proto"],
        &["action"],
        // Recognised but unused: an attacker chooses the source port, and comments are free text.
        &["sourceport", "srcport", "sport"],
        &["comment", "comments", "note", "notes", "description"],
    ],
    required_column_count: 2,
};

const SERVICE_PORTS: [(&str, u16); 10] = [
    ("ftp", 21),
    ("ssh", 22),
    ("telnet", 23),
    ("smtp", 25),
    ("dns", 53),
    ("http", 80),
    ("ldap", 389),
    ("https", 443),
    ("smb", 445),
    ("rdp", 3389),
];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum HostSelector {
    Any,
    Internet,
    Addresses(RangeInclusive<IpAddr>),
    /// A host or a VLAN.
    Name(String),
}

#[derive(Clone, Debug)]
pub(super) struct Rule {
    /// Each selector with its source text in lower case.
    pub from: Vec<(HostSelector, String)>,
    pub to: Vec<(HostSelector, String)>,
    ports: PortRanges,
    pub file: String,
    pub line: usize,
}

impl Rule {
    pub fn allow_all() -> Self {
        let any = vec![(HostSelector::Any, "any".to_owned())];
        Self { from: any.clone(), to: any, ports: vec![(0..=u16::MAX, None)], file: String::new(), line: 0 }
    }

    pub fn allows_port(&self, port: Port) -> bool {
        self.ports.iter().any(|(range, protocol)| {
            range.contains(&port.number) && protocol.is_none_or(|protocol| protocol == port.protocol)
        })
    }

    /// False for a rule that allows neither TCP nor UDP, such as ICMP only.
    pub fn allows_any_service(&self) -> bool {
        self.ports.iter().any(|&(_, protocol)| protocol != Some(Protocol::Other))
    }
}

/// Excludes logs, which also have source and destination columns, by their time column.
pub(super) fn matches_format(source: &Source) -> bool {
    let is_log_column = |name: &String| {
        let key = normalize_column_name(name);
        ["time", "date"].iter().any(|token| key.contains(token)) || ["ts", "step"].contains(&key.as_str())
    };
    RULES_SCHEMA.match_header(source).is_some_and(|names| !names.iter().any(is_log_column))
}

pub(super) fn read_rules(source: &Source, rules: &mut Vec<Rule>, warnings: &mut Vec<String>) -> Result<(), InputError> {
    let (initial_rule_count, mut numeric_comment_lines) = (rules.len(), Vec::new());
    let ignored_columns = RULES_SCHEMA.read_rows(source, |[from, to, port, protocol, action, _, comment]| {
        if port.text.parse::<u16>().is_ok() && comment.text.parse::<u16>().is_ok() {
            numeric_comment_lines.push(format!("line {}", comment.line()));
        }
        let (file, line) = (source.name.clone(), from.line());
        let (from, to, ports) = (parse_selectors(&from)?, parse_selectors(&to)?, parse_ports(&port, &protocol)?);
        let rule = Rule { from, to, ports, file, line };
        let is_default = rule.from.iter().chain(&rule.to).all(|(selector, _)| *selector == HostSelector::Any)
            && rule.ports == Rule::allow_all().ports;
        match action.text.to_lowercase().as_str() {
            "" | "allow" | "accept" | "permit" | "pass" => rules.push(rule),
            "deny" | "drop" | "reject" | "block" if is_default => {}
            _ => {
                let message = format!("a rule cannot have the action {}", quote_text(action.text));
                let help = "list only what is allowed: remove this row, and narrow the rows that it is an exception to";
                return Err(action.create_error(message, help));
            }
        }
        Ok(())
    })?;
    if rules.len() == initial_rule_count {
        return Err(InputError::new(&source.name, "the file has no rule that allows anything")
            .with_line(1)
            .with_help("add rows such as `internet,10.0.1.5,443`, or leave the file out for a flat network"));
    }
    if !numeric_comment_lines.is_empty() {
        let (lines, hint) =
            (format_truncated_list(&numeric_comment_lines), "if it is a second port, put both in quotes");
        warnings.push(format!("{}: the comment is a number on {lines}; {hint}", source.name));
    }
    if !ignored_columns.is_empty() {
        let columns = format_truncated_list(&ignored_columns);
        warnings.push(format!("{}: these columns were not read: {columns}", source.name));
    }
    Ok(())
}

/// Splits a cell into lower-case items. A range stays one item, with any spaces or an en dash.
fn split_items(cell: &Cell) -> Vec<String> {
    let text = cell.text.to_lowercase();
    let joined = text.split(['-', '\u{2013}']).map(str::trim).collect::<Vec<_>>().join("-");
    let items = joined.split(|character: char| character.is_whitespace() || ",;|".contains(character));
    items.filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

fn is_wildcard(token: &str) -> bool {
    ["any", "all", "*"].contains(&token)
}

fn parse_selectors(cell: &Cell) -> Result<Vec<(HostSelector, String)>, InputError> {
    const HELP: &str = "write an address, a network such as 10.0.1.0/24, a range, a host's name, `internet` or `any`";
    let items = split_items(cell);
    if items.is_empty() {
        return Err(cell.create_error("a rule needs a source and a destination", HELP));
    }
    let parse_item = |item: String| match parse_selector(&item) {
        Some(selector) => Ok((selector, item)),
        None => Err(cell.create_error(format!("{} is not an address, a network or a name", quote_text(&item)), HELP)),
    };
    items.into_iter().map(parse_item).collect()
}

fn parse_selector(text: &str) -> Option<HostSelector> {
    let parse_address = |text: &str| normalize_name(text).parse::<IpAddr>().ok();
    if is_wildcard(text) {
        Some(HostSelector::Any)
    } else if ["internet", "outside", "wan"].contains(&normalize_name(text).as_str()) {
        Some(HostSelector::Internet)
    } else if let Some(address) = parse_address(text) {
        Some(HostSelector::Addresses(address..=address))
    } else if let Some((start, mask)) = text.split_once('/') {
        let network = parse_network(parse_address(start)?, mask)?;
        Some(HostSelector::Addresses(network.network()..=network.broadcast()))
    } else if let Some((Some(first), last)) = text.split_once('-').map(|(first, last)| (parse_address(first), last)) {
        let last = match (first, last.parse()) {
            (IpAddr::V4(first), Ok(octet)) => {
                let [a, b, c, _] = first.octets();
                Ipv4Addr::new(a, b, c, octet).into()
            }
            _ => parse_address(last)?,
        };
        (first <= last && first.is_ipv4() == last.is_ipv4()).then_some(HostSelector::Addresses(first..=last))
    } else {
        let is_name = text.contains(char::is_alphabetic) && !text.contains([':', '*', '!']);
        is_name.then(|| HostSelector::Name(normalize_name(text)))
    }
}

/// `Some(None)` stands for every protocol.
fn parse_protocol(token: &str) -> Option<Option<Protocol>> {
    match token {
        "tcp" | "6" => Some(Some(Protocol::Tcp)),
        "udp" | "17" => Some(Some(Protocol::Udp)),
        "icmp" | "sctp" | "gre" | "esp" | "1" => Some(Some(Protocol::Other)),
        "ip" | "both" | "tcp/udp" | "udp/tcp" => Some(None),
        _ => is_wildcard(token).then_some(None),
    }
}

/// Each range applies to one protocol, or to all for `None`.
type PortRanges = Vec<(RangeInclusive<u16>, Option<Protocol>)>;

fn parse_ports(cell: &Cell, protocols: &Cell) -> Result<PortRanges, InputError> {
    let parse_item = |token: &String| {
        let help = format_suggestion(token, &["tcp", "udp", "icmp", "any"]);
        parse_protocol(token)
            .ok_or_else(|| protocols.create_error(format!("{} is not a protocol", quote_text(token)), &help))
    };
    let mut parsed_protocols: Vec<_> = split_items(protocols).iter().map(parse_item).collect::<Result<_, _>>()?;
    parsed_protocols.sort();
    parsed_protocols.dedup();
    parsed_protocols.resize(parsed_protocols.len().max(1), None);
    if let [b'1'..=b'9', b',' | b' ', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9'] = cell.text.as_bytes() {
        let message = format!("{} may be one port or two", quote_text(cell.text));
        return Err(cell.create_error(message, "write a port with no separator for thousands, or put two on two rows"));
    }
    let mut tokens = split_items(cell);
    tokens.resize(tokens.len().max(1), "any".to_owned());
    let mut ports = Vec::new();
    for token in &tokens {
        let (range, port_protocol) = parse_port_range(token).ok_or_else(|| {
            let help = "write ports such as `443`, `80 443`, `8000-8100`, `53/udp` or `any`";
            cell.create_error(format!("{} is not a port", quote_text(token)), help)
        })?;
        ports.extend(parsed_protocols.iter().map(|&protocol| (range.clone(), port_protocol.or(protocol))));
    }
    Ok(ports)
}

fn parse_port_range(token: &str) -> Option<(RangeInclusive<u16>, Option<Protocol>)> {
    let (numbers, port_protocol) = match token.split_once('/') {
        Some((name, numbers)) if ["tcp", "udp"].contains(&name) => (numbers, parse_protocol(name)?),
        Some((numbers, name)) if ["tcp", "udp"].contains(&name) => (numbers, parse_protocol(name)?),
        _ if token == "icmp" => ("any", parse_protocol(token)?),
        _ => (token, None),
    };
    let parse_number = |text: &str| {
        let service_port = SERVICE_PORTS.iter().find(|&&(name, _)| name == text).map(|&(_, number)| number);
        // A data frame writes 443.0 in an integer column with missing values.
        service_port.or_else(|| text.strip_suffix(".0").unwrap_or(text).parse().ok())
    };
    let (first, last) = numbers.split_once(['-', ':']).unwrap_or((numbers, numbers));
    let range = if is_wildcard(numbers) { 0..=u16::MAX } else { parse_number(first)?..=parse_number(last)? };
    (!range.is_empty()).then_some((range, port_protocol))
}
