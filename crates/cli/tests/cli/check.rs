use serde_json::json;

use crate::{TestDirectory, assert_contains};

#[test]
fn init_writes_valid_files_and_never_overwrites() {
    let directory = TestDirectory::with_files(&[]);
    directory.run_text("init demo");
    assert_contains(&directory.run_json("check demo/model.yaml"), &json!({"nodes": 4, "edges": 5, "notes": []}), 0.0);
    assert_eq!(directory.run_json("detect demo/model.yaml demo/events.csv")["steps"][0]["compromised"], json!(["web"]));
    assert!(directory.run_error("init demo").contains("already exists"));
}

#[test]
fn warns_of_daily_probability_given_per_step() {
    let model =
        "{step: 5m, nodes: [{id: web, external: 0.2}, {id: db}, {id: safe}], edges: [{from: web, to: db, p: 1}]}";
    let directory = TestDirectory::with_files(&[("m.yaml", model)]);
    // 0.8^3 is just above one half, so the simulated median of `web` is 3 or 4.
    let times = &directory.run_json("check m.yaml")["falls"];
    assert_contains(times, &json!([{"median_steps": 3.5}, {"median_steps": 4.5}, {"median_steps": null}]), 0.5);
    let text = directory.run_text("check m.yaml");
    assert!(text.contains("web, db: expected to fall within a day") && text.contains("safe: no attack"), "{text}");
}
