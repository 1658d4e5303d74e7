//! The dashboard's HTML fragments. `checks/dashboard.py` uses them in a browser.

use serde_json::json;

use super::*;

const NAME: &str = "\"><i>";
const URL_ENCODED_NAME: &str = "%22%3E%3Ci%3E";
const ESCAPED_NAME: &str = "&#34;&#62;&#60;i&#62;";

/// Asserts that each element's fragment shows `NAME`, and that no fragment of `route` has it as markup.
#[track_caller]
fn assert_escaped(server: &ServerProcess, route: &str, element_ids: &[&str]) {
    let response = server.send(&format!("GET /dashboard/{route}"), TOKEN, "");
    assert!(!response.body.contains("<i>"), "{route}: {}", response.body);
    for id in element_ids {
        let fragment = response.json()[id].as_str().unwrap().to_owned();
        assert!(fragment.contains(ESCAPED_NAME), "{route}, #{id}: {fragment}");
    }
}

#[test]
fn escapes_user_text_in_every_fragment() {
    let model = json!({
        "nodes": [{"id": NAME, "label": "<i>label", "host": NAME, "external": 0.01}, {"id": "db"}],
        "edges": [{"from": NAME, "to": "db", "p": 0.1, "source": NAME}],
        "sensors": [{"id": NAME, "false_alarm": 0.001, "miss": 0.5, "watches": "all"}],
    });
    let directory = TestDirectory::with_files(&[("model.yaml", &model.to_string())]);
    let server = ServerProcess::start(&directory, "");
    server.get("state");
    assert_escaped(&server, "hosts", &["hosts", "first-event"]);

    let alert = |step: Value| json!({"step": step, "node": NAME, "sensor": NAME, "rule": NAME, "source": NAME});
    let lines = [json!(1), json!(2), json!(3), json!(NAME)].map(|step| alert(step).to_string() + "\n");
    assert_eq!(server.post(&format!("events?source={URL_ENCODED_NAME}"), lines.concat()).json()["stored"], 3);
    server.post("verdicts", json!({"node": NAME, "verdict": "confirmed"}).to_string());
    server.get("state?revision=1000");
    for (route, element_ids) in [
        ("hosts", &["hosts", "answer"][..]),
        ("health", &["banners", "sources", "set-aside"]),
        ("journal", &["journal"]),
        ("history", &["history"]),
        ("advice", &["advice"]),
        ("host?node=NAME", &["host-head"]),
        ("host?node=unknownNAME", &["host-head"]),
        ("alerts?node=NAME", &["host-alerts"]),
        ("advice?node=NAME", &["host-advice"]),
        ("explanation?node=NAME", &["explanation"]),
        ("explanation?node=unknownNAME", &["explanation"]),
    ] {
        assert_escaped(&server, &route.replace("NAME", URL_ENCODED_NAME), element_ids);
    }
}
