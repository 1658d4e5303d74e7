"""Times `bagwatch risk` against pyAgrum on public networks, and the sampler on a large cyclic graph.

Parts: each network's name, and `sampler`. Needs `cargo build --release --bins --examples`.
"""

import gzip
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

from harness import Benchmark, format_duration, print_header, print_row

NETWORKS = ("alarm", "win95pts", "andes", "pigs", "water", "mildew", "barley", "diabetes", "munin2", "munin", "link")
# pyAgrum does not finish this one.
TOO_LARGE_FOR_PEER = "munin1"


def prepare_network(bench: Benchmark, name: str, directory: Path) -> tuple[Path, dict[str, str]]:
    """Returns the path of the decompressed network, and its evidence."""
    source, decompressed = (
        next((bench.shared_directory / "data/networks/bif").glob(f"{name}.bif*")),
        directory / f"{name}.bif",
    )
    decompressed.write_bytes(gzip.decompress(source.read_bytes()) if source.suffix == ".gz" else source.read_bytes())
    return decompressed, json.loads((bench.shared_directory / f"cases/networks/{name}.json").read_text())["given"]


def compare_with_pyagrum(bench: Benchmark, directory: Path) -> None:
    print_header("network", "whole process", "pyAgrum", "ratio", "inference alone", "pyAgrum", "ratio", "peak memory")
    ratios = []
    for name in filter(bench.is_selected, (*NETWORKS, TOO_LARGE_FOR_PEER)):
        path, evidence = prepare_network(bench, name, directory)
        given = [f"{node}={state}" for node, state in evidence.items()]
        measurement = bench.run("risk", path, *(f"--given={text}" for text in given), "--format", "json")
        inference_seconds = float(
            subprocess.check_output([bench.binary.parent / "examples/time_inference", path, *given])
        )
        peer_cells = ["", "", "", ""]
        if name != TOO_LARGE_FOR_PEER:
            peers, repeats = bench.import_reference("peers"), range(1 if name == "link" else 2)
            peer_seconds = min(peers.marginals(path, evidence)[0] for _ in repeats)
            peer_inference_seconds = peer_seconds - min(peers.load(path)[0] for _ in repeats)
            ratios.append(peer_seconds / measurement.seconds)
            peer_cells = [
                format_duration(peer_seconds),
                f"{ratios[-1]:.1f}x",
                format_duration(peer_inference_seconds),
                f"{peer_inference_seconds / inference_seconds:.1f}x",
            ]
        print_row(
            name,
            format_duration(measurement.seconds),
            *peer_cells[:2],
            format_duration(inference_seconds),
            *peer_cells[2:],
            measurement.peak_memory,
        )
    if ratios:
        print(f"\nGeometric mean of the whole-process ratios: {statistics.geometric_mean(ratios):.1f}x")


def measure_sampler(bench: Benchmark, directory: Path) -> None:
    print_header("100,000-node mesh", "whole process", "engine", "largest standard error", "peak memory")
    for regime in ("paper", "soc"):
        bench.import_reference("make_case").write("mesh", regime, 100_000, 1, bench.seed, directory)
        run = bench.run("risk", directory / "model.json", "--format", "json", repeats=1)
        result = json.loads(run.output)
        error = max(states["clean"] for states in result["standard_error"].values())
        print_row(regime, format_duration(run.seconds), result["engine"], f"{error:.4f}", run.peak_memory)


def main() -> None:
    bench = Benchmark.from_arguments(__doc__)
    with tempfile.TemporaryDirectory() as directory:
        compare_with_pyagrum(bench, Path(directory))
        if bench.is_selected("sampler"):
            measure_sampler(bench, Path(directory))


if __name__ == "__main__":
    main()
