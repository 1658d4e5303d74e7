"""Compares `bagwatch evaluate` with an independent simulation of the paper's experiments, and runs it on real logs."""

import csv
import tempfile
from pathlib import Path
from typing import Any

from common import compute_max_difference, parse_arguments, report_check, run_json
from detection import CAGE_ERROR_RATES

RUN_COUNT = 4000
# A figure, one curve's settings, and its error rates in a NumPy simulation whose standard error is about 0.002.
CURVES: list[tuple[str, dict[str, object], list[float]]] = [
    ("2", {"reimage": 2}, [0.130, 0.094, 0.069, 0.048]),
    ("2", {"reimage": 0}, [0.059, 0.040, 0.027, 0.018]),
    ("5", {"reimage_only": "all"}, [0.104, 0.120, 0.129, 0.104, 0.059]),
    ("5", {"reimage_only": "and"}, [0.071, 0.084, 0.097, 0.096, 0.056]),
    ("5", {"reimage_only": "or"}, [0.103, 0.115, 0.124, 0.098, 0.058]),
    ("6", {"inspect": 2}, [0.106, 0.131, 0.151, 0.168, 0.177]),
    ("6", {"inspect": 8}, [0.018, 0.052, 0.087, 0.131, 0.177]),
]
STEPS_PER_DAY = 288


def check_paper(binary: Path, model: Path) -> list[bool]:
    figures = run_json(binary, "evaluate", model, "--paper", "--runs", RUN_COUNT)["figures"]
    results = []
    for figure, settings, expected in CURVES:
        rates = [point["error_rate"] for point in figures[figure] if settings.items() <= point["settings"].items()]
        difference = compute_max_difference(rates, expected)
        text = f"figure {figure}, {settings}: {' '.join(f'{rate:.3f}' for rate in rates)}, within {difference:.4f}"
        results.append(report_check(difference <= (0.005 if figure == "2" else 0.01), text))

    min_error_nodes = [
        min(point["by_node"].items(), key=lambda item: item[1]["error_rate"])[0] for point in figures["3"]
    ]
    results.append(
        report_check(min_error_nodes == ["n3", "n8", "n8", "n8"], f"figure 3: least error at {min_error_nodes}")
    )
    rates = [point["compromised_rate"] for point in figures["4"]]
    is_decreasing = rates == sorted(rates, reverse=True) and abs(rates[2] - 0.541) <= 0.01
    results.append(report_check(is_decreasing, f"figure 4: {' '.join(f'{rate:.3f}' for rate in rates)} compromised"))

    points = [point for figure in figures.values() for point in figure]
    difference = max(abs(point["excess_error"]) for point in points)
    max_z_score = max(abs(point["excess_error"]) / point["standard_error"]["excess_error"] for point in points)
    text = f"predicted error: within {difference:.4f} and {max_z_score:.1f} standard errors in {len(points)} settings"
    return [*results, report_check(max_z_score < 4, text)]


def check_policies(binary: Path, model: Path) -> list[bool]:
    def check_policy(option: str, key: str, expected: float) -> bool:
        value = run_json(binary, "evaluate", model, "--runs", RUN_COUNT, "--inspect=2", "--reimage=2", option)[key]
        return report_check(abs(value - expected) <= 0.01, f"{option}: {key} {value:.3f}")

    return [
        check_policy("--inspect-policy=uncertain", "error_rate", 0.080),
        check_policy("--reimage-policy=likely", "compromised_rate", 0.421),
    ]


def check_cage(binary: Path, directory: Path, expected: float) -> bool:
    files = directory / "model.yaml", directory / "events.csv.gz", "--truth", directory / "truth.csv.gz"
    result = run_json(binary, "evaluate", *files, "--steps", 100)
    return report_check(
        round(result["error_rate"], 4) == expected, f"CAGE 2 {directory.name}: {format_comparison(result)}"
    )


def check_ait(binary: Path, directory: Path, label: dict[str, str]) -> bool:
    with tempfile.NamedTemporaryFile("w", suffix=".csv") as truth:
        truth.write(f"node,since,time\n{label['node']},{label['compromised_from']},{label['log_end']}\n")
        truth.flush()
        files = directory / "model.yaml", directory / "alerts.csv.gz", "--truth", truth.name
        result = run_json(binary, "evaluate", *files, "--warm-up", STEPS_PER_DAY, "--leave-out", "internal_share")
    latched = result["baselines"]["latched_alert"]
    passed = result["average_precision"] >= 0.9 and result["error_rate"] < latched["error_rate"]
    return report_check(passed, f"AIT {directory.name}: {format_comparison(result)}")


def format_comparison(result: Any) -> str:
    methods = {"bagwatch": result, **result["baselines"]}
    return "; ".join(
        f"{name} {metrics['error_rate']:.2%} error rate, average precision {metrics['average_precision']:.3f}"
        for name, metrics in methods.items()
    )


def main() -> int:
    binary, shared_directory = parse_arguments()
    model = Path(__file__).parent.parent / "examples/paper10/model.yaml"
    results = check_paper(binary, model) + check_policies(binary, model)
    results += [
        check_cage(binary, shared_directory / "data/cage2" / name, rate) for name, rate in CAGE_ERROR_RATES.items()
    ]
    with (shared_directory / "data/ait/truth.csv").open() as labels:
        results += [
            check_ait(binary, shared_directory / "data/ait" / row["scenario"], row) for row in csv.DictReader(labels)
        ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
