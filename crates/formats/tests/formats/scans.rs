//! Scan reports and the files that go with them.

use std::collections::BTreeSet;
use std::io::Write;

use bagwatch_engine::model::{ExploitProbability, Model};
use bagwatch_formats::import::scan::{ScanFileKind, import_typed_sources};
use bagwatch_formats::import::{ImportOptions, ImportResult, Source, import_sources};
use bagwatch_formats::model::{Format, parse, write};
use bagwatch_ingest::InputError;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::make_seeded_config;
use crate::mutation::mutation_strategy;

const NESSUS: &str = include_str!("../../../../examples/office/scan.nessus");
const RULES: &str = include_str!("../../../../examples/office/reach.csv");
const OPENVAS: &str = r#"<report><report><ports><port>22/tcp<host>10.0.2.11</host></port></ports><results>
<result><host>10.0.2.11<asset/><hostname>DB.office.example</hostname></host><port>postgresql (5432/tcp)</port>
  <nvt oid="1.2"><name>Default &amp; weak password</name><cve>CVE-1999-0501, CVE-1999-0502</cve>
  <tags>cvss_base_vector=AV:N/AC:L/Au:S/C:C/I:C/A:C|summary=x</tags></nvt><severity>9.0</severity>
  <detection><result><host>10.9.9.9</host><port>1/tcp</port></result></detection></result>
<result><host>10.0.2.11</host><port>general/tcp</port><nvt oid="1.3"><refs><ref type="cve" id="CVE-2020-1472"/></refs></nvt>
  <severity>10.0</severity><qod><value>30</value></qod></result>
</results><host><ip>10.0.2.99</ip><detail><name>hostname</name><value>spare</value></detail></host></report></report>"#;
const NMAP: &str = r#"<!-- licence --><?xml version="1.0"?><!DOCTYPE nmaprun><nmaprun>
<hosthint><status state="up"/><address addr="10.0.1.99" addrtype="ipv4"/></hosthint>
<host><status state="down"/><address addr="10.0.1.12" addrtype="ipv4"/></host>
<host><status state="up"/><address addr="10.0.1.11" addrtype="ipv4"/><address addr="00:11:22:33:44:55" addrtype="mac"/>
<ports><port protocol="tcp" portid="23"><state state="closed"/></port>
<port protocol="tcp" portid="25"><state state="open"/><service product="Exim" version="4.87"/>
<script id="vulners"><table key="cpe:/a:exim:exim:4.87">
<table><elem key="cvss">5.0</elem><elem key="id">CVE-2016-9963</elem></table>
<table><elem key="id">CVE-2019-10149</elem><elem key="cvss">7.5</elem></table>
<table><elem key="id">EDB-ID:1</elem><elem key="cvss">10.0</elem><elem key="is_exploit">true</elem></table>
</table></script></port></ports></host></nmaprun>"#;
const EPSS: &str = "#model_version:v1,score_date:2026-01-01T00:00:00Z\ncve,epss,percentile\nCVE-2021-44228,0.01,0.5\n";
const KEV: &str = r#"{"vulnerabilities": [{"cveID": "CVE-2021-44228"}]}"#;
const INTERFACES: &str = "Hostname;Interface Name;IP address;metric\ngate;eth0;10.0.1.10;2,5\ngate;eth1;10.0.2.10\n";
const VLANS: &str = "name;address;netmask\nstaff;10.0.3.0;255.255.255.0\n";

fn import_files(files: &[impl AsRef<[u8]>]) -> Result<ImportResult, InputError> {
    let sources = files.iter().map(|bytes| Source::from_bytes(bytes.as_ref(), "file"));
    import_sources(sources.collect::<Result<_, _>>()?, &ImportOptions::default())
}

fn get_edge_probability(imported: &ImportResult, edge_id: &str) -> Option<(f64, f64)> {
    let found = imported.model.edges.iter().find(|candidate| candidate.id.as_deref() == Some(edge_id))?;
    Some((found.probability.p, found.probability.per_day?))
}

fn collect_link_pairs(model: &Model) -> BTreeSet<(&str, &str)> {
    model.iter_links().map(|link| (&*model.node(link.from).id, &*model.node(link.to).id)).collect()
}

/// Hosts 10.0.0.1 and up, each with these open ports.
fn build_nmap_report(hosts: &[Vec<u16>]) -> String {
    let host = |(index, ports): (usize, &Vec<u16>)| {
        let port = |port| format!(r#"<port protocol="tcp" portid="{port}"><state state="open"/></port>"#);
        let ports: String = ports.iter().map(port).collect();
        format!(r#"<host><address addr="10.0.0.{}"/><ports>{ports}</ports></host>"#, index + 1)
    };
    format!("<nmaprun>{}</nmaprun>", hosts.iter().enumerate().map(host).collect::<String>())
}

#[test]
fn derives_entry_points_and_edges_from_rules() {
    let imported = import_files(&[NESSUS, RULES]).unwrap();
    let nodes = &imported.model.nodes;
    assert_eq!(nodes[0].addresses, ["10.0.1.10", "web", "web.office.example"]);
    let assumptions = ImportOptions::default().assumptions;
    assert_eq!(nodes[0].external, ExploitProbability { p: 0.9, ..assumptions.compute_external_probability(0.9 * 0.5) });
    assert_eq!(nodes[2].external, ExploitProbability { p: 0.0, per_day: Some(assumptions.unseen_per_day) });
    // 0.1 attempts a day on its only target, times the attempt weight of a public exploit, times p.
    assert_eq!(get_edge_probability(&imported, "Log4j code execution on 8080/tcp from web"), Some((0.9, 0.045)));
    assert_eq!(
        collect_link_pairs(&imported.model).iter().filter(|pair| pair.1 == "db").collect::<Vec<_>>(),
        [&("app", "db")]
    );
}

#[test]
fn derives_attempt_weight_from_kev_before_epss() {
    let log4j = |files: &[&str]| {
        get_edge_probability(&import_files(files).unwrap(), "Log4j code execution on 8080/tcp from web")
    };
    assert_eq!(log4j(&[EPSS, NESSUS, RULES]), Some((0.9, 0.018)));
    assert_eq!(log4j(&[NESSUS, RULES, KEV, EPSS]), Some((0.9, 0.09)));
    assert_eq!(log4j(&[NESSUS, RULES, "cveID,dateAdded\ncve-2021-44228,2021-12-10\n"]), Some((0.9, 0.09)));
}

#[test]
fn merges_reports_by_host() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(NMAP.as_bytes()).unwrap();
    let imported = import_files(&[&encoder.finish().unwrap()[..], OPENVAS.as_bytes(), NESSUS.as_bytes()]).unwrap();
    let ids: Vec<_> = imported.model.nodes.iter().map(|node| &*node.id).collect();
    assert_eq!(ids, ["web", "mail", "app", "db", "files", "spare", "pc1", "pc2", "pc3", "pc4"]);
    let p = |edge| get_edge_probability(&imported, edge).map(|probability| probability.0);
    assert_eq!(p("Exim 4.87 on 25/tcp from any"), Some(0.72));
    assert_eq!(p("Default & weak password on 5432/tcp from any"), Some(0.72));
    assert_eq!(p("OpenVAS test 1.3 from any"), None);
    assert!(imported.warnings.iter().any(|warning| warning.contains("flat network")));
}

#[test]
fn extracts_host_from_url() {
    for (url, id) in
        [("https://shop:8443/a", "shop"), ("http://10.0.0.1/", "10.0.0.1"), ("http://[fd00::1]:80", "fd00::1")]
    {
        let report =
            format!(r#"<NessusClientData_v2><Report><ReportHost name="{url}"/></Report></NessusClientData_v2>"#);
        assert_eq!(import_files(&[report]).unwrap().model.nodes[0].id, id);
    }
}

#[test]
fn merges_interfaces_and_resolves_vlan_names() {
    let imported = import_files(&[NESSUS, INTERFACES, VLANS, "from,to\nStaff,gate\n"]).unwrap();
    let gate = &imported.model.nodes[0];
    assert_eq!(
        (&gate.addresses[..3], gate.value),
        (&["10.0.1.10", "10.0.2.10", "gate"].map(String::from)[..], Some(2.5))
    );
    assert_eq!(
        Vec::from_iter(collect_link_pairs(&imported.model)),
        ["pc1", "pc2", "pc3", "pc4"].map(|pc| (pc, "gate"))
    );
}

#[test]
fn skips_down_hosts_and_reads_interrupted_nmap() {
    let down_host = r#"<ReportHost name="10.9.9.9"><ReportItem port="0" pluginID="10180">
        <plugin_output>The remote host (10.9.9.9) is considered as dead - not scanning</plugin_output>
        </ReportItem></ReportHost></Report>"#;
    let imported = import_files(&[NESSUS.replace("</Report>", down_host), NMAP.replace("</nmaprun>", "")]).unwrap();
    assert!(imported.counts.contains(&("hosts", 9)) && imported.counts.contains(&("hosts_down", 2)));
    assert!(imported.warnings[0].contains("did not finish"));
}

#[test]
fn warns_about_unmatched_rule() {
    let warnings =
        import_files(&[NESSUS, "from,to,port,comment\nfiels,web,443\nweb,db,22,5432\n"]).unwrap().warnings.join("\n");
    for expected in ["`fiels` (line 2; did you mean `files`?)", "found open matches line 3", "a number on line 3"] {
        assert!(warnings.contains(expected), "{warnings}");
    }
}

#[test]
fn merges_rare_findings_in_large_zone() {
    let host = |number| {
        let item =
            format!(r#"<ReportItem port="80" pluginID="{number}"><cvss_base_score>10</cvss_base_score></ReportItem>"#);
        format!(r#"<ReportHost name="10.0.0.{number}">{item}</ReportHost>"#)
    };
    let scan = format!("<NessusClientData_v2>{}</NessusClientData_v2>", (1..=100).map(host).collect::<String>());
    let imported = import_files(&[scan]).unwrap();
    assert_eq!(imported.model.edges.len(), 2);
    assert_eq!(get_edge_probability(&imported, "rare findings (p 0.9, interest 0.3) from any"), Some((0.9, 0.00027)));
}

#[test]
fn drops_names_shared_by_hosts() {
    let imported = import_files(&[NESSUS.replace("pc2.office", "pc1.branch")]).unwrap();
    assert_eq!(imported.model.nodes[6].addresses, ["10.0.3.22", "pc1.branch.example"]);
}

#[test]
fn keeps_total_rate_independent_of_host_count() {
    for host_count in [10, 250] {
        let model = import_files(&[build_nmap_report(&vec![vec![22]; host_count])]).unwrap().model;
        let [edge] = &model.edges[..] else { panic!("{} edges", model.edges.len()) };
        assert!((edge.probability.per_day.unwrap() * host_count as f64 - 0.1 * 0.08 * 0.3).abs() < 1e-9);
    }
}

#[test]
fn accepts_rule_syntax_variants() {
    let import_rules = |rules: &str| import_files(&[NESSUS, rules]).unwrap().model;
    let expected = import_rules("source,destination,port\n10.0.3.0/24,web,443\n");
    for rules in [
        "\u{feff}Firewall\r\n\r\nFrom;To;Ports;Protocol\r\n10.0.3.21 - 10.0.3.24;WEB.office.example;80, 443;TCP\r\n",
        "src\tdst\tsource_port\tdst_port\n# staff\n10.0.3.21-24\t10.0.1.10\t22\ttcp/400-500\n",
        "source,destination,port,action\n10.0.3.9/255.255.255.0,web,https,Allow\nany,any,,deny\n",
        "source,destination,port\n10.0.3.0/24,web,443.0\n10.0.3.0/24,mail,25/udp\n",
    ] {
        assert_eq!(
            import_rules(rules).iter_links().collect::<Vec<_>>(),
            expected.iter_links().collect::<Vec<_>>(),
            "{rules}"
        );
    }
}

#[test]
fn reports_invalid_scan_inputs() {
    let rule = |row: &str| vec![NESSUS.to_owned(), format!("source,destination,port,action\n{row}\n")];
    let entity = r#"<!DOCTYPE nmaprun [<!ENTITY a SYSTEM "secret.txt">]><nmaprun>"#;
    let cases = [
        vec![format!("{entity}\n&a;</nmaprun>")],
        vec![format!("{entity}<host><address addr=\"&a;\"/></host></nmaprun>")],
        vec![format!("<nmaprun>{}", "<a>".repeat(200))],
        vec![NESSUS[..700].to_owned()],
        vec!["<nmaprun/>".to_owned()],
        vec![RULES.to_owned()],
        vec![NESSUS.to_owned(), EPSS.replace("0.01", "12")],
        rule("10.0.3.0/33,web,443"),
        rule("any,web,80,443,allow"),
        rule("any,web,\"3,389\""),
        rule("any,web,70000"),
        rule("pc1,web,443,deny"),
        rule("192.168.0.0/24,192.168.1.5,443"),
    ];
    insta::assert_snapshot!(cases.map(|files| import_files(&files).unwrap_err().to_string()).join("\n\n"));
}

fn mutated_file_strategy() -> impl Strategy<Value = (ScanFileKind, Vec<u8>)> {
    let files = [
        (ScanFileKind::Nessus, NESSUS),
        (ScanFileKind::OpenVas, OPENVAS),
        (ScanFileKind::Nmap, NMAP),
        (ScanFileKind::Rules, RULES),
        (ScanFileKind::Epss, EPSS),
        (ScanFileKind::Kev, KEV),
        (ScanFileKind::Interfaces, INTERFACES),
        (ScanFileKind::Vlans, VLANS),
    ];
    select(files.to_vec()).prop_flat_map(|(kind, text)| (Just(kind), mutation_strategy(Just(text.to_owned()))))
}

proptest! {
    #![proptest_config(make_seeded_config(1500))]

    #[test]
    fn mutated_file_gives_valid_model_or_error_with_help((kind, bytes) in mutated_file_strategy()) {
        let (scan, mutated_source) = (Source::from_bytes(NESSUS, "scan").unwrap(), Source::from_bytes(bytes, "file").unwrap());
        match import_typed_sources(vec![(ScanFileKind::Nessus, &scan), (kind, &mutated_source)], &ImportOptions::default()) {
            Ok(ImportResult { model, .. }) => {
                let mut text = Vec::new();
                write(&model, Format::Json, &mut text).unwrap();
                prop_assert_eq!(parse(str::from_utf8(&text).unwrap(), "model"), Ok(model));
            }
            Err(error) => prop_assert!(crate::mutation::is_well_formed_error(&error), "{}", error),
        }
    }

    #[test]
    fn links_exactly_the_allowed_pairs(
        hosts in vec(vec(1..6u16, 1..3), 6),
        rules in vec([(1..7usize, 0..4usize), (1..7, 0..4), (1..6, 0..2)], 1..5),
    ) {
        let rules: Vec<_> = rules.iter().map(|rule| rule.map(|(first, extra_count)| first..=first + extra_count)).collect();
        let row = |[from, to, ports]: &[std::ops::RangeInclusive<usize>; 3]| {
            let [from, to, ports] = [from, to, ports].map(|range| format!("{}-{}", range.start(), range.end()));
            format!("10.0.0.{from},10.0.0.{to},{ports}\n")
        };
        let model = import_files(&[build_nmap_report(&hosts), format!("from,to,port\n{}", rules.iter().map(row).collect::<String>())]).unwrap().model;
        let is_allowed = |&(source, target): &(usize, usize)| source != target && rules.iter().any(|[from, to, ports]| {
            from.contains(&(source + 1)) && to.contains(&(target + 1)) && hosts[target].iter().any(|&port| ports.contains(&port.into()))
        });
        let expected: BTreeSet<_> = (0..36).map(|pair| (pair / 6, pair % 6)).filter(is_allowed).collect();
        prop_assert_eq!(model.iter_links().map(|link| (link.from as usize, link.to as usize)).collect::<BTreeSet<_>>(), expected);
    }
}
