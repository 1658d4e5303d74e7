"""Public alert logs: each is read with its published counts, and gives a starter model on which `detect` runs."""

import gzip
import json
import re
import subprocess
import tempfile
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from common import parse_arguments, report_check, run_json

CPTC_LOG = "alerts/suricata-eve/cptc2017-team5.eve.json"
STEP = timedelta(minutes=5)


class PublishedCounts(NamedTuple):
    alerts: int
    other_lines: int
    hosts: int
    span: tuple[datetime, ...]


def read_published_counts(data: Path) -> dict[str, PublishedCounts]:
    row_pattern = r"^\| (alerts/\S+) \|.*?(\d+) alerts; (\d+) hosts/addresses; (.*?) to (.*?);(?:.*? (\d+) non-alert)?"
    return {
        name: PublishedCounts(int(alerts), int(others or 0), int(hosts), (parse_utc(first), parse_utc(last)))
        for name, alerts, hosts, first, last, others in re.findall(row_pattern, (data / "SOURCES.md").read_text(), re.M)
    }


def parse_utc(time: str) -> datetime:
    return datetime.fromisoformat(time).replace(tzinfo=UTC)


def count_forwarding_agents(log: Path) -> int:
    """Counts the Wazuh agents that only forward Suricata's alerts on other hosts. The published count includes them."""
    alerts = [json.loads(line) for line in log.read_text().splitlines()] if log.parent.name == "wazuh" else []
    monitored_agents = {alert["agent"]["id"] for alert in alerts if "suricata" not in alert["location"]}
    return len({alert["agent"]["id"] for alert in alerts} - monitored_agents)


def check_log(binary: Path, log: Path, expected: PublishedCounts, model: Path) -> bool:
    counts = run_json(binary, "import", log, "-o", model)["counts"]
    actual = (
        counts["alerts"],
        counts["other_lines"],
        counts["machines"] + count_forwarding_agents(log) or counts["addresses"],
    )
    steps = run_json(binary, "detect", model, log)["steps"]
    end = datetime.fromisoformat(steps[-1]["time"])
    step_ends = (end - (steps[-1]["step"] - 1) * STEP, end)
    piped = subprocess.run(
        [binary, "detect", model, "-", "--format", "json"],
        input=gzip.compress(log.read_bytes()),
        capture_output=True,
        check=True,
    )
    marginals = run_json(binary, "risk", model)["marginals"]
    host_count, flagged_count = len(steps[-1]["probability"]), len(steps[-1]["compromised"])
    passed = actual == expected[:3] and counts["damaged_lines"] == 0 and len(marginals) == host_count
    passed &= json.loads(piped.stdout)["steps"] == steps
    passed &= all(end - STEP <= time < end for time, end in zip(expected.span, step_ends, strict=True))
    text = f"{actual[0]} alerts on {actual[2]} hosts, {actual[1]} other lines; "
    text += f"{flagged_count} of {host_count} internal hosts flagged"
    return report_check(passed, f"{log.name}: {text}")


def check_attackers(binary: Path, log: Path, model: Path) -> bool:
    """The attackers are model-labelled: the addresses that triggered at least ten alerts of scanning or exploits."""
    alerts = [json.loads(line) for line in log.read_text().splitlines()]
    attacks = (
        alert for alert in alerts if re.match(r"ET (SCAN|EXPLOIT) (?!Multiple MySQL)", alert["alert"]["signature"])
    )
    attackers = {address for address, count in Counter(alert["src_ip"] for alert in attacks).items() if count >= 10}
    probability = run_json(binary, "detect", model, log)["steps"][-1]["probability"]
    min_attacker = min(probability[address] for address in attackers)
    max_other = max(value for address, value in probability.items() if address not in attackers)
    text = (
        f"{log.name}: {len(attackers)} attackers at {min_attacker:.4f} or more, and the rest at {max_other:.4f} or less"
    )
    return report_check(len(attackers) >= 5 and min_attacker > max(0.5, max_other), text)


def main() -> None:
    binary, shared_directory = parse_arguments()
    data = shared_directory / "data"
    expected = read_published_counts(data)
    logs = sorted(path.relative_to(data).as_posix() for path in (data / "alerts").rglob("*") if path.is_file())
    with tempfile.TemporaryDirectory() as directory:
        models = {name: Path(directory, f"{Path(name).name}.yaml") for name in logs}
        passed = [check_log(binary, data / name, expected[name], models[name]) for name in logs]
        passed.append(check_attackers(binary, data / CPTC_LOG, models[CPTC_LOG]))
    raise SystemExit(not all(passed))


if __name__ == "__main__":
    main()
