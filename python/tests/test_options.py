"""Signatures, and the values that keywords accept."""

import inspect
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from common import MAIL, OFFICE, PAPER, PAPER_LOG, PLANT, PLANT_LOG, run_command

import bagwatch as bw

# Valid arguments for each function that has options.
CALLS: dict[str, Callable[[], dict[str, Any]]] = {
    "detect": lambda: {"model": bw.load(PAPER), "log": PAPER_LOG},
    "explain": lambda: {"model": bw.load(PAPER), "log": PAPER_LOG, "node": "n1"},
    "advise": lambda: {"model": bw.load(PAPER), "log": PAPER_LOG},
    "simulate": lambda: {"model": bw.load(PAPER), "steps": 2},
    "evaluate": lambda: {"model": bw.load(PAPER), "runs": 2},
    "risk": lambda: {"model": bw.load(MAIL)},
    "risk_cases": lambda: {"model": bw.load(MAIL), "cases": [{"attacker": 1}]},
    "learn": lambda: {"model": bw.load(MAIL), "records": [{"attacker": 1}]},
    "samples": lambda: {"model": bw.load(MAIL)},
    "sensitivity": lambda: {"model": bw.load(MAIL), "target": "attacker", "trials": 2},
    "import_model": lambda: {"sources": OFFICE / "eve.json"},
    "Filter": lambda: {"model": bw.load(PAPER)},
}


def list_keywords(name: str) -> set[str]:
    parameters = inspect.signature(getattr(bw, name)).parameters.values()
    return {parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}


@pytest.mark.parametrize("name", [name for name in CALLS if name != "Filter"])
def test_keywords_match_cli_options(name: str) -> None:
    function = getattr(bw, name)
    help_text = run_command(name.partition("_")[0], "-h").stdout
    flags = {flag.replace("-", "_") for flag in re.findall(r"^ +(?:-\w, )?--([a-z-]+)", help_text, re.M)}
    parameters = inspect.signature(function).parameters
    assert list_keywords(name) - flags <= {"executor", "parts"}
    assert flags - set(parameters) <= {"cases", "force", "format", "help", "output", "plots", "report"}
    assert function.__doc__ and all(parameter.annotation is not parameter.empty for parameter in parameters.values())


@pytest.mark.parametrize("name", CALLS)
def test_every_keyword_reaches_the_job(name: str) -> None:
    function, arguments = getattr(bw, name), CALLS[name]()
    function(**arguments)
    # Simulated runs read no log, so they never open a `mapping`.
    unchecked = {"executor", "parts", "mapping"} if name == "evaluate" else {"executor", "parts", "truth"}
    for keyword in list_keywords(name) - unchecked:
        value = {"?": [1]} if (name, keyword) == ("evaluate", "sweep") else ["?", "?"]
        with pytest.raises(bw.BagwatchError):
            function(**arguments | {keyword: value})


@pytest.mark.parametrize("name", CALLS)
def test_unknown_keyword_raises_option_error(name: str) -> None:
    with pytest.raises(bw.OptionError, match="unexpected argument '--max-memroy'"):
        getattr(bw, name)(**CALLS[name](), max_memroy=2)


@pytest.mark.parametrize(
    ("keyword", "values"),
    [
        ("forecast", ["2h", timedelta(hours=2), 24, "24", np.int64(24)]),
        ("until", ["2026-03-03T12:00:00Z", datetime(2026, 3, 3, 12, tzinfo=UTC), datetime(2026, 3, 3, 12)]),
        ("history", [False, np.False_, None]),
    ],
)
def test_equivalent_values_give_equal_results(keyword: str, values: list[Any]) -> None:
    model = bw.load(PLANT)
    first, *others = (bw.detect(model, PLANT_LOG, **{keyword: value}).data for value in values)
    assert first != bw.detect(model, PLANT_LOG).data
    assert all(other == first for other in others)


def test_repeated_option_accepts_scalar_or_iterable() -> None:
    model = bw.load(MAIL)
    tables = {repr(bw.risk(model, node=node)) for node in ("attacker", ["attacker"], iter(["attacker"]))}
    assert len(tables) == 1 and tables != {repr(bw.risk(model))}


def test_mapping_accepts_path_or_list(tmp_path: Path) -> None:
    mapping, model = tmp_path / "mapping.yaml", bw.load(PLANT)
    mapping.write_text("time: when\nhost: device\nrule: title\n")
    log = [{"when": "2026-03-02T12:00:00Z", "device": "hmi", "title": "New logon"}]
    expected = bw.detect(model, [{"time": "2026-03-02T12:00:00Z", "node": "hmi", "rule": "New logon"}]).probability
    assert np.array_equal(bw.detect(model, log, mapping=mapping).probability, expected)
    assert np.array_equal(bw.detect(model, log, mapping=[str(mapping)]).probability, expected)


def test_input_format_overrides_detection() -> None:
    model = bw.import_model(OFFICE / "eve.json", input_format="suricata-eve")
    expected = bw.detect(model, OFFICE / "eve.json").data
    assert bw.detect(model, OFFICE / "eve.json", input_format="suricata-eve").data == expected
    with pytest.raises(bw.InputError):
        bw.detect(model, OFFICE / "eve.json", input_format="jsonl")
    with pytest.raises(bw.OptionError, match="suricata-eve"):
        bw.detect(model, OFFICE / "eve.json", input_format="suricatta")


def test_conflicting_keywords_raise_option_error() -> None:
    with pytest.raises(bw.OptionError, match="--until"):
        bw.detect(bw.load(PLANT), PLANT_LOG, steps=3, until="now")
