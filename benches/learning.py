"""Times `bagwatch learn` against pyAgrum on records of the alarm network, and alone on dense cyclic graphs.

Parts: fit, em, dense.
"""

import json
import random
import tempfile
from pathlib import Path

import numpy as np
import pyagrum as gum
from harness import Benchmark, format_duration, print_header, print_row

PEER_EM_RECORDS = 250
EM_RECORDS = 10_000
# Host count, record count, external attack probability and edge probability.
DENSE_CASES = [(7, 200, 0.1, 0.2), (10, 200, 0.1, 0.2), (12, 200, 0.1, 0.2), (800, 5000, 0.001, 0.0003)]


def generate_records(bench: Benchmark, network: Path, path: Path, count: int) -> Path:
    gum.initRandom(bench.seed)
    gum.generateSample(gum.loadBN(str(network)), count, str(path), with_labels=True)
    return path


def measure_fit(bench: Benchmark, network: Path, temp_directory: Path) -> None:
    files = {
        count: generate_records(bench, network, temp_directory / f"{count}.csv", count)
        for count in (100_000, 1_000_000)
    }
    command = "learn", network, "--method", "mle", "-o", temp_directory / "out.bif", "--records"
    runs = {count: bench.run(*command, path) for count, path in files.items()}
    print_header("records", "bagwatch", "peak memory", "pyAgrum", "ratio")
    for count, measurement in runs.items():
        peer_seconds = bench.import_reference("peers").fit(network, files[count])[0]
        print_row(
            count,
            format_duration(measurement.seconds),
            measurement.peak_memory,
            format_duration(peer_seconds),
            f"{peer_seconds / measurement.seconds:.1f}x",
        )


def measure_em(bench: Benchmark, network: Path, temp_directory: Path) -> None:
    """Compares bagwatch's whole run, intervals included, with the marginal cost of two pyAgrum iterations."""
    rng = random.Random(bench.seed)
    header, *lines = generate_records(bench, network, temp_directory / "em.csv", EM_RECORDS).read_text().splitlines()
    lines = [",".join("?" if rng.random() < 0.2 else cell for cell in line.split(",")) for line in lines]
    all_records, peer_records = temp_directory / "every.csv", temp_directory / "few.csv"
    all_records.write_text("\n".join([header, *lines, ""]))
    peer_records.write_text("\n".join([header, *lines[:PEER_EM_RECORDS], ""]))
    measurement = bench.run(
        "learn",
        network,
        "--records",
        all_records,
        "--prior",
        "flat",
        "-o",
        temp_directory / "out.bif",
        "--format",
        "json",
    )
    iterations = json.loads(measurement.output)["iterations"]
    one_iteration, three_iterations = (
        bench.import_reference("peers").fit(network, peer_records, count)[0] for count in (1, 3)
    )
    iteration_seconds, peer_seconds = (
        measurement.seconds / iterations,
        (three_iterations - one_iteration) / 2 * EM_RECORDS / PEER_EM_RECORDS,
    )
    print_header(
        "records", "whole run", "iterations", "each", f"pyAgrum, scaled from {PEER_EM_RECORDS} records", "ratio"
    )
    print_row(
        EM_RECORDS,
        format_duration(measurement.seconds),
        iterations,
        format_duration(iteration_seconds),
        format_duration(peer_seconds),
        f"{peer_seconds / iteration_seconds:.0f}x",
    )


def sample_outbreak(rng: np.random.Generator, host_count: int, external: float, probability: float) -> list[int]:
    compromised = rng.random(host_count) < external
    frontier_size = int(compromised.sum())
    while frontier_size:
        new = ~compromised & (rng.random(host_count) > (1 - probability) ** frontier_size)
        compromised, frontier_size = compromised | new, int(new.sum())
    return [int(cell) for cell in compromised]


def measure_dense(bench: Benchmark, temp_directory: Path) -> None:
    """Complete records of hosts that all attack each other. Those with over 12 compromised are excluded."""
    rng, model, records = (
        np.random.default_rng(bench.seed),
        temp_directory / "dense.json",
        temp_directory / "dense.csv",
    )
    print_header("Hosts", "Records", "Most compromised", "Time", "Peak memory")
    for host_count, count, external, probability in DENSE_CASES:
        names = [f"h{host}" for host in range(host_count)]
        nodes = [{"id": name, "external": external} for name in names]
        edges = [{"from": "all", "to": "all", "p": 0.5}]
        model.write_text(json.dumps({"version": 1, "nodes": nodes, "groups": {"all": names}, "edges": edges}))
        outbreaks = (sample_outbreak(rng, host_count, external, probability) for _ in range(count))
        kept_records = [record for record in outbreaks if sum(record) <= 12]
        max_compromised = max(sum(record) for record in kept_records)
        lines = [",".join(names), *(",".join(map(str, record)) for record in kept_records)]
        records.write_text("\n".join(lines) + "\n")
        run = bench.run("learn", model, "--records", records, "-o", temp_directory / "learned.json")
        print_row(
            f"{host_count:,}", f"{len(kept_records):,}", max_compromised, format_duration(run.seconds), run.peak_memory
        )


def main() -> None:
    bench = Benchmark.from_arguments(__doc__)
    with tempfile.TemporaryDirectory() as directory:
        for part, measure in (("fit", measure_fit), ("em", measure_em)):
            if bench.is_selected(part):
                measure(bench, bench.shared_directory / "data/networks/bif/alarm.bif", Path(directory))
        if bench.is_selected("dense"):
            measure_dense(bench, Path(directory))


if __name__ == "__main__":
    main()
