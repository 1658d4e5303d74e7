"""Starts `bagwatch serve` on a free port, and sends it requests."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection, HTTPMessage
from pathlib import Path
from typing import Any, NamedTuple, Self

TOKEN = "for-checks"
START_TIMESTAMP = 1_740_787_200


class Response(NamedTuple):
    status: int
    headers: HTTPMessage
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


def send_request(connection: HTTPConnection, path: str, body: bytes | None = None) -> Response:
    connection.request("GET" if body is None else "POST", path, body, {"Authorization": f"Bearer {TOKEN}"})
    response = connection.getresponse()
    return Response(response.status, response.headers, response.read())


def wait_until(condition: Callable[[], object], timeout: float = 20, poll_interval: float = 0.05) -> bool:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(poll_interval)
    return True


class ServerProcess:
    """A running `bagwatch serve`. Leaving the `with` block sends it SIGKILL."""

    def __init__(self, binary: Path, model: Path, data_directory: Path, *options: object) -> None:
        command = [binary, "serve", model, "--data", data_directory, "--listen", "127.0.0.1:0", *options]
        self.command = list(map(str, command))
        self.log = data_directory.with_name(f"{data_directory.name}.stderr")
        environment = os.environ | {"BAGWATCH_TOKEN": TOKEN, "BAGWATCH_WEBHOOK": ""}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(self.command, stderr=log, env=environment)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def wait_for_address(self) -> str:
        def read_address() -> str:
            text, end, _ = self.log.read_text().partition("listening on http://")[2].partition("\n")
            return text if end else ""

        wait_until(lambda: read_address() or self.process.poll() is not None, poll_interval=0.002)
        if not (address := read_address()):
            raise SystemExit(f"the service did not start:\n{self.log.read_text()}")
        return address

    def connect(self) -> HTTPConnection:
        connection = HTTPConnection(self.wait_for_address(), timeout=60)
        connection.connect()
        return connection

    def send_request(self, path: str, body: bytes | None = None) -> Response:
        with closing(self.connect()) as connection:
            return send_request(connection, path, body)

    def wait_for_state(self) -> Any:
        """Returns the state once it includes every acknowledged write."""
        return self.send_request(f"/api/v1/state?revision={2**63}").json()
