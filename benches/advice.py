"""Times `bagwatch advise` on 10,000 nodes, in seconds and in steps of the filter."""

import itertools
import tempfile
from pathlib import Path

from harness import Benchmark, format_duration, print_header, print_row

NODE_COUNT, LOGGED_STEPS, TIMED_STEPS = 10_000, 10, 300


def measure_case(bench: Benchmark, family: str, regime: str, directory: Path) -> None:
    bench.import_reference("make_case").write(family, regime, NODE_COUNT, LOGGED_STEPS, bench.seed, directory)
    inputs = directory / "model.json", directory / "events.csv", "--format", "json"
    # `detect` also reads the files and filters the log, so its time is subtracted from each measurement.
    detect_seconds = bench.run("detect", *inputs).seconds
    step_seconds = (
        bench.run("detect", *inputs, "--steps", LOGGED_STEPS + TIMED_STEPS, repeats=2).seconds - detect_seconds
    ) / TIMED_STEPS
    without_patches, with_patches = (
        bench.run("advise", *inputs, "--inspect", 3, "--reimage", 3),
        bench.run("advise", *inputs),
    )
    steps = [
        f"{seconds / step_seconds:.0f}"
        for seconds in (
            without_patches.seconds - detect_seconds,
            with_patches.seconds - detect_seconds,
            with_patches.seconds,
        )
    ]
    print_row(
        f"{family}, {regime}",
        format_duration(step_seconds),
        format_duration(with_patches.seconds),
        *steps,
        with_patches.peak_memory,
    )


def main() -> None:
    bench = Benchmark.from_arguments(__doc__)
    print_header(
        "case", "filter step", "whole run", "inspect and reimage", "with patches", "with reading", "peak memory"
    )
    with tempfile.TemporaryDirectory() as directory:
        for family, regime in itertools.product(("layered", "mesh", "subnets"), ("paper", "soc")):
            measure_case(bench, family, regime, Path(directory))


if __name__ == "__main__":
    main()
