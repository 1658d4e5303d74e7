//! `simulate` and `evaluate`.

use serde_json::json;

use crate::{TestDirectory, assert_contains};

/// Names that a CSV file or a spreadsheet could take for something else, and a host named like another node.
const AWKWARD: &str = r##"
version: 1
nodes:
  - {id: "=web", external: 0.05, host: db}
  - {id: "root(2, \"x\")", host: db}
  - {id: db, gate: and}
  - {id: "#4", external: 0.02}
edges:
  - {from: "=web", to: "root(2, \"x\")", p: 0.3}
  - {from: "=web", to: db, p: 0.5}
  - {from: "#4", to: db, p: 1}
sensors:
  - {id: "@ids", false_alarm: 0.02, miss: 0.8, entry_miss: 0.3, watches: ["=web", db]}
"##;

#[test]
fn saved_simulation_scores_like_in_memory_simulation() {
    let graded = AWKWARD.split("sensors:").next().unwrap();
    let directory = TestDirectory::with_files(&[("listed.yaml", AWKWARD), ("graded.yaml", graded)]);
    let responses = ["--runs 1 --inspect 1 --reimage 1", "--runs 30", "--runs 9 --reimage 1 --reimage-policy advised"];
    for (model, response) in
        ["listed.yaml", "graded.yaml"].iter().flat_map(|model| responses.map(|response| (model, response)))
    {
        let message = directory.run_text(&format!("simulate {model} --steps 12 {response} -o out --force"));
        assert_eq!(message.contains("cannot be simulated"), *model == "graded.yaml", "{message}");
        let mut in_memory = directory.run_json(&format!("evaluate {model} --steps 12 {response}"));
        in_memory.as_object_mut().unwrap().remove("baselines");
        let read_back = directory.run_json(&format!("evaluate {model} out/events.csv --truth out/truth.csv"));
        assert_contains(&read_back, &in_memory, 1e-12);
        assert_eq!(directory.run_json(&format!("detect {model} out/events.csv"))["steps"][0]["step"], 12);
        directory.run_text(&format!("learn {model} --events out/events.csv --truth out/truth.csv -o learned.yaml"));
        assert!(!directory.read("out/events.csv").contains(",="));
    }
}

#[test]
fn simulate_overwrites_only_with_force() {
    let directory = TestDirectory::with_files(&[("model.yaml", AWKWARD), ("truth.csv", "mine")]);
    assert!(directory.run_error("simulate model.yaml --steps 3 -o .").contains("pass --force"));
    assert_eq!(directory.read("truth.csv"), "mine");
    assert!(!directory.0.path().join("events.csv").exists());
}

#[test]
fn prints_paper_figures() {
    let directory = TestDirectory::copy_of("examples/paper10");
    let figures = &directory.run_json("evaluate model.yaml --paper")["figures"];
    let expected = [0.130, 0.094, 0.069, 0.048, 0.059, 0.040, 0.027, 0.018].map(|rate| json!({ "error_rate": rate }));
    assert_contains(&figures["2"], &json!(expected), 0.012);
    let settings = json!({ "miss": 0.25, "inspect": 8, "reimage": 1, "reimage_failure": 0.4 });
    assert_contains(&figures["6"][7], &json!({ "settings": settings, "error_rate": 0.052 }), 0.012);
    insta::assert_snapshot!(directory.run_text("evaluate model.yaml --paper --steps 3 --runs 10"));
}

#[test]
fn prints_sweeps() {
    let directory = TestDirectory::copy_of("examples/paper10");
    let command = "evaluate model.yaml --steps 2 --reimage 1 --sweep inspect=1,5";
    insta::assert_snapshot!(directory.run_text(&format!("{command} --by step")));
    let csv = directory.run_text(&format!("{command} --format csv"));
    let rate = &directory.run_json(command)["points"][1]["error_rate"];
    assert!(csv.starts_with("inspect,method,by,at,calls,error_rate,error_rate_se,"), "{csv}");
    assert!(csv.lines().nth(2).unwrap().starts_with(&format!("5,exact,,,2000,{rate},")), "{csv}");
}

#[test]
fn accepts_truth_as_time_ranges() {
    let directory = TestDirectory::copy_of("examples/plant");
    let truth = "node,since,time
        pc-sales,2026-03-02T11:05Z,2026-03-02T13:30Z
        pc-planner,2026-03-04T09:14Z,2026-03-04T15:00Z
        jump-host,2026-03-04T13:41Z,2026-03-04T14:20Z";
    std::fs::write(directory.0.path().join("truth.csv"), truth).unwrap();
    insta::assert_snapshot!(directory.run_text("evaluate model.yaml events.csv --truth truth.csv"));

    let model = "version: 1\nstep: 1h\nnodes: [{id: a, external: 0.1}]";
    let directory = TestDirectory::with_files(&[
        ("model.yaml", model),
        ("log.csv", "time,node\n2026-01-01T15:10:00Z,a\n2026-01-01T10:30:00Z,a\n"),
        ("times.csv", "node,since,time\na,2026-01-01 12:59,2026-01-01 14:00\na,,2026-01-01 16:20\n"),
        ("steps.csv", "step,node\n2,a\n3,a\n4,a\n6,a\n"),
    ]);
    let scores = |truth| directory.run_json(&format!("evaluate model.yaml log.csv --timezone +01:00 --truth {truth}"));
    assert_eq!(scores("times.csv"), scores("steps.csv"));
}

#[test]
fn rejects_invalid_settings_with_help() {
    let directory = TestDirectory::with_files(&[
        ("m.yaml", AWKWARD),
        ("log.csv", "step,node\n1,db\n"),
        ("truth.csv", "step,node\n"),
        ("timed.csv", "time,node\n2026-01-01T00:00:00Z,db\n"),
        ("backwards.csv", "step,node,since\n1,db,2\n"),
        ("endless.csv", "step,node,since\n900000000,db,2\n"),
    ]);
    let bad = [
        "--inspect 5",
        "--inspect 1 --sweep reimage=1,4",
        "--inspect 1 --sweep mis=0.1",
        "--inspect 1 --sweep miss=0.1,NaN",
        "--inspect 1 --sweep ids.miss=0.1",
        "--inspect 1 --sweep reimage_policy=best",
        "--sweep miss=0.1 --sweep miss=0.2",
        "--steps 0",
        "--steps 999999999999",
        "--leave-out bd",
        "log.csv --truth truth.csv --sweep inspect=1",
        "log.csv --truth timed.csv",
        "log.csv --truth backwards.csv",
        "log.csv --truth endless.csv",
    ];
    insta::assert_snapshot!(
        bad.map(|arguments| format!("{arguments}\n{}", directory.run_error(&format!("evaluate m.yaml {arguments}"))))
            .join("\n")
    );
    for arguments in
        ["log.csv", "--truth truth.csv", "log.csv --truth truth.csv --reimage 1", "--runs 0", "--sweep miss"]
    {
        assert_eq!(directory.run(&format!("evaluate m.yaml {arguments}")).status, 2, "{arguments}");
    }
}
