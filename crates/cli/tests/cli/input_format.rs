//! `--input-format`.

use crate::TestDirectory;

const MODEL: &str = "{step: 5m, nodes: [{id: web, external: 0.01, addresses: [10.0.1.5]}]}";
const SURICATA_LOG: &str = r#"{"timestamp":"2026-03-02T09:40:03.000000+0000","event_type":"alert","src_ip":"203.0.113.50","dest_ip":"10.0.1.5","alert":{"signature":"Web shell","severity":1}}
"#;

fn create_directory() -> TestDirectory {
    TestDirectory::with_files(&[("m.yaml", MODEL), ("log", SURICATA_LOG), ("truth.csv", "time,node\n")])
}

#[test]
fn accepts_named_format_in_every_command() {
    for command in [
        "detect m.yaml log",
        "explain m.yaml log --node web",
        "advise m.yaml log",
        "evaluate m.yaml log --truth truth.csv",
        "learn m.yaml --events log -o out.yaml",
        "sensitivity m.yaml --events log --trials 5",
        "import log -o out.yaml",
    ] {
        let expected = create_directory().run_json(command);
        assert_eq!(
            create_directory().run_json(&format!("{command} --input-format suricata-eve")),
            expected,
            "{command}"
        );
    }
}

#[test]
fn rejects_unknown_format_and_lists_known_ones() {
    for command in ["detect m.yaml log", "serve m.yaml"] {
        let output = create_directory().run(&format!("{command} --input-format syslog"));
        assert_eq!(output.status, 2);
        assert!(["'syslog'", "--input-format", "suricata-eve"].iter().all(|text| output.stderr.contains(text)));
    }
}
