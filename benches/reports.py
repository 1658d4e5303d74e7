"""Times `bagwatch detect` with and without `--report` on 10,000 nodes and 1,000 steps. Parts: each family."""

import tempfile
from pathlib import Path

from harness import Benchmark, format_duration, print_header, print_row


def main() -> None:
    bench = Benchmark.from_arguments(__doc__)
    print_header("family", "detection", "the report adds", "peak memory without", "with", "page")
    with tempfile.TemporaryDirectory() as name:
        directory, page = Path(name), Path(name, "report.html")
        for family in filter(bench.is_selected, ("subnets", "mesh")):
            bench.import_reference("make_case").write(family, "soc", 10_000, 1_000, bench.seed, directory)
            command = "detect", directory / "model.json", directory / "events.csv", "--steps", 1_000
            without_report, with_report = bench.run(*command), bench.run(*command, "--report", page)
            added, size = (
                f"{1000 * (with_report.seconds - without_report.seconds):.0f} ms",
                f"{page.stat().st_size / 1e6:.2f} MB",
            )
            print_row(
                family,
                format_duration(without_report.seconds),
                added,
                without_report.peak_memory,
                with_report.peak_memory,
                size,
            )


if __name__ == "__main__":
    main()
