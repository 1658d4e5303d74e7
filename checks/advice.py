"""Scores `bagwatch advise`: its policies against baseline policies, and its patches against exhaustive search."""

import importlib
import itertools
import json
import math
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from common import parse_arguments, report_check, run_json

FAMILIES = ("layered", "mesh", "subnets")
# The action, the metric that it minimises, the baseline policy, and the metric's limit on the paper's network.
POLICIES = (("inspect", "error_rate", "uncertain", 0.080), ("reimage", "compromised_rate", "likely", 0.34))
# For 1,000 nodes: the regime, its steps, and how many nodes are inspected and reimaged in each.
REGIMES = (("paper", 20, 200), ("soc", 60, 5))


def evaluate_policy(
    binary: Path, model: Path, action: str, policy: str, run_count: int, step_count: int, count: int
) -> Any:
    scenario = "--runs", run_count, "--steps", step_count, "--inspect", count, "--reimage", count
    return run_json(binary, "evaluate", model, *scenario, f"--{action}-policy", policy)


def check_policies(binary: Path, model: Path, name: str, run_count: int, step_count: int, count: int) -> list[bool]:
    results = []
    for action, key, baseline_policy, max_rate in POLICIES:
        scores = [
            evaluate_policy(binary, model, action, policy, run_count, step_count, count)
            for policy in ("advised", baseline_policy, "random")
        ]
        advised, baseline, random = (result[key] for result in scores)
        standard_error = math.hypot(*(result["standard_error"][key] for result in scores[:2]))
        passed = (
            advised < random and advised <= baseline + 2 * standard_error and (name != "paper10" or advised <= max_rate)
        )
        summary = f"advised {advised:.4f}, {baseline_policy} {baseline:.4f}, random {random:.4f}"
        results.append(report_check(passed, f"{name}, {key}: {summary} (standard error {standard_error:.4f})"))
    return results


def compute_loss_reductions(model: Any, max_size: int) -> dict[frozenset[int], float]:
    """Returns the reduction in expected loss for each patch set, by enumerating all exploit outcomes."""
    nodes, edges = model["nodes"], model["edges"]
    entry_nodes = [node for node in nodes if node["external"] > 0]
    probabilities = [edge["p"] for edge in edges] + [node["external"] for node in entry_nodes]
    successes = [np.arange(1 << len(probabilities)) >> bit & 1 == 1 for bit in range(len(probabilities))]
    outcome_probabilities = np.prod(
        [np.where(success, p, 1 - p) for success, p in zip(successes, probabilities, strict=True)], axis=0
    )
    all_false = np.zeros_like(successes[0])
    compromised = {node["id"]: all_false for node in nodes}
    compromised |= {node["id"]: success for node, success in zip(entry_nodes, successes[len(edges) :], strict=True)}
    for _ in nodes:
        for node in nodes:
            inputs = [
                successes[index] & compromised[edge["from"]]
                for index, edge in enumerate(edges)
                if edge["to"] == node["id"]
            ]
            gate = np.all if node["gate"] == "and" else np.any
            compromised[node["id"]] = compromised[node["id"]] | gate(inputs or [all_false], 0)
    loss = np.sum([node["value"] * compromised[node["id"]] for node in nodes], axis=0)
    outcomes = np.arange(len(outcome_probabilities))
    patch_sets = (
        patched for length in range(max_size + 1) for patched in itertools.combinations(range(len(edges)), length)
    )
    return {
        frozenset(patched): outcome_probabilities @ (loss - loss[outcomes & ~sum(1 << index for index in patched)])
        for patched in patch_sets
    }


def check_patches(binary: Path, make_case: Any, directory: Path) -> list[bool]:
    ratios_by_count: dict[int, list[float]] = {1: [], 3: []}
    for seed in range(30):
        rng = np.random.default_rng(seed)
        model = make_case.network(FAMILIES[seed % 3], "paper", 8, rng)
        model["edges"] = [edge | {"id": str(index)} for index, edge in enumerate(model["edges"][:14])]
        model["nodes"] = [node | {"value": rng.lognormal(0, 1.5)} for node in model["nodes"]]
        (directory / "small.json").write_text(json.dumps(model))
        reductions = compute_loss_reductions(model, 3)
        for count, ratios in ratios_by_count.items():
            advised = run_json(binary, "advise", directory / "small.json", "--patch", count)["patch"]
            best = max(reduction for patched, reduction in reductions.items() if len(patched) <= count)
            if best > 0:
                ratios.append(reductions[frozenset(int(patch["edge"]) for patch in advised)] / best)
    return [
        report_check(
            min(ratios) >= min_ratio,
            f"{count} patched, {len(ratios)} graphs: at least {min(ratios):.4f} of the optimum",
        )
        for (count, ratios), min_ratio in zip(ratios_by_count.items(), (1 - 1e-9, 0.95), strict=True)
    ]


def main() -> int:
    binary, shared_directory = parse_arguments()
    sys.path.insert(0, str(shared_directory / "reference"))
    make_case = importlib.import_module("make_case")
    results = check_policies(binary, shared_directory / "cases/paper10/model.yaml", "paper10", 2000, 20, 2)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        results += check_patches(binary, make_case, directory)
        for family, (regime, step_count, count) in itertools.product(FAMILIES, REGIMES):
            make_case.write(family, regime, 1000, 1, 1, directory)
            results += check_policies(
                binary, directory / "model.json", f"1,000-node {family} {regime}", 8, step_count, count
            )
    return 0 if all(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
