//! Evaluation of the reachability rules against the scanned hosts.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use bagwatch_engine::model::{Node, NodeIndex};
use bagwatch_ingest::InputError;
use bagwatch_ingest::text::error::quote_text;
use bagwatch_ingest::text::names::NodeNameResolver;
use foldhash::HashMap;
use ipnet::IpNet;

use super::rules::{HostSelector, Rule};
use super::scan_data::{Host, Port};
use crate::import::format_truncated_list;

/// The limit on matched hosts, summed over the sources and destinations of all rules.
const MAX_MATCHES: usize = 50_000_000;

/// The reachable hosts, each with its reachable open ports. The set is empty if no port of the host is known.
pub(super) type Targets = BTreeMap<NodeIndex, BTreeSet<Port>>;

/// The hosts that one source selector matches, and their targets.
pub(super) struct SourceZone {
    pub name: String,
    pub members: Vec<NodeIndex>,
    pub targets: Targets,
}

#[derive(Default)]
pub(super) struct Reachability {
    pub zones: Vec<SourceZone>,
    pub external_targets: Targets,
}

pub(super) struct Network<'a> {
    hosts: &'a [Host],
    names: NodeNameResolver<'a>,
    by_address: Vec<(IpAddr, NodeIndex)>,
    vlans: &'a HashMap<String, IpNet>,
    home_networks: &'a [IpNet],
}

impl<'a> Network<'a> {
    pub fn new(
        hosts: &'a [Host],
        nodes: &'a [Node],
        vlans: &'a HashMap<String, IpNet>,
        home_networks: &'a [IpNet],
    ) -> Self {
        let addresses = |(host, index): (&'a Host, _)| host.addresses.iter().map(move |&address| (address, index));
        let mut by_address: Vec<_> = hosts.iter().zip(0..).flat_map(addresses).collect();
        by_address.sort_unstable();
        Self { hosts, names: NodeNameResolver::new(nodes), by_address, vlans, home_networks }
    }

    fn is_public(&self, address: &IpAddr) -> bool {
        let is_routable = match address {
            IpAddr::V4(ip) => {
                let is_carrier_grade = matches!(ip.octets(), [100, 64..128, ..]);
                !(ip.is_private() || ip.is_link_local() || is_carrier_grade)
            }
            IpAddr::V6(ip) => !(ip.is_unique_local() || ip.is_unicast_link_local()),
        };
        is_routable && !address.is_loopback() && !self.home_networks.iter().any(|network| network.contains(address))
    }

    fn resolve_members(&self, selector: &HostSelector) -> Vec<NodeIndex> {
        match selector {
            HostSelector::Any => (0..self.hosts.len() as NodeIndex).collect(),
            HostSelector::Internet => Vec::new(),
            HostSelector::Addresses(range) => {
                let start = self.by_address.partition_point(|(address, _)| address < range.start());
                let in_range = self.by_address[start..].iter().take_while(|(address, _)| address <= range.end());
                let mut members: Vec<_> = in_range.map(|&(_, host)| host).collect();
                members.sort_unstable();
                members.dedup();
                members
            }
            HostSelector::Name(name) => match self.vlans.get(name) {
                Some(vlan) => self.resolve_members(&HostSelector::Addresses(vlan.network()..=vlan.broadcast())),
                None => self.names.find_by_any_name(name).into_iter().collect(),
            },
        }
    }

    /// Whether `selector`, which matches the hosts `members`, includes external attackers.
    fn is_external(&self, selector: &HostSelector, members: &[NodeIndex]) -> bool {
        match selector {
            HostSelector::Addresses(range) if range.start().is_unspecified() => true,
            HostSelector::Addresses(range) => members.is_empty() && self.is_public(range.start()),
            _ => *selector == HostSelector::Internet,
        }
    }

    /// A host without known ports is assumed to listen on all.
    fn has_allowed_port(&self, rule: &Rule, host: NodeIndex) -> bool {
        let open_ports = &self.hosts[host as usize].ports;
        open_ports.iter().any(|&port| rule.allows_port(port)) || open_ports.is_empty() && rule.allows_any_service()
    }

    fn add_allowed_targets(&self, rule: &Rule, hosts: impl Iterator<Item = NodeIndex>, targets: &mut Targets) {
        for host in hosts.filter(|&host| self.has_allowed_port(rule, host)) {
            let allowed = self.hosts[host as usize].ports.iter().filter(|&&port| rule.allows_port(port));
            targets.entry(host).or_default().extend(allowed);
        }
    }

    pub fn apply_rules(&self, rules: &[Rule], warnings: &mut Vec<String>) -> Result<Reachability, InputError> {
        let (mut reachability, mut zone_indices) = (Reachability::default(), HashMap::default());
        let (mut unmatched, mut match_count, mut has_matched_host) = (Vec::new(), 0, false);
        let mut ineffective_rules = Vec::new();
        for rule in rules {
            let mut resolve = |(selector, text): &(HostSelector, String)| {
                let members = self.resolve_members(selector);
                if members.is_empty() && !self.is_external(selector, &members) {
                    let needs_hint = matches!(selector, HostSelector::Name(_)) && unmatched.len() < 5;
                    let hint = self.names.suggest_name(text).filter(|_| needs_hint);
                    let hint = hint.map_or(String::new(), |name| format!("; did you mean {}?", quote_text(name)));
                    unmatched.push(format!("{} (line {}{hint})", quote_text(text), rule.line));
                }
                members
            };
            let hosts: Vec<_> = rule.to.iter().flat_map(&mut resolve).collect();
            if !hosts.is_empty() && !hosts.iter().any(|&host| self.has_allowed_port(rule, host)) {
                ineffective_rules.push(format!("line {}", rule.line));
            }
            for from @ (selector, text) in &rule.from {
                let members = resolve(from);
                match_count += members.len() + hosts.len();
                if match_count > MAX_MATCHES {
                    let message = format!("the rules pass the limit of {MAX_MATCHES} matches with hosts");
                    let help = "name networks, and not each of their addresses";
                    return Err(InputError::new(&rule.file, message).with_line(rule.line).with_help(help));
                }
                let is_external = self.is_external(selector, &members);
                has_matched_host |= !hosts.is_empty() || !members.is_empty();
                let is_exposed = |&host: &NodeIndex| {
                    let mut addresses = self.hosts[host as usize].addresses.iter();
                    is_external || *selector == HostSelector::Any && addresses.any(|address| self.is_public(address))
                };
                let exposed_hosts = hosts.iter().copied().filter(is_exposed);
                self.add_allowed_targets(rule, exposed_hosts, &mut reachability.external_targets);
                if !members.is_empty() {
                    let index = *zone_indices.entry(members).or_insert_with_key(|members| {
                        let (name, members) = (text.clone(), members.clone());
                        reachability.zones.push(SourceZone { name, members, targets: Targets::new() });
                        reachability.zones.len() - 1
                    });
                    let SourceZone { members, targets, .. } = &mut reachability.zones[index];
                    self.add_allowed_targets(rule, hosts.iter().copied().filter(|&host| *members != [host]), targets);
                }
            }
        }
        if let (Some(rule), false) = (rules.first(), has_matched_host) {
            return Err(InputError::new(&rule.file, "no rule names a host of the scan")
                .with_line(rule.line)
                .with_help("check that the rules and the scan are of the same network"));
        }
        if !unmatched.is_empty() {
            warnings.push(format!("in the rules, no scanned host matches {}", format_truncated_list(&unmatched)));
        }
        if !ineffective_rules.is_empty() {
            let lines = format_truncated_list(&ineffective_rules);
            warnings.push(format!("in the rules, no port that the scan found open matches {lines}"));
        }
        Ok(reachability)
    }
}
