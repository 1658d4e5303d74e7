"""Times the Python package: separate `risk` queries against pyAgrum, and batch calls against Rust.

Parts: `queries` and `batches`. Needs `pip install .` and `cargo build --release --bins --examples`.
"""

import random
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyagrum as gum
from harness import Benchmark, format_duration, print_header, print_row

import bagwatch

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
QUERY_COUNT = 1000
REPEATS = 5


def time_call(job: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def sample_evidence(path: Path, count: int, node_count: int, seed: int) -> list[dict[str, str]]:
    """Returns the states of `node_count` random nodes in each of `count` samples from the network."""
    net, rng = gum.loadBN(str(path)), random.Random(seed)
    gum.initRandom(seed)
    generator = gum.BNDatabaseGenerator(net)
    generator.drawSamples(count)
    names = generator.varOrderNames()
    return [
        {names[index]: generator.samplesLabelAt(sample, index) for index in rng.sample(range(len(names)), node_count)}
        for sample in range(count)
    ]


def measure_queries(bench: Benchmark, alarm: Path) -> None:
    print_header("1,000 queries on alarm", "bagwatch", "pyAgrum", "ratio", "largest difference")
    evidence, net = sample_evidence(alarm, QUERY_COUNT, 3, bench.seed), gum.loadBN(str(alarm))

    def query_bagwatch(model: bagwatch.Model, target: str | None) -> list[Any]:
        results = (bagwatch.risk(model, given) for given in evidence)
        return [result[target] if target else result.probability for result in results]

    def query_pyagrum(engine_class: Any, nodes: tuple[str, ...], target: str | None) -> list[Any]:
        engine, answers = engine_class(net), []
        if target:
            engine.addTarget(target)
        for given in evidence:
            engine.setEvidence(given)
            engine.makeInference()
            answers.append([engine.posterior(node).toarray() for node in ([target] if target else nodes)])
        return answers

    for name, target in (("every posterior", None), ("one posterior", "HYPOVOLEMIA")):
        # Each model is fresh, so its time includes compiling.
        models = [bagwatch.load(alarm) for _ in range(REPEATS)]
        seconds, answers = min(
            (time_call(partial(query_bagwatch, model, target)) for model in models), key=lambda run: run[0]
        )
        engine_classes = (gum.LazyPropagation, gum.ShaferShenoyInference) * 2
        peer_seconds, expected = min(
            (
                time_call(partial(query_pyagrum, engine_class, models[0].nodes, target))
                for engine_class in engine_classes
            ),
            key=lambda run: run[0],
        )
        difference = np.abs(np.array(answers) - [np.concatenate(posteriors) for posteriors in expected]).max()
        print_row(
            name,
            format_duration(seconds),
            format_duration(peer_seconds),
            f"{peer_seconds / seconds:.0f}x",
            f"{difference:.0e}",
        )


def measure_batches(bench: Benchmark, alarm: Path, directory: Path) -> None:
    print_header("batch call", "Python", "Rust", "extra")
    plant, log, paper = EXAMPLES / "plant/model.yaml", EXAMPLES / "plant/events.csv", EXAMPLES / "paper10/model.yaml"
    cases, nodes = directory / "cases.csv", bagwatch.load(alarm).nodes
    lines = [
        ",".join(evidence.get(node, "") for node in nodes) for evidence in sample_evidence(alarm, 5000, 20, bench.seed)
    ]
    cases.write_text("\n".join([",".join(nodes), *lines * 10]) + "\n")
    jobs: list[tuple[str, Path, Callable[[bagwatch.Model], object], list[str]]] = [
        (
            "detect, 50,000 steps",
            plant,
            lambda model: bagwatch.detect(model, log, steps=50_000).probability,
            ["detect", str(log), "--steps=50000", "--history"],
        ),
        (
            "risk, 50,000 cases",
            alarm,
            lambda model: bagwatch.risk_cases(model, cases).probability,
            ["cases", str(cases)],
        ),
        (
            "learn, 50,000 records",
            alarm,
            lambda model: bagwatch.learn(model, cases).model,
            ["learn", f"--records={cases}"],
        ),
        (
            "sensitivity, 100,000 trials",
            alarm,
            lambda model: bagwatch.sensitivity(model, "BP", trials=100_000).data,
            ["sensitivity", "--target=BP", "--trials=100000"],
        ),
        (
            "evaluate, 4,000 runs",
            paper,
            lambda model: bagwatch.evaluate(model, runs=4000, inspect=2).data,
            ["evaluate", "--runs=4000", "--inspect=2"],
        ),
    ]
    for name, path, call, arguments in jobs:
        model, command = (bagwatch.load(path), [str(bench.binary.parent / "examples/time_job"), str(path), *arguments])
        pairs = [(time_call(partial(call, model))[0], float(subprocess.check_output(command))) for _ in range(REPEATS)]
        python, rust = map(min, zip(*pairs, strict=True))
        print_row(name, format_duration(python), format_duration(rust), f"{python / rust - 1:+.0%}")


def main() -> None:
    bench = Benchmark.from_arguments(__doc__)
    alarm = bench.shared_directory / "data/networks/bif/alarm.bif"
    warnings.simplefilter("ignore", bagwatch.BagwatchWarning)
    if bench.is_selected("queries"):
        measure_queries(bench, alarm)
    if bench.is_selected("batches"):
        with tempfile.TemporaryDirectory() as directory:
            measure_batches(bench, alarm, Path(directory))


if __name__ == "__main__":
    main()
