//! Vulnerability scans, with optional reachability rules, inventories and threat intelligence.

mod csv_schema;
mod finding;
mod graph;
mod inventory;
mod nessus;
mod nmap;
mod openvas;
mod reachability;
mod rules;
mod scan_data;
mod threats;

use bagwatch_ingest::InputError;
use bagwatch_ingest::text::error::format_count;
use foldhash::HashMap;
use graph::ModelBuilder;
use ipnet::IpNet;
use reachability::Network;
use rules::Rule;
use scan_data::ScanData;
use threats::ThreatIntelligence;

use super::{ImportOptions, ImportResult, Source};
use crate::xml;

/// The kinds of input file, in the order in which they are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ScanFileKind {
    /// CyberCAPTOR's list of host interfaces.
    Interfaces,
    /// CyberCAPTOR's list of VLANs.
    Vlans,
    /// CyberCAPTOR's routing table, which is recognised but not used.
    Routes,
    /// Reachability rules in CSV.
    Rules,
    /// EPSS scores in CSV.
    Epss,
    /// CISA's Known Exploited Vulnerabilities catalogue, in JSON or CSV.
    Kev,
    /// A Nessus report, version 2.
    Nessus,
    /// An OpenVAS or Greenbone XML report.
    OpenVas,
    /// An Nmap XML report.
    Nmap,
}

impl ScanFileKind {
    fn detect_from_source(source: &Source) -> Option<Self> {
        Some(match xml::find_root_tag(&source.head).as_deref() {
            Some("NessusClientData_v2") => Self::Nessus,
            Some("report" | "get_reports_response") => Self::OpenVas,
            Some("nmaprun") => Self::Nmap,
            Some(_) => return None,
            None if threats::is_kev(source) => Self::Kev,
            None if source.head.trim_start().starts_with(['{', '[']) => return None,
            None if rules::matches_format(source) => Self::Rules,
            None if threats::is_epss(source) => Self::Epss,
            None if inventory::INTERFACES_SCHEMA.match_header(source).is_some() => Self::Interfaces,
            None if inventory::VLANS_SCHEMA.match_header(source).is_some() => Self::Vlans,
            None if inventory::ROUTES_SCHEMA.match_header(source).is_some() => Self::Routes,
            None => return None,
        })
    }
}

pub(super) fn matches_format(source: &Source) -> bool {
    ScanFileKind::detect_from_source(source).is_some()
}

pub(super) fn import_scans(sources: &[Source], options: &ImportOptions) -> Result<ImportResult, InputError> {
    let mut option_sources = Vec::new();
    let kinds = [ScanFileKind::Rules, ScanFileKind::Epss, ScanFileKind::Kev];
    for (kind, path) in kinds.into_iter().zip([&options.reach, &options.epss, &options.kev]) {
        option_sources.extend(path.as_deref().map(Source::from_path).transpose()?.map(|source| (kind, source)));
    }
    // A file named by an option overrides files of the same kind found in a directory.
    let is_overridden = |kind, source: &Source| source.is_from_directory && option_sources.iter().any(|s| s.0 == kind);
    let detected = sources.iter().filter_map(|source| Some((ScanFileKind::detect_from_source(source)?, source)));
    let detected = detected.filter(|&(kind, source)| !is_overridden(kind, source));
    import_typed_sources(detected.chain(option_sources.iter().map(|(kind, source)| (*kind, source))).collect(), options)
}

/// Builds a model from sources of known kinds. The paths in `options` are ignored.
pub fn import_typed_sources(
    mut sources: Vec<(ScanFileKind, &Source)>,
    options: &ImportOptions,
) -> Result<ImportResult, InputError> {
    sources.sort_by_key(|&(kind, _)| kind);
    let mut inputs = ScanInputs::default();
    sources.iter().try_for_each(|&(kind, source)| inputs.read_source(kind, source))?;
    inputs.scan_data.finalize_hosts();
    if !inputs.scan_data.hosts.iter().any(|host| host.is_scanned) {
        let (message, help) = match sources.last() {
            Some((ScanFileKind::Nessus | ScanFileKind::OpenVas | ScanFileKind::Nmap, _)) => {
                ("the scan lists no host that is up", "check the scan's targets, and the filter of its export")
            }
            _ => ("this file goes with a scan, and none is given", "name a Nessus, OpenVAS or Nmap report as well"),
        };
        let name = sources.last().map_or("import", |(_, source)| &source.name);
        return Err(InputError::new(name, message).with_help(help));
    }
    inputs.into_model(options)
}

#[derive(Default)]
struct ScanInputs {
    scan_data: ScanData,
    rules: Vec<Rule>,
    vlans: HashMap<String, IpNet>,
    threats: ThreatIntelligence,
    interface_count: usize,
    warnings: Vec<String>,
}

impl ScanInputs {
    fn read_source(&mut self, kind: ScanFileKind, source: &Source) -> Result<(), InputError> {
        let Self { scan_data, warnings, .. } = self;
        match kind {
            ScanFileKind::Nessus => nessus::read_report(source, scan_data)?,
            ScanFileKind::OpenVas => openvas::read_report(source, scan_data)?,
            ScanFileKind::Nmap => nmap::read_report(source, scan_data, warnings)?,
            ScanFileKind::Rules => rules::read_rules(source, &mut self.rules, warnings)?,
            ScanFileKind::Epss => self.threats.read_epss(source)?,
            ScanFileKind::Kev => self.threats.read_kev(source)?,
            ScanFileKind::Vlans => inventory::read_vlans(source, &mut self.vlans)?,
            ScanFileKind::Interfaces => self.interface_count += inventory::read_interfaces(source, scan_data)?,
            ScanFileKind::Routes => {
                warnings.push(format!("{}: routes are not used; what the rules allow is taken to arrive", source.name))
            }
        }
        Ok(())
    }

    fn into_model(self, options: &ImportOptions) -> Result<ImportResult, InputError> {
        let Self { scan_data, rules, vlans, threats, interface_count, mut warnings } = self;
        let nodes = graph::build_nodes(&scan_data.hosts, &mut warnings);
        warnings.push(match rules.len() {
            0 => "assumed a flat network, in which every host reaches every port of every other, and the internet \
                  reaches public addresses; --reach gives the real rules"
                .to_owned(),
            _ => "only what a rule allows is in reach, even within a subnet".to_owned(),
        });
        let network = Network::new(&scan_data.hosts, &nodes, &vlans, &options.home_networks);
        let default_rules = [Rule::allow_all()];
        let reachability =
            network.apply_rules(if rules.is_empty() { &default_rules } else { &rules }, &mut warnings)?;
        drop(network);

        let exploits: Vec<_> = scan_data.findings.iter().map(|finding| finding.derive_exploit(&threats)).collect();
        let mut builder = ModelBuilder::new(&scan_data, &exploits, nodes, &options.assumptions);
        let entry_point_count = builder.add_entry_points(&reachability.external_targets, &mut warnings);
        builder.add_edges(&reachability);

        let host_findings = scan_data.hosts.iter().flat_map(|host| &host.findings);
        let exploitable_count = host_findings.filter(|&&(_, finding)| exploits[finding].is_some()).count();
        warnings.push(format!(
            "{exploitable_count} of {} can give a foothold over the network, and each service's strongest is an edge; \
             a password or an unknown flaw is taken to work with probability {}",
            format_count(scan_data.counts.finding_count, "finding"),
            graph::UNKNOWN_VULNERABILITY_PROBABILITY
        ));
        let mut counts = vec![
            ("hosts", scan_data.hosts.iter().filter(|host| host.is_scanned).count()),
            ("open_ports", scan_data.hosts.iter().map(|host| host.ports.len()).sum()),
            ("findings", scan_data.counts.finding_count),
            ("footholds", exploitable_count),
            ("cves", scan_data.count_distinct_cves()),
            ("entry_points", entry_point_count),
        ];
        let optional_counts = [
            ("hosts_down", scan_data.counts.down_host_count),
            ("cve_references", scan_data.counts.cve_reference_count),
            ("cvss2_vectors", scan_data.counts.cvss2_vector_count),
            ("cvss3_vectors", scan_data.counts.cvss3_vector_count),
            ("rules", rules.len()),
            ("interfaces", interface_count),
            ("vlans", vlans.len()),
            ("epss_scores", threats.epss_scores.len()),
            ("kev_entries", threats.exploited_cves.len()),
        ];
        counts.extend(optional_counts.into_iter().filter(|&(_, count)| count > 0));
        Ok(ImportResult { model: builder.model, warnings, counts })
    }
}
