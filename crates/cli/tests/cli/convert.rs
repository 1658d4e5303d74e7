use crate::TestDirectory;

const MODEL: &str = r#"step: 5m
nodes:
  - {id: "user(0)", external: 0.5, value: 3}
  - {id: 'say "\N" &amp; <b>', label: Mail server, external: 0.25}
  - {id: root, gate: and}
  - {id: loss, states: [low, ot/plc], parents: [root], table: [[1, 0], [0.25, 0.75]]}
edges:
  - {from: "user(0)", to: 'say "\N" &amp; <b>', p: 0.5, per_day: 0.1}
  - {from: "user(0)", to: root, p: 0.5}
  - {from: 'say "\N" &amp; <b>', to: root, p: 1}
sensors:
  - {id: ids, false_alarm: 0.01, miss: 0.9}
"#;

#[test]
fn writes_each_format_with_warnings() {
    let directory = TestDirectory::with_files(&[("model.yaml", MODEL)]);
    let convert = |name| directory.run_text(&format!("convert model.yaml {name}")) + &directory.read(name);
    insta::assert_snapshot!(["out.bif", "out.net", "out.xml", "out.xdsl", "out.dot"].map(convert).join("\n"));
}

#[test]
fn failure_leaves_output_unchanged() {
    let cyclic = MODEL.replace("sensors:", "  - {from: root, to: \"user(0)\", p: 0.1}\nsensors:");
    let directory = TestDirectory::with_files(&[("cyclic.yaml", &cyclic), ("out.bif", "kept")]);
    directory.run_text("convert cyclic.yaml out.dot");
    let errors =
        ["cyclic.yaml out.bif", "cyclic.yaml out.png", "out.dot out.bif", "missing.net out.bif"].map(|files| {
            let output = directory.run(&format!("convert {files}"));
            assert_eq!((output.status, output.stdout.as_str()), (1, ""));
            output.stderr
        });
    assert_eq!(directory.read("out.bif"), "kept");
    insta::assert_snapshot!(errors.join("\n"));
}

#[test]
fn backs_up_existing_output() {
    let directory = TestDirectory::with_files(&[("model.yaml", MODEL), ("scan.xml", "a scan")]);
    assert!(directory.run_text("convert model.yaml scan.xml").contains("the earlier scan.xml is now scan.xml.bak"));
    assert_eq!(directory.read("scan.xml.bak"), "a scan");
    // Neither the same output nor a failure leaves another backup.
    assert!(!directory.run_text("convert model.yaml scan.xml").contains(".bak"));
    directory.run_error("convert missing.yaml scan.xml");
    assert_eq!(std::fs::read_dir(directory.0.path()).unwrap().count(), 3);
}
