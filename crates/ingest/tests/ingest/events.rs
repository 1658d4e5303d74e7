use bagwatch_engine::events::{Alert, AlertSource, Category, EventKind, EventLog, SensorRef, Severity, TimeBase};
use bagwatch_engine::model::Model;
use bagwatch_engine::time::{MINUTE, SECOND};
use bagwatch_ingest::{ReadOptions, parse};

use crate::{build_office_model, read_log};

fn collect_event_kinds(log: &EventLog) -> Vec<(i64, EventKind)> {
    log.events.iter().map(|event| (event.timestamp, event.kind)).collect()
}

fn collect_line_numbers(log: &EventLog) -> Vec<u32> {
    log.events.iter().map(|event| event.location.line).collect()
}

fn make_alert(node: u32) -> EventKind {
    EventKind::Alert(Alert { node, ..Alert::default() })
}

#[test]
fn reads_each_kind_of_event() {
    let (log, diagnostics) = read_log(
        "step,node,event,sensor,rule,severity,source,category,since
1,pc1,,graded,Beacon,HIGH,10.0.1.5,c2,
2,pc1,clear,inspection,,,,,
3,rack,reimage,,,,,,
4,pc2,confirmed,,,,,,
5,pc1,dismiss,,Beacon,,,,
6,pc1,dismiss,,,,,,2
7,,outage,ids,,,,,7
",
    )
    .unwrap();
    let beacon = Alert {
        repeat_count: 0,
        node: 2,
        sensor: Some(SensorRef::Graded),
        rule: Some(0),
        source: Some(0),
        severity: Some(Severity::High),
        category: Some(Category::Compromise),
    };
    let expected = [
        (1, EventKind::Alert(beacon)),
        (2, EventKind::Clear { node: 2, sensor: Some(SensorRef::Listed(1)) }),
        (3, EventKind::Reimage { node: 0 }),
        (4, EventKind::Confirmed { node: 3 }),
        (5, EventKind::Dismiss { node: 2, rule: Some(0), since: i64::MIN }),
        (6, EventKind::Dismiss { node: 2, rule: None, since: 2 }),
        (7, EventKind::Outage { node: None, sensor: Some(SensorRef::Listed(0)), since: 7 }),
    ];
    assert_eq!(collect_event_kinds(&log), expected);
    assert_eq!((log.time_base, log.rules), (TimeBase::Steps, vec!["Beacon".to_owned()]));
    assert_eq!(log.sources, [AlertSource { name: "10.0.1.5".into(), node: Some(0) }]);
    assert_eq!(diagnostics.format_messages(), [""; 0]);
}

#[test]
fn reads_dialects_of_csv_and_json_without_a_warning() {
    let expected = [(1, make_alert(0)), (20, EventKind::Reimage { node: 2 })];
    for text in [
        "step,node,event\r\n1,web,alert\r\n20,pc1,reimage",
        "step,node,event\r1,web,alert\r20,pc1,reimage\r",
        "\u{feff}sep=;\nAlerts, March\n\n Step ;NODE;\"Event\";\n1,0; WEB ;Alert;\n;;;\n\n2e1;pc1;Re-image;\n",
        "event\thost\tstep\tnotes\n\t2001:DB8:0:0::1\t1\t5\" disk\nreimage\tpc1\t20\t\n",
        "step,host,node,event\n1,pc2,Web01.Example.org.,NULL\n# later\nstep,host,node,event\n20,pc2,pc1,reimage\n",
        "{\"step\": 1, \"node\": \"10.0.1.5:443\", \"rule\": null}\n\n{\"Node\": \"p\\u00631\", \"host\": \"pc2\", \"step\": \"20\", \"event\": \"reimage\"}",
        "[\n{\"step\": 1.0, \"node\": \"web\", \"tags\": [{}]},\n{\"step\": 20, \"node\": \"pc1\", \"event\": \"reimage\"}\n]\n",
    ] {
        let (log, diagnostics) = read_log(text).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(
            (collect_event_kinds(&log), diagnostics.format_messages()),
            (expected.to_vec(), Vec::new()),
            "{text}"
        );
    }
}

#[test]
fn prefers_time_to_step_if_the_model_has_a_step_length() {
    let text = b"step,time,node\n7,1970-01-01T00:05:01Z,web\n";
    let (log, _) = read_log(text).unwrap();
    assert_eq!((log.time_base, log.events[0].timestamp), (TimeBase::Time, 5 * MINUTE + SECOND));
    let (log, _) = parse(text, "log", &Model { step: None, ..build_office_model() }, &ReadOptions::default()).unwrap();
    assert_eq!((log.time_base, log.events[0].timestamp), (TimeBase::Steps, 7));
}

#[test]
fn runs_are_numbered_as_they_appear() {
    let (log, _) = read_log("run,step,node\nb,1,web\na,1,web\nb,2,web\n").unwrap();
    assert_eq!(log.events.iter().map(|event| event.run).collect::<Vec<_>>(), [0, 1, 0]);
    assert_eq!(log.runs, ["b", "a"]);
}

#[test]
fn lines_are_counted_through_titles_blanks_and_quoted_line_breaks() {
    let (log, _) = read_log("Title\r\nstep,node,rule\r\n1,web,\"a\r\n\"\"b\"\"\"\r\n\r\n2,web,c\r\n").unwrap();
    assert_eq!(collect_line_numbers(&log), [3, 6]);
    assert_eq!(log.rules, ["a\r\n\"b\"", "c"]);
}

#[test]
fn skips_only_the_malformed_line() {
    for malformed_line in [
        "2,web,alert,\"cut, o",
        "2,we",
        "2,web,ale",
        "garbage",
        "so, it, seems, to be",
        "2,web,alert,a,b",
        ",web,alert,a",
        "\x01\x02,web,alert,c",
    ] {
        for rule in ["b", "\"b, c\""] {
            let (log, diagnostics) =
                read_log(format!("step,node,event,rule\n1,web,alert,a\n{malformed_line}\n3,web,alert,{rule}\n"))
                    .unwrap();
            assert_eq!(
                (collect_line_numbers(&log), diagnostics.files[0].skipped_line_count),
                (vec![2, 4], 1),
                "{malformed_line}"
            );
            assert_eq!(diagnostics.files[0].first_skipped_lines[0].line, 3);
        }
    }
}

#[test]
fn keeps_complete_rows_of_a_truncated_file_and_warns() {
    for (prefix, last_row) in [
        ("step,node,event\n1,web,alert\n", "2,pc1,clear"),
        ("time,node,event\n2025-03-01T08:00:00Z,web,alert\n", "2025-03-01T09:00:00Z,pc1,reimage"),
        ("{\"step\": 1, \"node\": \"web\"}\n", "{\"step\": 2, \"node\": \"pc1\"}"),
    ] {
        for length in 1..last_row.len() {
            let (log, diagnostics) = read_log(format!("{prefix}{}", &last_row[..length])).unwrap();
            let truncated_row = &last_row[..length];
            // A row with an empty `event` cannot be told from a complete one.
            let expected = if truncated_row.ends_with("pc1,") { (2, 0) } else { (1, 1) };
            assert_eq!((log.events.len(), diagnostics.files[0].skipped_line_count), expected, "{truncated_row}");
            assert_eq!(diagnostics.format_messages().len(), 1, "{truncated_row}");
        }
    }
}

#[test]
fn id_in_other_letter_case_matches_only_if_unique() {
    let model = bagwatch_formats::model::parse("nodes: [{id: db}, {id: DB}]", "m").unwrap();
    let (log, _) = parse(b"step,node\n1,DB\n2,Db\n", "log", &model, &ReadOptions::default()).unwrap();
    assert_eq!(collect_event_kinds(&log), [(1, make_alert(1)), (2, EventKind::Unmatched)]);
}

#[test]
fn warns_about_everything_skipped_or_assumed() {
    let model = Model { sensors: Vec::new(), ..build_office_model() };
    let logs = [
        "step,node\n",
        "step,node\n1,web\n1,wbe\n2,wbe\n1,10.0.1.6\n1,rack\n1,pc1.example.org\n1,a\n1,\x1b[2J\n",
        "step,node,evnt\n1,web,clear\n",
        "{\"step\": 1, \"node\": \"web\", \"severty\": \"low\"}\n{\"step\": 1}\n{\"step\": 2, \"node\": \"web\"}",
        "time,node,sensor,category\n2025-03-01 08:00,web,suricata,Misc activity\n",
        "step,node,event,rule\n1,web,alert,a\n2,web,reimage\n3,web\n",
    ];
    let diagnostics = logs.map(|text| parse(text.as_bytes(), "log", &model, &ReadOptions::default()).unwrap().1);
    insta::assert_snapshot!(diagnostics.map(|diagnostics| diagnostics.format_messages().join("\n")).join("\n\n"));
}

#[test]
fn documented_logs_are_valid() {
    let manual = include_str!("../../../../docs/reference/event-log.md");
    for fence in ["```csv", "```json"] {
        let example = manual.split(fence).nth(1).and_then(|rest| rest.split("```").next()).unwrap();
        assert_eq!(read_log(example).unwrap().1.format_messages(), [""; 0]);
    }
}

#[test]
fn normalises_accents_and_joins_date_and_time_columns() {
    let model = bagwatch_formats::model::parse("step: 5m\nnodes: [{id: caf\u{e9}}]", "model").unwrap();
    let read = |bytes: &[u8]| bagwatch_ingest::parse(bytes, "log", &model, &Default::default());
    let (log, _) = read("date;time;node\n01.03.2025;08:00;cafe\u{301}\n".as_bytes()).unwrap();
    assert_eq!((log.events[0].timestamp, log.events[0].kind.observed_node()), (1_740_816_000_000_000, Some(0)));
    assert!(read(b"step,node\n1,caf\xe9\n").unwrap_err().to_string().contains("UTF-8"));
}
