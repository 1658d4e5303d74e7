//! `--report` and `--plots`. `checks/reports.py` opens the pages in a browser.

use crate::TestDirectory;

#[test]
fn report_contains_result_and_does_not_change_stdout() {
    let directory = TestDirectory::copy_of("examples/plant");
    for (command, expected) in [
        ("detect model.yaml events.csv --forecast 1h", "2 nodes are probably compromised: pc-planner, jump-host."),
        ("explain model.yaml events.csv --node jump-host", "Likeliest break-in: 2026-03-04 13:40 to 13:45"),
        (
            "risk model.yaml --given pc-planner --node engineering",
            "42.0%</td><td>pc-planner → jump-host → engineering<",
        ),
    ] {
        let command = format!("{command} --format json");
        assert_eq!(
            directory.run_text(&format!("{command} --report out.html --plots plots")),
            directory.run_text(&command)
        );
        let page = directory.read("out.html");
        assert!(page.contains(expected) && page.contains(&format!("bagwatch {command}")), "{command}");
    }
    assert!(directory.read("plots/1-attack-graph.svg").contains(">filler-plc</text>"));
}

#[test]
fn renders_reports_for_minimal_inputs() {
    let files =
        [("m.yaml", "version: 1\nnodes: [{id: a}]\n"), ("none.csv", "step,node\n"), ("one.csv", "step,node\n1,a\n")];
    let directory = TestDirectory::with_files(&files);
    for command in [
        "detect m.yaml none.csv --forecast 1",
        "detect m.yaml one.csv",
        "explain m.yaml one.csv --node a",
        "risk m.yaml",
    ] {
        directory.run_text(&format!("{command} --report out.html"));
        let page = directory.read("out.html");
        assert!(page.contains("<svg") && !page.contains("NaN"), "{command}");
    }
}

#[test]
fn rejects_invalid_report_path() {
    let directory = TestDirectory::copy_of("examples/plant");
    let output = directory.run("detect model.yaml --report events.csv events.csv");
    assert!(output.status == 2 && output.stderr.contains("must end in .html"), "{}", output.stderr);
    assert!(directory.run_error("risk model.yaml --report missing/out.html").contains("cannot write missing/out.html"));
}

#[test]
fn rejects_output_path_that_is_an_input() {
    let (model, log) = ("nodes: [{id: a, external: 0.1}]\n", "{\"step\": 1, \"node\": \"a\"}\n");
    let files = [
        ("m.yaml", model),
        ("truth.csv", model),
        ("log.html", log),
        ("log.json", log),
        ("1-attack-graph.svg", log),
        ("mapping.html", "{time: when, host: machine, rule: title}\n"),
    ];
    let directory = TestDirectory::with_files(&files);
    for (command, input_kind) in [
        ("detect m.yaml log.html --report ./log.html", "log"),
        ("detect m.yaml 1-attack-graph.svg --plots .", "log"),
        ("advise m.yaml log.json --mapping mapping.html --report mapping.html", "mapping"),
        ("learn m.yaml --events log.json -o log.json", "log"),
        ("simulate truth.csv --steps 1 -o . --force", "model"),
    ] {
        let error = directory.run_error(command);
        assert!(error.contains(&format!("it is the {input_kind} file that was read")), "{command}: {error}");
    }
    assert_eq!(files.map(|(name, _)| directory.read(name)), files.map(|(_, text)| text));
}
