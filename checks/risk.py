"""Compares `bagwatch risk` with the reference answers for attack graphs and public Bayesian networks."""

import json
from pathlib import Path
from typing import Any

from common import compute_max_difference, parse_arguments, report_check, run_json


def check_case(binary: Path, model: Path, case: dict[str, Any], tolerance: float) -> bool:
    given = [f"--given={node}={state}" for node, state in case["given"].items()]
    result = run_json(binary, "risk", model, *given)
    expected = {key: case[key] for key in ("marginals", "evidence_probability", "log_evidence") if key in case}
    difference = compute_max_difference(result, expected)
    passed = difference <= tolerance and result["engine"] == "exact"
    return report_check(passed, f"{model.name}, {len(given)} given: {result['engine']}, within {difference:.1e}")


def main() -> int:
    binary, shared_directory = parse_arguments()
    results = []
    for directory in (shared_directory / "cases/static", shared_directory / "cases/awkward"):
        cases = json.loads((directory / "expected.json").read_text())
        results += [check_case(binary, directory / case["model"], case, 1e-9) for case in cases]
    for path in sorted((shared_directory / "cases/networks").iterdir()):
        model = next((shared_directory / "data/networks/bif").glob(f"{path.stem}.bif*"))
        results.append(check_case(binary, model, json.loads(path.read_text()), 1e-6))
    return 0 if all(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
