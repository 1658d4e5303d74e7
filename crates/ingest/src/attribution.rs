//! Attributes another tool's alert to a node, which no format states reliably.

use bagwatch_engine::events::Category;
use bagwatch_engine::model::{Model, TrafficEnd};

use crate::alert::{AlertSubject, Traffic};
use crate::name_resolver::{HostResolver, LookupScope};
use crate::record::EventRecord;

/// `record` with the `node` and `source` that `subject` implies.
pub(crate) fn attribute_alert<'a>(
    mut record: EventRecord<'a>,
    subject: &'a AlertSubject,
    model: &'a Model,
    hosts: &mut HostResolver,
) -> EventRecord<'a> {
    match subject {
        AlertSubject::Machine { names, remote, .. } => {
            let node = names.iter().find_map(|name| hosts.find(name, LookupScope::Machine));
            record.node = node.map_or(&names[0], |node| &model.node(node).id);
            if is_remote_address(remote) && hosts.find(remote, LookupScope::Node) != node {
                record.source = remote;
            }
        }
        AlertSubject::Traffic(traffic) => {
            let rule_override = model.graded.find_override(record.rule);
            record.category = rule_override.category.or(record.category);
            let is_known = [&traffic.source, &traffic.destination]
                .map(|endpoint| hosts.find(endpoint, LookupScope::Node).is_some());
            assign_affected_endpoint(traffic, rule_override.affected, is_known, &mut record);
        }
    }
    record
}

/// Whether an alert's remote address is given, and is not the loopback.
pub(super) fn is_remote_address(remote: &str) -> bool {
    !remote.is_empty() && !remote.starts_with("127.") && remote != "::1"
}

fn assign_affected_endpoint<'a>(
    traffic: &'a Traffic,
    configured_endpoint: Option<TrafficEnd>,
    is_known: [bool; 2],
    record: &mut EventRecord<'a>,
) {
    use TrafficEnd::{Destination, Source};

    let is_compromise = record.category == Some(Category::Compromise);
    let [client, server] = if traffic.is_reply { [Destination, Source] } else { [Source, Destination] };
    // An implant is the client of its connection, and the target of an attack is the server.
    let default_endpoint = traffic.victim.unwrap_or(if is_compromise { client } else { server });
    let endpoint = configured_endpoint.unwrap_or(match is_known {
        [true, false] => Source,
        [false, true] => Destination,
        _ if traffic.destination.is_empty() => Source,
        _ if traffic.source.is_empty() => Destination,
        _ => default_endpoint,
    });
    let (node, peer) = if endpoint == Source {
        (&traffic.source, &traffic.destination)
    } else {
        (&traffic.destination, &traffic.source)
    };
    record.node = node;
    if is_compromise && (endpoint == default_endpoint || configured_endpoint.is_some()) {
        return;
    }
    if is_compromise {
        // Implant traffic from an external host, or a scanner's imitation of it, is only an attack on this one.
        record.category = Some(Category::Exploit);
    }
    if endpoint == Source && (endpoint != default_endpoint || traffic.destination.is_empty()) && !traffic.is_reply {
        // The graded sensor reads a node that is its own source as the attacker.
        record.source = node;
    } else if peer != node {
        record.source = peer;
    }
}
