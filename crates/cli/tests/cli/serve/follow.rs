use std::fs;

use super::*;

/// A directory whose file `log` is followed.
struct LogDirectory(TestDirectory);

impl LogDirectory {
    fn path(&self, name: &str) -> PathBuf {
        self.0.0.path().join(name)
    }

    fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        File::options().create(true).append(true).open(self.path(name)).unwrap().write_all(bytes.as_ref()).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn follow(&self) -> ServerProcess {
        ServerProcess::start(&self.0, "--follow log")
    }
}

impl ServerProcess {
    /// Waits until it holds one event in each step up to `last`, and no other.
    #[track_caller]
    fn wait_for_steps(&self, last: u64) {
        let step = |line: &str| serde_json::from_str::<Value>(line).unwrap()["step"].as_u64().unwrap();
        wait_until(|| self.export_events().lines().map(step).eq(1..=last).then_some(()));
    }

    #[track_caller]
    fn assert_each_line_read_once(&self) {
        assert_eq!([self.get_metric("events_repeated_total"), self.get_metric("lines_set_aside_total")], [0.0; 2]);
    }
}

#[test]
fn follows_file_through_each_rotation_mode() {
    let logs = LogDirectory(create_directory());
    let service = logs.follow();
    wait_until(|| (service.get_metric("logs_failing") == 1.0).then_some(()));
    logs.append("log", format_alerts(1..=100) + "{\"step\":10");
    service.wait_for_steps(100);
    logs.append("log", "1,\"node\":\"web\"}\n");
    service.wait_for_steps(101);

    logs.append("log", format_alerts(102..=110));
    logs.rename("log", "log.1");
    logs.append("log", format_alerts(111..=200));
    service.wait_for_steps(200);
    logs.append("log.1", format_alerts(201..=210));
    service.wait_for_steps(210);

    // Truncated, and longer than before by the next poll.
    fs::write(logs.path("log"), format_alerts(211..=400)).unwrap();
    service.wait_for_steps(400);

    logs.append("log", format_alerts(401..=410));
    fs::copy(logs.path("log"), logs.path("log.2")).unwrap();
    fs::write(logs.path("log"), format_alerts(411..=412)).unwrap();
    service.wait_for_steps(412);

    // Wazuh links the name to each day's file.
    logs.append("today", format_alerts(413..=420));
    fs::remove_file(logs.path("log")).unwrap();
    fs::hard_link(logs.path("today"), logs.path("log")).unwrap();
    service.wait_for_steps(420);
    assert_eq!([service.get_metric("logs_failing"), service.get_metric("lines_set_aside_total")], [0.0; 2]);
}

#[test]
fn resumes_with_the_header_and_finds_files_rotated_while_stopped() {
    let rows = |steps: std::ops::RangeInclusive<u64>| steps.map(|step| format!("web,{step}\n")).collect::<String>();
    let (logs, header) = (LogDirectory(create_directory()), "\u{feff}node,step\n".to_owned());
    logs.append("log.9", header.clone() + &rows(99..=99));
    File::open(logs.path("log.9")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    logs.append("log", header.clone() + &rows(1..=5));
    logs.follow().wait_for_steps(5);

    logs.append("log", rows(6..=10));
    logs.rename("log", "any-name");
    logs.append("log.2.gz", gzip(&(header.clone() + &rows(11..=15))));
    logs.append("log.1", header.clone() + &rows(16..=20));
    logs.append("log-of-others", header.clone() + &rows(98..=98));
    logs.append("log", header + &rows(21..=25));
    let service = logs.follow();
    service.wait_for_steps(25);
    service.assert_each_line_read_once();
    drop(service);

    logs.append("log", rows(26..=30));
    let service = logs.follow();
    service.wait_for_steps(30);
    service.assert_each_line_read_once();
}

#[test]
fn utf16_is_read_in_whole_lines() {
    let logs = LogDirectory(create_directory());
    let bytes: Vec<u8> = "\u{feff}step,node\r\n1,web\r\n2,web\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (prefix, last) = bytes.split_at(bytes.len() - 1);
    logs.append("log", prefix);
    let service = logs.follow();
    service.wait_for_steps(1);
    logs.append("log", last);
    service.wait_for_steps(2);
    service.assert_each_line_read_once();
}

#[test]
fn rejects_an_overlong_line_and_keeps_later_line_numbers() {
    let logs = LogDirectory(create_directory());
    logs.append("log", format_alerts(1..=2) + &"x".repeat(9 << 20) + "\n" + &format_alerts(3..=4) + "{\"step\":5}\n");
    let service = logs.follow();
    service.wait_for_steps(4);
    let listed = service.get("set-aside")["set_aside"].take();
    let lines = listed.as_array().unwrap().iter().map(|entry| entry["place"].as_str().unwrap().rsplit(':').next());
    assert_eq!(lines.flatten().collect::<Vec<_>>(), ["6", "3"]);
}

#[test]
fn zeek_keeps_its_columns_from_piece_to_piece() {
    let logs = LogDirectory(create_directory());
    let notice = |second: u32| format!("{}.0\t203.0.113.9\t10.0.0.1\tScan::Port_Scan\n", 1_740_787_200 + second);
    logs.append("log", "#separator \\x09\n#path\tnotice\n#fields\tts\tsrc\tdst\tnote\n".to_owned() + &notice(1));
    let service = logs.follow();
    for count in [1, 2] {
        wait_until(|| (service.export_events().matches("\"web\"").count() == count).then_some(()));
        logs.append("log", if count == 1 { notice(2) } else { String::new() });
    }
    service.assert_each_line_read_once();
}

#[test]
fn resumes_with_the_date_order_and_a_partial_line_after_a_restart() {
    let logs = LogDirectory(create_directory());
    logs.append("log", "time,node\n31/01/2025 08:00,web\n01/02/2025 08");
    let service = logs.follow();
    wait_until(|| service.export_events().contains("2025-01-31T08:00:00Z").then_some(()));
    drop(service);

    logs.append("log", ":00,web\n");
    let service = logs.follow();
    wait_until(|| service.export_events().contains("2025-02-01T08:00:00Z").then_some(()));
    service.assert_each_line_read_once();
}

#[test]
fn unclosed_quote_does_not_block_later_rows() {
    let logs = LogDirectory(create_directory());
    logs.append("log", "step,node,rule\n1,web,a\n9,web,\"b\n2,web,c\n");
    logs.follow().wait_for_steps(2);
}

#[test]
fn end_of_standard_input_does_not_stop_the_service() {
    let directory = create_directory();
    let mut service = ServerProcess::start(&directory, "--follow -");
    let mut input = service.child.stdin.take().unwrap();
    input.write_all(b"step,node\n1,web\n2,w").unwrap();
    service.wait_for_steps(1);
    input.write_all(b"eb").unwrap();
    drop(input);
    wait_until(|| service.read_log().contains("standard input has ended").then_some(()));
    service.wait_for_steps(2);
    service.assert_each_line_read_once();
}
