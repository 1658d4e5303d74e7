"""Imports the public MulVAL graphs and BloodHound collections, and runs `risk` and `detect` on each model."""

import json
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from common import parse_arguments, report_check, run_json

SILENT_STEP_COUNT = 90 * 24 * 12
BURST_STEP = 2 * 24 * 12
# The pattern of each count in SOURCES.md. `97 numbered nodes` is the tree's count of vertices.
COUNT_PATTERNS = {
    "vertices": r"(\d+) (?:numbered )?nodes",
    "arcs": r"(\d+) (?:arcs|edges)",
    "and_vertices": r"AND (\d+)",
    "or_vertices": r"OR (\d+)",
    "leaf_vertices": r"LEAF (\d+)",
    "hosts": r"(\d+) execCode hosts",
    "cves": r"(\d+) CVE ids",
    "objects": r"(\d+) objects",
    "domains": r"(\d+) domains",
    "computers": r"(\d+) computers",
    "users": r"(\d+) users",
    "groups": r"(\d+) groups",
    "aces": r"(\d+) ACEs",
}
OPENGRAPH_KEYS = {"vertices": "opengraph_nodes", "arcs": "opengraph_edges"}


def read_published_counts(data: Path) -> dict[Path, dict[str, int]]:
    counts = {}
    for row in (data / "SOURCES.md").read_text().splitlines():
        if row.startswith("| graphs/"):
            cells = [cell.strip() for cell in row.split("|")]
            names = OPENGRAPH_KEYS if "opengraph" in cells[1] else {}
            matches = {names.get(name, name): re.search(pattern, cells[5]) for name, pattern in COUNT_PATTERNS.items()}
            counts[data / cells[1]] = {name: int(match[1]) for name, match in matches.items() if match}
    return counts


def detect_last_step(binary: Path, model: Path, rows: list[str], steps: int) -> Any:
    log = model.with_name("events.csv")
    log.write_text("\n".join(["step,node,rule,severity", *rows, ""]))
    return run_json(binary, "detect", model, log, "--steps", steps)["steps"][-1]


def check_model(binary: Path, model: Path, name: str) -> bool:
    nodes = json.loads(model.read_text())["nodes"]
    risk = run_json(binary, "risk", model)
    max_risk = max(states["compromised"] for states in risk["marginals"].values())
    max_silent_probability = max(detect_last_step(binary, model, [], SILENT_STEP_COUNT)["probability"].values())
    hosts = [node for node in nodes if node.get("addresses")] or nodes
    victims, detected_count = hosts[:: max(1, len(hosts) // 4)], 0
    for victim in victims:
        address = victim.get("addresses", [victim["id"]])[0]
        rows = [f"{BURST_STEP + step},{address},rule {rule},high" for step in range(3) for rule in range(5)]
        detected_count += detect_last_step(binary, model, rows, BURST_STEP + 2)["probability"][victim["id"]] > 0.5
    return report_check(
        max_risk > 0 and max_silent_probability < 0.5 and detected_count == len(victims),
        f"{name}: {len(nodes)} nodes, {risk['engine']} risk, "
        f"at most {max_silent_probability:.4f} after 90 silent days, "
        f"{detected_count} of {len(victims)} bursts flagged",
    )


def main() -> int:
    binary, shared_directory = parse_arguments()
    graphs = shared_directory / "data" / "graphs"
    expected = read_published_counts(shared_directory / "data")
    files = sorted(path for path in graphs.rglob("*") if path.is_file())
    passed = [report_check(set(files) == set(expected), f"{len(files)} files, each with published counts")]
    models: dict[Path, str] = {}
    with tempfile.TemporaryDirectory() as temp_directory:
        for index, path in enumerate(files):
            name, model = str(path.relative_to(graphs)), Path(temp_directory) / f"{index}.json"
            counts = run_json(binary, "import", path, "-o", model)["counts"]
            actual = {key: counts.get(key) for key in expected[path]}
            passed.append(report_check(bool(actual) and actual == expected[path], f"{name}: {actual}"))
            if model.read_text() not in models.values():
                passed.append(check_model(binary, model, name))
            models[path] = model.read_text()

        model_texts = [text for path, text in models.items() if path.parent.name == "3host"]
        passed.append(
            report_check(len(model_texts) == 5 and len(set(model_texts)) == 1, "the formats of 3host give one model")
        )
        for directory, differs in [("3host", False), ("hurley-testcases", True), ("dagger-benchmark", True)]:
            model = Path(temp_directory) / f"{directory}.json"
            warnings = " ".join(run_json(binary, "import", graphs / "mulval" / directory, "-o", model)["notes"])
            used_csv = model.read_text() == models[graphs / "mulval" / directory / "VERTICES.CSV"]
            has_expected_warning = ("AttackGraph.txt holds a different graph" in warnings) == differs
            passed.append(
                report_check(
                    used_csv and has_expected_warning, f"the directory {directory} gives the model of its CSV files"
                )
            )
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
