"""Times the paper's five figures against the filter as published, and shows how `evaluate` and `simulate` scale."""

import json
import tempfile
import time
from pathlib import Path

from harness import Benchmark, format_duration, print_header, print_row

STEPS, DENSE_RUNS = 20, 10
RESPONSE_OPTIONS = "--inspect=2", "--reimage=2"


def measure_paper(bench: Benchmark, model: Path, directory: Path) -> None:
    dense_filter = bench.import_reference("dense_filter")
    network, dense_seconds = dense_filter.Model(model), 0.0
    for seed in range(bench.seed, bench.seed + DENSE_RUNS):
        bench.run(
            "simulate",
            model,
            "--steps",
            STEPS,
            *RESPONSE_OPTIONS,
            "--seed",
            seed,
            "-o",
            directory,
            "--force",
            repeats=1,
        )
        start = time.perf_counter()
        dense_filter.run(network, directory / "events.csv", STEPS)
        dense_seconds += time.perf_counter() - start
    measurement = bench.run("evaluate", model, "--paper", "--format=json")
    run_count = sum(point["runs"] for figure in json.loads(measurement.output)["figures"].values() for point in figure)
    print_header("job", "runs of 20 steps", "time")
    print_row("the full matrix in NumPy, filtering only", DENSE_RUNS, format_duration(dense_seconds))
    print_row("`evaluate --paper`, the whole process", f"{run_count:,}", format_duration(measurement.seconds))
    assert measurement.seconds < dense_seconds, "the five figures should take less time than ten dense runs"


def measure_scaling(bench: Benchmark, model: Path, directory: Path) -> None:
    print_header("job", "time", "peak memory")
    for run_count in (1_000, 100_000):
        measurement = bench.run("evaluate", model, "--runs", run_count, *RESPONSE_OPTIONS, repeats=1)
        print_row(
            f"`evaluate`, {run_count:,} runs of {STEPS} steps",
            format_duration(measurement.seconds),
            measurement.peak_memory,
        )
    for host_count in (10_000, 100_000):
        nodes = [f"pc{index}" for index in range(host_count)]
        group = {
            "version": 1,
            "prior": 0.001,
            "nodes": [{"id": node} for node in nodes],
            "groups": {"office": nodes},
            "edges": [{"from": "office", "to": "office", "p": 0.02 / host_count}],
            "sensors": [{"id": "ids", "false_alarm": 0.001, "miss": 0.9, "watches": "all"}],
        }
        (directory / "group.json").write_text(json.dumps(group))
        measurement = bench.run("simulate", directory / "group.json", "--steps", 100, "-o", directory, "--force")
        print_row(
            f"`simulate`, 100 steps of {host_count:,} hosts that all reach each other",
            format_duration(measurement.seconds),
            measurement.peak_memory,
        )


def main() -> None:
    bench = Benchmark.from_arguments(__doc__)
    model = Path(__file__).parent.parent / "examples/paper10/model.yaml"
    with tempfile.TemporaryDirectory() as directory:
        for part, measure in (("paper", measure_paper), ("scaling", measure_scaling)):
            if bench.is_selected(part):
                measure(bench, model, Path(directory))


if __name__ == "__main__":
    main()
