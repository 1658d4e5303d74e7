use insta::assert_snapshot;
use serde_json::json;

use crate::{TestDirectory, assert_contains};

const LOOP: &str = "
nodes: [{id: web, external: 0.3}, {id: 'app(1,2)', value: 10}, {id: db, value: 100}]
edges: [{from: web, to: 'app(1,2)', p: 0.5}, {from: 'app(1,2)', to: web, p: 0.9}, {from: 'app(1,2)', to: db, p: 0.2}]
";

#[test]
fn reports_posterior_and_prior() {
    let result = TestDirectory::with_files(&[("m.yaml", LOOP)]).run_json("risk m.yaml --given app(1,2)=compromised");
    let expected = json!({
        "engine": "exact",
        "evidence_probability": 0.15,
        "expected_loss": 31,
        "marginals": {"web": {"clean": 0, "compromised": 1}, "db": {"compromised": 0.2}},
        "prior": {"expected_loss": 4.8, "marginals": {"web": {"compromised": 0.3}, "db": {"compromised": 0.03}}},
    });
    assert_contains(&result, &expected, 1e-12);
    assert!(result.get("standard_error").is_none());
}

#[test]
fn labels_sampled_result() {
    let directory = TestDirectory::with_files(&[("m.yaml", LOOP)]);
    let result = directory.run_json("risk m.yaml --engine sampled");
    assert_contains(&result, &json!({"engine": "sampled", "marginals": {"db": {"compromised": 0.03}}}), 0.002);
    assert_contains(&result["standard_error"]["web"]["clean"], &json!(0.0005), 0.0005);
    assert!(directory.run_text("risk m.yaml --engine sampled --format csv").starts_with("note: Approximate"));
}

#[test]
fn reports_posterior_or_error_for_each_case() {
    let directory =
        TestDirectory::with_files(&[("m.yaml", LOOP), ("cases.csv", "case,web,db\nfirst,yes,?\nsecond,0,1\n")]);
    let expected = json!([
        {"line": 2, "name": "first", "marginals": {"db": {"compromised": 0.1}}},
        {"line": 3, "error": "these observations cannot all hold under the model: `web=clean`, `db=compromised`"},
    ]);
    assert_contains(&directory.run_json("risk m.yaml --cases cases.csv")["cases"], &expected, 1e-12);
    assert_snapshot!(
        directory.run_text("risk m.yaml --cases cases.csv")
            + &directory.run_text("risk m.yaml --cases cases.csv --format csv")
    );
}

#[test]
fn rejects_invalid_evidence() {
    let directory = TestDirectory::with_files(&[("m.yaml", LOOP)]);
    assert!(directory.run_error("risk m.yaml --given wbe=clean").contains("did you mean `web`?"));
    let clash = directory.run_error("risk m.yaml --given web=clean --given app(1,2)=clean --given db");
    assert!(clash.contains("`web=clean`, `db=compromised`"), "{clash}");
}

#[test]
fn prints_mail_server_example() {
    assert_snapshot!(TestDirectory::copy_of("examples/risk").run_text("risk mail-server.yaml"));
}
