"""Detection one step at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bagwatch import _native
from bagwatch._arguments import check_keywords, collect_options
from bagwatch._errors import emit_warnings
from bagwatch._model import Model, get_native_model
from bagwatch._tables import convert_step_events
from bagwatch._types import FilterEngine, Floats, Rows


class Filter:
    """An online filter. It starts at step 0, and gives the probabilities of `detect` as each step's events arrive.

    `detect` enables the graded sensor in addition to the model's own sensors if any alert in the log needs it. A filter
    cannot look ahead, so `graded` enables it. `engine` and `max_memory` are as in `detect`. `copy.copy` returns an
    independent filter.

    >>> model = Model([{"id": "web", "external": 0.1}], sensors=[{"id": "ids", "miss": 0.2, "false_alarm": 0}])
    >>> Filter(model).step([{"node": "web", "event": "alert"}])
    array([1.])
    """

    @check_keywords
    def __init__(
        self, model: Model, *, graded: bool = False, engine: FilterEngine = None, max_memory: float | None = None
    ) -> None:
        self._state = _native.Filter.create(get_native_model(model), collect_options(locals()))
        self.nodes: tuple[str, ...] = model.nodes

    def step(self, events: Rows | Mapping[str, Any] = ()) -> Floats:
        """Advances one step with the rows in `events`, which need no `step` field, and returns `probability`.

        After an error, the filter is unchanged.
        """
        source = convert_step_events([events] if isinstance(events, Mapping) else events, self.steps + 1)
        next_state, warnings = self._state.advance(source)
        emit_warnings(warnings)
        self._state = next_state
        return self.probability

    @property
    def probability(self) -> Floats:
        """For each node, P(compromised now | every step so far)."""
        return np.frombuffer(self._state.probabilities())

    @property
    def steps(self) -> int:
        """The number of completed steps."""
        return self._state.step_count()

    @property
    def log_likelihood(self) -> float:
        """ln P(all observations so far | the reimaging)."""
        return self._state.log_likelihood()

    @property
    def engine(self) -> str:
        """`exact` or `approximate`."""
        return self._state.engine()

    def __repr__(self) -> str:
        return f"<bagwatch.Filter: {self.engine}, at step {self.steps}>"
