"""Scores `bagwatch detect` on the AIT Alert Data Set. docs/validation/detection.md explains the figures."""

import argparse
import csv
import gzip
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from common import report_check, run_json

STEP, HOUR, DAY = 300, 3600, 86400
REPLAY_DAYS = 180
# This host exfiltrates data before the first record, so it has no clean period and no compromise transition.
UNSCORED_NODE = "internal_share"

MIN_RECALL = 0.9
MAX_FALSE_POSITIVE_RATE = 0.01
MAX_INCIDENTS_PER_HOST_MONTH = 0.05
MAX_SILENT_PROBABILITY = 0.1


class Alert(NamedTuple):
    time: int
    node: str
    rule: str


@dataclass(frozen=True)
class Network:
    directory: Path
    model: str
    # One per step, node and rule, which is all that the sensor reads of this data.
    alerts: list[Alert]
    victim: str
    unscored: str
    compromised_from: int
    start: int


class State(NamedTuple):
    time: int
    probability: dict[str, float]


def parse_timestamp(text: str) -> int:
    return int(datetime.fromisoformat(text).timestamp())


def load_network(directory: Path, label: dict[str, str]) -> Network:
    with gzip.open(directory / "alerts.csv.gz", "rt") as file:
        next(file)
        rows = [line.rstrip().split(",") for line in set(file)]
    alerts = sorted({Alert(parse_timestamp(time) // STEP * STEP, node, rule) for time, node, rule in rows})
    model = (directory / "model.yaml").read_text()
    times = parse_timestamp(label["compromised_from"]), parse_timestamp(label["log_start"])
    return Network(directory, model, alerts, label["node"], UNSCORED_NODE, *times)


def load_networks(data: Path) -> list[Network]:
    with (data / "truth.csv").open() as file:
        return [load_network(data / label["scenario"], label) for label in csv.DictReader(file)]


def run_detection(binary: Path, model: Path, log: Path, *options: str) -> list[State]:
    steps = run_json(binary, "detect", model, log, "--history", *options)["steps"]
    return [State(parse_timestamp(step["time"]), step["probability"]) for step in steps]


def detect_alerts(binary: Path, model: str, alerts: Iterable[Alert], *options: str) -> list[State]:
    rows = (f"{datetime.fromtimestamp(time, UTC).isoformat()},{node},{rule}\n" for time, node, rule in alerts)
    with tempfile.TemporaryDirectory() as directory:
        model_path, log_path = Path(directory, "model.yaml"), Path(directory, "alerts.csv")
        model_path.write_text(model)
        log_path.write_text("time,node,rule\n" + "".join(rows))
        return run_detection(binary, model_path, log_path, *options)


def check_accuracy(title: str, results: list[tuple[Network, list[State]]]) -> bool:
    """Scores the predictions on each full hour after the first day, and those at the end."""
    compromised_predictions: list[bool] = []
    clean_predictions: list[bool] = []
    detected_victim_count = 0
    for network, states in results:
        for time, probability in states:
            if time % HOUR == 0 and time > network.start + DAY:
                for node in probability.keys() - {network.unscored}:
                    compromised = node == network.victim and time > network.compromised_from
                    (compromised_predictions if compromised else clean_predictions).append(probability[node] > 0.5)
        detected_victim_count += states[-1].probability[network.victim] > 0.5
    true_positives, false_positives = sum(compromised_predictions), sum(clean_predictions)
    return report_check(
        detected_victim_count == len(results)
        and true_positives >= MIN_RECALL * len(compromised_predictions)
        and false_positives <= MAX_FALSE_POSITIVE_RATE * len(clean_predictions),
        f"{title}: {detected_victim_count} of {len(results)} victims detected, "
        f"{true_positives} of {len(compromised_predictions)} compromised "
        f"host-hours found, {false_positives} of {len(clean_predictions)} clean ones flagged",
    )


def anonymise_network(network: Network, rng: random.Random) -> Network:
    """Returns the network with random names for hosts and rules, and its rows in random order."""
    hosts = re.findall(r"\bid: ([\w-]+)", network.model)
    rules = sorted({alert.rule for alert in network.alerts})
    names = {name: f"x{rng.getrandbits(48):x}" for name in hosts + rules}
    model = re.sub(r"[\w-]+", lambda match: names.get(match[0], match[0]), network.model)
    alerts = [Alert(time, names[node], names[rule]) for time, node, rule in network.alerts]
    rng.shuffle(alerts)
    victim, unscored = names[network.victim], names[network.unscored]
    return Network(network.directory, model, alerts, victim, unscored, network.compromised_from, network.start)


def resample_days(network: Network, rng: random.Random, keep_novelty: bool) -> list[Alert]:
    """Returns the alerts of the first day, then of days drawn at random from those before the day of the attack.

    Replayed rules soon become routine. With `keep_novelty`, a rule that a host first raised on the drawn
    day gets a new name on each draw. The first day, on which every rule is new, is then not drawn again.
    """
    first_day, attack_day = network.start // DAY, network.compromised_from // DAY
    days: dict[int, list[Alert]] = {}
    first_seen: dict[tuple[str, str], int] = {}
    for alert in network.alerts:
        days.setdefault(alert.time // DAY, []).append(alert)
        first_seen.setdefault((alert.node, alert.rule), alert.time // DAY)
    alerts = []
    for day_index in range(REPLAY_DAYS):
        day = rng.randrange(first_day + keep_novelty, attack_day) if day_index else first_day
        for time, node, rule in days[day]:
            suffix = f"-{day_index}" if keep_novelty and first_seen[node, rule] == day > first_day else ""
            alerts.append(Alert((first_day + day_index) * DAY + time % DAY, node, rule + suffix))
    return alerts


def check_replay(binary: Path, networks: list[Network], keep_novelty: bool) -> bool:
    """Counts a false incident each time a host's probability rises above 0.5. No incident is dismissed."""
    rng = random.Random(1)
    incidents, host_months, peak = 0, 0.0, 0.0
    for network in networks:
        states = detect_alerts(binary, network.model, resample_days(network, rng, keep_novelty))
        for node in states[0].probability.keys() - {network.unscored}:
            series = [state.probability[node] for state in states]
            incidents += sum(
                previous <= 0.5 < current for previous, current in zip([0.0, *series], series, strict=False)
            )
            host_months += len(series) * STEP / (30 * DAY)
            peak = max(peak, *series)
    return report_check(
        incidents <= MAX_INCIDENTS_PER_HOST_MONTH * host_months,
        f"{REPLAY_DAYS} benign days{', rare rules always new' if keep_novelty else ''}: {incidents} false "
        f"incidents in {host_months:.0f} host-months ({incidents / host_months:.3f} each), peak {peak:.3f}",
    )


def check_setting(binary: Path, networks: list[Network], key: str, value: str) -> bool:
    results = []
    with tempfile.TemporaryDirectory() as directory:
        model = Path(directory, "model.yaml")
        for network in networks:
            model.write_text(replace_setting(network.model, key, value))
            results.append((network, run_detection(binary, model, network.directory / "alerts.csv.gz")))
    return check_accuracy(f"{key} {value}", results)


def replace_setting(model: str, key: str, value: str) -> str:
    changed, count = re.subn(rf"\b{key}: [\w.]+", f"{key}: {value}", model)
    if count == 0:
        sys.exit(f"the model has no `{key}`")
    return changed


def check_silence(binary: Path, network: Network, external: str) -> bool:
    model = replace_setting(network.model, "external", external)
    states = detect_alerts(binary, model, network.alerts[:1], "--steps", str(REPLAY_DAYS * DAY // STEP))
    peak = max(max(state.probability.values()) for state in states)
    return report_check(
        peak < MAX_SILENT_PROBABILITY, f"{REPLAY_DAYS} silent days, external {external}: peak {peak:.3f}"
    )


def check_explanation(binary: Path, network: Network) -> bool:
    files = network.directory / "model.yaml", network.directory / "alerts.csv.gz"
    result = run_json(binary, "explain", *files, "--node", network.victim)
    minutes = (parse_timestamp(result["break_in"]["likeliest"]["time"]) - network.compromised_from) / 60
    text = f"{network.directory.name}: explain is {minutes:+.0f} minutes off and lists {len(result['rules'])} rules"
    return report_check(abs(minutes) <= 30 and len(result["rules"]) > 0, text)


def check_refit(binary: Path, refit: Path, truth: Path, networks: list[Network]) -> list[bool]:
    def detect_with_fit(network: Network, training_networks: list[Network]) -> list[State]:
        command = [
            str(refit),
            str(truth),
            *(str(other.directory) for other in training_networks),
            "--skip",
            UNSCORED_NODE,
        ]
        tables = subprocess.run(command, capture_output=True, check=True, text=True).stdout
        return detect_alerts(binary, f"{network.model}\n{tables}", network.alerts)

    held_out = [
        (network, detect_with_fit(network, [other for other in networks if other is not network]))
        for network in networks
    ]
    default_states = detect_alerts(binary, networks[0].model, networks[0].alerts)
    return [
        check_accuracy("each fitted on the others", held_out),
        report_check(
            detect_with_fit(networks[0], networks) == default_states,
            "refitted tables give the result of the default tables",
        ),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the bagwatch program")
    parser.add_argument("material", type=Path, help="the directory that holds data/ait")
    parser.add_argument("--refit", type=Path, help="the refit_graded program, to leave each network out in turn")
    arguments = parser.parse_args()
    binary, data = arguments.binary.resolve(), arguments.material / "data" / "ait"
    networks = load_networks(data)

    rng = random.Random(0)
    renamed = [anonymise_network(network, rng) for network in networks]
    original_results = [
        (network, run_detection(binary, network.directory / "model.yaml", network.directory / "alerts.csv.gz"))
        for network in networks
    ]
    approximate_results = [
        (network, detect_alerts(binary, network.model, network.alerts, "--engine", "approximate"))
        for network in networks
    ]
    passed = [
        check_accuracy("as given", original_results),
        check_accuracy("approximate engine", approximate_results),
        *(check_explanation(binary, network) for network in networks),
        check_accuracy(
            "renamed and shuffled",
            [(network, detect_alerts(binary, network.model, network.alerts)) for network in renamed],
        ),
        *(check_setting(binary, networks, "step", step) for step in ("1m", "1h")),
        *(check_setting(binary, networks, "external", external) for external in ("1e-6", "1e-3")),
        *(check_silence(binary, networks[0], external) for external in ("1e-4", "1e-3")),
        *(check_replay(binary, networks, keep_novelty) for keep_novelty in (False, True)),
    ]
    if arguments.refit:
        passed += check_refit(binary, arguments.refit.resolve(), data / "truth.csv", networks)
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
