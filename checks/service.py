"""Kills the service under load and fills its disk, and compares the stored events with those sent."""

import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from common import compute_max_difference, parse_arguments, report_check, run_json
from server_process import START_TIMESTAMP, ServerProcess, send_request, wait_until

KILL_COUNT, NODE_COUNT, CHUNK_COUNT = 100, 12, 30
MODEL = {
    "step": "5m",
    "nodes": [{"id": f"n{node}", "external": 0.002} for node in range(NODE_COUNT)],
    "edges": [{"from": f"n{node}", "to": f"n{(node + 1) % NODE_COUNT}", "p": 0.02} for node in range(NODE_COUNT)],
    "sensors": [{"id": "ids", "false_alarm": 0.5, "miss": 0.4, "watches": "all"}],
}


class ServiceFixture:
    """A model, a followed log, and a record of all that was sent. Each event has a `rule` of its own."""

    def __init__(self, binary: Path, directory: Path) -> None:
        self.binary, self.directory, self.rng = binary, directory, random.Random(1)
        self.model, self.log, self.data_directory = directory / "model.json", directory / "log", directory / "data"
        self.model.write_text(json.dumps(MODEL))
        self.data_directory.mkdir()
        self.sent_lines: list[str] = []
        self.pending_batch: bytes | None = None
        self.acknowledged_count = 0

    def start_server(self) -> ServerProcess:
        return ServerProcess(self.binary, self.model, self.data_directory, "--pace", "events", "--follow", self.log)

    def generate_events(self, count: int) -> bytes:
        """Returns `count` new JSON lines, of which 1% are up to a day late."""
        for index in range(len(self.sent_lines), len(self.sent_lines) + count):
            timestamp = START_TIMESTAMP + 30 * index - (self.rng.randrange(86_400) if self.rng.random() < 0.01 else 0)
            kind = "reimage" if self.rng.random() < 0.05 else "alert"
            node = f"n{self.rng.randrange(NODE_COUNT)}"
            self.sent_lines.append(
                json.dumps({"time": timestamp, "node": node, "event": kind, "sensor": "ids", "rule": f"r{index}"})
            )
        return "".join(f"{line}\n" for line in self.sent_lines[-count:]).encode()

    def append_to_log(self, text: bytes) -> None:
        with self.log.open("ab") as log:
            log.write(text)

    def post_batch(self, connection: HTTPConnection) -> int:
        """Posts the pending batch, or a new one if the last was acknowledged, and returns the HTTP status."""
        self.pending_batch = self.pending_batch or self.generate_events(100)
        status = send_request(connection, "/api/v1/events", self.pending_batch).status
        if status == 200:
            self.pending_batch, self.acknowledged_count = None, self.acknowledged_count + 1
        return status

    def generate_load(self, connection: HTTPConnection) -> None:
        """Writes until the service exits. The log's last line is incomplete during each POST."""
        with closing(connection), suppress(OSError, HTTPException):
            while True:
                lines = self.generate_events(50)
                self.append_to_log(lines[:-20])
                try:
                    self.post_batch(connection)
                finally:
                    self.append_to_log(lines[-20:])
                if self.rng.random() < 0.03:
                    self.log.rename(f"{self.log}.{len(self.sent_lines)}")

    def check_stored_events(self, service: ServerProcess, description: str) -> bool:
        def list_rules(lines: list[str]) -> list[str]:
            return sorted(json.loads(line)["rule"] for line in lines)

        def fetch_stored_lines() -> list[str]:
            return service.send_request("/api/v1/events").body.decode().splitlines()

        if self.pending_batch:
            with closing(service.connect()) as connection:
                self.post_batch(connection)
        wait_until(lambda: len(fetch_stored_lines()) >= len(self.sent_lines), poll_interval=0.5)
        (self.directory / "sent").write_text("\n".join(self.sent_lines))
        expected = run_json(self.binary, "detect", self.model, self.directory / "sent")["steps"][0]
        state, stored = service.wait_for_state(), list_rules(fetch_stored_lines())
        difference = compute_max_difference(state["probability"], expected["probability"])
        return report_check(
            stored == list_rules(self.sent_lines) and state["time"] == expected["time"] and difference < 1e-9,
            f"{description}: {len(stored):,} of {len(self.sent_lines):,} events stored, "
            f"{difference:.0e} from detect's state",
        )


def check_kills(fixture: ServiceFixture) -> bool:
    rng = random.Random(2)
    for iteration in range(KILL_COUNT + KILL_COUNT // 5):
        with ThreadPoolExecutor(1) as pool, fixture.start_server() as service:
            # Every sixth kill happens during startup, and the first of those while the store is created.
            if iteration % 6 == 0:
                time.sleep(rng.uniform(0, 0.02))
                continue
            future = pool.submit(fixture.generate_load, service.connect())
            time.sleep(rng.uniform(0, 0.12))
        future.result()
    with fixture.start_server() as service:
        is_consistent = fixture.check_stored_events(
            service, f"after {KILL_COUNT} kills, among {fixture.acknowledged_count:,} acknowledged batches"
        )
        second_process = subprocess.run(service.command, capture_output=True, timeout=20, check=False)
    is_rejected = second_process.returncode == 1 and b"another bagwatch" in second_process.stderr
    passed = is_consistent and fixture.acknowledged_count > KILL_COUNT
    return report_check(is_rejected, "a second process is rejected") and passed


@contextmanager
def limit_file_size(_: ServiceFixture, service: ServerProcess) -> Iterator[None]:
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (1 << 20, resource.RLIM_INFINITY))
    yield
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


@contextmanager
def fill_disk(fixture: ServiceFixture, _: ServerProcess) -> Iterator[None]:
    with suppress(OSError):
        (fixture.data_directory / "filler").write_bytes(bytes(64 << 20))
    yield
    (fixture.data_directory / "filler").unlink()


def check_write_failure(fixture: ServiceFixture, is_disk_full: bool) -> bool:
    description = "a full disk" if is_disk_full else "a limit on file size"
    with fixture.start_server() as service, closing(service.connect()) as connection:
        fixture.post_batch(connection)
        with (fill_disk if is_disk_full else limit_file_size)(fixture, service):
            error_status = next((status for _ in range(1000) if (status := fixture.post_batch(connection)) != 200), 200)
            fixture.append_to_log(fixture.generate_events(20_000))
            time.sleep(2.5)
            statuses = [
                error_status,
                service.send_request("/health").status,
                service.send_request("/api/v1/state").status,
            ]
        has_recovered = wait_until(lambda: service.send_request("/health").status == 200)
        text = f"{description}: events, health and state answer {statuses}, and health recovers by itself"
        passed = report_check(statuses == [503, 503, 200] and has_recovered, text)
        return fixture.check_stored_events(service, f"after {description}") and passed


def check_full_disk(fixture: ServiceFixture) -> bool:
    mount_command = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", str(fixture.data_directory)]
    if subprocess.run(mount_command, check=False).returncode:
        print("skip a full disk, since no tmpfs can be mounted")
        return True
    try:
        return check_write_failure(fixture, is_disk_full=True)
    finally:
        subprocess.run(["umount", fixture.data_directory], check=True)


def check_chunked_logs(fixture: ServiceFixture, shared_directory: Path) -> bool:
    """A log appended in chunks of random length must give the same events as when it is posted whole."""
    logs = [path.read_bytes() for path in sorted(shared_directory.glob("data/alerts/*/*")) if path.suffix != ".md"]
    paths = [fixture.directory / f"log-{index}" for index in range(len(logs))]
    options = "--pace", "events", "--allow-gaps", "--year", 2024
    with ServerProcess(fixture.binary, fixture.model, fixture.directory / "whole", *options) as service:
        for log in logs:
            service.send_request("/api/v1/events", log)
        expected = service.send_request("/api/v1/events").body
    offsets_by_log = [[0, *sorted(fixture.rng.sample(range(len(log)), CHUNK_COUNT - 1)), len(log)] for log in logs]
    followed = (f"--follow={path}" for path in paths)
    with ServerProcess(fixture.binary, fixture.model, fixture.data_directory, *options, *followed) as service:
        for chunk in range(CHUNK_COUNT):
            for path, log, offsets in zip(paths, logs, offsets_by_log, strict=True):
                with path.open("ab") as file:
                    file.write(log[offsets[chunk] : offsets[chunk + 1]] + b"\n" * (chunk == CHUNK_COUNT - 1))
            time.sleep(0.15)
        is_same = wait_until(lambda: service.send_request("/api/v1/events").body == expected, poll_interval=0.5)
    count = len(expected.splitlines())
    return report_check(
        is_same and count > 0, f"{len(logs)} real logs give the same {count:,} events in {CHUNK_COUNT} chunks"
    )


def main() -> None:
    binary, shared_directory = parse_arguments()
    checks: list[Callable[[ServiceFixture], bool]] = [
        check_kills,
        lambda fixture: check_write_failure(fixture, is_disk_full=False),
        check_full_disk,
        lambda fixture: check_chunked_logs(fixture, shared_directory),
    ]
    passed = True
    for check in checks:
        with tempfile.TemporaryDirectory() as directory:
            passed &= check(ServiceFixture(binary, Path(directory)))
    sys.exit(not passed)


if __name__ == "__main__":
    main()
