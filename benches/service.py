"""Times `serve` on 10,000 hosts: ingestion against bare SQLite, concurrent reads, memory, and restarts."""

import json
import random
import shutil
import sqlite3
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from threading import Event

from harness import Benchmark, format_duration, print_header, print_row

sys.path.append(str(Path(__file__).parent.parent / "checks"))
from server_process import START_TIMESTAMP, ServerProcess, send_request  # noqa: E402

HOST_COUNT, SUBNET_SIZE, RULE_COUNT, DAY = 10_000, 20, 200, 86_400
EVENT_COUNT, DAY_COUNT, EVENTS_PER_DAY = 500_000, 30, 50_000
COLUMNS = ("time", "node", "rule", "severity", "source")
PACE_OPTIONS = ("--pace", "events")
Row = tuple[float, str, str, str, str]


def write_model(path: Path) -> None:
    """Each host reaches its subnet, and each subnet's first host reaches the next subnet's."""
    subnet_starts = range(0, HOST_COUNT, SUBNET_SIZE)
    subnet_edges = [{"from": f"net{first}", "to": f"net{first}", "p": 0.5, "per_day": 0.001} for first in subnet_starts]
    gateway_edges = [
        {"from": f"h{first - SUBNET_SIZE}", "to": f"h{first}", "p": 0.5, "per_day": 0.01} for first in subnet_starts[1:]
    ]
    nodes = [{"id": f"h{host}", "external": 0.01, "external_per_day": 0.0001} for host in range(HOST_COUNT)]
    groups = {f"net{first}": [f"h{first + host}" for host in range(SUBNET_SIZE)] for first in subnet_starts}
    path.write_text(json.dumps({"step": "5m", "nodes": nodes, "groups": groups, "edges": subnet_edges + gateway_edges}))


def generate_alerts(rng: random.Random, count: int, start: float, seconds: float, rules_per_host: int) -> list[Row]:
    """Each host fires `rules_per_host` of the rules, and a few of those give most of its alerts."""
    rows = []
    for index in range(count):
        host, timestamp = rng.randrange(HOST_COUNT), round(start + seconds * index / count, 6)
        rule = (host % 7 + int(rules_per_host * rng.random() ** 3)) % RULE_COUNT
        severity, external_source = ("info", "low", "medium")[rule % 3], f"203.0.113.{rng.randrange(250)}"
        rows.append((timestamp, f"h{host}", f"Made-up rule number {rule}", severity, external_source))
    return rows


def encode_json_lines(rows: list[Row]) -> bytes:
    return "".join(json.dumps(dict(zip(COLUMNS, row, strict=True))) + "\n" for row in rows).encode()


def time_sqlite_inserts(path: Path, batches: list[list[Row]], key: str) -> float:
    with closing(sqlite3.connect(path)) as store:
        store.executescript(
            f"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE events ({', '.join(COLUMNS)}{key})"
        )
        start = time.perf_counter()
        for batch in batches:
            with store:
                store.executemany("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?)", batch)
        return time.perf_counter() - start


def post_batches(service: ServerProcess, bodies: list[bytes]) -> None:
    with closing(service.connect()) as connection:
        for body in bodies:
            result = send_request(connection, "/api/v1/events", body).json()
            if result.get("stored") != body.count(b"\n"):
                raise SystemExit(f"a batch was not stored: {result}")


def read_until(service: ServerProcess, done: Event) -> list[float]:
    """Returns the sorted read latencies. A read that ends after `done` is excluded: it counts as lag."""
    latencies = []
    with closing(service.connect()) as connection:
        while not done.wait(0.002):
            start = time.perf_counter()
            if send_request(connection, "/api/v1/state").status != 200:
                raise SystemExit("the state could not be read")
            if not done.is_set():
                latencies.append(time.perf_counter() - start)
    return sorted(latencies)


def measure_ingestion(bench: Benchmark, model: Path) -> None:
    print_header(
        "Alerts span", "Batch", "SQLite, rows/s", "with a key", "serve", "Share", "Read p99", "State current after"
    )
    for name, seconds, size in [("a day", DAY, 1000), ("a day", DAY, 10_000), ("one step", 299, 1000)]:
        rows = generate_alerts(random.Random(bench.seed), EVENT_COUNT, START_TIMESTAMP, seconds, RULE_COUNT)
        batches = [rows[first : first + size] for first in range(0, EVENT_COUNT, size)]
        bodies, done = [encode_json_lines(batch) for batch in batches], Event()
        with tempfile.TemporaryDirectory() as directory:
            unkeyed_seconds = time_sqlite_inserts(Path(directory, "plain"), batches, "")
            keyed_seconds = time_sqlite_inserts(Path(directory, "keyed"), batches, f", UNIQUE ({', '.join(COLUMNS)})")
            with (
                ThreadPoolExecutor(1) as pool,
                ServerProcess(bench.binary, model, Path(directory, "data"), *PACE_OPTIONS) as service,
            ):
                service.wait_for_state()
                reads, start = pool.submit(read_until, service, done), time.perf_counter()
                try:
                    post_batches(service, bodies)
                finally:
                    done.set()
                service_seconds = time.perf_counter() - start
                service.wait_for_state()
                lag, latencies = time.perf_counter() - start - service_seconds, reads.result()
        rates = (f"{EVENT_COUNT / elapsed:,.0f}" for elapsed in (unkeyed_seconds, keyed_seconds, service_seconds))
        p99_latency = f"{format_duration(latencies[len(latencies) * 99 // 100])} of {len(latencies)}"
        print_row(
            name, f"{size:,}", *rates, f"{unkeyed_seconds / service_seconds:.0%}", p99_latency, format_duration(lag)
        )


def time_restart(bench: Benchmark, model: Path, original: Path) -> float:
    """Returns the seconds to the first current state, on a copy of the store as SIGKILL would leave it."""
    with tempfile.TemporaryDirectory() as directory:
        data_directory = shutil.copytree(original, Path(directory, "data"))
        start = time.perf_counter()
        with ServerProcess(bench.binary, model, data_directory, *PACE_OPTIONS) as service:
            service.wait_for_state()
            return time.perf_counter() - start


def measure_month(bench: Benchmark, model: Path, rules_per_host: int) -> None:
    print_header("Rules per host", "Day", "Events", "Memory", "Store", "Restart")
    rng, data_directory = random.Random(bench.seed), model.with_name(f"data-{rules_per_host}")
    with ServerProcess(bench.binary, model, data_directory, *PACE_OPTIONS) as service:
        for day in range(1, DAY_COUNT + 1):
            rows = generate_alerts(rng, EVENTS_PER_DAY, START_TIMESTAMP + (day - 1) * DAY, DAY, rules_per_host)
            post_batches(
                service, [encode_json_lines(rows[first : first + 1000]) for first in range(0, EVENTS_PER_DAY, 1000)]
            )
            service.wait_for_state()
            if day in (1, 5, 10, 20, DAY_COUNT):
                status = Path(f"/proc/{service.process.pid}/status").read_text()
                peak_memory, store = int(status.split("VmRSS:")[1].split()[0]) / 1024, data_directory / "bagwatch.db"
                sizes = f"{peak_memory:,.0f} MiB", f"{store.stat().st_size / 2**20:,.0f} MiB"
                print_row(
                    rules_per_host,
                    day,
                    f"{day * EVENTS_PER_DAY:,}",
                    *sizes,
                    format_duration(time_restart(bench, model, data_directory)),
                )


def main() -> None:
    bench = Benchmark.from_arguments(__doc__)
    with tempfile.TemporaryDirectory() as directory:
        model = Path(directory, "model.json")
        write_model(model)
        if bench.is_selected("ingestion"):
            measure_ingestion(bench, model)
        for part, rules_per_host in [("routine", 5), ("varied", RULE_COUNT)]:
            if bench.is_selected(part):
                measure_month(bench, model, rules_per_host)


if __name__ == "__main__":
    main()
