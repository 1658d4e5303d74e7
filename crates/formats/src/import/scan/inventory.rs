//! CyberCAPTOR's lists of interfaces, VLANs and routes.

use std::net::IpAddr;

use bagwatch_ingest::InputError;
use bagwatch_ingest::text::names::normalize_name;
use foldhash::HashMap;
use ipnet::IpNet;

use super::csv_schema::{Cell, CsvSchema};
use super::scan_data::{Host, ScanData};
use crate::import::Source;

pub(super) const INTERFACES_SCHEMA: CsvSchema<4> = CsvSchema {
    description: "a list of interfaces",
    example_header: "Hostname;Interface Name;IP address;metric",
    column_aliases: [&["hostname"], &["interfacename"], &["ipaddress"], &["metric"]],
    required_column_count: 3,
};

pub(super) const VLANS_SCHEMA: CsvSchema<3> = CsvSchema {
    description: "a list of VLANs",
    example_header: "name;address;netmask",
    column_aliases: [&["name"], &["address"], &["netmask"]],
    required_column_count: 3,
};

pub(super) const ROUTES_SCHEMA: CsvSchema<4> = CsvSchema {
    description: "a routing table",
    example_header: "host;destination;mask;gateway",
    column_aliases: [&["host"], &["destination"], &["mask"], &["gateway"]],
    required_column_count: 4,
};

/// Must run before any report is read, so that a machine's addresses form one host. Returns the row count.
pub(super) fn read_interfaces(source: &Source, scan_data: &mut ScanData) -> Result<usize, InputError> {
    let (mut hosts, mut indices_by_name, mut row_count) = (Vec::<Host>::new(), HashMap::default(), 0);
    INTERFACES_SCHEMA.read_rows(source, |[name, _, ip, metric]| {
        let key = normalize_name(if name.text.is_empty() { ip.text } else { name.text });
        let index = *indices_by_name.entry(key).or_insert(hosts.len());
        hosts.resize_with(hosts.len().max(index + 1), Host::default);
        hosts[index].add_name_or_address(name.text);
        hosts[index].addresses.insert(parse_address(&ip)?);
        if !metric.text.is_empty() {
            let help = "write what losing the host costs";
            let value = metric.parse_number();
            hosts[index].value = Some(value.ok_or_else(|| metric.invalid_value_error("a number", help))?);
        }
        row_count += 1;
        Ok(())
    })?;
    hosts.into_iter().for_each(|host| scan_data.add_host(host));
    Ok(row_count)
}

pub(super) fn read_vlans(source: &Source, vlans: &mut HashMap<String, IpNet>) -> Result<(), InputError> {
    let result = VLANS_SCHEMA.read_rows(source, |[name, ip, mask]| {
        let network = parse_network(parse_address(&ip)?, mask.text)
            .ok_or_else(|| mask.invalid_value_error("a netmask", "write one such as 24 or 255.255.255.0"))?;
        vlans.insert(normalize_name(name.text), network);
        Ok(())
    });
    result.map(drop)
}

/// `mask` is a prefix length or a netmask.
pub(super) fn parse_network(address: IpAddr, mask: &str) -> Option<IpNet> {
    match mask.parse() {
        Ok(length) => IpNet::new(address, length).ok(),
        Err(_) => IpNet::with_netmask(address, mask.parse().ok()?).ok(),
    }
}

fn parse_address(cell: &Cell) -> Result<IpAddr, InputError> {
    let address = normalize_name(cell.text).parse();
    address.map_err(|_| cell.invalid_value_error("an IP address", "write one such as 10.0.1.5"))
}
