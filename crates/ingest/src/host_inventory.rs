//! Which machines and addresses a log mentions, for making a model where there is none.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use bagwatch_engine::events::SourceLocation;
use foldhash::{HashMap, HashSet};

use crate::InputError;
use crate::alert::AlertSubject;
use crate::attribution::is_remote_address;
use crate::diagnostics::FileDiagnostics;
use crate::options::ReadOptions;
use crate::processor::RecordSink;
use crate::record::EventRecord;
use crate::rejection::Rejection;
use crate::stream::{ErrorPolicy, StreamDecoder};
use crate::text::input::Input;
use crate::text::names::normalize_name;
use crate::text::table::is_missing;

/// Further pairs of addresses are not kept.
const MAX_CONNECTIONS: usize = 2_000_000;

/// The hosts that a log mentions.
#[derive(Default)]
pub struct HostInventory {
    /// By the most stable name.
    pub machines: BTreeMap<String, Machine>,
    /// Each address that is an endpoint of an alert.
    pub addresses: HashMap<IpAddr, HostOccurrences>,
    /// The client and the server of each network alert.
    pub connections: HashSet<(IpAddr, IpAddr)>,
}

/// A named host, or several that share a name.
#[derive(Default)]
pub struct Machine {
    /// The other names that each agent of this name gave.
    pub agents: BTreeMap<String, BTreeSet<String>>,
}

/// How often an address appears in alerts.
#[derive(Default)]
pub struct HostOccurrences {
    /// Alerts with the address at either end.
    pub alert_count: usize,
    /// Alerts in which it is the client.
    pub client_alert_count: usize,
}

/// Reads logs in any format, without a model.
pub fn build_host_inventory<'a>(
    inputs: impl IntoIterator<Item = Result<Input<'a>, InputError>>,
    options: &ReadOptions,
) -> Result<(HostInventory, Vec<FileDiagnostics>), InputError> {
    let mut inventory = HostInventory::default();
    let decoder = StreamDecoder { options, error_policy: ErrorPolicy::Strict, sink: &mut inventory };
    let files = decoder.decode_inputs(inputs)?;
    Ok((inventory, files))
}

impl HostInventory {
    fn record_connection(&mut self, client: &str, server: &str) {
        let [client, server] = [client, server].map(|text| text.parse().ok().map(|ip: IpAddr| ip.to_canonical()));
        for (address, is_client) in [(client, true), (server, false)] {
            if let Some(occurrences) = address.map(|address| self.addresses.entry(address).or_default()) {
                occurrences.alert_count += 1;
                occurrences.client_alert_count += usize::from(is_client);
            }
        }
        if let Some(connection) = client.zip(server).filter(|_| self.connections.len() < MAX_CONNECTIONS) {
            self.connections.insert(connection);
        }
    }

    fn record_machine<'n>(&mut self, names: impl Iterator<Item = &'n str>, agent: &str, remote: &str) {
        let mut names = names.map(normalize_name).filter(|name| !is_missing(name) && !name.contains(char::is_control));
        let Some(name) = names.next() else { return };
        // A list or a range is not a valid address in a model.
        let names = names.filter(|name| !name.contains([' ', ',', ';', '/']));
        let aliases = self.machines.entry(name.clone()).or_default().agents.entry(agent.to_owned()).or_default();
        aliases.extend(names.filter(|alias| *alias != name));
        let address = aliases.iter().chain([&name]).find(|name| name.parse::<IpAddr>().is_ok()).cloned();
        if is_remote_address(remote) {
            self.record_connection(remote, &address.unwrap_or_default());
        }
    }
}

impl RecordSink for HostInventory {
    fn accepts_timestamps(&self) -> bool {
        true
    }

    fn handle_record(
        &mut self,
        record: &EventRecord,
        subject: Option<&AlertSubject>,
        _: SourceLocation,
    ) -> Result<(), Rejection> {
        match subject {
            None if record.node.parse::<IpAddr>().is_ok() => self.record_connection(record.source, record.node),
            None if record.node == "*" => {}
            None => self.record_machine([record.node].into_iter(), "", record.source),
            Some(AlertSubject::Machine { names, agent, remote }) => {
                self.record_machine(names.iter().map(|name| &**name), agent, remote)
            }
            Some(AlertSubject::Traffic(traffic)) if traffic.is_reply => {
                self.record_connection(&traffic.destination, &traffic.source)
            }
            Some(AlertSubject::Traffic(traffic)) => self.record_connection(&traffic.source, &traffic.destination),
        }
        Ok(())
    }
}
