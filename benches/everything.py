"""Times every job through each interface that offers it, on a small, a large and a ten times larger network.

Parts: `cli`, `python` (needs `pip install .`) and `http`. Each cell is the time and the peak memory of one run.
"""

import csv
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
from harness import Benchmark, format_duration, print_header, print_row

sys.path.append(str(Path(__file__).parent.parent / "checks"))
from server_process import START_TIMESTAMP, ServerProcess  # noqa: E402

SIZES = (100, 10_000, 100_000)
STEP_COUNT, RECORD_COUNT, NODE = 50, 100, "n60"
LOG = "model.yaml events.csv"

COMMANDS = {
    "check": "check model.yaml",
    "convert": "convert model.yaml out.json",
    "import, 10 alerts a host": "import alerts.csv -o imported.yaml --replace",
    "detect": f"detect {LOG}",
    "detect --history, JSON": f"detect {LOG} --history --format json",
    "detect --history, CSV": f"detect {LOG} --history --format csv",
    "detect --report": f"detect {LOG} --report out.html",
    "explain": f"explain {LOG} --node {NODE}",
    "advise": f"advise {LOG}",
    "simulate": f"simulate model.yaml --steps {STEP_COUNT} -o simulated --force",
    "evaluate": f"evaluate {LOG} --truth truth.csv",
    "learn --events, 4 passes": "learn model.yaml --events events.csv --truth truth.csv --max-iterations 4 -o out.yaml",
    "sensitivity --events, 4 trials": "sensitivity model.yaml --events events.csv --trials 4 --noise normal",
    "risk": "risk model.yaml",
    "risk --report": "risk model.yaml --report out.html",
    "learn --records": "learn model.yaml --records records.csv -o out.yaml",
    "samples": "samples model.yaml",
    "sensitivity": f"sensitivity model.yaml --target {NODE}",
}
LOAD_MODEL = "import bagwatch as b; m = b.load('model.yaml'); "
CALLS = {
    "import NumPy alone": "import numpy",
    "load": LOAD_MODEL,
    "import_model": "import bagwatch as b; b.import_model('alerts.csv')",
    "detect, every step": LOAD_MODEL + "b.detect(m, 'events.csv').probability",
    "Filter, silent steps": LOAD_MODEL + f"f = b.Filter(m); [f.step() for _ in range({STEP_COUNT})]",
    "explain": LOAD_MODEL + f"b.explain(m, 'events.csv', '{NODE}')",
    "advise": LOAD_MODEL + "b.advise(m, 'events.csv')",
    "simulate": LOAD_MODEL + f"b.simulate(m, {STEP_COUNT})",
    "evaluate": LOAD_MODEL + "b.evaluate(m, 'events.csv', 'truth.csv')",
    "risk": LOAD_MODEL + "b.risk(m).probability",
    "learn, records": LOAD_MODEL + "b.learn(m, 'records.csv').model",
    "samples": LOAD_MODEL + "b.samples(m)",
    "sensitivity": LOAD_MODEL + f"b.sensitivity(m, '{NODE}')",
}
FRAGMENTS = {
    "ranking": "/dashboard/hosts",
    "history": "/dashboard/history",
    "explanation": f"/dashboard/explanation?node={NODE}",
    "advice": "/dashboard/advice",
}
BASELINE = "import csv, yaml; yaml.load(open('model.yaml'), yaml.CSafeLoader); list(csv.reader(open('events.csv')))"


def write_records(model: Path, seed: int) -> None:
    """In a layered case, the parents of `nJ` have lower numbers."""
    document, rng = json.loads(model.read_text()), np.random.default_rng(seed)
    nodes = sorted(document["nodes"], key=lambda node: int(node["id"][1:]))
    incoming_edges: dict[str, list[tuple[str, float]]] = {node["id"]: [] for node in nodes}
    for edge in document["edges"]:
        incoming_edges[edge["to"]].append((edge["from"], edge["p"]))
    compromised: dict[str, np.typing.NDArray[np.bool_]] = {}
    for node in nodes:
        successes = [
            compromised[parent] & (rng.random(RECORD_COUNT) < probability)
            for parent, probability in incoming_edges[node["id"]]
        ]
        is_exploited = np.all(successes, axis=0) if node["gate"] == "and" else np.any(successes, axis=0)
        compromised[node["id"]] = is_exploited | (rng.random(RECORD_COUNT) < node["external"])
    columns = np.array(list(compromised.values()), dtype=int)
    with model.with_name("records.csv").open("w", newline="") as out:
        csv.writer(out).writerows([list(compromised), *columns.T.tolist()])


def write_case(bench: Benchmark, node_count: int, directory: Path) -> Path:
    bench.import_reference("make_case").write("layered", "soc", node_count, STEP_COUNT, bench.seed, directory)
    bench.run("convert", directory / "model.json", directory / "model.yaml", repeats=1)
    write_records(directory / "model.json", bench.seed)
    alerts = (
        f"{START_TIMESTAMP + index},host{index % node_count},rule{index % 7}\n" for index in range(10 * node_count)
    )
    (directory / "alerts.csv").write_text("time,node,rule\n" + "".join(alerts))
    return directory


def time_process(command: list[str], directory: Path) -> tuple[float, str]:
    with chdir(directory):
        start = time.perf_counter()
        process = subprocess.run(["time", "--format=%M", *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        seconds = time.perf_counter() - start
    if process.returncode != 0:
        raise SystemExit(f"{command} failed:\n{process.stderr.decode()}")
    return seconds, f"{int(process.stderr.split()[-1]) / 1024:,.0f} MiB"


def print_measurements(name: str, cells: list[tuple[float, str]]) -> None:
    print_row(
        name,
        *(f"{format_duration(seconds)}, {peak_memory}" for seconds, peak_memory in cells),
        f"{cells[2][0] / cells[1][0]:.1f}x",
    )


def time_requests(bench: Benchmark, directory: Path) -> dict[str, tuple[float, str]]:
    """Returns the duration of each request, and the service's peak memory up to then."""
    measured, start = {}, time.perf_counter()
    with ServerProcess(bench.binary, directory / "model.yaml", directory / "data") as service:

        def fetch(path: str, body: bytes | None = None) -> None:
            if (response := service.send_request(path, body)).status != 200:
                raise SystemExit(f"{path} gave {response.status}: {response.body[:200]!r}")

        fetch_state = partial(fetch, f"/api/v1/state?revision={2**63}")
        jobs: dict[str, list[Callable[[], None]]] = {
            "Start, to the first state": [fetch_state],
            "POST the log, to its state": [
                partial(fetch, "/api/v1/events", (directory / "events.csv").read_bytes()),
                fetch_state,
            ],
            "POST one event, to its state": [
                partial(fetch, "/api/v1/events", f"step,node\n{STEP_COUNT + 1},n1\n".encode()),
                fetch_state,
            ],
            "GET the state again": [fetch_state],
            "Export": [partial(fetch, "/api/v1/events")],
            **{f"Dashboard: {name}": [partial(fetch, path)] for name, path in FRAGMENTS.items()},
        }
        for name, steps in jobs.items():
            for step in steps:
                step()
            seconds, status = time.perf_counter() - start, Path(f"/proc/{service.process.pid}/status").read_text()
            measured[name] = seconds, f"{int(status.split('VmHWM:')[1].split()[0]) / 1024:,.0f} MiB"
            start = time.perf_counter()
    return measured


def main() -> None:
    bench, columns = (Benchmark.from_arguments(__doc__), [*(f"{node_count:,} nodes" for node_count in SIZES), "Growth"])
    with tempfile.TemporaryDirectory() as temp_directory:
        cases = [write_case(bench, node_count, Path(temp_directory, str(node_count))) for node_count in SIZES]
        if bench.is_selected("cli"):
            print_header("Command line", *columns)
            print_measurements(
                "Baseline: PyYAML and csv only load",
                [time_process([sys.executable, "-c", BASELINE], case) for case in cases],
            )
            for name, arguments in COMMANDS.items():
                print_measurements(
                    name, [time_process([str(bench.binary), *arguments.split()], case) for case in cases]
                )
        if bench.is_selected("python"):
            print_header("Python", *columns)
            for name, code in CALLS.items():
                print_measurements(name, [time_process([sys.executable, "-c", code], case) for case in cases])
        if bench.is_selected("http"):
            print_header("HTTP", *columns)
            measurements = [time_requests(bench, case) for case in cases]
            for name in measurements[0]:
                print_measurements(name, [measured[name] for measured in measurements])


if __name__ == "__main__":
    main()
