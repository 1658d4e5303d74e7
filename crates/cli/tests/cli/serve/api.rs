use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::*;
use crate::assert_contains;

#[test]
fn state_matches_detect_and_survives_restart() {
    let directory = create_directory();
    let mut service = ServerProcess::start(&directory, "");
    assert_eq!(service.get("state")["step"], 0);
    let response = service.post("events", format_alerts(1..=3) + "{\"step\":2,\"node\":\"web\",\"event\":\"oops\"}\n");
    assert_contains(&response.json(), &json!({"stored": 3, "set_aside": 1, "reasons": [{"line": 4}]}), 0.0);
    assert_contains(
        &service.post("events", gzip(&format_alerts(3..=4))).json(),
        &json!({"stored": 1, "repeated": 1}),
        0.0,
    );
    let response = service.send("GET /api/v1/state", TOKEN, "");
    assert!(response.head.contains("bagwatch-up-to-date: true") && response.head.contains("bagwatch-engine: exact"));
    std::fs::write(directory.0.path().join("log"), service.export_events()).unwrap();
    assert_contains(&response.json(), &directory.run_json("detect model.yaml log")["steps"][0], 1e-12);
    assert_eq!(service.get("set-aside")["set_aside"][0]["place"], "api:4");
    assert!(directory.run_error("serve model.yaml --listen 127.0.0.1:0").contains("another bagwatch"));

    let backup = service.post("backup", "").json()["path"].as_str().unwrap().to_owned();
    Command::new("sh").args(["-c", &format!("kill {}", service.child.id())]).status().unwrap();
    assert!(service.child.wait().unwrap().success());
    assert_eq!(ServerProcess::start(&directory, "").get("state?revision=1000"), response.json());
    std::fs::create_dir(directory.0.path().join("restored")).unwrap();
    std::fs::rename(backup, directory.0.path().join("restored/bagwatch.db")).unwrap();
    assert_eq!(ServerProcess::start(&directory, "--data restored").get("state"), response.json());
}

#[test]
fn requires_token_and_rejects_cross_site_requests() {
    let directory = create_directory();
    let service = ServerProcess::start(&directory, "");
    let get_status = |request: &str, headers: &str| service.send(request, headers, "").status;
    for (path, methods) in service.get("openapi.json")["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let (request, expected) =
                (format!("{} {path}", method.to_uppercase()), if path.contains("health") { 200 } else { 401 });
            assert_eq!(
                [get_status(&request, ""), get_status(&request, "Authorization: Bearer secre\r\n")],
                [expected; 2],
                "{request}"
            );
        }
    }
    assert_eq!(get_status("GET /missing", ""), 401);
    for (headers, expected) in [
        ("Origin: https://other.example", 403),
        ("Origin: null", 403),
        ("Sec-Fetch-Site: same-site", 403),
        ("Origin: https://bagwatch", 200),
        ("Origin: https://proxy.example\r\nX-Forwarded-Host: proxy.example", 200),
        ("Origin: https://proxy.example\r\nSec-Fetch-Site: same-origin", 200),
    ] {
        assert_eq!(get_status("POST /api/v1/events", &format!("{TOKEN}{headers}\r\n")), expected, "{headers}");
    }
    assert!(service.send("GET /metrics", "", "").head.contains("frame-ancestors 'none'"));

    // Idle unauthenticated connections are closed to admit new ones.
    let _idle: Vec<_> = (0..600).map_while(|_| TcpStream::connect(&service.address).ok()).collect();
    assert_eq!(service.get("state")["step"], 0);
}

#[test]
fn errors_are_json_with_help() {
    let directory = create_directory();
    let service = ServerProcess::start(&directory, "");
    for (request, body, expected) in [
        ("GET /missing", "", 404),
        ("PUT /api/v1/state", "", 405),
        ("GET /api/v1/entries?limit=many", "", 400),
        ("POST /api/v1/events?source=", "", 400),
        ("POST /api/v1/events", "nonsense", 422),
        ("POST /api/v1/events", &" ".repeat((64 << 20) + 1), 413),
        ("POST /api/v1/verdicts", r#"{"node":"web","verdict":"fine"}"#, 400),
        ("POST /api/v1/verdicts", r#"{"node":"nobody","verdict":"clear"}"#, 404),
        ("POST /api/v1/entries/1-2/withdraw", "", 404),
        ("POST /api/v1/sources/forget", r#"{"name":"nobody"}"#, 404),
    ] {
        let response = service.send(request, TOKEN, body);
        assert_eq!(response.status, expected, "{request}");
        assert!(response.json()["error"].is_string() && response.json()["help"].is_string(), "{request}");
    }
}

#[test]
fn truncated_batch_is_not_acknowledged() {
    let directory = create_directory();
    let (service, batch) = (ServerProcess::start(&directory, ""), gzip(&format_alerts(1..=8000)));
    let response = service.post("events", &batch[..batch.len() / 2]);
    let stored_count = response.json()["stored"].as_u64().unwrap();
    assert_eq!(response.status, 422, "{}", response.body);
    assert!(stored_count > 0 && response.body.contains("only a part of the batch"), "{}", response.body);
    assert_contains(&response.json(), &json!({"set_aside": 1, "reasons": [{"line": stored_count + 1}]}), 0.0);
    assert_contains(
        &service.post("events", batch).json(),
        &json!({"stored": 8000 - stored_count, "repeated": stored_count}),
        0.0,
    );
}

#[test]
fn generated_token_is_private_and_persistent() {
    let directory = create_directory();
    let empty = build_command(&directory, "").env("BAGWATCH_TOKEN", "").output().unwrap();
    assert!(String::from_utf8_lossy(&empty.stderr).contains("BAGWATCH_TOKEN is empty"));
    let start = || ServerProcess::spawn(&directory, build_command(&directory, "").env_remove("BAGWATCH_TOKEN"));
    let (log, token) = (start().read_log(), directory.read("bagwatch-data/token"));
    assert!(token.len() > 32 && log.contains("bagwatch-data/token") && !log.contains(token.trim()));
    assert_eq!(directory.0.path().join("bagwatch-data/token").metadata().unwrap().permissions().mode() & 0o77, 0);
    let header = format!("Authorization: bearer {}\r\n", token.trim());
    assert_eq!(start().send("GET /api/v1/state", &header, "").status, 200);
}

#[test]
fn verdict_wakes_long_poll_and_can_be_withdrawn() {
    let directory = create_directory();
    let service = ServerProcess::start(&directory, "");
    let get_probability = || service.get("state")["probability"]["web"].as_f64().unwrap();
    service.post("events", format_alerts(1..=3));
    assert_eq!(service.post("flags/close", r#"{"node":"web"}"#).status, 409);
    let (before, status) = (get_probability(), service.get("status"));
    assert_contains(&status, &json!({"step": 3, "flags": [{"node": "web"}], "sources": [{"name": "api"}]}), 0.0);
    let id = std::thread::scope(|scope| {
        let poll = scope.spawn(|| service.get(&format!("status?after={}", status["tag"].as_str().unwrap())));
        let id = service.post("verdicts", r#"{"node":"web","verdict":"reimage"}"#).json()["id"].clone();
        assert_eq!(poll.join().unwrap()["step"], 4);
        id
    });
    assert!(before > 0.99 && get_probability() < 0.1);
    service.post(&format!("entries/{}/withdraw", id.as_str().unwrap()), "");
    assert_eq!(get_probability(), before);
    assert_contains(&service.get("entries?node=web"), &json!({"entries": [{"id": id, "withdrawn": true}]}), 0.0);
    service.post(&format!("entries/{}/restore", id.as_str().unwrap()), "");
    assert!(get_probability() < 0.1);
}

#[test]
fn reloads_model_only_if_valid() {
    let directory = create_directory();
    let (service, path) = (ServerProcess::start(&directory, ""), directory.0.path().join("model.yaml"));
    service.post("events", format_alerts(1..=3));
    let before = service.get("state");
    std::fs::write(&path, MODEL.replace("0.01", "7")).unwrap();
    let error = wait_until(|| service.get("status")["model_error"].as_str().map(str::to_owned));
    assert!(error.contains("model.yaml:3"), "{error}");
    assert_eq!(service.get("state"), before);
    std::fs::write(&path, MODEL.replace("{id: db}", "{id: db}, {id: pc}")).unwrap();
    wait_until(|| service.get("status")["model_error"].as_null());
    assert_contains(&service.get("state")["probability"], &json!({"pc": 0, "web": before["probability"]["web"]}), 0.0);
    assert!(service.read_log().contains(&error));
    assert_eq!(service.post("replay", "").json()["changed"], true);

    drop(service);
    assert!(!ServerProcess::start(&directory, "").read_log().contains("--replay"));
    std::fs::write(&path, MODEL).unwrap();
    assert!(ServerProcess::start(&directory, "").read_log().contains("applies from the next step; pass `--replay`"));
}

#[test]
fn webhook_retries_with_same_id_and_ignores_redirects() {
    let (directory, listener) = (create_directory(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = format!("http://{}/private", listener.local_addr().unwrap());
    let service =
        ServerProcess::spawn(&directory, build_command(&directory, "--monitor web").env("BAGWATCH_WEBHOOK", &address));
    service.post("events", format_alerts(1..=3));
    listener.set_nonblocking(true).unwrap();
    let requests = ["302 Found\r\nLocation: /elsewhere", "200 OK"].map(|status| {
        let (mut stream, _) = wait_until(|| listener.accept().ok());
        stream.set_nonblocking(false).unwrap();
        let mut request = Vec::new();
        BufReader::new(&stream).read_until(b'}', &mut request).unwrap();
        write!(stream, "HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").unwrap();
        String::from_utf8(request).unwrap()
    });
    assert_eq!(requests[0], requests[1]);
    let (head, body) = requests[0].split_once("\r\n\r\n").unwrap();
    assert!(head.starts_with("POST /private") && head.contains("bagwatch-delivery: 1"));
    assert_contains(&serde_json::from_str(body).unwrap(), &json!({"id": 1, "node": "web", "step": 3}), 0.0);
    service.post("events", format_alerts(4..=5));
    wait_until(|| (service.get("status")["pending_webhooks"] == 0).then_some(()));
    assert_eq!(service.get_metric("webhooks_delivered_total"), 1.0);
    assert!(service.read_log().contains("302") && !service.read_log().contains("private"));
}
