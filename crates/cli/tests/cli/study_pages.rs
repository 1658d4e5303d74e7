//! The pages of sensitivity, samples, learn, evaluate and advise.

use crate::TestDirectory;

/// Asserts that the page of `command` contains all of its terminal output, and returns the names of its figures.
#[track_caller]
fn render_figures(example: &str, command: &str) -> String {
    let directory = TestDirectory::copy_of(example);
    let output = directory.run(&format!("{command} --report page.html --plots plots"));
    assert_eq!(output.status, 0, "{}", output.stderr);
    let page = directory.read("page.html").replace("&#62;", ">").replace("&#60;", "<").replace("&#39;", "'");
    for cell in output.stdout.lines().flat_map(|line| line.split("  ")) {
        assert!(page.contains(cell.trim()), "the page lacks `{cell}`");
    }
    let files = std::fs::read_dir(directory.0.path().join("plots")).unwrap();
    let mut names: Vec<_> = files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names.join(" ").replace(".svg", "")
}

#[test]
fn sensitivity_draws_tornado_and_intervals() {
    assert_eq!(
        render_figures("examples/risk", "sensitivity zero-day.yaml --target root(2) --noise normal --threshold 0.02"),
        "1-what-moves-the-answer-most 2-probability-under-normal-noise 3-kl-divergence-under-normal-noise"
    );
    assert_eq!(
        render_figures("examples/plant", "sensitivity model.yaml --events events.csv --trials 5"),
        "1-flips-by-node 2-probability-by-node"
    );
}

#[test]
fn samples_omits_oversized_sweep() {
    assert_eq!(
        render_figures("examples/risk", "samples --nodes 19 --max-parents 3 --sweep"),
        "1-the-bound-by-nodes 2-the-bound-by-parents 3-the-bound-by-epsilon 4-the-bound-by-delta"
    );
    assert_eq!(render_figures("examples/risk", "samples --nodes 9000 --max-parents 2000"), "1-the-bound-by-parents");
}

#[test]
fn learn_draws_its_estimates() {
    assert_eq!(
        render_figures("examples/plant", "learn model.yaml --events events.csv -o out.yaml --max-iterations 2"),
        "1-estimates-beside-their-starts"
    );
}

#[test]
fn evaluate_draws_sweeps_and_the_papers_figures() {
    assert_eq!(
        render_figures("examples/paper10", "evaluate model.yaml --runs 3 --sweep inspect=1,2 --by node"),
        "1-wrong-calls-by-setting 2-wrong-calls-by-step 3-wrong-calls-by-node 4-calibration"
    );
    let names = render_figures("examples/paper10", "evaluate model.yaml --paper --runs 2 --steps 3");
    let panels: Vec<_> = names.split(' ').map(|name| name.split('-').nth(2).unwrap()).collect();
    assert_eq!(panels, ["2a", "2b", "3", "4a", "4b", "4c", "5", "6"]);
}

#[test]
fn advise_draws_only_requested_advice() {
    assert_eq!(
        render_figures("examples/plant", "advise model.yaml events.csv --reimage 2 --patch 2"),
        "1-gains-from-reimaging 2-gains-from-patching"
    );
}
