//! Nmap reports (`-oX`), with the findings of the `vulners` script.

use std::mem::{replace, take};

use bagwatch_ingest::InputError;

use super::finding::{Finding, Score};
use super::scan_data::{Host, Port, ScanData};
use super::threats::parse_cve_id;
use crate::import::Source;
use crate::xml;

/// One row of the `vulners` script's table: a CVE, an exploit or an advisory.
#[derive(Default)]
struct VulnersRow {
    id: String,
    score: Option<Score>,
    is_exploit: bool,
}

pub(super) fn read_report(
    source: &Source,
    scan_data: &mut ScanData,
    warnings: &mut Vec<String>,
) -> Result<(), InputError> {
    let (mut host, mut is_up, mut is_open, mut is_finished) = (Host::new_scanned(), true, false, false);
    let (mut row, mut script) = (VulnersRow::default(), Finding::default());
    let (mut finding, mut product) = (None, String::new());
    xml::read_report(source.open()?, |element| {
        match element.tag() {
            "nmaprun" => is_finished = true,
            "status" if element.has_ancestors(&["host"]) => is_up = element.get_attribute("state")? == "up",
            "address" if element.has_ancestors(&["host"]) && element.get_attribute("addrtype")? != "mac" => {
                host.add_name_or_address(&element.get_attribute("addr")?)
            }
            "hostname" if element.has_ancestors(&["host", "hostnames"]) => {
                host.add_name_or_address(&element.get_attribute("name")?)
            }
            "state" if element.has_ancestors(&["port"]) => is_open = element.get_attribute("state")? == "open",
            "service" if element.has_ancestors(&["port"]) => {
                product = format!("{} {}", element.get_attribute("product")?, element.get_attribute("version")?)
            }
            "elem" if element.has_ancestors(&["script", "table", "table"]) => {
                match element.get_attribute("key")?.as_str() {
                    "id" => row.id = element.text().to_owned(),
                    "cvss" => row.score = Score::parse(element.text(), 10.0),
                    "is_exploit" => row.is_exploit = element.text() == "true",
                    _ => {}
                }
            }
            "table" if element.has_ancestors(&["script", "table"]) => merge_vulners_row(take(&mut row), &mut script),
            "script" => {
                let is_vulners = element.has_ancestors(&["port"]) && element.get_attribute("id")? == "vulners";
                finding = Some(take(&mut script)).filter(|_| is_vulners).or(finding.take());
            }
            "port" if element.has_ancestors(&["host", "ports"]) => {
                let port = Port::from_attributes(element, "portid")?.filter(|_| take(&mut is_open));
                let name = take(&mut product).trim().to_owned();
                host.ports.extend(port);
                if let (Some(mut finding), Some(_)) = (finding.take(), port) {
                    finding.cves.sort();
                    finding.cves.dedup();
                    scan_data.add_finding(&mut host, port, Finding { id: "Nmap vulners".into(), name, ..finding });
                }
            }
            "host" => match (replace(&mut host, Host::new_scanned()), replace(&mut is_up, true)) {
                (_, false) => scan_data.counts.down_host_count += 1,
                (host, _) if host.is_unidentified() => return Err(element.create_error("this host has no address")),
                (host, _) => scan_data.add_host(host),
            },
            _ => {}
        }
        Ok(())
    })?;
    if !is_finished {
        warnings.push(format!("{}: the scan did not finish, so hosts may be missing", source.name));
    }
    Ok(())
}

/// Merges a service's CVEs into one finding with their highest score, since one upgrade removes them all.
fn merge_vulners_row(row: VulnersRow, finding: &mut Finding) {
    finding.has_public_exploit |= row.is_exploit;
    // An exploit's id may name its CVE, as in `MSF:ILITIES/DEBIAN-CVE-2019-6111/`.
    finding.cves.extend(row.id.find("CVE-").and_then(|start| parse_cve_id(row.id[start..].trim_end_matches('/'))));
    if row.id.starts_with("CVE-") && row.score > finding.score {
        finding.score = row.score;
    }
}
