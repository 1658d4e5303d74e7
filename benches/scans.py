"""Times `import` on synthetic Nessus reports of growing size, for docs/validation/speed.md."""

import random
import tempfile
from pathlib import Path

from harness import Benchmark, format_duration, print_header, print_row

FINDINGS_PER_HOST = 20
PLUGIN_COUNT = 5000
VECTORS = [
    f"CVSS:3.1/AV:N/AC:{complexity}/PR:{privileges}/UI:N/S:U/C:{impact}/I:{impact}/A:N"
    for complexity in "LH"
    for privileges in "NL"
    for impact in "HLLL"
]


def format_report_item(plugin: int) -> str:
    return (
        f'<ReportItem port="{plugin % 50 + 1}" protocol="tcp" severity="3" pluginID="{plugin}" '
        f'pluginName="Flaw {plugin}"><description>{"Some prose. " * 20}</description>'
        f"<cve>CVE-2020-{10000 + plugin}</cve><cvss3_vector>{VECTORS[plugin % len(VECTORS)]}</cvss3_vector>"
        "</ReportItem>\n"
    )


def write_scan(path: Path, host_count: int, rng: random.Random) -> None:
    """A few findings are on most hosts, and most are rare."""
    items = [format_report_item(plugin) for plugin in range(PLUGIN_COUNT)]
    with path.open("w") as file:
        file.write("<NessusClientData_v2><Report>\n")
        for host in range(host_count):
            findings = "".join(items[int(PLUGIN_COUNT ** rng.random()) - 1] for _ in range(FINDINGS_PER_HOST))
            file.write(f'<ReportHost name="10.{host >> 16}.{host >> 8 & 255}.{host & 255}">{findings}</ReportHost>\n')
        file.write("</Report></NessusClientData_v2>\n")


def main() -> None:
    bench = Benchmark.from_arguments(__doc__)
    print_header("hosts", "report", "import", "per host", "memory", "model")
    with tempfile.TemporaryDirectory() as directory:
        scan = Path(directory, "scan.nessus")
        for host_count in (1_000, 10_000, 100_000):
            write_scan(scan, host_count, random.Random(bench.seed))
            model = Path(directory, f"{host_count}.yaml")
            run = bench.run("import", scan, "-o", model, repeats=2)
            sizes = [f"{path.stat().st_size / 1e6:,.1f} MB" for path in (scan, model)]
            print_row(
                f"{host_count:,}",
                sizes[0],
                format_duration(run.seconds),
                format_duration(run.seconds / host_count),
                run.peak_memory,
                sizes[1],
            )


if __name__ == "__main__":
    main()
