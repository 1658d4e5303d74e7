use serde_json::{Value, json};

use crate::{TestDirectory, assert_contains};

const CHAIN: &str = "version: 1
nodes: [{id: web, external: 0.5}, {id: db}, {id: island}]
edges: [{from: web, to: db, p: 0.4}]
";

fn create_chain_directory() -> TestDirectory {
    TestDirectory::with_files(&[("model.yaml", CHAIN)])
}

#[test]
fn prints_zero_day_study() {
    let directory = TestDirectory::copy_of("examples/risk");
    insta::assert_snapshot!(
        directory.run_text("sensitivity zero-day.yaml --target root(2) --noise normal --threshold 0.02 --top 4")
    );
}

#[test]
fn chain_matches_analytic_values() {
    let result = create_chain_directory().run_json(
        "sensitivity model.yaml --target db --node db --node island --scale 0.01 --trials 20000 --threshold 0.3",
    );
    // To first order p moves by 0.01 * (0.6 z - 0.4 z'), and the target by half of that.
    let sd = 0.005 * 0.52f64.sqrt();
    let expected = json!({
        "baseline": 0.2,
        "studies": [
            {"nodes": ["db", "island"], "noise": "normal", "probability": {"mean": 0.2, "sd": sd, "p95": 0.2 + 1.645 * sd}},
            {"nodes": ["db", "island"], "noise": "pareto"},
            {"nodes": ["db"], "noise": "normal", "crossing_rate": 0},
            {"nodes": ["db"], "noise": "pareto"},
            {"nodes": ["island"], "probability": {"p05": 0.2, "sd": 0}, "kl": {"p95": 0}, "percent_error": {"mean": 0}},
            {"nodes": ["island"]},
        ],
        "derivatives": [
            {"parameter": "external of db", "derivative": 0.8},
            {"parameter": "web->db", "derivative": 0.5},
            {"parameter": "external of web", "derivative": 0.4},
            {"parameter": "external of island", "derivative": 0},
        ],
        "threshold": {"changes": [{"new_value": 0.125}, {"new_value": 0.6}, {"new_value": 0.75}]},
        "uncertainty": {"variance_share": {"db": 0.6, "web": 0.4}},
    });
    assert_contains(&result, &expected, 2e-4);
}

#[test]
fn handles_baselines_of_zero_and_one() {
    for (question, baseline) in [("--target island", 0.0), ("--target web --given db", 1.0)] {
        let result = create_chain_directory().run_json(&format!("sensitivity model.yaml {question}"));
        assert_eq!(result["baseline"], baseline);
        for study in result["studies"].as_array().unwrap() {
            assert_contains(study, &json!({"probability": {"mean": baseline, "sd": 0}, "kl": {"p95": 0}}), 1e-12);
            assert_eq!(study["percent_error"].is_null(), baseline == 0.0);
        }
    }
}

#[test]
fn writes_csv_row_for_each_measure() {
    let text = create_chain_directory()
        .run_text("sensitivity model.yaml --target db --node island --noise pareto --format csv");
    assert_eq!(text.lines().nth(1), Some("chosen,island,pareto,0.2,probability,0.2,0.0,0.2,0.2,0.2"));
    assert_eq!(text.lines().count(), 4);
}

#[test]
fn rejects_invalid_queries_with_help() {
    let directory = create_chain_directory();
    let error = |arguments: &str| directory.run_error(&format!("sensitivity model.yaml {arguments}"));
    assert!(error("--target wbe").contains("no node `wbe`"));
    assert!(error("--target db --given web --given island").contains("`island=compromised` is impossible"));
    assert!(error("--target db --trials 1000000000").contains("change --trials"));
    for usage in [
        "--seed 1",
        "--target db --scale nan",
        "--target db --threshold 5",
        "--target db --steps 3",
        "--target db --perturb log-odds",
    ] {
        assert_eq!(directory.run(&format!("sensitivity model.yaml {usage}")).status, 2, "{usage}");
    }
}

#[test]
fn samples_model_too_large_for_exact_inference() {
    let names: Vec<_> = (0..24).map(|node| format!("n{node}")).collect();
    let model = json!({
        "version": 1,
        "nodes": names.iter().map(|id| json!({"id": id, "external": 0.1})).collect::<Value>(),
        "groups": {"all": names},
        "edges": [{"from": "all", "to": "all", "p": 0.1}],
    });
    let directory = TestDirectory::with_files(&[("model.json", &model.to_string())]);
    let command = "sensitivity model.json --target n0 --node n1 --noise normal --trials 4";
    let result = directory.run_json(command);
    assert_contains(&result, &json!({"engine": "sampled", "trials": 4}), 0.0);
    let risk = &directory.run_json("risk model.json")["marginals"]["n0"]["compromised"];
    assert_contains(&result["baseline"], risk, 0.004);
    assert!(directory.run_error(&format!("{command} --engine exact")).contains("too large for exact inference"));
}

#[test]
fn flip_rate_matches_normal_tail_probability() {
    let model = "version: 1
nodes: [{id: near, external: 0.4}, {id: far, external: 0.0001}]
sensors: [{id: ids, false_alarm: 0.1, miss: 0.1}]
";
    let directory = TestDirectory::with_files(&[("model.yaml", model), ("log.csv", "step,node\n2,near\n")]);
    let study = |arguments: &str| {
        directory.run_json(&format!(
            "sensitivity model.yaml --events log.csv --steps 1 --noise normal --trials 3000{arguments}"
        ))
    };
    // The log-odds of `near` are ln(2/3), and the noise on them has sd 0.5 * sqrt(2): a normal tail from 0.573.
    let verdicts =
        json!([{"node": "near", "baseline": 0.4, "compromised": false, "flip_rate": 0.283}, {"flip_rate": 0}]);
    assert_contains(&study(""), &json!({"perturbation": "log-odds", "studies": [{"verdicts": verdicts}]}), 0.025);
    assert_eq!(study(" --node far")["studies"][0]["any_flip_rate"], 0.0);
    let far = |arguments| study(arguments)["studies"][0]["verdicts"][1]["probability"]["p95"].as_f64().unwrap();
    assert!(far("") < 0.001 && far(" --perturb probability") > 0.1);
}

#[test]
fn prints_plant_classifications() {
    insta::assert_snapshot!(
        TestDirectory::copy_of("examples/plant").run_text("sensitivity model.yaml --events events.csv --trials 20")
    );
}
