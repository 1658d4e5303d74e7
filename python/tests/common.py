"""Paths of the example files, and helpers that run the command line."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("BAGWATCH_BINARY", str(ROOT / "target/debug/bagwatch"))
PLANT, PLANT_LOG = ROOT / "examples/plant/model.yaml", ROOT / "examples/plant/events.csv"
PAPER, PAPER_LOG = ROOT / "examples/paper10/model.yaml", ROOT / "crates/cli/tests/cases/paper10/events.csv"
MAIL = ROOT / "examples/risk/mail-server.yaml"
OFFICE = ROOT / "examples/office"
NETWORKS = ROOT / "crates/formats/tests/formats/networks/files"


def run_command(*arguments: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run([BINARY, *map(str, arguments)], capture_output=True, text=True, check=False)


def run_json(*arguments: object) -> Any:
    process = run_command(*arguments, "--format", "json")
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)
