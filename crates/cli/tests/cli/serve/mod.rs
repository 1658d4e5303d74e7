//! Tests of `bagwatch serve` through its HTTP interface.

mod api;
mod dashboard;
mod follow;
mod openapi;

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use crate::TestDirectory;

const MODEL: &str = "step: 5m
nodes: [{id: web, external: 0.001, addresses: [10.0.0.1]}, {id: db}]
edges: [{from: web, to: db, p: 0.01}]
sensors: [{id: ids, false_alarm: 0.001, miss: 0.9, entry_miss: 0.3, watches: all}]
";
const TOKEN: &str = "Authorization: Bearer secret\r\n";

struct ServerProcess {
    child: Child,
    address: String,
    log: PathBuf,
}

struct Response {
    status: u16,
    head: String,
    body: String,
}

impl Response {
    fn json(&self) -> Value {
        serde_json::from_str(&self.body).expect(&self.body)
    }
}

#[track_caller]
fn wait_until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    for _ in 0..1000 {
        match attempt() {
            Some(value) => return value,
            None => std::thread::sleep(Duration::from_millis(20)),
        }
    }
    panic!("the condition was not met in 1000 attempts")
}

fn create_directory() -> TestDirectory {
    TestDirectory::with_files(&[("model.yaml", MODEL)])
}

fn build_command(directory: &TestDirectory, options: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bagwatch"));
    command.args("serve model.yaml --listen 127.0.0.1:0 --pace events".split(' ')).args(options.split_whitespace());
    command.current_dir(directory.0.path()).env("BAGWATCH_TOKEN", "secret").env("NO_PROXY", "127.0.0.1");
    command.env_remove("BAGWATCH_WEBHOOK").stdin(Stdio::piped());
    command
}

impl ServerProcess {
    fn start(directory: &TestDirectory, options: &str) -> Self {
        Self::spawn(directory, &mut build_command(directory, options))
    }

    fn spawn(directory: &TestDirectory, command: &mut Command) -> Self {
        let log = directory.0.path().join("stderr");
        let child = command.stderr(File::create(&log).unwrap()).spawn().unwrap();
        let mut server = Self { child, address: String::new(), log };
        server.address =
            wait_until(|| Some(server.read_log().split_once("listening on http://")?.1.split_once('\n')?.0.to_owned()));
        server
    }

    fn read_log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    /// `route` is a method and a path. With HTTP/1.0, the response is not chunked and ends with the connection.
    fn send(&self, route: &str, headers: &str, body: impl AsRef<[u8]>) -> Response {
        let (mut stream, body, mut text) = (TcpStream::connect(&self.address).unwrap(), body.as_ref(), String::new());
        let head = format!("{route} HTTP/1.0\r\nHost: bagwatch\r\n{headers}Content-Length: {}\r\n\r\n", body.len());
        stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Response { status: head[9..12].parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
    }

    fn get(&self, path: &str) -> Value {
        self.send(&format!("GET /api/v1/{path}"), TOKEN, "").json()
    }

    fn post(&self, path: &str, body: impl AsRef<[u8]>) -> Response {
        self.send(&format!("POST /api/v1/{path}"), TOKEN, body)
    }

    fn export_events(&self) -> String {
        self.send("GET /api/v1/events", TOKEN, "").body
    }

    fn get_metric(&self, name: &str) -> f64 {
        let (text, name) = (self.send("GET /metrics", TOKEN, "").body, format!("bagwatch_{name} "));
        text.lines().find_map(|line| line.strip_prefix(&name)).unwrap().parse().unwrap()
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// An alert on `web` in each step.
fn format_alerts(steps: std::ops::RangeInclusive<u64>) -> String {
    steps.map(|step| format!("{{\"step\":{step},\"node\":\"web\"}}\n")).collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut child = Command::new("gzip").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    child.wait_with_output().unwrap().stdout
}
