//! Hosts and findings, merged from all reports.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use bagwatch_ingest::InputError;
use bagwatch_ingest::text::error::quote_text;
use bagwatch_ingest::text::names::normalize_name;
use foldhash::{HashMap, HashSet};

use super::finding::Finding;
use crate::xml::ClosedElement;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Protocol {
    Tcp,
    Udp,
    Other,
}

impl Protocol {
    pub fn from_name(name: &str) -> Self {
        match name.to_ascii_lowercase().as_str() {
            "tcp" | "" => Self::Tcp,
            "udp" => Self::Udp,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Port {
    pub number: u16,
    pub protocol: Protocol,
}

impl Port {
    /// `None` for port 0, which stands for the host as a whole.
    pub fn new(number: u16, protocol: &str) -> Option<Self> {
        (number > 0).then(|| Self { number, protocol: Protocol::from_name(protocol) })
    }
    /// Reads the attributes `number_attribute` and `protocol` of `element`.
    pub fn from_attributes(element: ClosedElement, number_attribute: &str) -> Result<Option<Self>, InputError> {
        let text = element.get_attribute(number_attribute)?;
        let number = text.parse().map_err(|_| element.create_error(format!("{} is not a port", quote_text(&text))))?;
        Ok(Self::new(number, &element.get_attribute("protocol")?))
    }
}

impl fmt::Display for Port {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.protocol {
            Protocol::Tcp => "/tcp",
            Protocol::Udp => "/udp",
            Protocol::Other => "",
        };
        write!(out, "{}{suffix}", self.number)
    }
}

#[derive(Debug, Default)]
pub(super) struct Host {
    pub addresses: BTreeSet<IpAddr>,
    /// Lower-case names, each with its rank in the order of preference.
    names: HashMap<String, usize>,
    pub ports: BTreeSet<Port>,
    /// Indices into [`ScanData::findings`], each with its port unless it applies to the whole host.
    pub findings: BTreeSet<(Option<Port>, usize)>,
    pub value: Option<f64>,
    pub is_scanned: bool,
}

impl Host {
    pub fn new_scanned() -> Self {
        Self { is_scanned: true, ..Self::default() }
    }

    /// Ignores names that cannot identify a host in a log, such as `localhost`.
    pub fn add_name_or_address(&mut self, name: &str) {
        let name = normalize_name(name);
        let is_name_character = |character: char| character.is_alphanumeric() || "-_.$".contains(character);
        if let Ok(address) = name.parse() {
            self.addresses.insert(address);
        } else if name.len() < 256
            && name.starts_with(char::is_alphanumeric)
            && !name.ends_with('.')
            && name.chars().all(is_name_character)
            && name.split('.').next() != Some("localhost")
        {
            let priority = self.names.len();
            self.names.entry(name).or_insert(priority);
        }
    }

    pub fn is_unidentified(&self) -> bool {
        self.addresses.is_empty() && self.names.is_empty()
    }

    /// Its names in the order of preference, each after its short form.
    pub fn list_names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.names.iter().map(|(name, &priority)| (priority, name.as_str())).collect();
        names.sort_unstable();
        let short_name =
            |name| str::split(name, '.').next().filter(|short_name| short_name.contains(char::is_alphabetic));
        let mut visited = HashSet::default();
        let variants = names.into_iter().flat_map(|(_, name)| short_name(name).into_iter().chain([name]));
        variants.filter(|&name| visited.insert(name)).collect()
    }

    fn merge_host(&mut self, other: Self) {
        let mut names: Vec<_> = other.names.iter().map(|(name, priority)| (priority, name)).collect();
        names.sort_unstable();
        names.into_iter().for_each(|(_, name)| self.add_name_or_address(name));
        self.addresses.extend(other.addresses);
        self.ports.extend(other.ports);
        self.findings.extend(other.findings);
        self.value = self.value.or(other.value);
        self.is_scanned |= other.is_scanned;
    }
}

#[derive(Default)]
pub(super) struct ScanCounts {
    pub down_host_count: usize,
    pub finding_count: usize,
    pub cve_reference_count: usize,
    pub cvss2_vector_count: usize,
    pub cvss3_vector_count: usize,
}

#[derive(Default)]
pub(super) struct ScanData {
    pub hosts: Vec<Host>,
    /// Each distinct finding once.
    pub findings: Vec<Finding>,
    pub counts: ScanCounts,
    host_indices: HashMap<IpAddr, usize>,
    /// Hosts known only by name. They are merged last, so that the order of the reports does not matter.
    addressless_hosts: Vec<Host>,
    finding_indices: HashMap<Finding, usize>,
}

impl ScanData {
    /// Merges `host` into a host that shares an address. A shared name is not sufficient, since appliances have
    /// identical default names.
    pub fn add_host(&mut self, mut host: Host) {
        if host.addresses.is_empty() {
            return self.addressless_hosts.push(host);
        }
        let existing_index = host.addresses.iter().find_map(|address| self.host_indices.get(address)).copied();
        let index = existing_index.unwrap_or(self.hosts.len());
        host.addresses.retain(|&address| *self.host_indices.entry(address).or_insert(index) == index);
        self.upsert_host(index, host);
    }

    fn upsert_host(&mut self, index: usize, host: Host) {
        match self.hosts.get_mut(index) {
            Some(existing_host) => existing_host.merge_host(host),
            None => self.hosts.push(host),
        }
    }

    pub fn add_finding(&mut self, host: &mut Host, port: Option<Port>, finding: Finding) {
        self.counts.finding_count += 1;
        self.counts.cve_reference_count += finding.cves.len();
        let index = *self.finding_indices.entry(finding).or_insert_with_key(|finding| {
            self.findings.push(finding.clone());
            self.findings.len() - 1
        });
        host.ports.extend(port);
        host.findings.insert((port, index));
    }

    /// Merges the hosts that have only a name, and sorts all hosts by address.
    pub fn finalize_hosts(&mut self) {
        let mut indices_by_name = HashMap::default();
        for (index, host) in self.hosts.iter().enumerate() {
            for name in host.names.keys() {
                indices_by_name.entry(name.clone()).or_insert(index);
            }
        }
        for host in std::mem::take(&mut self.addressless_hosts) {
            let existing_index = host.names.keys().filter_map(|name| indices_by_name.get(name)).min().copied();
            let index = existing_index.unwrap_or(self.hosts.len());
            for name in host.names.keys() {
                indices_by_name.entry(name.clone()).or_insert(index);
            }
            self.upsert_host(index, host);
        }
        self.hosts.sort_by_key(|host| (host.addresses.is_empty(), host.addresses.first().copied()));
    }

    pub fn count_distinct_cves(&self) -> usize {
        self.findings.iter().flat_map(|finding| &finding.cves).collect::<HashSet<_>>().len()
    }
}
