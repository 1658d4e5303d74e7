"""Results. Each prints as the command's table, and displays its report's figures in Jupyter."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from bagwatch import _native
from bagwatch._errors import emit_warnings
from bagwatch._model import Model
from bagwatch._tables import build_frame
from bagwatch._types import Floats, Path

if TYPE_CHECKING:
    import pandas as pd


class Result:
    """The base class of job results."""

    def __init__(self, model: Model, result: _native.JobResult) -> None:
        self._model, self._result = model, result
        self.notes: list[str] = result.warnings()
        """The warnings about what was skipped, assumed or approximated. Each was also issued as a `BagwatchWarning`."""
        if self.notes:
            emit_warnings(self.notes)

    @property
    def nodes(self) -> tuple[str, ...]:
        """The model's ids, in the order of every array."""
        return self._model.nodes

    @cached_property
    def data(self) -> dict[str, Any]:
        """The whole result, as the command prints it with `--format json`."""
        document: dict[str, Any] = json.loads(self._result.render("json"))
        return document

    def to_frame(self) -> "pd.DataFrame":
        """Returns the table that the command prints with `--format csv`."""
        return build_frame(self._result.columns())

    def pictures(self) -> list[tuple[str, str]]:
        """Returns the name and the SVG of each figure."""
        return self._result.render_figures()

    def save_report(self, path: Path) -> None:
        """Writes the page of `--report`, which opens offline. It never replaces a file that the job read."""
        self._result.save_report(path)

    def __repr__(self) -> str:
        return self._result.render("table").decode().strip("\n")

    def _repr_html_(self) -> str:
        return self._result.render_html()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a result cannot be pickled; send its `data`, an array or `to_frame()` instead")


class Detection(Result):
    """The result of `detect`. Its arrays have a row per step, with the runs concatenated."""

    def _reshape_by_node(self, buffer: bytearray) -> Floats:
        return np.frombuffer(buffer).reshape(-1, len(self.nodes))

    @cached_property
    def probability(self) -> Floats:
        """Steps by nodes: P(compromised at that step | the evidence up to that step)."""
        return self._reshape_by_node(self._result.probabilities())

    @cached_property
    def forecast(self) -> Floats | None:
        """Runs by nodes: P(compromised at the horizon with no intervention), or None without `forecast`."""
        buffer = self._result.forecast()
        return self._reshape_by_node(buffer) if buffer else None

    @property
    def engine(self) -> str:
        """`exact` or `approximate`."""
        return self._result.detection_summary()[0]

    @property
    def log_likelihood(self) -> float:
        """ln P(all observations | the reimaging)."""
        return self._result.detection_summary()[1]

    @cached_property
    def step(self) -> NDArray[np.int64]:
        """The step of each row."""
        runs = self._result.detection_summary()[2]
        return np.concatenate([np.arange(first, last + 1, dtype=np.int64) for _, first, last, _ in runs])

    @cached_property
    def run(self) -> list[str] | None:
        """The run of each row, if the log has runs."""
        runs = self._result.detection_summary()[2]
        return [name for name, first, last, _ in runs if name is not None for _ in range(first, last + 1)] or None

    @cached_property
    def time(self) -> NDArray[np.datetime64] | None:
        """When each row's step ends, in UTC, if the log has times."""
        runs = self._result.detection_summary()[2]
        ends = [grid[0] + grid[1] * np.arange(first, last + 1) for _, first, last, grid in runs if grid]
        return np.concatenate(ends).astype("datetime64[us]") if len(ends) == len(runs) else None

    def to_frame(self) -> "pd.DataFrame":
        """`probability` with a column for each node, indexed by time or else by step, and first by run if any."""
        import pandas as pd

        index: pd.Index[Any] = pd.Index(self.step, name="step")
        if self.time is not None:
            index = pd.DatetimeIndex(self.time, tz="UTC", name="time")
        if self.run is not None:
            index = pd.MultiIndex.from_arrays([pd.Index(self.run, name="run"), index])
        return pd.DataFrame(self.probability, index=index, columns=pd.Index(self.nodes, name="node"))


class Risk(Result):
    """The result of `risk`. `result[node]` is the array of that node's states, in the order of `Model.states`."""

    _probability: Floats | None = None

    @property
    def probability(self) -> Floats:
        """P(state | `given`), with the states of all nodes concatenated."""
        if self._probability is None:
            self._probability = np.frombuffer(self._result.marginals(0))
        return self._probability

    def __getitem__(self, node: str) -> Floats:
        return self.probability[self._model._state_slices[node]]

    @property
    def marginals(self) -> dict[str, dict[str, float]]:
        """`{node: {state: probability}}`."""
        probabilities = iter(self.probability.tolist())
        return {node: {state: next(probabilities) for state in states} for node, states in self._model.states.items()}

    @property
    def log_evidence(self) -> float:
        """ln P(`given`)."""
        return self._result.log_evidence()[0]

    @property
    def evidence_probability(self) -> float:
        """P(`given`)."""
        return float(self.data["evidence_probability"])

    @property
    def engine(self) -> str:
        """`exact` or `sampled`. A sampled answer has its `standard_error` in `data`."""
        return str(self.data["engine"])


class Cases(Result):
    """The result of `risk_cases`. `result[node]` is an array of cases by that node's states.

    A case with no answer has NaN in the arrays, and its reason in the `error` column of `to_frame()`.
    """

    @cached_property
    def probability(self) -> Floats:
        """Cases by states, with the states of all nodes concatenated."""
        state_count = self._model._state_count
        return np.frombuffer(self._result.marginals(state_count)).reshape(-1, state_count)

    def __getitem__(self, node: str) -> Floats:
        return self.probability[:, self._model._state_slices[node]]

    @property
    def log_evidence(self) -> Floats:
        """ln P(evidence), for each case."""
        return np.array(self._result.log_evidence())


class Learned(Result):
    """The result of `learn`. `to_frame()` lists each parameter with its interval."""

    @cached_property
    def model(self) -> Model:
        """The model with the learned parameters."""
        return Model._wrap(self._result.learned_model(self._model._native_model))


class Samples(Result):
    """The result of `samples`. `to_frame()` has the simulated curves if any, or else the bound and its sweeps."""

    @property
    def bound(self) -> float | None:
        """The record count that suffices in the worst case, or None if it overflows a float."""
        bound: float | None = self.data["bound"]
        return bound


class Sensitivity(Result):
    """The result of `sensitivity`."""

    @property
    def studies(self) -> list[dict[str, Any]]:
        """One dict for each set of nodes and each noise distribution."""
        return list(self.data["studies"])


class Evaluation(Result):
    """The result of `evaluate`."""

    def metric(self, name: str) -> Floats:
        """Returns a metric such as `error_rate` or `brier` at each sweep point, with NaN where it is undefined."""
        point_lists = self.data.get("figures", {"": self.data.get("points", [self.data])}).values()
        return np.array([point[name] for points in point_lists for point in points], dtype=np.float64)


class Explanation(Result):
    """The result of `explain`. `data` has the `route` and the `evidence`."""

    @property
    def probability(self) -> float:
        """P(the node is compromised now)."""
        return float(self.data["probability"])

    @property
    def smoothed(self) -> Floats:
        """For each step, P(the node was compromised then | the whole log)."""
        return np.array(self.data["smoothed"], dtype=np.float64)


class Advice(Result):
    """The result of `advise`. `to_frame()` lists the actions, best first."""


@dataclass(frozen=True, repr=False)
class Simulation:
    """The result of `simulate`. `events` and `truth` are what `detect`, `learn` and `evaluate` take."""

    _events: tuple["_native._Column", ...]
    _truth: tuple["_native._Column", ...]

    @property
    def events(self) -> "pd.DataFrame":
        """The event log."""
        return build_frame(self._events)

    @property
    def truth(self) -> "pd.DataFrame":
        """The compromised nodes of each step."""
        return build_frame(self._truth)
