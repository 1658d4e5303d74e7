//! Nessus reports, version 2 (`.nessus`).

use std::mem::{replace, take};

use bagwatch_ingest::InputError;

use super::finding::{Finding, Score};
use super::scan_data::{Host, Port, ScanData};
use super::threats::parse_cve_id;
use crate::import::Source;
use crate::xml;

/// The properties that name a host, in the order of preference.
const HOST_NAME_PROPERTIES: [&str; 4] = ["host-ip", "host-fqdn", "hostname", "netbios-name"];
/// Reports a host that does not answer as dead, if the scan is set to list such hosts.
const PING_PLUGIN_ID: &str = "10180";

pub(super) fn read_report(source: &Source, scan_data: &mut ScanData) -> Result<(), InputError> {
    let (mut host, mut finding, mut names) = (Host::new_scanned(), Finding::default(), <[String; 4]>::default());
    let (mut is_reported_dead, mut is_down) = (false, false);
    xml::read_report(source.open()?, |element| {
        let text = element.text();
        match element.tag() {
            "tag" if element.has_ancestors(&["HostProperties"]) => {
                let key = element.get_attribute("name")?;
                if let Some(index) = HOST_NAME_PROPERTIES.iter().position(|&name| name == key) {
                    text.clone_into(&mut names[index]);
                }
            }
            "ReportItem" => {
                let port = Port::from_attributes(element, "port")?;
                let plugin = element.get_attribute("pluginID")?;
                is_down |= take(&mut is_reported_dead) && plugin == PING_PLUGIN_ID;
                finding.id = format!("Nessus plugin {plugin}");
                finding.name = element.get_attribute("pluginName")?;
                finding.is_ignored = element.get_attribute("severity")? == "0";
                scan_data.add_finding(&mut host, port, take(&mut finding));
            }
            "ReportHost" => {
                take(&mut names).iter().for_each(|name| host.add_name_or_address(extract_url_host(name)));
                host.add_name_or_address(extract_url_host(&element.get_attribute("name")?));
                if host.is_unidentified() {
                    return Err(element.create_error("this host has neither an address nor a name"));
                }
                match (replace(&mut host, Host::new_scanned()), take(&mut is_down)) {
                    (host, true) if host.ports.is_empty() => scan_data.counts.down_host_count += 1,
                    (host, _) => scan_data.add_host(host),
                }
            }
            _ if !element.has_ancestors(&["ReportItem"]) => {}
            "plugin_output" => is_reported_dead = text.contains(" dead"),
            "cve" => finding.cves.extend(parse_cve_id(text)),
            tag @ ("cvss_vector" | "cvss3_vector" | "cvss4_vector") => {
                scan_data.counts.cvss2_vector_count += usize::from(tag == "cvss_vector");
                scan_data.counts.cvss3_vector_count += usize::from(tag == "cvss3_vector");
                finding.vectors.push(text.to_owned());
            }
            "cvss3_base_score" => finding.score = Score::parse(text, 10.0),
            "cvss_base_score" => finding.score = finding.score.or(Score::parse(text, 10.0)),
            "epss_score" => finding.epss = Score::parse(text, 1.0),
            "exploit_available" => finding.has_public_exploit = text == "true",
            _ => {}
        }
        Ok(())
    })
}

/// A scan of a web application names its host by a URL.
fn extract_url_host(name: &str) -> &str {
    let Some((_, rest)) = name.split_once("://") else { return name };
    let (authority, terminators): (_, &[char]) =
        rest.strip_prefix('[').map_or((rest, &[':', '/', '?']), |rest| (rest, &[']']));
    authority.split(terminators).next().unwrap_or(authority)
}
