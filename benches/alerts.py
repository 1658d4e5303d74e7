"""Times `detect` on synthetic EVE logs of 100 MB and 1 GB, against jq selecting their alerts."""

import json
import random
import subprocess
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from harness import Benchmark, format_duration, print_header, print_row

HOST_COUNT, RULE_COUNT, LOG_SECONDS, START_TIMESTAMP = 200, 40, 86_400, 1_740_787_200
FAMILIES = [("ET SCAN", 2), ("ET POLICY", 3), ("ET EXPLOIT", 1), ("ET CINS", 2)]


def generate_line(rng: random.Random, timestamp: float, is_alert: bool) -> str:
    """A few hosts and rules give most alerts, and each external source is new."""
    formatted_time = datetime.fromtimestamp(timestamp, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f+0000")
    host, rule = (int(count * rng.random() ** 4) for count in (HOST_COUNT, RULE_COUNT))
    family, priority = FAMILIES[rule % len(FAMILIES)]
    external_source = ".".join(str(rng.randint(11, 99)) for _ in range(4))
    head = (
        f'{{"timestamp":"{formatted_time}","flow_id":{rng.getrandbits(50)},"in_iface":"eth0",'
        f'"event_type":"{"alert" if is_alert else "flow"}","src_ip":"{external_source}",'
        f'"src_port":{rng.randint(32768, 60999)},'
        f'"dest_ip":"10.0.0.{host + 1}","dest_port":80,"proto":"TCP",'
    )
    alert = (
        f'"alert":{{"action":"allowed","gid":1,"signature_id":{9_000_000 + rule},"rev":2,'
        f'"signature":"{family} Made-up rule number {rule}","category":"Misc Attack","severity":{priority},'
        '"metadata":{"created_at":["2024_01_01"],"deployment":["Perimeter"],"signature_severity":["Major"]}},'
    )
    flow = f'"flow":{{"pkts_toserver":4,"pkts_toclient":3,"bytes_toserver":412,"start":"{formatted_time}"}}}}\n'
    return head + alert * is_alert + '"app_proto":"http",' + flow


def write_log(path: Path, size: int, alert_fraction: float, rng: random.Random) -> None:
    with path.open("w") as out:
        written = 0
        while written < size:
            written += out.write(
                generate_line(rng, START_TIMESTAMP + LOG_SECONDS * written / size, rng.random() < alert_fraction)
            )


def main() -> None:
    bench = Benchmark.from_arguments(__doc__)
    print_header("Log", "Alerts", "jq", "detect", "Ratio", "Peak memory")
    with tempfile.TemporaryDirectory() as directory:
        log, model = Path(directory, "eve.json"), Path(directory, "model.json")
        for part, alert_fraction in [("mixed", 0.1), ("alerts", 1.0)]:
            for size in [10**8, 10**9] if bench.is_selected(part) else []:
                write_log(log, size, alert_fraction, random.Random(bench.seed))
                model.unlink(missing_ok=True)
                alerts = json.loads(bench.run("import", log, "-o", model, "--format", "json", repeats=1).output)
                measurement = bench.run("detect", model, log)
                start = time.perf_counter()
                subprocess.run(
                    ["jq", "-c", 'select(.event_type == "alert")', log], stdout=subprocess.DEVNULL, check=True
                )
                jq_seconds = time.perf_counter() - start
                cells = (
                    format_duration(jq_seconds),
                    format_duration(measurement.seconds),
                    f"{jq_seconds / measurement.seconds:.0f}x",
                    measurement.peak_memory,
                )
                print_row(f"{size // 10**6} MB", f"{alerts['counts']['alerts']:,}", *cells)


if __name__ == "__main__":
    main()
