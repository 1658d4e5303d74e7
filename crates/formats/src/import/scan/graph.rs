//! Construction of the model from hosts, exploits and reachability. Groups keep its size linear in the host count.

use std::collections::{BTreeMap, BTreeSet};

use bagwatch_engine::model::{Edge, Endpoint, ExploitProbability, Group, Model, Node, NodeIndex};
use bagwatch_ingest::text::error::sanitize_text;
use foldhash::HashMap;

use super::finding::{Exploit, UNSCORED_ATTEMPT_WEIGHT};
use super::reachability::{Reachability, SourceZone, Targets};
use super::scan_data::{Host, Port, ScanData};
use crate::import::{Assumptions, format_truncated_list, round_significant};

/// The probability of compromising a host by a stolen password or a vulnerability that the scan missed.
pub(super) const UNKNOWN_VULNERABILITY_PROBABILITY: f64 = 0.08;
/// Detection expands an edge with fewer than [`MIN_TARGET_COUNT`] targets into pairs. From a zone of at least this
/// size, such rare findings are therefore merged into one edge per probability and attempt weight.
const MIN_LARGE_ZONE_SIZE: usize = 50;
const MIN_TARGET_COUNT: usize = 3;
/// The maximum length of a finding's name in an edge id.
const MAX_NAME_BYTES: usize = 70;

/// A finding's index, with its port unless it applies to the whole host.
type PortFinding = (Option<Port>, usize);

/// Builds one node per host. Names that several hosts share are dropped.
pub(super) fn build_nodes(hosts: &[Host], warnings: &mut Vec<String>) -> Vec<Node> {
    let names: Vec<_> = hosts.iter().map(Host::list_names).collect();
    let mut owner_counts = HashMap::<&str, usize>::default();
    names.iter().flatten().for_each(|&name| *owner_counts.entry(name).or_default() += 1);
    let shared_names: BTreeSet<_> =
        owner_counts.iter().filter(|&(_, &count)| count > 1).map(|(&name, _)| name).collect();
    if !shared_names.is_empty() {
        let names = format_truncated_list(&Vec::from_iter(shared_names));
        warnings.push(format!("left out names that several hosts have: {names}"));
    }
    let node = |(index, (host, names)): (usize, (&Host, &Vec<&str>))| {
        let unique_names = names.iter().filter(|&name| owner_counts[name] == 1).map(|&name| name.to_owned());
        let addresses: Vec<_> = host.addresses.iter().map(ToString::to_string).chain(unique_names).collect();
        let id = addresses.get(host.addresses.len()).or(addresses.first()).cloned();
        let id = id.unwrap_or_else(|| format!("{}#{}", names.last().unwrap_or(&""), index + 1));
        Node { id, addresses, value: host.value, ..Node::default() }
    };
    hosts.iter().zip(&names).enumerate().map(node).collect()
}

pub(super) struct ModelBuilder<'a> {
    scan_data: &'a ScanData,
    /// The exploit, if any, of each of `scan_data.findings`.
    exploits: &'a [Option<Exploit>],
    assumptions: &'a Assumptions,
    pub model: Model,
    group_indices: HashMap<Vec<NodeIndex>, u32>,
    name_counts: HashMap<String, usize>,
}

impl<'a> ModelBuilder<'a> {
    pub fn new(
        scan_data: &'a ScanData,
        exploits: &'a [Option<Exploit>],
        nodes: Vec<Node>,
        assumptions: &'a Assumptions,
    ) -> Self {
        let model = Model { nodes, ..assumptions.create_empty_model() };
        let (group_indices, name_counts) = Default::default();
        Self { scan_data, exploits, assumptions, model, group_indices, name_counts }
    }

    /// Selects the strongest exploit of each reachable service. One upgrade usually removes all of a service's
    /// findings, and treating them as independent would give every old service a probability near 1.
    fn select_service_exploits(
        &self,
        host: NodeIndex,
        ports: &BTreeSet<Port>,
        is_external: bool,
    ) -> Vec<(PortFinding, &'a Exploit)> {
        let mut best = BTreeMap::<_, (PortFinding, &Exploit)>::new();
        let rank = |finding: usize, exploit: &'a Exploit| {
            (exploit.weighted_probability(), exploit.p, &self.scan_data.findings[finding].id)
        };
        for &(port, finding) in &self.scan_data.hosts[host as usize].findings {
            if let Some(exploit) = &self.exploits[finding]
                && port.is_none_or(|port| ports.contains(&port))
                && (exploit.is_externally_exploitable || !is_external)
                && best.get(&port).is_none_or(|&((_, index), other)| rank(finding, exploit) > rank(index, other))
            {
                best.insert(port, ((port, finding), exploit));
            }
        }
        best.into_values().collect()
    }

    /// Sets every node's `external`, and returns the number of entry points.
    pub fn add_entry_points(&mut self, exposed: &Targets, warnings: &mut Vec<String>) -> usize {
        let node_count = self.model.nodes.len();
        self.model.nodes.iter_mut().for_each(|node| node.external = self.assumptions.compute_external_probability(0.0));
        let all_targets = || (0..).zip(self.scan_data.hosts.iter().map(|host| host.ports.clone())).collect();
        let (targets, attempt_fraction) =
            if exposed.is_empty() { (&all_targets(), 1.0 / node_count as f64) } else { (exposed, 1.0) };
        let mut entries = Vec::new();
        for (&host, ports) in targets {
            let exploits = self.select_service_exploits(host, ports, true);
            let best = exploits.iter().max_by(|a, b| a.1.weighted_probability().total_cmp(&b.1.weighted_probability()));
            let p = best.map_or(UNKNOWN_VULNERABILITY_PROBABILITY, |(_, best)| best.p);
            let attempt_weight = best.map_or(UNSCORED_ATTEMPT_WEIGHT, |(_, best)| best.attempt_weight);
            let node = &mut self.model.nodes[host as usize];
            node.external = ExploitProbability {
                p: round_significant(p * attempt_fraction),
                ..self.assumptions.compute_external_probability(p * attempt_weight * attempt_fraction)
            };
            let label = best.map_or("no known flaw", |&((_, finding), _)| &self.scan_data.findings[finding].id);
            entries.push((p * attempt_weight, format!("{} ({label})", node.id)));
        }
        entries.sort_by(|a, b| b.0.total_cmp(&a.0));
        let labels: Vec<_> = entries.into_iter().map(|(_, label)| label).collect();
        warnings.push(match exposed.is_empty() {
            true => "no host is known to be in reach of the internet, so one attack from outside is spread over all; \
                     a rule such as `internet,10.0.1.5,443` in --reach names an entry point"
                .to_owned(),
            false => format!("entry points: {}", format_truncated_list(&labels)),
        });
        exposed.len()
    }

    pub fn add_edges(&mut self, reachability: &Reachability) {
        let zones: Vec<_> = reachability.zones.iter().map(|zone| (zone, self.group_targets_by_finding(zone))).collect();
        // Attempts are divided among all reachable targets, so a node's total rate is independent of network size.
        let mut target_counts = vec![0; self.model.nodes.len()];
        for (zone, targets_by_finding) in &zones {
            let count = zone.targets.len().max(targets_by_finding.values().map(|(_, hosts)| hosts.len()).sum());
            zone.members.iter().for_each(|&member| target_counts[member as usize] += count);
        }
        for (zone, targets_by_finding) in zones.into_iter().filter(|(zone, _)| !zone.targets.is_empty()) {
            let total: usize = zone.members.iter().map(|&member| target_counts[member as usize]).sum();
            self.add_zone_edges(zone, targets_by_finding, total.div_ceil(zone.members.len()));
        }
    }

    fn group_targets_by_finding(&self, zone: &SourceZone) -> BTreeMap<PortFinding, (&'a Exploit, Vec<NodeIndex>)> {
        let mut targets_by_finding = BTreeMap::new();
        for (&host, ports) in &zone.targets {
            for (port_finding, exploit) in self.select_service_exploits(host, ports, false) {
                targets_by_finding.entry(port_finding).or_insert((exploit, Vec::new())).1.push(host);
            }
        }
        targets_by_finding
    }

    fn add_zone_edges(
        &mut self,
        zone: &SourceZone,
        targets_by_finding: BTreeMap<PortFinding, (&Exploit, Vec<NodeIndex>)>,
        target_count: usize,
    ) {
        let has_all_hosts = zone.members.len() == self.model.nodes.len();
        let name = if has_all_hosts { "all hosts".to_owned() } else { format!("hosts in {}", zone.name) };
        let from = self.intern_endpoint(zone.members.clone(), &name);
        let assumptions = self.assumptions;
        let compute_probability =
            |p, attempt_weight| assumptions.compute_lateral_probability(p, attempt_weight / target_count as f64);
        let mut edges = Vec::new();
        let mut rare_findings = BTreeMap::<_, (BTreeSet<_>, BTreeSet<_>)>::new();
        for ((port, finding), (exploit, hosts)) in targets_by_finding {
            let finding = &self.scan_data.findings[finding];
            if zone.members.len() >= MIN_LARGE_ZONE_SIZE && hosts.len() < MIN_TARGET_COUNT {
                let (ids, target_hosts) =
                    rare_findings.entry([exploit.p, exploit.attempt_weight].map(f64::to_bits)).or_default();
                ids.insert(format!("{} on {}", finding.id, self.model.node(hosts[0]).id));
                target_hosts.extend(hosts);
            } else {
                let name = if finding.name.is_empty() { &finding.id } else { &finding.name };
                let name = sanitize_text(name[..name.floor_char_boundary(MAX_NAME_BYTES)].trim());
                let label = port.map_or(name.clone(), |port| format!("{name} on {port}"));
                let probability = compute_probability(exploit.p, exploit.attempt_weight);
                edges.push((label, hosts, probability, exploit.source.clone()));
            }
        }
        for (parameter_bits, (ids, hosts)) in rare_findings {
            let [p, attempt_weight] = parameter_bits.map(f64::from_bits);
            let source = format!("{}; p from CVSS; interest {attempt_weight}", Vec::from_iter(ids).join(", "));
            let label = format!("rare findings (p {p}, interest {attempt_weight})");
            edges.push((label, Vec::from_iter(hosts), compute_probability(p, attempt_weight), source));
        }
        // In static risk each member makes an independent attempt, so `p` is scaled to keep their union at `total_p`.
        let (total_p, attempt_weight) = (UNKNOWN_VULNERABILITY_PROBABILITY, UNSCORED_ATTEMPT_WEIGHT);
        let p = round_significant(1.0 - (1.0 - total_p).powf(1.0 / zone.members.len() as f64));
        let source = format!("assumed: {total_p} for all sources together; interest {attempt_weight}");
        let probability = ExploitProbability { p, ..compute_probability(total_p, attempt_weight) };
        let hosts = zone.targets.keys().copied().collect();
        edges.push(("password or unknown flaw".to_owned(), hosts, probability, source));

        for (label, hosts, probability, source) in edges {
            let id = self.make_unique_name(format!("{label} from {}", zone.name));
            let to = self.intern_endpoint(hosts, &format!("open to {id}"));
            let source = Some(format!("{source}; attempts shared among {target_count}"));
            self.model.edges.push(Edge { id: Some(id), from, to, probability, source });
        }
    }

    /// `name` contains a space, so it cannot collide with a host name.
    fn intern_endpoint(&mut self, members: Vec<NodeIndex>, name: &str) -> Endpoint {
        if let [node] = members[..] {
            return Endpoint::Node(node);
        }
        let groups = &mut self.model.groups;
        Endpoint::Group(*self.group_indices.entry(members).or_insert_with_key(|members| {
            groups.push(Group { name: name.to_owned(), members: members.clone() });
            groups.len() as u32 - 1
        }))
    }

    fn make_unique_name(&mut self, name: String) -> String {
        match *self.name_counts.entry(name.clone()).and_modify(|use_count| *use_count += 1).or_insert(1) {
            1 => name,
            use_count => format!("{name} #{use_count}"),
        }
    }
}
