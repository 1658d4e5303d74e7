use serde_json::json;

use crate::{TestDirectory, assert_contains};

const MODEL: &str = "version: 1
nodes: [{id: web, external: 0.5}, {id: pc1}, {id: pc2}]
groups: {office: [pc1, pc2]}
edges: [{from: web, to: office, p: 0.5}]
";

/// `web` is compromised in 4 of 8 possible records, and its exploit works in 2 of 8 attempts. Line 3 is impossible.
fn create_office_directory() -> TestDirectory {
    let records = "pc2,Web,pc1\n0,0,0\n1,0,0\n0,0,0\n0,0,0\n0,0,0\n0,1,0\n0,1,0\n0,1,1\n1,1,0\n";
    TestDirectory::with_files(&[("model.yaml", MODEL), ("records.csv", records), ("empty.csv", "web,pc1,pc2\n")])
}

const LEARN: &str = "learn model.yaml --records records.csv";

#[test]
fn ties_group_parameter_and_round_trips_each_format() {
    let directory = create_office_directory();
    for output in ["out.yaml", "out.json", "out.bif", "out.xdsl"] {
        let expected = json!({
            "records": 9,
            "impossible": {"count": 1, "examples": [{"line": 3}]},
            "parameters": [{"estimate": 0.5, "support": 8}, {"name": "web->office", "estimate": 0.25, "support": 8}],
        });
        assert_contains(&directory.run_json(&format!("{LEARN} --method mle -o {output}")), &expected, 1e-6);
        let risk = json!({"marginals": {"pc1": {"compromised": 0.125}}});
        assert_contains(&directory.run_json(&format!("risk {output}")), &risk, 1e-9);
    }
}

#[test]
fn prints_default_fit() {
    insta::assert_snapshot!(create_office_directory().run_text(&format!("{LEARN} -o out.yaml")));
}

#[test]
fn weighted_method_also_reports_unweighted_estimate() {
    let result = create_office_directory().run_json(&format!("{LEARN} --method weighted --eta 0.5 -o out.yaml"));
    assert_contains(&result["parameters"][1]["unweighted"], &json!(0.25), 1e-9);
    assert!(result["parameters"][1]["estimate"].as_f64().unwrap() < 0.2);
}

#[test]
fn excludes_records_outside_selection() {
    let result = create_office_directory().run_json(&format!("{LEARN} --selected-on any -o out.yaml"));
    assert_contains(&result, &json!({"unselected": {"count": 4}, "impossible": {"count": 1}}), 0.0);
}

#[test]
fn failure_leaves_output_unchanged() {
    let directory = create_office_directory();
    assert!(
        directory.run_error("learn model.yaml --records empty.csv -o model.yaml").contains("no records to learn from")
    );
    assert!(directory.run_error(&format!("{LEARN} --selected-on wbe -o model.yaml")).contains("no node `wbe`"));
    assert!(
        directory
            .run_error(&format!("{LEARN} --method mle --prior flat -o model.yaml"))
            .contains("`--prior flat` cannot be used with `--method mle`")
    );
    assert_eq!(directory.run(&format!("{LEARN} --flip-rate 5 -o model.yaml")).status, 2);
    assert_eq!(directory.read("model.yaml"), MODEL);
}

#[test]
fn backs_up_model_on_each_overwrite() {
    let directory = create_office_directory();
    assert!(directory.run_text(&format!("{LEARN} -o model.yaml")).contains("is now model.yaml.bak"));
    let first = directory.read("model.yaml");
    directory.run_text(&format!("{LEARN} -o model.yaml"));
    assert_eq!([directory.read("model.yaml.bak"), directory.read("model.yaml.bak2")], [MODEL, first.as_str()]);
}

#[test]
fn computes_bound_from_model_or_options() {
    let (directory, accuracy) = (create_office_directory(), "--epsilon 0.1 --delta 0.05");
    let bound = 288.0 * 9.0 * 2.0 / 0.01 * 91f64.ln().powi(2) * (91.0f64 / 0.005).ln();
    for size in ["model.yaml", "--nodes 3 --max-parents 1"] {
        assert_contains(&directory.run_json(&format!("samples {size} {accuracy}")), &json!({"bound": bound}), 1e-4);
    }
    assert_eq!(directory.run("samples --nodes 3").status, 2);
    assert!(
        directory
            .run_error("samples --nodes 3 --max-parents 1 --epsilon 1000")
            .contains("no meaning at `--epsilon 1000`")
    );
}

#[test]
fn prints_sample_size_simulation() {
    insta::assert_snapshot!(
        create_office_directory().run_text("samples model.yaml --target pc1 --epsilon 0.3 --flip-rate 0.02")
    );
}
