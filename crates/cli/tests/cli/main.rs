//! End-to-end tests of the binary.

mod advise;
mod check;
mod convert;
mod detect;
mod detect_errors;
mod evaluate;
mod import;
mod input_format;
mod learn;
mod manual;
mod report;
mod risk;
mod sensitivity;
#[cfg(unix)]
mod serve;
mod study_pages;
mod usage;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// A scratch directory to run commands in.
struct TestDirectory(tempfile::TempDir);

struct CommandOutput {
    status: i32,
    stdout: String,
    stderr: String,
}

fn resolve_repository_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

impl TestDirectory {
    fn with_files(files: &[(&str, &str)]) -> Self {
        let directory = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| std::fs::write(directory.0.path().join(name), text).unwrap());
        directory
    }

    /// A copy of a directory of the repository.
    fn copy_of(path: &str) -> Self {
        let directory = Self::with_files(&[]);
        for entry in std::fs::read_dir(resolve_repository_path(path)).unwrap().map(Result::unwrap) {
            std::fs::copy(entry.path(), directory.0.path().join(entry.file_name())).unwrap();
        }
        directory
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// `arguments` are split at spaces.
    fn run(&self, arguments: &str) -> CommandOutput {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bagwatch"));
        let output = command.args(arguments.split(' ')).current_dir(self.0.path()).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        // Progress lines depend on the speed of the machine.
        let is_progress = |line: &str| line.starts_with("note: ") && line.ends_with(" left\n");
        let stderr = stderr.split_inclusive('\n').filter(|line| !is_progress(line)).collect();
        CommandOutput { status: output.status.code().unwrap(), stdout, stderr }
    }

    /// Asserts success, and returns standard error followed by standard output.
    #[track_caller]
    fn run_text(&self, arguments: &str) -> String {
        let output = self.run(arguments);
        assert_eq!(output.status, 0, "{}", output.stderr);
        output.stderr + &output.stdout
    }

    #[track_caller]
    fn run_json(&self, arguments: &str) -> Value {
        let output = self.run(&format!("{arguments} --format json"));
        assert_eq!(output.status, 0, "{}", output.stderr);
        serde_json::from_str(&output.stdout).unwrap()
    }

    /// Asserts exit status 1 and empty standard output, and returns standard error.
    #[track_caller]
    fn run_error(&self, arguments: &str) -> String {
        let output = self.run(arguments);
        assert_eq!((output.status, output.stdout.as_str()), (1, ""), "{}", output.stderr);
        output.stderr
    }
}

/// Asserts that everything in `expected` is in `actual`, with numbers within `tolerance`.
#[track_caller]
fn assert_contains(actual: &Value, expected: &Value, tolerance: f64) {
    match expected {
        Value::Object(fields) => fields.iter().for_each(|(key, value)| assert_contains(&actual[key], value, tolerance)),
        Value::Array(items) => {
            assert_eq!(actual.as_array().map(Vec::len), Some(items.len()), "{actual} is not {expected}");
            items.iter().enumerate().for_each(|(index, item)| assert_contains(&actual[index], item, tolerance));
        }
        Value::Number(number) => {
            let is_close = actual.as_f64().is_some_and(|value| (value - number.as_f64().unwrap()).abs() <= tolerance);
            assert!(is_close, "{actual} is not {expected}");
        }
        _ => assert_eq!(actual, expected),
    }
}
