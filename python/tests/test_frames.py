"""Frames of every dtype as input, and results as frames."""

import io
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
from common import MAIL, PAPER, PAPER_LOG, PLANT, PLANT_LOG, run_command, run_json

import bagwatch as bw

LOG_VARIANTS: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "categorical": lambda log: log.astype("category"),
    "nullable": lambda log: log.convert_dtypes(),
    "object": lambda log: log.astype(object),
    "timezone-aware": lambda log: log.assign(time=log["time"].dt.tz_convert("America/New_York")),
    "naive": lambda log: log.assign(time=log["time"].dt.tz_localize(None)),
    "seconds": lambda log: log.assign(time=log["time"].dt.as_unit("s")),
    "nanoseconds": lambda log: log.assign(time=log["time"].dt.as_unit("ns")),
    "named index": lambda log: log.set_index("time"),
    "named multi-index": lambda log: log.set_index(["time", "node"]),
}


@pytest.mark.parametrize("variant", LOG_VARIANTS)
def test_log_frame_matches_file(variant: str) -> None:
    model, log = bw.load(PLANT), pd.read_csv(PLANT_LOG, parse_dates=["time"])
    assert bw.detect(model, LOG_VARIANTS[variant](log)).data["steps"] == bw.detect(model, PLANT_LOG).data["steps"]


def test_timezone_applies_to_naive_timestamps_only() -> None:
    model, naive = bw.load(PLANT), pd.DataFrame({"time": [pd.Timestamp("2026-03-02 12:01")], "node": "hmi"})
    aware = naive.assign(time=naive["time"].dt.tz_localize("UTC"))
    for log, expected in ((naive, "2026-03-02 03:05Z"), (aware, "2026-03-02 12:05Z")):
        assert bw.detect(model, log, timezone="Asia/Tokyo").to_frame().index[-1] == pd.Timestamp(expected)


@pytest.mark.parametrize("dtype", ["int64", "Int64", "uint64", "float64", "Float64"])
def test_numeric_columns_with_many_distinct_values_match_dicts(dtype: Any) -> None:
    indices = np.arange(400)
    log = pd.DataFrame({"time": 1_740_787_200 + 7 * indices, "node": "hmi", "rule": indices}).astype({"time": dtype})
    log["rule"] = log["rule"].astype(dtype).mask(indices % 9 == 0)
    model = bw.load(PLANT)
    assert bw.detect(model, log).data == bw.detect(model, log.to_dict("records")).data


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([1, 0, None]),
        pd.Series([1, 0, None], dtype="float32"),
        pd.Series([1, 0, None], dtype="Int8"),
        pd.Series([True, False, None], dtype="boolean"),
        pd.Series([True, False, None], dtype=object),
        pd.Series(["compromised", 0, pd.NA], dtype=object),
        pd.Series(["compromised", "clean", None], dtype="category"),
        pd.Series([True, False]),
    ],
    ids=lambda column: str(column.dtype),
)
def test_case_column_gives_states(column: "pd.Series[bool]") -> None:
    model = bw.Model([{"id": "web", "external": 0.25}, {"id": "db"}])
    assert (
        bw.risk_cases(model, pd.DataFrame({"web": column, "db": 0}))["web"][:, 1].tolist()
        == [1, 0, 0.25][: len(column)]
    )


def test_mixed_object_column_distinguishes_equal_values() -> None:
    nodes = [{"id": name, "external": 0.5} for name in ("1", "True", "1.5", "web")]
    model = bw.Model(nodes, sensors=[{"id": "ids", "miss": 0.5, "false_alarm": 0}])
    log = pd.DataFrame({"step": 1, "node": [1, True, 1.5]})
    assert bw.detect(model, log).probability.tolist() == [[1, 1, 1, 0.5]]


def test_error_locates_frame_row_as_csv_line() -> None:
    with pytest.raises(bw.InputError, match="<log>:3"):
        bw.detect(bw.load(PAPER), pd.DataFrame({"step": [1, "x"], "node": "n1"}))


def test_filter_fills_missing_steps_and_ignores_empty_columns() -> None:
    model, frame = bw.load(PAPER), pd.DataFrame({"node": ["n1", "n2"], "step": [1, None], "time": None})
    expected = bw.Filter(model).step([{"node": "n1"}, {"node": "n2"}])
    assert np.array_equal(bw.Filter(model).step(frame.set_index("node")), expected)


FRAMES: dict[str, tuple[Callable[[], bw.Result], list[object]]] = {
    "risk": (lambda: bw.risk(bw.load(MAIL), "mail_shell"), ["risk", MAIL, "--given=mail_shell"]),
    "explain": (lambda: bw.explain(bw.load(PLANT), PLANT_LOG, "hmi"), ["explain", PLANT, PLANT_LOG, "--node=hmi"]),
    "advise": (lambda: bw.advise(bw.load(PAPER), PAPER_LOG), ["advise", PAPER, PAPER_LOG]),
    "samples": (lambda: bw.samples(bw.load(MAIL), sweep=True), ["samples", MAIL, "--sweep"]),
    "sensitivity": (
        lambda: bw.sensitivity(bw.load(PAPER), events=PAPER_LOG, trials=3),
        ["sensitivity", PAPER, "--events", PAPER_LOG, "--trials=3"],
    ),
    "evaluate": (
        lambda: bw.evaluate(bw.load(PAPER), runs=3, by="step", sweep={"miss": [0, 0.5], "inspect": [1, 2]}),
        ["evaluate", PAPER, "--runs=3", "--by=step", "--sweep=miss=0,0.5", "--sweep=inspect=1,2"],
    ),
}


def read_csv(text: str) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(text), dtype={"at": str, "run": str, "sensor": str})


@pytest.mark.parametrize("job", FRAMES)
def test_frame_matches_cli_csv(job: str) -> None:
    call, arguments = FRAMES[job]
    expected = read_csv(run_command(*arguments, "--format=csv").stdout)
    pd.testing.assert_frame_equal(call().to_frame(), expected, rtol=1e-12)


def test_simulation_matches_cli_files(tmp_path: Path) -> None:
    run_json("simulate", PAPER, "--steps=9", "--runs=2", "--inspect=3", "--reimage=1", "-o", tmp_path)
    simulation = pickle.loads(pickle.dumps(bw.simulate(bw.load(PAPER), 9, runs=2, inspect=3, reimage=1)))
    pd.testing.assert_frame_equal(simulation.events, read_csv((tmp_path / "events.csv").read_text()))
    pd.testing.assert_frame_equal(simulation.truth, read_csv((tmp_path / "truth.csv").read_text()))
