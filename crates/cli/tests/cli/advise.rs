use serde_json::json;

use crate::{TestDirectory, assert_contains};

const MODEL: &str = "
version: 1
step: 1h
reimage_failure: 0
nodes:
  - {id: user, host: web, prior: 0.5}
  - {id: root, host: web, prior: 0.5, value: 3}
  - {id: '=pc', prior: 0.4}
  - {id: safe}
";

#[test]
fn prints_plant_example() {
    insta::assert_snapshot!(TestDirectory::copy_of("examples/plant").run_text("advise model.yaml events.csv"));
}

#[test]
fn advises_whole_hosts_from_prior_without_log() {
    let directory = TestDirectory::with_files(&[("model.yaml", MODEL)]);
    for engine in ["exact", "approximate"] {
        let advice = directory.run_json(&format!("advise model.yaml --reimage 9 --horizon 2d --engine {engine}"));
        let hosts = json!([{"host": "web", "nodes": ["user", "root"], "gain": 2, "method": engine}, {"gain": 0.4}]);
        let expected = json!({"engine": engine, "horizon": 48, "reimage": hosts, "inspect": null, "patch": null});
        assert_contains(&advice, &expected, 1e-12);
    }
    // At 0.4, the error probability is 0.4 before the observation and 0.6 * 0.01 + 0.4 * 0.1 after it.
    let looks = json!({"sensor": "inspection", "inspect": [{"node": "=pc", "gain": 0.354}]});
    assert_contains(&directory.run_json("advise model.yaml --reimage 1 --inspect 2"), &looks, 1e-12);
    assert!(directory.run_text("advise model.yaml --format csv").contains("\nreimage,2,'=pc,0."));
}

#[test]
fn applies_pending_reimage_before_advising() {
    let log = "time,node,event\n2026-03-04T10:30:00Z,web,reimage\n";
    let directory = TestDirectory::with_files(&[("model.yaml", MODEL), ("events.csv", log)]);
    let expected = json!({"reimage": [{"host": "=pc"}]});
    assert_contains(&directory.run_json("advise model.yaml events.csv --reimage 2"), &expected, 0.0);
    let expected = json!({"inspect": [{"node": "=pc"}]});
    assert_contains(&directory.run_json("advise model.yaml events.csv --inspect 2"), &expected, 0.0);
}

#[test]
fn rejects_multiple_runs_and_invalid_horizon() {
    let numbered = MODEL.replace("step: 1h\n", "");
    let directory =
        TestDirectory::with_files(&[("model.yaml", &numbered), ("runs.csv", "run,step,node\na,1,user\nb,1,root\n")]);
    assert!(directory.run_error("advise model.yaml runs.csv").contains("the log holds 2 runs"));
    assert!(directory.run_error("advise model.yaml --horizon 2d").contains("step"));
    assert_eq!(directory.run("advise model.yaml --horizon 0").status, 2);
}

#[cfg(unix)]
#[test]
fn reads_mapping_from_pipe() {
    let directory = TestDirectory::with_files(&[
        ("model.yaml", MODEL),
        ("log.csv", "when,machine,title\n2026-03-04T10:30Z,user,scan\n"),
    ]);
    let script =
        "echo '{time: when, host: machine, rule: title}' | \"$0\" advise model.yaml log.csv --mapping /dev/stdin";
    let mut shell = std::process::Command::new("sh");
    let output =
        shell.args(["-c", script, env!("CARGO_BIN_EXE_bagwatch")]).current_dir(directory.0.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
