//! A starter model of the internal hosts that an alert log mentions.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use bagwatch_engine::model::{Edge, Endpoint, ExploitProbability, Group, Node};
use bagwatch_ingest::host_inventory::{HostInventory, Machine, build_host_inventory};
use bagwatch_ingest::text::error::format_count;
use bagwatch_ingest::text::input::Input;
use bagwatch_ingest::text::names::extract_first_label;
use bagwatch_ingest::{InputError, ReadOptions};
use ipnet::IpNet;

use super::{ImportOptions, ImportResult, Source, round_significant};

/// The static probability of an external compromise, on a host that external addresses reached and on any other.
const EXPOSED_HOST_PROBABILITY: f64 = 0.1;
const INTERNAL_HOST_PROBABILITY: f64 = 0.01;
/// The probability that a lateral movement attempt succeeds.
const LATERAL_SUCCESS_PROBABILITY: f64 = 0.5;

/// A file that the user named is tried as a log if no other format matches. One found in a directory must be a tool's log.
pub(super) fn matches_format(source: &Source) -> bool {
    let complete_lines = &source.head.as_bytes()[..source.head.rfind('\n').unwrap_or(source.head.len())];
    let is_log = || {
        let result = build_host_inventory([Input::new(complete_lines, "")], &ReadOptions::default());
        result.is_ok_and(|(_, files)| files.iter().any(|file| file.format.is_some()))
    };
    !source.is_zip && !source.head.trim_start().starts_with('<') && (!source.is_from_directory || is_log())
}

pub(super) fn import_alert_logs(sources: &[Source], options: &ImportOptions) -> Result<ImportResult, InputError> {
    let (inventory, files) = build_host_inventory(sources.iter().map(Source::open), &options.read_options)?;
    let mut warnings: Vec<_> = files.iter().flat_map(|file| file.format_messages()).collect();
    let mut hosts = resolve_host_names(&inventory.machines, &options.home_networks);
    let machine_count = hosts.len();
    let (internal_addresses, selection_rule) =
        find_internal_addresses(&inventory, &options.home_networks, machine_count == 0);
    let used_names: BTreeSet<_> = hosts.iter().flat_map(|(id, aliases)| aliases.iter().chain([id])).cloned().collect();
    let addresses = internal_addresses.iter().map(IpAddr::to_string).filter(|address| !used_names.contains(address));
    hosts.extend(addresses.map(|address| (address, Vec::new())));
    if hosts.is_empty() {
        let help = match options.home_networks.is_empty() {
            true => "check that the log holds alerts",
            false => "check `--home` against the addresses in the log",
        };
        return Err(InputError::new(&sources[0].name, "the log mentions no inside host").with_help(help));
    }

    let external_connections = inventory.connections.iter().filter(|(client, _)| !internal_addresses.contains(client));
    let exposed_addresses: BTreeSet<_> = external_connections.map(|(_, server)| server.to_string()).collect();
    let mut model = options.assumptions.create_empty_model();
    for (id, addresses) in hosts {
        let is_exposed = addresses.iter().chain([&id]).any(|name| exposed_addresses.contains(name));
        // With no scan to rule any out, each host is an entry point at the full rate.
        let external = ExploitProbability {
            p: if is_exposed { EXPOSED_HOST_PROBABILITY } else { INTERNAL_HOST_PROBABILITY },
            ..options.assumptions.compute_external_probability(1.0)
        };
        model.nodes.push(Node { id, addresses, external, ..Node::default() });
    }
    if let peer_count @ 1.. = model.nodes.len() - 1 {
        let name = (0..).map(|n| "inside".to_owned() + &"_".repeat(n)).find(|name| !used_names.contains(name));
        model.groups.push(Group { name: name.unwrap_or_default(), members: (0..=peer_count as u32).collect() });
        let attempt_fraction = 1.0 / peer_count as f64;
        model.edges.push(Edge {
            id: Some("lateral".into()),
            from: Endpoint::Group(0),
            to: Endpoint::Group(0),
            probability: ExploitProbability {
                p: round_significant(LATERAL_SUCCESS_PROBABILITY * attempt_fraction),
                ..options.assumptions.compute_lateral_probability(LATERAL_SUCCESS_PROBABILITY, attempt_fraction)
            },
            source: Some(format!(
                "assumed: {LATERAL_SUCCESS_PROBABILITY} of attempts work, shared among {}",
                format_count(peer_count, "host")
            )),
        });
    }
    warnings.push(format!(
        "took as inside the machines that report alerts, and {selection_rule}; `--home` names your networks"
    ));
    warnings.push(format!(
        "a log shows no routes or weaknesses, so the network is taken to be flat, with `external` {EXPOSED_HOST_PROBABILITY} on hosts \
         that external addresses reached and {INTERNAL_HOST_PROBABILITY} on the rest; import a scan for a model that `risk` can use"
    ));
    let counts = vec![
        ("alerts", files.iter().map(|file| file.row_count).sum()),
        ("other_lines", files.iter().map(|file| file.non_alert_line_count).sum()),
        ("damaged_lines", files.iter().map(|file| file.skipped_line_count).sum()),
        ("machines", machine_count),
        ("addresses", inventory.addresses.len()),
    ];
    Ok(ImportResult { model, warnings, counts })
}

/// Each machine's id and other names. A name that several machines share is given to none.
fn resolve_host_names(machines: &BTreeMap<String, Machine>, home_networks: &[IpNet]) -> Vec<(String, Vec<String>)> {
    let mut hosts = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (name, machine) in machines {
        let is_cloned = machine.agents.values().filter_map(BTreeSet::first).collect::<BTreeSet<_>>().len() > 1;
        for aliases in machine.agents.values() {
            let id = aliases.first().filter(|_| is_cloned).unwrap_or(name);
            hosts.entry(id).or_default().extend(aliases.iter().map(String::as_str).filter(|alias| alias != id));
        }
    }
    let mut full_names = BTreeMap::<&str, Vec<&str>>::new();
    for (label, &id) in hosts.keys().filter_map(|id| Some((extract_first_label(id)?, id))) {
        full_names.entry(label).or_default().push(id);
    }
    for (label, full_name) in full_names {
        if let [full_name] = full_name[..]
            && let Some(aliases) = hosts.remove(label)
        {
            hosts.entry(full_name).or_default().extend(aliases.into_iter().chain([label]));
        }
    }
    let mut owner_counts = BTreeMap::<&str, usize>::new();
    for name in hosts.iter().flat_map(|(id, aliases)| aliases.iter().chain([id])) {
        *owner_counts.entry(name).or_default() += 1;
    }
    let is_internal = |(id, aliases): &(&&str, &BTreeSet<&str>)| {
        let mut addresses = aliases.iter().chain([*id]).filter_map(|name| name.parse::<IpAddr>().ok()).peekable();
        home_networks.is_empty()
            || addresses.peek().is_none()
            || addresses.any(|ip| home_networks.iter().any(|net| net.contains(&ip)))
    };
    let collect_unique_names = |(id, aliases): (&&str, &BTreeSet<&str>)| {
        (id.to_string(), aliases.iter().filter(|&name| owner_counts[name] == 1).map(|&name| name.to_owned()).collect())
    };
    hosts.iter().filter(is_internal).map(collect_unique_names).collect()
}

/// The internal addresses, and the rule that chose them.
fn find_internal_addresses(
    inventory: &HostInventory,
    home_networks: &[IpNet],
    allow_heuristic: bool,
) -> (BTreeSet<IpAddr>, &'static str) {
    let is_broadcast = |ip: &IpAddr| {
        matches!(ip, IpAddr::V4(ip) if ip.octets()[3] == 255) && inventory.addresses[ip].client_alert_count == 0
    };
    let is_host = |ip: &IpAddr| !ip.is_multicast() && !ip.is_unspecified() && !is_broadcast(ip);
    let hosts = inventory.addresses.keys().copied().filter(is_host);
    if !home_networks.is_empty() {
        return (
            hosts.filter(|ip| home_networks.iter().any(|net| net.contains(ip))).collect(),
            "the addresses in `--home`",
        );
    }
    let is_private = |ip: &IpAddr| match ip {
        IpAddr::V4(ip) => ip.is_private() || ip.is_loopback(),
        IpAddr::V6(ip) => ip.is_unique_local() || ip.is_loopback(),
    };
    let private_addresses: BTreeSet<_> = hosts.clone().filter(is_private).collect();
    if !private_addresses.is_empty() || !allow_heuristic {
        return (private_addresses, "the private addresses");
    }
    // A sensor sees its own network at one end of every alert, and each external address in only a few.
    let count_alerts = |ip: &IpAddr| inventory.addresses.get(ip).map_or(0, |occurrences| occurrences.alert_count);
    let select_frequent_endpoint = |&(client, server): &(IpAddr, IpAddr)| {
        if count_alerts(&client) > count_alerts(&server) { client } else { server }
    };
    let frequent_endpoints: BTreeSet<_> =
        inventory.connections.iter().map(select_frequent_endpoint).filter(is_host).collect();
    (
        if frequent_endpoints.is_empty() { hosts.collect() } else { frequent_endpoints },
        "the busier end of each alert, since no address is private",
    )
}
