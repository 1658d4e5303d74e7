"""Times `bagwatch detect` against pyAgrum, one pass over memory and mean field. Parts: peer, large, scale."""

import json
import tempfile
import timeit
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from unittest import mock

import numpy as np
from harness import Benchmark, Measurement, format_duration, print_header, print_row

# Family, node count, and step counts for bagwatch and pyAgrum, large enough to amortise startup.
PEER_CASES = (
    ("layered", 10, 100_000, 200),
    ("layered", 18, 3_000, 10),
    ("mesh", 16, 3_000, 10),
    ("subnets", 12, 3_000, 30),
)


def find_connected_seeds(bench: Benchmark, family: str, node_count: int, directory: Path) -> Iterator[int]:
    for seed in range(bench.seed, bench.seed + 1000):
        bench.import_reference("make_case").write(family, "paper", node_count, 1, seed, directory)
        checked = json.loads(bench.run("check", directory / "model.json", "--format", "json", repeats=1).output)
        if checked["detection"].get("largest_part") == node_count:
            yield seed


def time_detection(
    bench: Benchmark, directory: Path, step_count: int, repeats: int = 3, engine: str = "exact"
) -> Measurement:
    files = directory / "model.json", directory / "events.csv"
    return bench.run("detect", *files, "--steps", step_count, "--engine", engine, "--format", "json", repeats=repeats)


def compare_with_pyagrum(bench: Benchmark, directory: Path) -> None:
    print_header("case", "seed", "bagwatch per step", "pyAgrum per step", "ratio")
    for family, node_count, step_count, peer_steps in PEER_CASES:
        for seed in islice(find_connected_seeds(bench, family, node_count, directory), 3):
            model, _ = bench.import_reference("make_case").write(
                family, "paper", node_count, step_count, seed, directory
            )
            seconds, expected = bench.import_reference("peers").dynamic_filter(
                model, directory / "events.csv", peer_steps
            )
            actual = json.loads(time_detection(bench, directory, peer_steps, repeats=1).output)["steps"][-1][
                "probability"
            ]
            np.testing.assert_allclose(list(actual.values()), expected, atol=1e-9)
            step_seconds, peer_step_seconds = (
                time_detection(bench, directory, step_count).seconds / step_count,
                seconds / peer_steps,
            )
            print_row(
                f"{node_count}-node {family}",
                seed,
                format_duration(step_seconds),
                format_duration(peer_step_seconds),
                f"{peer_step_seconds / step_seconds:,.0f}x",
            )


def time_memory_pass(node_count: int) -> float:
    belief = np.ones(1 << node_count)
    return min(timeit.repeat(lambda: np.multiply(belief, 0.999, out=belief), number=1, repeat=5))


def add_missing_parents(model_file: Path) -> None:
    """Gives every node but the first a parent, since large layered cases are rarely connected."""
    model = json.loads(model_file.read_text())
    reached = {edge["to"] for edge in model["edges"]}
    orphans = [node for node in range(1, len(model["nodes"])) if f"n{node}" not in reached]
    model["edges"] += [{"from": f"n{node - 1}", "to": f"n{node}", "p": 0.05} for node in orphans]
    model_file.write_text(json.dumps(model))


def compare_with_memory_pass(bench: Benchmark, directory: Path) -> None:
    print_header("nodes", "seed", "per step", "plain pass", "passes", "peak memory")
    for node_count, step_count, case_count in ((26, 60, 3), (30, 8, 1)):
        for seed in range(bench.seed, bench.seed + case_count):
            bench.import_reference("make_case").write("layered", "soc", node_count, step_count, seed, directory)
            add_missing_parents(directory / "model.json")
            run = time_detection(bench, directory, step_count, repeats=1)
            step_seconds, pass_seconds = run.seconds / step_count, time_memory_pass(node_count)
            print_row(
                node_count,
                seed,
                format_duration(step_seconds),
                format_duration(pass_seconds),
                f"{step_seconds / pass_seconds:.1f}",
                run.peak_memory,
            )


def compare_with_mean_field(bench: Benchmark, directory: Path) -> None:
    print_header("mesh nodes", "20 steps, loading included", "peak memory", "per step", "mean field per step", "ratio")
    for node_count in (10_000, 100_000, 1_000_000):
        model, _ = bench.import_reference("make_case").write("mesh", "soc", node_count, 20, bench.seed, directory)
        one_step, twenty_steps = (
            time_detection(bench, directory, step_count, engine="approximate") for step_count in (1, 20)
        )
        # The baseline's time excludes parsing the log.
        baseline = bench.import_reference("mean_field")
        observations = list(bench.import_reference("bag").read_steps(model, directory / "events.csv", 20))
        with mock.patch.object(baseline, "read_steps", return_value=observations):
            peer_step_seconds = min(timeit.repeat(partial(baseline.run, model, None, 20), number=1, repeat=2)) / 20
        step_seconds = (twenty_steps.seconds - one_step.seconds) / 19
        print_row(
            f"{node_count:,}",
            format_duration(twenty_steps.seconds),
            twenty_steps.peak_memory,
            format_duration(step_seconds),
            format_duration(peer_step_seconds),
            f"{step_seconds / peer_step_seconds:.1f}",
        )


def main() -> None:
    bench = Benchmark.from_arguments(__doc__)
    with tempfile.TemporaryDirectory() as directory:
        if bench.is_selected("peer"):
            compare_with_pyagrum(bench, Path(directory))
        if bench.is_selected("large"):
            compare_with_memory_pass(bench, Path(directory))
        if bench.is_selected("scale"):
            compare_with_mean_field(bench, Path(directory))


if __name__ == "__main__":
    main()
