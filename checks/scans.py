"""Imports the public scan reports, and runs detection on 800 hosts with them. See docs/validation/imports.md."""

import random
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree

import ait
from ait import DAY, STEP
from common import parse_arguments, report_check, run_json

BENIGN_DAY_COUNT = 90
START_TIMESTAMP = 20_000 * DAY
MAX_SECONDS = 60
SUBNETS = {"10.1": 20, "10.2": 80, "10.3": 700}
ADDRESSES = [f"{net}.{index // 250}.{index % 250 + 1}" for net, size in SUBNETS.items() for index in range(size)]
RULES = """source,destination,port
internet,10.1.0.0/16,80 443
10.1.0.0/16,10.1.0.0/16,any
10.1.0.0/16,10.2.0.0/16,80 443 5432
10.2.0.0/16,any,any
10.3.0.0/16,10.1.0.0/16,22 80 443
10.3.0.0/16,10.2.0.0/15,any
"""

CYBERCAPTOR_COUNTS = {"hosts": 4, "findings": 23, "cves": 4, "cvss2_vectors": 4, "cvss3_vectors": 0}
# The counts in SOURCES.md. An auxiliary file is imported together with BASE_REPORT.
BASE_REPORT = "nessus/cybercaptor/scan.nessus"
REPORTS = {
    BASE_REPORT: CYBERCAPTOR_COUNTS,
    "nessus/cybercaptor": CYBERCAPTOR_COUNTS | {"rules": 7, "interfaces": 7, "vlans": 2},
    "nessus/dojo-cvssv3.nessus": {"hosts": 1, "findings": 49, "cves": 136, "cvss2_vectors": 27, "cvss3_vectors": 9},
    "nessus/heimdall-3hosts.nessus": {
        "hosts": 3,
        "findings": 149,
        "cves": 34,
        "cvss2_vectors": 13,
        "cvss3_vectors": 11,
    },
    "nmap/dojo-issue4406.xml": {"hosts": 1, "open_ports": 25, "findings": 1, "cves": 9},
    "nmap/dojo-nmap_script_vulners.xml": {"hosts": 1, "open_ports": 1, "findings": 1, "cves": 2},
    "nmap/libnmap-2_hosts_version.xml": {"hosts": 2, "open_ports": 8, "findings": 0, "cves": 0},
    "nmap/securecodebox-lan.xml": {"hosts": 5, "hosts_down": 246, "open_ports": 21, "findings": 0},
    "openvas/dojo-many_vuln.xml": {"hosts": 1, "findings": 44, "cve_references": 55},
    "openvas/dojo-report_detail_v2.xml": {"hosts": 1, "findings": 1, "cve_references": 93, "cves": 93},
}
AUXILIARY_FILES = {
    "epss/epss-2024-01-13-slice.csv": {"epss_scores": 1626},
    "epss/vunnel-example-1.csv": {"epss_scores": 5},
    "kev/known_exploited_vulnerabilities.json": {"kev_entries": 1404},
    "nessus/cybercaptor/flow-matrix.csv": {"rules": 7},
    "nessus/cybercaptor/hosts-interfaces.csv": {"interfaces": 7},
    "nessus/cybercaptor/vlans.csv": {"vlans": 2},
    "nessus/cybercaptor/routing.csv": {"hosts": 4},
}

# The second of the day and the rule of each alert that one host raised on one day.
DailyAlerts = list[tuple[int, str]]


def check_commands(binary: Path, model: Path, title: str) -> bool:
    start = time.perf_counter()
    marginals = run_json(binary, "risk", model)["marginals"]
    log = model.with_name("one-alert.csv")
    log.write_text(f"time,node,rule\n{START_TIMESTAMP},{next(iter(marginals))},login\n")
    nodes = run_json(binary, "detect", model, log, "--steps", DAY // STEP)["steps"][-1]["probability"]
    seconds = time.perf_counter() - start
    risks = [states["compromised"] for states in marginals.values()]
    return report_check(
        nodes.keys() == marginals.keys() and max(risks) > 0 and seconds < MAX_SECONDS,
        f"{title}: risk from {min(risks):.2f} to {max(risks):.2f}, and a day of detection, in {seconds:.1f} s",
    )


def check_samples(binary: Path, scans: Path, directory: Path) -> Iterator[bool]:
    files = {str(path.relative_to(scans)) for path in scans.rglob("*") if path.is_file()}
    yield report_check(files <= REPORTS.keys() | AUXILIARY_FILES.keys(), f"all {len(files)} files have expected counts")
    model = directory / "sample.yaml"
    for name, expected in (REPORTS | AUXILIARY_FILES).items():
        sources = [scans / name] if name in REPORTS else [scans / BASE_REPORT, scans / name]
        counts = run_json(binary, "import", *sources, "-o", model)["counts"]
        actual = {key: counts.get(key, 0) for key in expected}
        yield report_check(actual == expected, f"{name}: {actual}")
        if name in REPORTS:
            yield check_commands(binary, model, name)
    run_json(binary, "import", scans, "-o", model)
    yield check_commands(binary, model, "all files as one model")


def write_scan(scans: Path, path: Path) -> None:
    """Each host has the findings of one of the Nessus samples' hosts, without their prose."""
    templates = []
    for sample in sorted(scans.rglob("*.nessus")):
        for host in ElementTree.parse(sample).iter("ReportHost"):
            items = host.findall("ReportItem")
            for item in items:
                item[:] = [child for child in item if child.tag.startswith(("cve", "cvss", "exploit"))]
            templates.append("".join(ElementTree.tostring(item, encoding="unicode") for item in items))
    rng = random.Random(1)
    hosts = "".join(f'<ReportHost name="{address}">{rng.choice(templates)}</ReportHost>\n' for address in ADDRESSES)
    path.write_text(f"<NessusClientData_v2><Report>{hosts}</Report></NessusClientData_v2>")


def collect_benign_days(network: ait.Network) -> list[list[DailyAlerts]]:
    """Returns each host's alerts for each day before the day of the attack."""
    first_day, attack_day = network.start // DAY, network.compromised_from // DAY
    hosts: dict[str, list[DailyAlerts]] = defaultdict(lambda: [[] for _ in range(first_day, attack_day)])
    for timestamp, node, rule in network.alerts:
        if timestamp // DAY < attack_day and node != network.unscored:
            hosts[node][timestamp // DAY - first_day].append((timestamp % DAY, rule))
    return list(hosts.values())


def generate_background(profiles: list[list[DailyAlerts]], addresses: Iterable[str], days: int) -> Iterator[str]:
    """Each host replays one AIT host: its first day, then days drawn at random.

    Each has its own time of day, since copies that fire together would be discounted as one cause.
    """
    rng = random.Random(1)
    for address in addresses:
        profile, shift = rng.choice(profiles), rng.randrange(0, DAY, STEP)
        for day in range(days):
            start, alerts = START_TIMESTAMP + shift + day * DAY, rng.choice(profile) if day else profile[0]
            yield "".join([f"{start + second},{address},{rule}\n" for second, rule in alerts])


def write_log(path: Path, *row_groups: Iterable[str]) -> Path:
    with path.open("w") as file:
        file.write("time,node,rule\n")
        for rows in row_groups:
            file.writelines(rows)
    return path


def find_flagged_nodes(binary: Path, model: Path, log: Path, days: int) -> set[str]:
    """The history is too large to parse whole, so each step's `compromised` list is extracted from the stream."""
    command = [
        str(binary),
        "detect",
        str(model),
        str(log),
        "--history",
        f"--steps={days * DAY // STEP}",
        "--format=json",
    ]
    flagged: set[str] = set()
    step_count, remainder = 0, b""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout is not None
        while block := process.stdout.read(1 << 20):
            complete, _, remainder = (remainder + block).rpartition(b"}")
            for names in re.findall(rb'"compromised":\[([^\]]*)\]', complete):
                step_count += 1
                flagged.update(re.findall(r'"([^"]+)"', names.decode()))
    if process.returncode != 0 or step_count != days * DAY // STEP:
        raise SystemExit(f"{' '.join(command)} failed after {step_count} steps")
    return flagged


def check_intrusion(
    binary: Path, models: dict[str, Path], network: ait.Network, profiles: list[list[DailyAlerts]], log: Path
) -> bool:
    """Maps the AIT network's log to internal servers. The other hosts get background alerts."""
    names = sorted({alert.node for alert in network.alerts} - {network.unscored})
    addresses_by_node = dict(
        zip(names, (address for address in ADDRESSES if address.startswith("10.2.")), strict=False)
    )
    offset = START_TIMESTAMP - network.start // DAY * DAY
    attack_rows = (
        f"{timestamp + offset},{addresses_by_node[node]},{rule}\n"
        for timestamp, node, rule in network.alerts
        if node in addresses_by_node
    )
    others = [address for address in ADDRESSES if address not in addresses_by_node.values()]
    write_log(
        log,
        attack_rows,
        generate_background(profiles, others, (network.compromised_from + offset - START_TIMESTAMP) // DAY + 1),
    )
    until = network.compromised_from + offset + ait.HOUR
    flagged_by_model = {
        title: run_json(binary, "detect", model, log, "--until", until)["steps"][-1]["compromised"]
        for title, model in models.items()
    }
    victim = addresses_by_node[network.victim]
    text = f"{network.directory.name}, an hour after the compromise of {victim}: flagged {flagged_by_model}"
    return report_check(all(flagged == [victim] for flagged in flagged_by_model.values()), text)


def check_large(binary: Path, data: Path, directory: Path) -> Iterator[bool]:
    scan, rules, log = directory / "large.nessus", directory / "reach.csv", directory / "alerts.csv"
    write_scan(data / "scans", scan)
    rules.write_text(RULES)
    models = {"flat": directory / "flat.yaml", "with rules": directory / "ruled.yaml"}
    run_json(binary, "import", scan, "-o", models["flat"])
    run_json(
        binary, "import", scan, data / "scans/epss", data / "scans/kev", "--reach", rules, "-o", models["with rules"]
    )
    for title, model in models.items():
        yield check_commands(binary, model, f"{len(ADDRESSES)} hosts, {title}")

    networks = ait.load_networks(data / "ait")
    profiles = [profile for network in networks for profile in collect_benign_days(network)]
    # A log needs one row to have a start.
    benign_logs = {
        "no alerts": [f"{START_TIMESTAMP},{ADDRESSES[0]},login\n"],
        "AIT's background": generate_background(profiles, ADDRESSES, BENIGN_DAY_COUNT),
    }
    for kind, rows in benign_logs.items():
        write_log(log, rows)
        for title, model in models.items():
            flagged = find_flagged_nodes(binary, model, log, BENIGN_DAY_COUNT)
            yield report_check(
                not flagged, f"{BENIGN_DAY_COUNT} days of {kind}, {title}: {len(flagged)} hosts ever flagged"
            )
    for network in networks:
        yield check_intrusion(binary, models, network, profiles, log)


def main() -> int:
    binary, shared_directory = parse_arguments()
    with tempfile.TemporaryDirectory() as directory:
        passed = [*check_samples(binary, shared_directory / "data/scans", Path(directory))]
        passed += check_large(binary, shared_directory / "data", Path(directory))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
