use serde_json::{Value, json};

use crate::{TestDirectory, assert_contains};

const WATCHED: &str = "
step: 5m
reimage_failure: 0.1
nodes: [{id: a, external: 0.1, host: box}, {id: b, external: 0.1, host: box}, {id: c, external: 0.1}]
sensors: [{id: ids, false_alarm: 0.01, miss: 0.8, entry_miss: 0.4, watches: [a, b]}]
";

fn run_detect(model: &str, log: &str, options: &str) -> Value {
    TestDirectory::with_files(&[("m.yaml", model), ("log.csv", log)])
        .run_json(format!("detect m.yaml log.csv {options}").trim())
}

fn get_last_probability(result: &Value, node: &str) -> f64 {
    result["steps"].as_array().unwrap().last().unwrap()["probability"][node].as_f64().unwrap()
}

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert_contains(&json!(actual), &json!(expected), 1e-12);
}

#[test]
fn matches_reference_cases() {
    for (case, model, steps) in [("paper10", "model.yaml", 20), ("mesh-soc", "model.json", 40)] {
        let directory = TestDirectory::copy_of(&format!("crates/cli/tests/cases/{case}"));
        let result = directory.run_json(&format!("detect {model} events.csv --steps {steps} --history"));
        assert_contains(&result, &serde_json::from_str(&directory.read("expected.json")).unwrap(), 1e-9);
    }
}

#[test]
fn prints_plant_example() {
    insta::assert_snapshot!(
        TestDirectory::copy_of("examples/plant").run_text("detect model.yaml events.csv --history --forecast 7d")
    );
}

#[test]
fn assigns_timestamps_to_aligned_half_open_steps() {
    let timed = "time,node\n2026-01-01T00:19:59Z,b\n2026-01-01T00:04:59Z,a\n2026-01-01T00:05:00Z,a\n";
    let (timed, numbered) =
        (run_detect(WATCHED, timed, "--history"), run_detect(WATCHED, "step,node\n1,a\n2,a\n4,b\n", "--history"));
    assert_contains(&timed["steps"], &numbered["steps"], 0.0);
    assert_eq!(timed["steps"][3]["time"], "2026-01-01T00:20:00Z");
}

#[test]
fn timestamped_reimage_applies_in_next_step_and_to_current_estimate() {
    let log = "time,node,event\n2026-01-01T00:01:00Z,a,confirmed\n2026-01-01T00:02:00Z,box,reimage\n";
    let at_once = run_detect(WATCHED, log, "");
    assert_contains(&at_once, &json!({"steps": [{"step": 1, "probability": {"a": 0.1}}], "flagged": []}), 1e-12);
    assert_near(get_last_probability(&at_once, "b"), 0.1 * 0.04 / (0.04 + 0.9 * 0.99));
    let numbered = run_detect(WATCHED, "step,node,event\n1,a,confirmed\n2,b,reimage\n", "--history");
    assert_contains(
        &run_detect(WATCHED, log, "--until 2026-01-01T00:09:00Z --history")["steps"],
        &numbered["steps"],
        0.0,
    );
}

#[test]
fn alert_overrides_clear_and_clear_defaults_to_inspection() {
    let both = run_detect(WATCHED, "step,node,event,sensor\n1,a,alert,\n1,a,clear,ids\n1,a,alert,\n", "");
    assert_near(get_last_probability(&both, "a"), 0.06 / (0.06 + 0.9 * 0.01));
    let inspected = run_detect(WATCHED, "step,node,event\n1,a,clear\n", "");
    assert_near(get_last_probability(&inspected, "a"), 0.04 * 0.1 / (0.04 * 0.1 + 0.9 * 0.99 * 0.99));
    assert_eq!(inspected["unseen"], json!(["c"]));
}

#[test]
fn ignores_silence_during_outage() {
    let result = run_detect(WATCHED, "step,node,event,since\n3,a,outage,1\n", "");
    assert_near(get_last_probability(&result, "a"), 1.0 - 0.9f64.powi(3));
    assert!(get_last_probability(&result, "b") < 0.2);
    let graded = run_detect("nodes: [{id: a, external: 0.1}]", "step,node,event,since\n3,,outage,1\n", "");
    assert_near(get_last_probability(&graded, "a"), 1.0 - 0.9f64.powi(3));
}

#[test]
fn excludes_dismissed_and_ignored_alerts() {
    let header = "step,node,event,rule,severity,source,since\n";
    let false_alerts = "3,a,alert,beacon,critical,10.0.9.9,\n4,a,alert,beacon,critical,10.0.9.9,\n";
    for (model, kept) in
        [(WATCHED, "2,a,alert,,,,\n"), ("nodes: [{id: a, external: 0.0001}]\n", "2,a,alert,scan,low,,\n")]
    {
        let run = |model: &str, rows: &str| run_detect(model, &format!("{header}{kept}{rows}"), "--steps 9 --history");
        let mut without = run(model, "");
        without.as_object_mut().unwrap().remove("notes");
        assert!(get_last_probability(&run(model, false_alerts), "a") > get_last_probability(&without, "a") + 0.01);
        for dismissal in ["6,a,dismiss,,,,3\n", "6,a,dismiss,beacon,,,\n", "3,a,dismiss,,,,3\n4,a,dismiss,,,,4\n"] {
            assert_contains(&run(model, &format!("{false_alerts}{dismissal}")), &without, 0.0);
        }
        let ignoring = run(&format!("{model}ignore: [{{source: 10.0.9.0/24}}]"), false_alerts);
        assert_contains(&ignoring, &without, 0.0);
        assert!(ignoring["notes"].to_string().contains("`ignore` rule 1 left out 2 alerts"));
    }
}

#[test]
fn keeps_flag_until_closed() {
    let model = WATCHED.replace("external: 0.1", "external: 0.001");
    let flagged =
        |rows: &str| run_detect(&model, &format!("step,node,event\n1,a,alert\n2,a,alert\n{rows}"), "--steps 30");
    let faded = flagged("");
    assert!(get_last_probability(&faded, "a") < 0.1);
    assert_contains(&faded["flagged"], &json!([{"node": "a", "step": 2}]), 0.0);
    assert_eq!(flagged("20,b,reimage\n")["flagged"], json!([]));
    assert_eq!(flagged("20,a,dismiss\n")["flagged"], json!([]));
}

#[test]
fn filters_runs_independently_and_counts_excluded_rows() {
    let result = run_detect(WATCHED, "run,step,node\nx,1,a\ny,1,a\ny,7,b\n", "--steps 2");
    assert_eq!(result["steps"][0]["probability"], result["steps"][1]["probability"]);
    assert_eq!(
        (&result["steps"][1]["run"], &result["notes"][0]),
        (&json!("y"), &json!("left out 1 row after the last step"))
    );
}

#[test]
fn forecasts_without_observations_after_pending_reimage() {
    let log = "time,node,event\n2026-01-01T00:01:00Z,a,confirmed\n2026-01-01T00:02:00Z,a,reimage\n";
    let expected = json!([{"step": 4, "time": "2026-01-01T00:20:00Z", "probability": {"a": 1.0 - 0.9f64.powi(3), "c": 1.0 - 0.9f64.powi(4)}}]);
    for horizon in ["3", "11m"] {
        assert_contains(&run_detect(WATCHED, log, &format!("--forecast {horizon}"))["forecast"], &expected, 1e-12);
    }
}

#[test]
fn explains_plant_example() {
    let directory = TestDirectory::copy_of("examples/plant");
    let result = directory.run_json("explain model.yaml events.csv --node jump-host");
    assert_eq!(result["break_in"]["likeliest"]["time"], "2026-03-04T13:45:00Z");
    assert_contains(&result["route"], &json!([{"node": "pc-planner"}, {"node": "jump-host"}]), 0.0);
    insta::assert_snapshot!(directory.run_text("explain model.yaml events.csv --node jump-host"));
}

#[test]
fn warns_of_alerts_on_unreachable_node() {
    let result = run_detect("nodes: [{id: a, external: 0.1}, {id: b}]", "step,node\n1,a\n1,b\n", "");
    assert!(result["notes"][0].as_str().unwrap().starts_with("alerts on b count for nothing"));
}

#[test]
fn returns_prior_for_empty_log() {
    let result = run_detect("{prior: 0.25, nodes: [{id: a}]}", "step,node\n", "--history");
    assert_contains(&result["steps"], &json!([{"step": 0, "probability": {"a": 0.25}}]), 0.0);
}

#[test]
fn escapes_node_names() {
    let model = r#"{"prior": 1, "nodes": [{"id": "=cmd\u001b[2J"}]}"#;
    let directory = TestDirectory::with_files(&[("m.json", model), ("log.csv", "step,node\n")]);
    assert!(!directory.run_text("detect m.json log.csv").contains('\u{1b}'));
    assert!(directory.run_text("detect m.json log.csv --format csv").contains("\n0,'=cmd"));
}

#[test]
fn never_prints_posterior_as_100_percent() {
    let model = "nodes: [{id: web, prior: 0.5}]\nsensors: [{id: ids, false_alarm: 0.0001, miss: 0.1}]\n";
    let alerts: String = (1..=20).map(|step| format!("{step},web\n")).collect();
    let directory =
        TestDirectory::with_files(&[("model.yaml", model), ("events.csv", &format!("step,node\n{alerts}"))]);
    for command in ["detect model.yaml events.csv", "explain model.yaml events.csv --node web"] {
        let text = directory.run_text(command);
        let answer = text.lines().find(|line| line.starts_with("web") && line.contains('%')).expect(&text);
        assert!(answer.contains(">99.9%") && !answer.contains("100%"), "{text}");
    }
}
