"""Each job gives the same results, warnings and errors as the command line."""

import base64
import doctest
import importlib
import pickle
import pkgutil
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from common import MAIL, OFFICE, PAPER, PAPER_LOG, PLANT, PLANT_LOG, run_command, run_json

import bagwatch as bw
from bagwatch import load

JOBS: dict[str, tuple[Callable[[], bw.Result], list[object]]] = {
    "detect": (
        lambda: bw.detect(load(PLANT), PLANT_LOG, forecast="24h"),
        ["detect", PLANT, PLANT_LOG, "--history", "--forecast=24h"],
    ),
    "explain": (
        lambda: bw.explain(load(PLANT), PLANT_LOG, "jump-host"),
        ["explain", PLANT, PLANT_LOG, "--node=jump-host"],
    ),
    "advise": (lambda: bw.advise(load(PLANT), PLANT_LOG, patch=2), ["advise", PLANT, PLANT_LOG, "--patch=2"]),
    "advise with no log": (lambda: bw.advise(load(PAPER)), ["advise", PAPER]),
    "sampled risk": (
        lambda: bw.risk(load(MAIL), {"mail_shell": True}, engine="sampled", samples=5000, seed=3),
        ["risk", MAIL, "--given=mail_shell", "--engine=sampled", "--samples=5000", "--seed=3"],
    ),
    "samples": (
        lambda: bw.samples(load(MAIL), target="mail_shell", trials=5, max_records=400),
        ["samples", MAIL, "--target=mail_shell", "--trials=5", "--max-records=400"],
    ),
    "sensitivity": (
        lambda: bw.sensitivity(load(MAIL), "critical_root", threshold=0.02),
        ["sensitivity", MAIL, "--target=critical_root", "--threshold=0.02"],
    ),
    "detection sensitivity": (
        lambda: bw.sensitivity(load(PAPER), events=PAPER_LOG, trials=9),
        ["sensitivity", PAPER, "--events", PAPER_LOG, "--trials=9"],
    ),
    "evaluate": (
        lambda: bw.evaluate(load(PAPER), runs=8, reimage=1, sweep={"inspect": np.array([2, 4])}),
        ["evaluate", PAPER, "--runs=8", "--reimage=1", "--sweep=inspect=2,4"],
    ),
}


@pytest.mark.parametrize("job", JOBS)
def test_result_and_warnings_match_cli(job: str, tmp_path: Path) -> None:
    call, arguments = JOBS[job]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call()
    assert result.data == run_json(*arguments)
    assert repr(result) == run_command(*arguments).stdout.strip("\n")
    stderr = run_command(*arguments, "--format=json").stderr
    expected_warnings = [line.removeprefix("note: ") for line in stderr.splitlines() if line.startswith("note: ")]
    assert result.notes == expected_warnings == [str(warning.message) for warning in caught]
    assert all(warning.category is bw.BagwatchWarning and warning.filename == __file__ for warning in caught)
    assert not result.to_frame().empty

    html = result._repr_html_()
    assert not re.search(r"<(style|script|svg)| id=", html)
    images = [base64.b64decode(text).decode() for text in re.findall(r'base64,([^"]*)"', html)]
    assert images == [svg for _, svg in result.pictures()]
    assert images and all(ElementTree.fromstring(svg).tag.endswith("svg") for svg in images)
    result.save_report(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text().count("<figure") == len(images)


def test_probability_is_steps_by_nodes() -> None:
    model = load(PAPER)
    steps = run_json("detect", PAPER, PAPER_LOG, "--steps=30", "--history")["steps"]
    result = bw.detect(model, PAPER_LOG, steps=30)
    assert result.probability.tolist() == [[step["probability"][node] for node in model.nodes] for step in steps]
    assert result.step.tolist() == list(range(1, 31))
    assert bw.detect(model, PAPER_LOG, steps=30, history=False).probability.tolist() == result.probability[-1:].tolist()


def test_timed_detection_has_timestamps_and_forecast() -> None:
    result = bw.detect(load(PLANT), PLANT_LOG, forecast=pd.Timedelta(hours=2))
    assert list(result.to_frame().index) == [pd.Timestamp(step["time"]) for step in result.data["steps"]]
    expected = run_json("detect", PLANT, PLANT_LOG, "--forecast=2h")["forecast"][0]["probability"]
    assert result.forecast is not None and result.forecast.tolist() == [list(expected.values())]


@pytest.mark.parametrize("given", [{}, {"mail_shell": "compromised", "local_flaw": "clean"}])
def test_risk_on_cached_circuit_matches_cli(given: dict[str, str]) -> None:
    expected = run_json("risk", MAIL, *(f"--given={node}={state}" for node, state in given.items()))
    result = bw.risk(load(MAIL), given)
    assert result.log_evidence == pytest.approx(expected["log_evidence"], abs=1e-12)
    for node, states in expected["marginals"].items():
        assert result.marginals[node] == pytest.approx(states, abs=1e-12)
        assert result[node] == pytest.approx(list(states.values()), abs=1e-12)


def test_risk_cases_match_separate_queries() -> None:
    model = load(MAIL)
    rows: list[dict[str, Any]] = [{"mail_shell": True}, {"attacker": False, "mail_shell": True}, {"local_flaw": False}]
    for cases in (rows, pd.DataFrame(rows), pd.DataFrame(rows, dtype=float)):
        with pytest.warns(bw.BagwatchWarning, match="no answer for 1 case"):
            result = bw.risk_cases(model, cases)
        assert np.isnan(result.probability[1]).all() and "attacker=clean" in result.to_frame()["error"][1]
        for index in (0, 2):
            assert result.probability[index] == pytest.approx(bw.risk(model, rows[index]).probability, abs=1e-12)


def test_risk_cases_keep_rows_without_observations() -> None:
    model = load(MAIL)
    rows: list[dict[str, Any]] = [{"mail_shell": True}, {}, {"mail_shell": False}]
    expected = np.array([bw.risk(model, row).probability for row in rows])
    for cases in (rows, pd.DataFrame(rows), pd.DataFrame(rows, dtype=float).assign(attacker=None)):
        assert bw.risk_cases(model, cases).probability == pytest.approx(expected, abs=1e-12)


def test_learns_from_frame_of_records(tmp_path: Path) -> None:
    records = pd.DataFrame({"attacker": [1, 1, 0, None, 1], "mail_shell": [1, 0, 0, 1, None]})
    (tmp_path / "records.csv").write_text("attacker,mail_shell\n1,1\n1,0\n0,0\n?,1\n1,?\n")
    expected = run_json("learn", MAIL, "--records", tmp_path / "records.csv", "-o", tmp_path / "out.yaml")
    result = bw.learn(load(MAIL), records)
    assert (result.data, result.model) == (expected, load(tmp_path / "out.yaml"))


def test_simulated_frames_match_simulated_files(tmp_path: Path) -> None:
    model, log, truth = load(PAPER), tmp_path / "events.csv", tmp_path / "truth.csv"
    run_json("simulate", PAPER, "--steps=15", "--runs=3", "--inspect=4", "--reimage=1", "-o", tmp_path)
    simulation = bw.simulate(model, 15, runs=3, inspect=4, reimage=1)
    assert bw.evaluate(model, simulation.events, simulation.truth).data == run_json(
        "evaluate", PAPER, log, "--truth", truth
    )
    expected = run_json("learn", PAPER, "--events", log, "--truth", truth, "-o", tmp_path / "out.yaml")
    assert bw.learn(model, events=simulation.events, truth=simulation.truth).data == expected
    frame = bw.detect(model, simulation.events).to_frame()
    assert frame.index.names == ["run", "step"] and frame.shape == (45, 10)


def test_import_model_matches_cli(tmp_path: Path) -> None:
    expected = run_json("import", OFFICE / "scan.nessus", "--reach", OFFICE / "reach.csv", "-o", tmp_path / "m.yaml")
    with pytest.warns(bw.BagwatchWarning) as caught:
        model = bw.import_model(OFFICE / "scan.nessus", reach=OFFICE / "reach.csv")
    assert model == load(tmp_path / "m.yaml")
    assert [str(warning.message) for warning in caught] == expected["notes"]


FAILURES: list[tuple[type[Exception], Callable[[], object], list[object]]] = [
    (bw.InputError, lambda: load("absent.yaml"), ["check", "absent.yaml"]),
    (bw.InputError, lambda: bw.detect(load(PAPER), MAIL), ["detect", PAPER, MAIL]),
    (bw.OptionError, lambda: bw.risk(load(MAIL), "atacker"), ["risk", MAIL, "--given=atacker"]),
    (bw.OptionError, lambda: bw.samples(load(MAIL), delta=2), ["samples", MAIL, "--delta=2"]),
    (
        bw.ImpossibleEvidenceError,
        lambda: bw.risk(load(MAIL), {"attacker": False, "mail_shell": True}),
        ["risk", MAIL, "--given=attacker=clean", "--given=mail_shell"],
    ),
    (
        bw.TooLargeError,
        lambda: bw.detect(load(PAPER), PAPER_LOG, steps=10**15),
        ["detect", PAPER, PAPER_LOG, f"--steps={10**15}"],
    ),
]


@pytest.mark.parametrize(("error_class", "call", "arguments"), FAILURES)
def test_error_message_matches_cli(
    error_class: type[Exception], call: Callable[[], object], arguments: list[object]
) -> None:
    with pytest.raises(error_class) as raised:
        call()
    assert run_command(*arguments).stderr.startswith(f"error: {raised.value}\n")
    assert type(pickle.loads(pickle.dumps(raised.value))) is error_class


def test_docstring_examples() -> None:
    modules = [importlib.import_module(f"bagwatch.{module.name}") for module in pkgutil.iter_modules(bw.__path__)]
    results = [doctest.testmod(module) for module in modules]
    assert sum(result.failed for result in results) == 0 < sum(result.attempted for result in results)
