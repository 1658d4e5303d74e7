"""Compares `bagwatch detect` with the reference cases, and scores it on the CAGE 2 traces."""

import csv
import gzip
import json
import tempfile
from pathlib import Path

from common import compute_max_difference, parse_arguments, report_check, run_json

CAGE_ERROR_RATES = {"b_line": 0.0530, "meander": 0.1006}


def check_reference_case(binary: Path, directory: Path) -> bool:
    expected = json.loads((directory / "expected.json").read_text())
    files = next(directory.glob("model.*")), directory / "events.csv"
    result = run_json(binary, "detect", *files, "--steps", len(expected["steps"]), "--history")
    difference = compute_max_difference(result, expected)
    return report_check(difference <= 1e-9, f"{directory.name}: within {difference:.1e}")


def compute_cage_error_rate(binary: Path, model: Path, directory: Path, *options: str) -> float:
    with gzip.open(directory / "truth.csv.gz", "rt") as file:
        truth = {(row["run"], int(row["step"]), row["node"]) for row in csv.DictReader(file)}
    steps = run_json(binary, "detect", model, directory / "events.csv.gz", "--steps", 100, "--history", *options)[
        "steps"
    ]
    predicted = {(step["run"], step["step"], node) for step in steps for node in step["compromised"]}
    return len(predicted ^ truth) / sum(len(step["probability"]) for step in steps)


def check_event_learning(binary: Path, cage_directory: Path, engine: str) -> bool:
    with tempfile.TemporaryDirectory() as directory:
        learned, log = Path(directory, "learned.yaml"), cage_directory / "b_line/events.csv.gz"
        run_json(
            binary,
            "learn",
            cage_directory / "guess.yaml",
            "--events",
            log,
            "--steps",
            100,
            "--engine",
            engine,
            "-o",
            learned,
        )
        rate = compute_cage_error_rate(binary, learned, cage_directory / "b_line")
    return report_check(
        rate <= 1.05 * CAGE_ERROR_RATES["b_line"], f"CAGE 2 b_line, learned ({engine}): error rate {rate:.4f}"
    )


def main() -> int:
    binary, shared_directory = parse_arguments()
    cases = [shared_directory / "cases/paper10", *sorted((shared_directory / "cases/exact").iterdir())]
    results = [check_reference_case(binary, directory) for directory in cases]
    for attacker, expected in CAGE_ERROR_RATES.items():
        directory = shared_directory / "data/cage2" / attacker
        rate = compute_cage_error_rate(binary, directory / "model.yaml", directory)
        results.append(report_check(round(rate, 4) == expected, f"CAGE 2 {attacker}: error rate {rate:.4f}"))
    results += [
        check_event_learning(binary, shared_directory / "data/cage2", engine) for engine in ("exact", "approximate")
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
