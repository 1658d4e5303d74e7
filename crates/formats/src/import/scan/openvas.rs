//! OpenVAS and Greenbone reports in XML.

use std::mem::take;

use bagwatch_ingest::InputError;

use super::finding::{Finding, Score};
use super::scan_data::{Host, Port, ScanData};
use super::threats::parse_cve_id;
use crate::import::Source;
use crate::xml::{self, ClosedElement};

/// The quality of detection below which Greenbone's own default filter hides a result.
const MIN_DETECTION_QUALITY: f64 = 70.0;

/// The fields read so far of the current result, listed port or host.
#[derive(Default)]
struct PendingRecord {
    names: Vec<String>,
    port: Option<Port>,
    finding: Finding,
    detail_name: String,
}

pub(super) fn read_report(source: &Source, scan_data: &mut ScanData) -> Result<(), InputError> {
    let mut record = PendingRecord::default();
    xml::read_report(source.open()?, |element| {
        let text = element.text();
        let is_result = element.tag() == "result" && element.has_ancestors(&["results"]);
        match element.tag() {
            "port" if element.has_ancestors(&["report", "ports"]) => record.port = parse_port(text),
            "host" if element.has_ancestors(&["report"]) => {}
            _ if is_result => {}
            _ => return record.read_element(element, scan_data),
        }
        let PendingRecord { names, port, finding, .. } = take(&mut record);
        let mut host = Host::new_scanned();
        names.iter().for_each(|name| host.add_name_or_address(name));
        host.ports.extend(port);
        if is_result && host.is_unidentified() {
            return Err(element.create_error("this result names no host"));
        } else if is_result {
            scan_data.add_finding(&mut host, port, finding);
        }
        if !host.is_unidentified() {
            scan_data.add_host(host);
        }
        Ok(())
    })
}

impl PendingRecord {
    fn read_element(&mut self, element: ClosedElement, scan_data: &mut ScanData) -> Result<(), InputError> {
        let (text, finding) = (element.text(), &mut self.finding);
        // Notes, overrides and detection details contain nested elements with the same names.
        let is_in_result = |tags: &[&str]| element.has_ancestors(&[&["results", "result"], tags].concat());
        match element.tag() {
            "host" if is_in_result(&[]) || element.has_ancestors(&["report", "ports", "port"]) => {
                self.names.insert(0, text.to_owned())
            }
            "ip" if element.has_ancestors(&["report", "host"]) => self.names.push(text.to_owned()),
            "hostname" if is_in_result(&["host"]) => self.names.push(text.to_owned()),
            "name" if element.has_ancestors(&["report", "host", "detail"]) => self.detail_name = text.to_owned(),
            "value" if element.has_ancestors(&["report", "host", "detail"]) => {
                let is_name = take(&mut self.detail_name) == "hostname";
                self.names.extend(is_name.then(|| text.to_owned()));
            }
            "port" if is_in_result(&[]) => self.port = parse_port(text),
            "name" if is_in_result(&["nvt"]) || is_in_result(&[]) && finding.name.is_empty() => {
                text.clone_into(&mut finding.name)
            }
            "nvt" if is_in_result(&[]) => finding.id = format!("OpenVAS test {}", element.get_attribute("oid")?),
            "severity" if is_in_result(&[]) => {
                finding.score = Score::parse(text, 10.0).or(finding.score);
                finding.is_ignored |= text.parse().is_ok_and(|severity: f64| severity <= 0.0);
            }
            "cvss_base" if is_in_result(&["nvt"]) => finding.score = finding.score.or(Score::parse(text, 10.0)),
            "threat" if is_in_result(&[]) => finding.is_ignored |= text == "False Positive",
            "value" if is_in_result(&["qod"]) => {
                finding.is_ignored |= text.parse().is_ok_and(|quality: f64| quality < MIN_DETECTION_QUALITY)
            }
            "cve" if is_in_result(&["nvt"]) => finding.cves.extend(text.split([',', ' ']).filter_map(parse_cve_id)),
            "ref" if is_in_result(&["nvt", "refs"]) && element.get_attribute("type")?.eq_ignore_ascii_case("cve") => {
                finding.cves.extend(parse_cve_id(&element.get_attribute("id")?))
            }
            "score" if is_in_result(&["nvt", "epss", "max_epss"]) => finding.epss = Score::parse(text, 1.0),
            "value" if is_in_result(&["nvt", "severities", "severity"]) => self.add_vector(text, scan_data),
            "tags" if is_in_result(&["nvt"]) => {
                let vector = text.split('|').find_map(|tag| tag.trim().strip_prefix("cvss_base_vector="));
                self.add_vector(vector.unwrap_or_default().trim(), scan_data);
            }
            _ => {}
        }
        Ok(())
    }

    fn add_vector(&mut self, vector: &str, scan_data: &mut ScanData) {
        if !vector.is_empty() && self.finding.vectors.last().is_none_or(|last| last != vector) {
            scan_data.counts.cvss2_vector_count += usize::from(vector.contains("Au:"));
            scan_data.counts.cvss3_vector_count += usize::from(vector.starts_with("CVSS:3"));
            self.finding.vectors.push(vector.to_owned());
        }
    }
}

/// Parses `445/tcp`, or the older `microsoft-ds (445/tcp)`. `None` for `general/tcp` and `package`.
fn parse_port(text: &str) -> Option<Port> {
    let (number, protocol) = text.split(['(', ')', ' ']).find_map(|token| token.split_once('/'))?;
    Port::new(number.parse().ok()?, protocol)
}
