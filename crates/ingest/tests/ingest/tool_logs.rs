//! Other tools' alert logs. The lines are synthetic, in each tool's layout.

use bagwatch_engine::detection::{DetectOptions, InferenceLimits, TimelineOptions, detect};
use bagwatch_engine::events::{Category, EventKind, EventLog, Severity};
use bagwatch_engine::model::Model;
use bagwatch_formats::import::{ImportOptions, Source, import_sources};
use bagwatch_ingest::text::times::format_instant;
use bagwatch_ingest::{Mapping, ReadDiagnostics, ReadOptions, parse};
use proptest::prelude::*;
use proptest::sample::select;

use crate::make_seeded_config;
use crate::support::{is_well_formed_error, mutation_strategy};

const MODEL: &str = r#"step: 5m
nodes:
  - {id: web, external: 0.0001, addresses: [10.0.0.5, "fd00::5", web.example.org]}
  - {id: pc, external: 0.0001, addresses: [10.0.0.9]}
"#;
pub const EVE: &str = r#"{"timestamp":"2025-03-01T09:00:00.250000+0100","flow_id":1,"event_type":"flow","src_ip":"10.0.0.9","flow":{"alerted":false}}
{"timestamp":"2025-03-01T09:00:01.000000+0100","flow_id":1,"event_type":"alert","src_ip":"203.0.113.7","src_port":50000,"dest_ip":"10.0.0.5","dest_port":80,"proto":"TCP","alert":{"action":"allowed","gid":1,"signature_id":7,"signature":"ET EXPLOIT A \"b\"","category":"Misc Attack","severity":1},"host":"sensor"}
"#;
pub const FAST_LOG: &str = "03/01/2025-08:00:01.000000  [**] [1:7:1] ET EXPLOIT A \"b\" [**] [Classification: Misc Attack] [Priority: 1] {TCP} 203.0.113.7:50000 -> 10.0.0.5:80\n";
pub const SNORT_JSON: &str = r#"{"seconds":1740816001,"timestamp":"03/01-09:00:01.000000","class":"none","gid":1,"sid":7,"msg":"ET EXPLOIT A \"b\"","priority":1,"src_addr":"203.0.113.7","src_port":50000,"dst_addr":"10.0.0.5","dst_port":80}
"#;
const EXPECTED_EXPLOIT: &str = "2025-03-01T08:00:01Z web <- 203.0.113.7: ET EXPLOIT A \"b\" [rule 7], high, exploit";
pub const WAZUH: &str = r#"{"timestamp":"2025-03-01T08:00:01.000+0000","rule":{"level":10,"id":"5712","description":"Brute force","groups":["sshd"]},"agent":{"id":"004","name":"PC.corp.test","ip":"10.0.0.5"},"data":{"srcip":"203.0.113.7"}}
"#;
pub const WAZUH_CSV: &str = r#"timestamp,agent.name,rule.description,rule.level,rule.id,rule.groups
"Mar 1, 2025 @ 08:00:01.000",pc,Injection,7,31103,"[""web"",""attack""]"
"Mar 1, 2025 @ 08:00:02.000",pc,Old package,7,23504,"sca, other"
"Mar 1, 2025 @ 08:00:03.000",web,Login,3,5501,
"#;
pub const ZEEK: &str = "#separator \\x09\n#fields\tts\tnote\tsrc\tdst\n#types\ttime\tenum\taddr\taddr\n1740816001.0\tScan::Port_Scan\t10.0.0.9\t-\n#fields\tts\tdst\tnote\tsrc\n1740816002.0\t10.0.0.5\tSSL::Invalid_Server_Cert\t10.0.0.9\n#close\n";
pub const HAYABUSA: &str = "Timestamp,RuleTitle,Level,Computer,Details\n2025-03-01 17:00:01.000 +09:00,\"Dump, LSASS\",crit,WEB,x\n2025-03-01 17:00:02.000 +09:00,Logon,info,-,x\n";
pub const ECS: &str = r#"{"_source":{"@timestamp":"2025-03-01T08:04:00Z","kibana.alert.original_time":"2025-03-01T08:00:01.0000000Z","event":{"kind":"signal","severity":2},"kibana":{"alert.rule":{"name":"Shell"},"alert":{"risk_score":73}},"host":{"name":"other","ip":["127.0.0.1","10.0.0.9"]}}}
{"@timestamp":"2025-03-01T08:00:02Z","event":{"kind":"alert","module":"suricata","severity":1},"host":{"name":"pc"},"rule":{"name":"ET EXPLOIT C"},"source":{"ip":"203.0.113.7"},"destination.ip":"10.0.0.5"}
{"@timestamp":"2025-03-01T08:00:03Z","event":{"kind":"event"},"host":{"name":"pc"}}
"#;

pub fn build_model(extra_yaml: &str) -> Model {
    bagwatch_formats::model::parse(&format!("{MODEL}{extra_yaml}"), "model").unwrap()
}

fn format_alerts(model: &Model, log: &EventLog) -> Vec<String> {
    let format_event = |event: &bagwatch_engine::events::Event| {
        let EventKind::Alert(alert) = event.kind else { return "unmatched".to_owned() };
        format!(
            "{} {} <- {}: {}, {}, {}",
            format_instant(event.timestamp),
            model.node(alert.node).id,
            alert.source.map_or("-", |source| &log.sources[source as usize].name),
            alert.rule.map_or("-", |rule| &log.rules[rule as usize]),
            alert.severity.map_or("-", Severity::name),
            alert.category.map_or("-", Category::name),
        )
    };
    log.events.iter().map(format_event).collect()
}

fn read_alerts_with(text: &str, extra_yaml: &str, options: &ReadOptions) -> (Vec<String>, ReadDiagnostics) {
    let model = build_model(extra_yaml);
    let (log, diagnostics) = parse(text.as_bytes(), "log", &model, options).unwrap_or_else(|error| panic!("{error}"));
    (format_alerts(&model, &log), diagnostics)
}

fn read_alerts(text: &str) -> Vec<String> {
    read_alerts_with(text, "", &ReadOptions::default()).0
}

fn format_fast_log_line(message: &str, class: &str, endpoints: &str) -> String {
    format!(
        "03/01/2025-08:00:01.000000  [**] [1:7:1] {message} [**] [Classification: {class}] [Priority: 1] {endpoints}\n"
    )
}

#[test]
fn one_alert_reads_the_same_in_every_envelope() {
    let alert = EVE.lines().nth(1).unwrap();
    let pretty = format!("{:#}", serde_json::from_str::<serde_json::Value>(&format!("[{alert}]")).unwrap());
    let wrap_in_wazuh = |rest: String| {
        format!(
            r#"{{"@timestamp":"2025-03-01T08:00:01Z","rule":{{"level":3,"id":"1","groups":["ids"]}},"agent":{{"name":"pc"}},{rest}}}"#
        )
    };
    let wrap_in_ecs = |rest: &str| {
        let rest = rest.replace("TITLE", r#""ET EXPLOIT A \"b\"""#);
        format!(
            r#"{{"@timestamp":"2025-03-01T08:00:01Z","host.name":"pc","source.ip":"203.0.113.7","destination.ip":"10.0.0.5",{rest}}}"#
        )
    };
    for text in [
        EVE.to_owned(),
        FAST_LOG.to_owned(),
        pretty,
        alert.replace(":1,", ":1.0,").replace(":1}", ":1.0}").replace(":\"alert\"", ":\"Alert\""),
        format!("[{alert}]"),
        format!("{{\"took\":1,\"hits\":{{\"hits\":[{{\"_source\":{alert}}}]}}}}"),
        format!("{{\"_scroll_id\":\"a\",\"hits\":{{\"hits\":[{{\"fields\":{alert}}}]}}}}"),
        format!("{{\"hits\":{{\"hits\":[{{\"_source\":{alert}}}]}}}}"),
        SNORT_JSON.to_owned(),
        wrap_in_ecs(r#""event":{"kind":"alert","severity":1},"observer":{"type":"ids","vendor":"snort"},"rule":{"description":TITLE,"id":"7"}"#),
        wrap_in_ecs(r#""event":{"kind":"alert","dataset":"suricata.alert","module":"suricata","severity":3},"rule":{"name":TITLE,"uuid":"7"}"#),
        wrap_in_ecs(r#""event":{"dataset":"suricata.alert","severity_label":"high"},"rule":{"name":TITLE,"uuid":"7"}"#),
        wrap_in_ecs(r#""kibana.alert":{"rule.name":["Misc Attack"],"severity":["high"]},"event.module":"suricata","suricata.eve.alert":{"signature":TITLE,"signature_id":7}"#),
        "_source.timestamp,_source.agent.name,_source.rule.level,_source.data.alert.signature,_source.data.alert.signature_id,\
         _source.data.alert.severity,_source.data.src_ip,_source.data.dest_ip\n\
         \"Mar 1, 2025 @ 08:00:01.000\",pc,3,\"ET EXPLOIT A \"\"b\"\"\",7,1,203.0.113.7,10.0.0.5\n".to_owned(),
        wrap_in_wazuh(format!("\"data\":{}", alert.replace("\"severity\":1", "\"severity\":\"1\""))),
        wrap_in_wazuh(format!("\"full_log\":{}", serde_json::json!(FAST_LOG))),
    ] {
        assert_eq!(read_alerts(&text), [EXPECTED_EXPLOIT], "{text}");
    }
}

#[test]
fn affected_endpoint_follows_rule_and_direction() {
    let (trojan, policy) = ("A Network Trojan was detected", "Potential Corporate Privacy Violation");
    for (message, class, endpoints, expected) in [
        ("ET MALWARE X", trojan, "10.0.0.9:50000 -> 10.0.0.5:80", "pc <- -: high, compromise"),
        ("ET MALWARE X", trojan, "203.0.113.7:443 -> 10.0.0.9:50000", "pc <- -: high, compromise"),
        ("ET MALWARE X", trojan, "203.0.113.7:50000 -> 10.0.0.5:80", "web <- 203.0.113.7: high, exploit"),
        ("ET ATTACK_RESPONSE X", "", "10.0.0.5:80 -> 10.0.0.9:50000", "web <- -: high, compromise"),
        ("ET EXPLOIT X", "", "10.0.0.9:50000 -> 10.0.0.5:80", "web <- 10.0.0.9: high, exploit"),
        ("ET EXPLOIT X", "", "10.0.0.9:50000 -> 203.0.113.7:80", "pc <- 10.0.0.9: high, exploit"),
        ("ET SCAN X", "", "10.0.0.5:3306 -> 10.0.0.9:50000", "web <- 10.0.0.9: high, reconnaissance"),
        ("ET SCAN X", "", "10.0.0.5:3306 -> 203.0.113.7:50000", "web <- 203.0.113.7: high, reconnaissance"),
        ("ET WEB_CLIENT X", "", "10.0.0.5:80 -> 10.0.0.9:50000", "pc <- 10.0.0.5: high, exploit"),
        ("GPL SHELLCODE X", "", "10.0.0.5:80 -> 10.0.0.9:50000", "pc <- 10.0.0.5: high, exploit"),
        ("GPL SHELLCODE X", "", "10.0.0.9:50000 -> 10.0.0.5:80", "web <- 10.0.0.9: high, exploit"),
        ("ET POLICY X", policy, "10.0.0.9:50000 -> 10.0.0.5:80", "web <- 10.0.0.9: low, -"),
    ] {
        let actual = read_alerts(&format_fast_log_line(message, class, &format!("{{TCP}} {endpoints}"))).remove(0);
        assert_eq!(actual[21..].replace(&format!("{message} [rule 7], "), ""), expected, "{message} {endpoints}");
    }
}

#[test]
fn target_field_or_model_overrides_affected_endpoint() {
    let internal_log = EVE.replace("203.0.113.7", "10.0.0.9");
    assert!(
        read_alerts(&internal_log.replace("\"gid\"", "\"target\":{\"ip\":\"10.0.0.9\"},\"gid\""))[0]
            .contains("pc <- 10.0.0.5")
    );
    for rule in ["7", "'ET EXPLOIT A \"b\"'"] {
        let extra_yaml = format!("graded: {{rules: [{{rule: {rule}, affected: source, category: compromise}}]}}");
        assert!(read_alerts_with(&internal_log, &extra_yaml, &ReadOptions::default()).0[0].contains("pc <- -"));
    }
}

#[test]
fn snort_and_ipv6_lines_are_read() {
    let text = "12/31-23:59:59.000000  [**] [119:4:1] A [**] [Priority: 0] {IPV6-ICMP} fd00::1:2 -> fd00::5\n\
                01/01-00:00:01.000000 [drop] [**] [1:8:1] <eth0> \"ET EXPLOIT B\" [**] [Priority: 2] [AppID: HTTP] {TCP} fd00::1:50000 -> fd00::5:80\n\
                snort.raw[2]:\n47 45  GE\n\
                24/02/03-00:00:00.000000 [**] [1:9:1] \"C\" [**] [Priority: 3] {UDP} 1.2.3.4:1 -> 10.0.0.9:53\n\
                02/03/24-00:00:00.000000  [**] [1:9:1] C [**] [Priority: 3] {ICMP} 1.2.3.4:8 -> 10.0.0.9:0\n\
                02/03/2024-00:00:00.000000  [**] [1:9:1] D [**] [Priority: 3] [**] [Raw pkt: 45 00 ]\n";
    let (alerts, diagnostics) = read_alerts_with(text, "", &ReadOptions { year: Some(2023), ..ReadOptions::default() });
    assert_eq!(
        alerts,
        [
            "2023-12-31T23:59:59Z web <- fd00::1:2: A [rule 119:4], -, -",
            "2024-01-01T00:00:01Z web <- fd00::1: ET EXPLOIT B [rule 8], medium, reconnaissance",
            "2024-02-03T00:00:00Z pc <- 1.2.3.4: C [rule 9], low, -",
            "2024-02-03T00:00:00Z pc <- 1.2.3.4: C [rule 9], low, -",
        ]
    );
    assert_eq!(diagnostics.files[0].skipped_line_count, 0);
    assert!(diagnostics.format_messages().concat().contains("4 times with no zone as UTC"));
    assert!(
        read_alerts_with(text.lines().next().unwrap(), "", &ReadOptions::default())
            .1
            .format_messages()
            .concat()
            .contains("--year")
    );
}

#[test]
fn classifies_snort_preprocessor_alerts() {
    let text = "03/01-08:00:01.000000 [**] [122:1:1] \"(port_scan) A\" [**] [Priority: 3] {TCP} 10.0.0.9:50000 -> 10.0.0.5:80 \n\
                03/01-08:00:02.000000 [**] [129:12:1] \"(stream_tcp) B\" [**] [Priority: 2] {TCP} 10.0.0.9:50000 -> 10.0.0.5:80\n\
                03/01-08:00:03.000000 [**] [112:1:1] \"(arp_spoof) C\" [**] [Priority: 3] {ARP}  -> \n";
    let (alerts, diagnostics) = read_alerts_with(text, "", &ReadOptions { year: Some(2025), ..ReadOptions::default() });
    assert_eq!(
        alerts,
        [
            "2025-03-01T08:00:01Z web <- 10.0.0.9: (port_scan) A [rule 122:1], low, reconnaissance",
            "2025-03-01T08:00:02Z web <- 10.0.0.9: (stream_tcp) B [rule 129:12], info, -",
        ]
    );
    assert_eq!(diagnostics.files[0].skipped_line_count, 0);
    assert!(diagnostics.format_messages().concat().contains("1 alert with no host"));
}

#[test]
fn rejects_snort_full_format_by_name() {
    let text = "[**] [1:7:1] A [**]\n[Priority: 1] \n03/01-08:00:01.000000 10.0.0.9:50000 -> 10.0.0.5:80\n";
    let error = parse(text.as_bytes(), "log", &build_model(""), &ReadOptions::default()).unwrap_err();
    assert!(error.to_string().contains("-A fast"), "{error}");
}

#[test]
fn exploit_that_another_rule_dropped_is_a_probe() {
    let dropped = EVE.replace("\"host\":", "\"verdict\":{\"action\":\"drop\"},\"host\":");
    assert_eq!(read_alerts(&dropped), [EXPECTED_EXPLOIT.replace("exploit", "reconnaissance")]);
}

#[test]
fn dashboards_csv_exports_are_read() {
    assert_eq!(
        read_alerts(WAZUH_CSV),
        [
            "2025-03-01T08:00:01Z pc <- -: Injection [rule 31103], medium, exploit",
            "2025-03-01T08:00:03Z web <- -: Login [rule 5501], info, -"
        ]
    );
    let kibana = "@timestamp,kibana.alert.rule.name,kibana.alert.severity,host.name,source.ip\n\
                  \"Mar 1, 2025 @ 08:00:01.000\",Shell,high,pc,-\n";
    assert_eq!(read_alerts(kibana), ["2025-03-01T08:00:01Z pc <- -: Shell, high, -"]);
}

#[test]
fn every_hayabusa_profile_reads_the_same() {
    for text in [
        "datetime,timestamp_desc,message,Level,Computer\n2025-03-01T08:00:01Z,hayabusa,Spray,med,WEB\n",
        r#"{ "datetime": "2025-03-01T08:00:01Z","timestamp_desc": "hayabusa","message": "Spray","Level": "med","Computer": "WEB" }"#,
        "Timestamp,RuleTitle,Level,Computer\n2025-03-01T08:00:01Z,Spray,med,WEB ¦ PC\n",
    ] {
        assert_eq!(read_alerts(text), ["2025-03-01T08:00:01Z web <- -: Spray, medium, -"], "{text}");
    }
}

#[test]
fn name_takes_precedence_over_an_address() {
    assert_eq!(read_alerts(WAZUH), ["2025-03-01T08:00:01Z pc <- 203.0.113.7: Brute force [rule 5712], medium, -"]);
    assert!(read_alerts(&WAZUH.replace("PC.corp.test", "wazuh-client"))[0].contains(" web <- "));
    // The model's `web` is in another domain.
    let other_domain_log = WAZUH.replace("PC.corp.test", "web.corp.test").replace("10.0.0.5", "10.0.0.9");
    assert!(read_alerts(&other_domain_log)[0].contains(" pc <- "));
    assert!(read_alerts(&WAZUH.replace("sshd", "vulnerability-detector")).is_empty());
}

#[test]
fn zeek_reads_the_same_in_every_form() {
    let json = "{\"ts\":1740816001000,\"note\":\"Scan::Port_Scan\",\"src\":\"10.0.0.9\"}\n\
                {\"ts\":\"2025-03-01T08:00:02Z\",\"note\":\"SSL::Invalid_Server_Cert\",\"id.orig_h\":\"10.0.0.9\",\"id.resp_h\":\"10.0.0.5\"}\n";
    let expected = [
        "2025-03-01T08:00:01Z pc <- 10.0.0.9: Scan::Port_Scan, medium, reconnaissance",
        "2025-03-01T08:00:02Z web <- 10.0.0.9: SSL::Invalid_Server_Cert, info, -",
    ];
    assert_eq!(read_alerts(ZEEK), expected);
    assert_eq!(read_alerts(json), expected);
    let ecs = "@timestamp,event.kind,rule.name,source.ip,destination.ip\n\
               2025-03-01T08:00:01Z,alert,Scan::Port_Scan,10.0.0.9,\n\
               2025-03-01T08:00:02Z,alert,SSL::Invalid_Server_Cert,10.0.0.9,10.0.0.5\n";
    assert_eq!(read_alerts(ecs), expected);
}

#[test]
fn built_in_and_custom_mappings_are_applied() {
    assert_eq!(read_alerts(HAYABUSA), ["2025-03-01T08:00:01Z web <- -: Dump, LSASS, critical, -"]);
    assert_eq!(
        read_alerts(ECS),
        [
            "2025-03-01T08:00:01Z pc <- -: Shell, high, -",
            "2025-03-01T08:00:02Z web <- 203.0.113.7: ET EXPLOIT C, high, exploit"
        ]
    );
    let mapping = "time: seen.at\nhost: box\nrule: what\nseverity: {field: score, scale: {low: 0, high: [7, bad]}}";
    let options = ReadOptions { mappings: vec![Mapping::parse(mapping, "own").unwrap()], ..ReadOptions::default() };
    let json = "{\"seen\":{\"at\":1740816001},\"box\":\"pc\",\"what\":\"x\",\"score\":7.5}";
    for text in ["Seen At;Box;What;Score\n2025-03-01T08:00:01Z;pc;x;7,5\n", json, &json.replace("7.5", "\"Bad\"")] {
        assert_eq!(read_alerts_with(text, "", &options).0, ["2025-03-01T08:00:01Z pc <- -: x, high, -"]);
    }
    for (text, expected_message) in
        [("time: a\nhots: b", "hots"), ("time: a", "where"), (&mapping.replace("low", "lo"), "`low`")]
    {
        assert!(Mapping::parse(text, "own").unwrap_err().to_string().contains(expected_message), "{text}");
    }
}

#[test]
fn broken_lines_are_located_in_a_log_of_many_blocks() {
    let (flow, alert) = EVE.split_once('\n').unwrap();
    let text = format!("{}{}\n{}{alert}{EVE}", EVE.repeat(6000), &flow[..flow.len() - 1], &flow[..60]);
    let (alerts, diagnostics) = read_alerts_with(&text, "", &ReadOptions::default());
    assert_eq!((alerts.len(), diagnostics.files[0].non_alert_line_count), (6001, 6001));
    assert_eq!(
        diagnostics.files[0].first_skipped_lines.iter().map(|skipped_line| skipped_line.line).collect::<Vec<_>>(),
        [12001, 12002]
    );
    let mostly_malformed = format!("{alert}{}", "{\"timestamp\"\n".repeat(2));
    let error = parse(mostly_malformed.as_bytes(), "log", &build_model(""), &ReadOptions::default()).unwrap_err();
    assert!(error.to_string().contains("Suricata EVE"), "{error}");
}

fn compute_probabilities(model: &Model, log: EventLog) -> (Vec<f64>, u64) {
    let limit = InferenceLimits { engine: None, max_bytes: 1e9 };
    let options =
        DetectOptions { timeline_options: TimelineOptions::default(), keeps_history: true, forecast: None, limit };
    let detection = detect(model, log, options, &mut |_, _| {}).unwrap();
    let excluded_counts = &detection.timeline.excluded_counts;
    (detection.runs[0].probabilities.clone(), excluded_counts.dismissed + excluded_counts.ignored.iter().sum::<u64>())
}

#[test]
fn aggregation_changes_no_probability() {
    let model = build_model("ignore: [{source: 198.51.0.0/27}]");
    let mut rows = vec!["1740816900,web,dismiss,7,,,1740816600\n".to_owned()];
    rows.extend((0..30_000_u64).map(|row| {
        let random = row.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24;
        let (timestamp, rule) = (1_740_816_000 + random % 3000, random / 3000 % 9);
        let source = random / 27_000 % [1, 3, 2000][rule as usize % 3];
        let source = format!("198.51.{}.{}", (source + 30) / 256, (source + 30) % 256);
        format!("{timestamp},web,alert,R [rule {rule}],{source},{},\n", ["high", "medium"][rule as usize % 2])
    }));
    let parse_rows = |rows: &str| {
        let text = format!("time,node,event,rule,source,severity,since\n{rows}");
        parse(text.as_bytes(), "log", &model, &ReadOptions::default()).unwrap().0
    };
    // Merging starts only after many events.
    let (unmerged, merged) =
        (parse_rows(&rows.concat()), parse_rows(&("1740816000,pc,clear,,,,\n".repeat(50_000) + &rows.concat())));
    let with_clear = parse_rows(&("1740816000,pc,clear,,,,\n".to_owned() + &rows.concat()));
    assert_eq!(unmerged.events.len(), 30_001);
    assert!(merged.events.len() < 50_000 + 1500 && merged.sources.len() < unmerged.sources.len());
    let count_alerts = |log: &EventLog| -> u64 {
        log.events.iter().map(|event| if let EventKind::Alert(alert) = event.kind { alert.count() } else { 0 }).sum()
    };
    assert_eq!(count_alerts(&merged), 30_000);
    let ((expected, excluded_count), (actual, _)) =
        (compute_probabilities(&model, with_clear), compute_probabilities(&model, merged));
    assert_eq!(actual, expected);
    assert!(excluded_count > 1000 && expected.iter().any(|&probability| probability > 1e-4), "{expected:?}");
}

fn import_starter_model(text: &str, home_networks: &[&str]) -> Vec<String> {
    let options = ImportOptions {
        home_networks: home_networks.iter().map(|net| net.parse().unwrap()).collect(),
        ..Default::default()
    };
    let model = import_sources(vec![Source::from_bytes(text, "log").unwrap()], &options).unwrap().model;
    model.nodes.iter().map(|node| format!("{} {:?} {}", node.id, node.addresses, node.external.p)).collect()
}

#[test]
fn starter_model_holds_the_internal_hosts() {
    assert_eq!(import_starter_model(EVE, &[]), ["10.0.0.5 [] 0.1"]);
    assert_eq!(import_starter_model(EVE, &["203.0.113.0/24"]), ["203.0.113.7 [] 0.01"]);
    let public = FAST_LOG.replace("10.0.0.5", "192.0.2.1");
    assert_eq!(import_starter_model(&(public.replace("113.7", "113.8") + &public), &[]), ["192.0.2.1 [] 0.1"]);
    assert_eq!(import_starter_model(WAZUH, &[]), ["pc.corp.test [\"10.0.0.5\"] 0.1"]);
    let duplicate_name_log = WAZUH.replace("004", "005").replace("10.0.0.5", "10.0.0.6") + WAZUH;
    assert_eq!(import_starter_model(&duplicate_name_log, &[]), ["10.0.0.5 [] 0.1", "10.0.0.6 [] 0.1"]);
    let source = Source::from_bytes(duplicate_name_log.into_bytes(), "log").unwrap();
    assert!(import_sources(vec![source], &ImportOptions::default()).unwrap().counts.contains(&("machines", 2)));
}

proptest! {
    #![proptest_config(make_seeded_config(2000))]

    #[test]
    fn mutated_logs_give_events_or_a_located_error(
        bytes in mutation_strategy(select([EVE, FAST_LOG, SNORT_JSON, WAZUH, WAZUH_CSV, ZEEK, HAYABUSA, ECS].map(|log| log.repeat(2)).to_vec()))
    ) {
        match parse(&bytes, "log", &build_model(""), &ReadOptions::default()) {
            Ok((log, diagnostics)) => prop_assert_eq!(log.events.len(), diagnostics.files[0].row_count),
            Err(error) => prop_assert!(is_well_formed_error(&error), "{}", error),
        }
        if let Ok(imported) = import_sources(vec![Source::from_bytes(bytes, "log").unwrap()], &ImportOptions::default()) {
            let mut text = Vec::new();
            bagwatch_formats::model::write(&imported.model, bagwatch_formats::model::Format::Yaml, &mut text).unwrap();
            prop_assert_eq!(bagwatch_formats::model::parse(str::from_utf8(&text).unwrap(), "model"), Ok(imported.model));
        }
    }

    #[test]
    fn mutated_mappings_are_read_or_rejected(
        bytes in mutation_strategy(Just(include_str!("../../src/decoders/mappings/ecs.yaml").to_owned()))
    ) {
        match Mapping::parse(&String::from_utf8_lossy(&bytes), "mapping") {
            Ok(mapping) => {
                let options = ReadOptions { mappings: vec![mapping], ..ReadOptions::default() };
                let result = parse(ECS.as_bytes(), "log", &build_model(""), &options);
                prop_assert!(result.map_or_else(|error| is_well_formed_error(&error), |(log, _)| log.events.len() <= 3));
            }
            Err(error) => prop_assert!(error.to_string().contains("help: ")),
        }
    }
}
