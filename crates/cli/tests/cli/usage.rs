//! Usage errors, which exit with status 2 before any input is read.

use crate::TestDirectory;

#[test]
fn names_option_and_value_of_each_usage_error() {
    let commands = [
        "check",
        "detect m log --steps 3 --until now",
        "detect m log --year 1969",
        "explain m log --node a --max-memory inf",
        "advise m --engine sampled",
        "evaluate m log",
        "evaluate m --until now",
        "evaluate m log --truth truth --runs 100",
        "evaluate m log --truth truth --seed 0",
        "evaluate m --paper --reimage-only all",
        "simulate m -o out --steps 0",
        "risk m --samples 999",
        "learn m -o out.yaml",
        "learn m -o out.yaml --records table --engine auto",
        "learn m -o out.yaml --records table --truth truth",
        "learn m -o out.yaml --records table --flip-rate 0.5",
        "learn m -o out.yaml --events log --junk-rate auto",
        "learn m -o out.yaml --events log --max-iterations 1",
        "samples m --delta 2",
        "samples m --trials 10",
        "samples --nodes 3 --max-parents 1 --target a",
        "sensitivity m --events log --weight 20",
        "sensitivity m --target a --input-format csv",
        "sensitivity m --target a --scale NaN",
        "import scan -o out.yaml --step 400d",
        "import scan -o out.yaml --unseen-per-day=-1",
    ];
    let directory = TestDirectory::with_files(&[]);
    let messages = commands.map(|command| {
        let output = directory.run(command);
        assert_eq!((output.status, output.stdout.as_str()), (2, ""), "{command}: {}", output.stderr);
        format!("{command}\n{}", output.stderr)
    });
    insta::assert_snapshot!(messages.join("\n"));
}
