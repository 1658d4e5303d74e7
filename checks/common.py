"""Helpers for the checks. Each check runs as `python checks/NAME.py BAGWATCH MATERIAL`, and exits with 1 on failure."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any


def parse_arguments() -> tuple[Path, Path]:
    """Returns the bagwatch binary, and the directory that holds cases/, data/ and reference/."""
    if len(sys.argv) != 3:
        raise SystemExit(f"usage: {sys.argv[0]} BAGWATCH MATERIAL")
    return Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()


def run_json(binary: Path, *arguments: object) -> Any:
    process = subprocess.run([binary, *map(str, arguments), "--format", "json"], capture_output=True, check=False)
    if process.returncode != 0:
        raise SystemExit(f"bagwatch {' '.join(map(str, arguments))} failed:\n{process.stderr.decode()}")
    return json.loads(process.stdout)


def compute_max_difference(actual: Any, expected: Any) -> float:
    """Returns the largest absolute difference between a number in `expected` and its counterpart in `actual`."""
    if isinstance(expected, dict):
        return max(compute_max_difference(actual[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return max(compute_max_difference(*pair) for pair in zip(actual, expected, strict=True))
    return abs(float(actual) - float(expected))


def report_check(passed: bool, description: str) -> bool:
    print("ok  " if passed else "MISS", description, flush=True)
    return passed
