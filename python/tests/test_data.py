"""In-memory models and logs, and `Filter`."""

import copy
import json
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from common import MAIL, NETWORKS, OFFICE, PAPER, PAPER_LOG, PLANT, PLANT_LOG

import bagwatch as bw

MODELS = [PLANT, PAPER, MAIL, NETWORKS / "plant.bif", NETWORKS / "outage.xdsl"]


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.name)
def test_model_round_trips(path: Path, tmp_path: Path) -> None:
    model = bw.load(path)
    model.save(tmp_path / "model.yaml")
    assert model == bw.load(tmp_path / "model.yaml") == pickle.loads(pickle.dumps(model))
    assert model == bw.Model.from_dict(model.to_dict()) != bw.Model([{"id": "other"}])
    restored = bw.Model.from_networkx(model.to_networkx())
    assert bw.risk(restored).probability == pytest.approx(bw.risk(model).probability, abs=1e-12)


def test_save_backs_up_different_file(tmp_path: Path) -> None:
    model, path = bw.load(PAPER), tmp_path / "model.yaml"
    path.write_text("# Mine.\n")
    with pytest.warns(bw.BagwatchWarning, match="is now .*model.yaml.bak"):
        model.save(path)
    model.save(path)
    assert bw.load(path) == model
    assert [backup.read_text() for backup in tmp_path.glob("*.bak*")] == ["# Mine.\n"]


def test_save_report_rejects_input_path(tmp_path: Path) -> None:
    log = tmp_path / "events.csv"
    log.write_text("step,node\n1,n1\n")
    with pytest.raises(bw.OptionError, match="it is the log file that was read"):
        bw.detect(bw.load(PAPER), log).save_report(log)
    assert log.read_text() == "step,node\n1,n1\n"


def test_frames_and_networkx_build_equal_models() -> None:
    nodes = pd.DataFrame({"id": ["1", "2"], "external": [np.float32(0.5), None]}).set_index("id")
    graph = nx.DiGraph([(1, 2, {"p": np.float64(0.4)})])
    graph.nodes[1]["external"] = 0.5
    model = bw.Model(nodes, pd.DataFrame({"from": ["1"], "to": ["2"], "p": [0.4]}))
    assert model == bw.Model.from_networkx(graph)
    assert bw.risk(model)["2"] == pytest.approx([0.8, 0.2])


def test_invalid_model_key_suggests_correction() -> None:
    with pytest.raises(bw.InputError, match="did you mean `external`"):
        bw.Model([{"id": "web", "extrenal": 0.1}])


def test_in_memory_logs_match_file(tmp_path: Path) -> None:
    model, frame = bw.load(PLANT), pd.read_csv(PLANT_LOG)
    frame[:9].to_csv(tmp_path / "start.csv", index=False)
    timed = frame.assign(time=pd.to_datetime(frame["time"]).dt.tz_convert("Asia/Tokyo"))
    expected = bw.detect(model, PLANT_LOG).probability
    logs: tuple[Any, ...] = (
        str(PLANT_LOG),
        [PLANT_LOG],
        frame,
        timed.set_index("time"),
        timed.to_dict("records"),
        [tmp_path / "start.csv", frame[9:]],
    )
    for log in logs:
        assert np.array_equal(bw.detect(model, log).probability, expected)


def test_reads_suricata_records_from_memory() -> None:
    model = bw.import_model(OFFICE / "scan.nessus", reach=OFFICE / "reach.csv")
    records = [json.loads(line) for line in (OFFICE / "eve.json").read_text().splitlines()]
    expected = bw.detect(model, OFFICE / "eve.json").probability
    assert expected.max() > 0.5
    for log in (records, pd.DataFrame(records)):
        assert np.array_equal(bw.detect(model, log).probability, expected)


def test_empty_log_has_no_alerts() -> None:
    model = bw.Model([{"id": "web", "external": 0.5}], sensors=[{"id": "ids", "miss": 0.5, "false_alarm": 0}])
    logs: tuple[Any, ...] = ([], pd.DataFrame(), pd.DataFrame(columns=["step", "node"]))
    for log in logs:
        assert bw.detect(model, log, steps=2).probability.tolist() == [[0.5], [0.75]]


def test_boolean_evidence_matches_table_state() -> None:
    model = bw.Model([{"id": "open", "states": ["TRUE", "FALSE"], "table": [[0.3, 0.7]]}])
    assert bw.risk(model, {"open": True}).evidence_probability == pytest.approx(0.3)


def test_rejects_dict_as_log() -> None:
    with pytest.raises(TypeError, match="a list of dicts, not dict"):
        bw.detect(bw.load(PAPER), {"step": [1], "node": ["n1"]})


def test_special_node_ids_remain_strings() -> None:
    names = ["=1+1", "NA", "007", "<b>$x$", "--top", "a,b"]
    model = bw.Model([{"id": name, "external": 0.5} for name in names])
    result = bw.risk(model, {"--top": True}, top=10)
    assert list(result.to_frame()["node"].unique()) == names
    assert "<b>$" not in result._repr_html_() and "&#60;b&#62;$" in result._repr_html_()


@pytest.mark.parametrize("engine", ["exact", "approximate"])
def test_filter_matches_detect(engine: Any) -> None:
    model, log = bw.load(PAPER), pd.read_csv(PAPER_LOG)
    detection, online_filter = bw.detect(model, log, steps=30, engine=engine), bw.Filter(model, engine=engine)
    rows = [online_filter.step(log[log["step"] == step].drop(columns="step")) for step in range(1, 31)]
    assert np.array_equal(rows, detection.probability)
    assert (online_filter.steps, online_filter.log_likelihood, online_filter.engine) == (
        30,
        detection.log_likelihood,
        engine,
    )


def test_filter_keeps_graded_sensor_history() -> None:
    model = bw.load(PLANT)
    log = [{"step": step, "node": "hmi", "rule": rule, "severity": "high"} for step, rule in enumerate("abaab", 1)]
    online_filter = bw.Filter(model)
    assert np.array_equal([online_filter.step(row) for row in log], bw.detect(model, log).probability)


def test_filter_is_unchanged_by_errors_and_copies() -> None:
    nodes: list[dict[str, Any]] = [{"id": "web", "external": 0.5}, {"id": "safe"}]
    online_filter = bw.Filter(bw.Model(nodes, sensors=[{"id": "ids", "miss": 0.5, "false_alarm": 0}]))
    with pytest.raises(bw.ImpossibleEvidenceError):
        online_filter.step([{"node": "safe"}])
    with pytest.raises(bw.InputError, match="does not belong to step 1"):
        online_filter.step([{"node": "web", "step": 2}])
    with pytest.raises(bw.OptionError, match="graded"):
        online_filter.step([{"node": "web", "rule": "Port scan"}])
    assert copy.copy(online_filter).step([{"node": "web"}]).tolist() == [1, 0]
    assert online_filter.step().tolist() == [0.5, 0]


def test_requires_only_numpy() -> None:
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["pandas", "networkx", "dask", "distributed"]))
import bagwatch
print(bagwatch.detect(bagwatch.load({str(PAPER)!r}), [{{"step": 2, "node": "n1"}}]).probability.shape)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "(2, 10)\n"
