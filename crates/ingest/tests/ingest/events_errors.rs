use bagwatch_engine::model::Model;
use bagwatch_ingest::{ReadOptions, parse};

use crate::{build_office_model, read_log};

fn format_errors(logs: &[&str]) -> String {
    logs.iter().map(|log| format!("error: {}\n\n", read_log(log).expect_err(log))).collect()
}

#[test]
fn rejects_invalid_values() {
    insta::assert_snapshot!(format_errors(&[
        "step,node,event\n1,web,alert\n2,web,reimgae\n",
        "{\"step\": 1, \"node\": \"web\", \"sensor\": \"idz\"}",
        "step,node,severity\n1,web,3\n",
        "step,node,event,sensor\n1,web,clear,graded\n",
        "step,node,event\n1,web,outage\n",
        "step,node,event,since\n1,web,dismiss,2\n",
        "run,step,node\n1,1,web\n,2,web\n",
    ]));
}

#[test]
fn rejects_invalid_steps_and_times() {
    insta::assert_snapshot!(format_errors(&[
        "step,node\n0,web\n",
        "step;node\n1.000;web\n",
        "step,node\n#REF!,web\n",
        "step,node\n2025-03-01T08:00:00Z,web\n",
        "time,node\n3,web\n",
        "time,node\n2025-02-30T08:00:00Z,web\n",
        "time,node\n01/03/2025 08:00,web\n",
        "step,time,node\n1,,web\n,2025-03-01T08:00:00Z,web\n",
    ]));
}

#[test]
fn rejects_unreadable_files() {
    insta::assert_snapshot!(format_errors(&[
        "1,web,alert\n2,web,clear\n",
        "step,nodes,event\n1,web,alert\n",
        "when,node\n1,web\n",
        "step,node,Node\n1,web,pc1\n",
        "step,node,event\n1;web;alert\n2;web;clear\n3,web,alert\n",
        "step,node\n1,wbe\n2,printer\n",
        "[\n  {\n    \"step\": 1,\n    \"node\": \"web\"\n  }\n]\n",
        "PK\x03\x04",
    ]));
}

#[test]
fn times_need_a_step_length() {
    let model = Model { step: None, ..build_office_model() };
    let error = parse(b"time,node\n2025-03-01T08:00:00Z,web\n", "log", &model, &ReadOptions::default()).unwrap_err();
    assert_eq!(error.line(), Some(2));
    assert!(error.to_string().contains("`step: 5m`"), "{error}");
}
