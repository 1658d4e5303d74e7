"""Helpers for the benchmarks: argument parsing, process timing and Markdown tables."""

import argparse
import importlib
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_memory: str
    output: bytes


@dataclass(frozen=True)
class Benchmark:
    binary: Path
    shared_directory: Path
    seed: int
    selected_parts: Sequence[str]

    @staticmethod
    def from_arguments(description: str | None) -> "Benchmark":
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("binary", type=Path, help="a release build of bagwatch")
        parser.add_argument("material", type=Path, help="the directory that holds reference/, cases/ and data/")
        parser.add_argument("--seed", type=int, default=1, help="the first seed for generated cases")
        parser.add_argument("--only", nargs="+", default=(), metavar="PART", help="run only these parts")
        arguments = parser.parse_args()
        return Benchmark(arguments.binary.resolve(), arguments.material.resolve(), arguments.seed, arguments.only)

    def is_selected(self, part: str) -> bool:
        return not self.selected_parts or part in self.selected_parts

    def import_reference(self, name: str) -> ModuleType:
        sys.dont_write_bytecode = True
        sys.path.insert(0, str(self.shared_directory / "reference"))
        return importlib.import_module(name)

    def run(self, *arguments: object, repeats: int = 3) -> Measurement:
        """Runs bagwatch `repeats` times, and returns the fastest run."""
        return min((self._run_once(arguments) for _ in range(repeats)), key=lambda run: run.seconds)

    def _run_once(self, arguments: Sequence[object]) -> Measurement:
        # The child's rusage would include the pages of this Python process, so GNU time measures it.
        command = ["time", "--format=%M", str(self.binary), *map(str, arguments)]
        start = time.perf_counter()
        process = subprocess.run(command, capture_output=True, check=False)
        seconds = time.perf_counter() - start
        if process.returncode != 0:
            raise SystemExit(f"{' '.join(command)} failed:\n{process.stderr.decode()}")
        return Measurement(seconds, f"{int(process.stderr.split()[-1]) / 1024:,.0f} MiB", process.stdout)


def format_duration(seconds: float) -> str:
    scale, unit = next((s, u) for s, u in ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")) if seconds >= s)
    return f"{seconds / scale:.3g} {unit}"


def print_header(*columns: str) -> None:
    print()
    print_row(*columns)
    print_row(*("---" for _ in columns))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
