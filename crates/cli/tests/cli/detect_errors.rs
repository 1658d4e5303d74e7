use insta::assert_snapshot;

use crate::TestDirectory;

const MODEL: &str = "
step: 5m
nodes: [{id: web, external: 0.1}, {id: db}]
edges: [{from: web, to: db, p: 0.5}]
sensors: [{id: ids, false_alarm: 0, miss: 0.2}, {id: edr, false_alarm: 0.1, miss: 0, watches: [db]}]
";

fn run_failing_detect(model: &str, log: &str, options: &str) -> String {
    TestDirectory::with_files(&[("m.yaml", model), ("log.csv", log)])
        .run_error(format!("detect m.yaml log.csv {options}").trim())
}

fn build_chain_model(nodes: usize) -> String {
    let ids: Vec<_> = (0..nodes).map(|node| format!("{{id: n{node}, external: 0.1}}")).collect();
    let edges: Vec<_> = (1..nodes).map(|node| format!("{{from: n{}, to: n{node}, p: 0.5}}", node - 1)).collect();
    format!("{{nodes: [{}], edges: [{}]}}", ids.join(", "), edges.join(", "))
}

#[test]
fn reports_row_and_setting_of_impossible_evidence() {
    assert_snapshot!(run_failing_detect(MODEL, "step,node\n1,web\n1,db\n", ""));
    assert_snapshot!(run_failing_detect(MODEL, "step,node,event\n1,db,confirmed\n", ""));
    assert_snapshot!(run_failing_detect(MODEL, "step,node,sensor\n3,db,ids\n3,db,edr\n", "--steps 4"));
}

#[test]
fn reports_timestamp_outlier() {
    let log = "time,node\n2026-01-01T00:00:00Z,web\n2016-01-01T00:05:00Z,web\n2026-01-01T00:09:00Z,web\n";
    assert_snapshot!(run_failing_detect(MODEL, log, ""));
    assert_snapshot!(run_failing_detect(MODEL, "step,node\n1,web\n900000000,web\n", ""));
}

#[test]
fn reports_required_memory_of_oversized_model() {
    assert_snapshot!(run_failing_detect(&build_chain_model(34), "step,node\n1,n0\n", "--engine exact --max-memory 16"));
    assert!(
        run_failing_detect(&build_chain_model(2000), "step,node\n1,n0\n", "--engine exact")
            .contains("needs 2^1973 GiB")
    );
}
