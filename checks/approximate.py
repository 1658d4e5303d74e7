"""Scores the approximate filter against the exact one, the truth and the mean-field baseline.

docs/validation/detection.md explains the figures.
"""

import importlib
import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from common import parse_arguments, report_check
from detection import CAGE_ERROR_RATES, compute_cage_error_rate
from numpy.typing import NDArray

BINARY, SHARED_DIRECTORY = parse_arguments()
sys.path.insert(0, str(SHARED_DIRECTORY / "reference"))
make_case, mean_field = importlib.import_module("make_case"), importlib.import_module("mean_field")

SOC_SENSOR = {"id": "ids", "miss": 0.95, "entry_miss": 0.4, "false_alarm": 0.01, "watches": "all"}
BRIER_RATIOS = {"layered": 0.65, "mesh": 0.65, "subnets": 0.6}


def detect_history(directory: Path, steps: int, engine: str) -> NDArray[np.float64]:
    """Returns the filtered probabilities, indexed by step and node."""
    options = ["--steps", str(steps), "--engine", engine, "--history", "--format", "csv"]
    command = [str(BINARY), "detect", str(directory / "model.json"), str(directory / "events.csv"), *options]
    table = io.BytesIO(subprocess.run(command, capture_output=True, check=True).stdout)
    return np.loadtxt(table, delimiter=",", skiprows=1, usecols=2).reshape(steps, -1)


def check_against_exact(directory: Path, family: str, regime: str) -> bool:
    distances = []
    for seed in range(30):
        make_case.write(family, regime, 14, 100, seed, directory)
        distances.append(
            np.abs(detect_history(directory, 100, "approximate") - detect_history(directory, 100, "exact")).mean()
        )
    distance = float(np.mean(distances))
    return report_check(distance <= 0.015, f"14-node {family}, {regime}: mean distance {distance:.4f}")


def check_against_mean_field(directory: Path, family: str) -> bool:
    runs = []
    for seed in range(10):
        model, truth = make_case.write(family, "soc", 2000, 150, seed, directory)
        runs.append(
            (truth, detect_history(directory, 150, "approximate"), mean_field.run(model, directory / "events.csv", 150))
        )
    truth, actual, baseline = (np.ravel(series) for series in zip(*runs, strict=True))
    brier, baseline_brier = np.mean((actual - truth) ** 2), np.mean((baseline - truth) ** 2)
    bins = np.minimum(actual * 10, 9).astype(int)
    calibration_errors = np.bincount(bins, truth - actual) / np.bincount(bins)
    passed = brier <= BRIER_RATIOS[family] * baseline_brier and np.abs(calibration_errors).max() <= 0.03
    scores = f"Brier {brier:.4f}, {brier / baseline_brier:.2f} of mean field's"
    return report_check(
        passed, f"2,000-node {family}: {scores}; calibration error by bin {calibration_errors.round(3).tolist()}"
    )


def check_benign_network(directory: Path, title: str, sizes: dict[str, int], edges: list[dict[str, Any]]) -> bool:
    groups = {name: [f"{name}{index}" for index in range(size)] for name, size in sizes.items()}
    ids = [member for members in groups.values() for member in members]
    nodes = [{"id": name, "external": 0.0003} for name in ids]
    model = {"reimage_failure": 0.1, "nodes": nodes, "groups": groups, "edges": edges, "sensors": [SOC_SENSOR]}
    (directory / "model.json").write_text(json.dumps(model))
    means = []
    for seed in range(5):
        events = np.argwhere(np.random.default_rng(seed).random((2000, len(ids), 2)) < 0.01)
        rows = (f"{step + 1},{ids[node]},{('alert', 'reimage')[kind]}\n" for step, node, kind in events)
        (directory / "events.csv").write_text("step,node,event\n" + "".join(rows))
        means.append(detect_history(directory, 2000, "approximate")[-500:].mean())
    return report_check(max(means) <= 0.03, f"benign {title}: mean probability at most {max(means):.4f}")


def check_cage(attacker: str) -> bool:
    directory = SHARED_DIRECTORY / "data/cage2" / attacker
    rate = compute_cage_error_rate(BINARY, directory / "model.yaml", directory, "--engine", "approximate")
    return report_check(rate <= 1.05 * CAGE_ERROR_RATES[attacker], f"CAGE 2 {attacker}: error rate {rate:.4f}")


def main() -> int:
    subnet = [{"from": "pc", "to": "pc", "p": 0.0006}]
    bidirectional = [{"from": "pc", "to": "server", "p": 0.07}, {"from": "server", "to": "pc", "p": 0.07}]
    ring = [{"from": source, "to": target, "p": 0.01} for source, target in ("ab", "bc", "ca")]
    pairs = [(f"pc{client}", f"server{server}") for client in range(40) for server in range(4)]
    pairwise = [
        {"from": ends[direction], "to": ends[1 - direction], "p": 0.07} for ends in pairs for direction in (0, 1)
    ]
    rng, hosts = np.random.default_rng(0), [f"pc{index}" for index in range(60)]
    heterogeneous = [{"from": a, "to": b, "p": rng.uniform(0.02, 0.06)} for a in hosts for b in hosts if a != b]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        results = [
            *(check_against_exact(directory, family, regime) for regime in ("paper", "soc") for family in BRIER_RATIOS),
            check_benign_network(directory, "subnet of 250", {"pc": 250}, subnet),
            check_benign_network(directory, "200 clients and 10 servers", {"pc": 200, "server": 10}, bidirectional),
            check_benign_network(
                directory, "40 clients and 4 servers, pair by pair", {"pc": 40, "server": 4}, pairwise
            ),
            check_benign_network(
                directory, "clique of 60, with a probability for each pair", {"pc": 60}, heterogeneous
            ),
            check_benign_network(directory, "ring of three groups", dict.fromkeys("abc", 40), ring),
            *map(check_cage, CAGE_ERROR_RATES),
            *(check_against_mean_field(directory, family) for family in BRIER_RATIOS),
        ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
