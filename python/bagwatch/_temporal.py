"""The jobs on the temporal model: detection, explanation, advice and simulation."""

from datetime import datetime

from bagwatch import _native
from bagwatch._arguments import check_keywords, collect_options
from bagwatch._errors import emit_warnings
from bagwatch._model import Model, get_native_model
from bagwatch._results import Advice, Detection, Explanation, Simulation
from bagwatch._tables import convert_log, freeze_columns
from bagwatch._types import DateOrder, FilterEngine, Gate, Horizon, Log, Paths


@check_keywords
def detect(
    model: Model,
    log: Log,
    *,
    history: bool = True,
    forecast: Horizon | None = None,
    top: int | None = None,
    steps: int | None = None,
    until: str | datetime | None = None,
    allow_gaps: bool = False,
    input_format: str | None = None,
    timezone: str | None = None,
    date_order: DateOrder = None,
    year: int | None = None,
    mapping: Paths | None = None,
    engine: FilterEngine = None,
    max_memory: float | None = None,
) -> Detection:
    """Computes each node's probability of compromise at every step, or at the last step if `history` is false.

    `log` is a path, a frame or a list of dicts, or a list of those. It may be in bagwatch's own format, or in that of
    Suricata, Zeek, Wazuh and others. The format is detected unless `input_format` names it. The timeline ends at
    `steps` or `until`, or else at the last row. `forecast` adds a prediction for that many steps or that duration.

    Each keyword is an option of `bagwatch detect`, and None selects its default.
    """
    options = collect_options(locals(), log=convert_log(log))
    return Detection(model, _native.detect(get_native_model(model), options))


@check_keywords
def explain(
    model: Model,
    log: Log,
    node: str,
    *,
    run: str | int | None = None,
    top: int | None = None,
    steps: int | None = None,
    until: str | datetime | None = None,
    allow_gaps: bool = False,
    input_format: str | None = None,
    timezone: str | None = None,
    date_order: DateOrder = None,
    year: int | None = None,
    mapping: Paths | None = None,
    engine: FilterEngine = None,
    max_memory: float | None = None,
) -> Explanation:
    """Estimates when `node` was compromised, by which attack path, and on what evidence.

    `log` is read as in `detect`. If it has several runs, `run` selects one.

    Each keyword is an option of `bagwatch explain`, and None selects its default.
    """
    options = collect_options(locals(), log=convert_log(log))
    return Explanation(model, _native.explain(get_native_model(model), options))


@check_keywords
def advise(
    model: Model,
    log: Log | None = None,
    *,
    inspect: int | None = None,
    reimage: int | None = None,
    patch: int | None = None,
    horizon: Horizon | None = None,
    samples: int | None = None,
    seed: int | None = None,
    steps: int | None = None,
    until: str | datetime | None = None,
    allow_gaps: bool = False,
    input_format: str | None = None,
    timezone: str | None = None,
    date_order: DateOrder = None,
    year: int | None = None,
    mapping: Paths | None = None,
    engine: FilterEngine = None,
    max_memory: float | None = None,
) -> Advice:
    """Recommends nodes to `inspect`, hosts to `reimage` and exploits to `patch`; by default, three of each.

    `log` is read as in `detect`. Without it, the advice is based on the model's prior.

    Each keyword is an option of `bagwatch advise`, and None selects its default.
    """
    options = collect_options(locals(), log=convert_log(log))
    return Advice(model, _native.advise(get_native_model(model), options))


@check_keywords
def simulate(
    model: Model,
    steps: int,
    *,
    runs: int | None = None,
    inspect: int | None = None,
    reimage: int | None = None,
    inspect_policy: str | None = None,
    reimage_policy: str | None = None,
    reimage_only: Gate = None,
    horizon: Horizon | None = None,
    seed: int | None = None,
    engine: FilterEngine = None,
    max_memory: float | None = None,
) -> Simulation:
    """Samples `runs` attacks of `steps` steps, with their event log and ground truth. The result's frames need pandas.

    In each step, the defenders `inspect` and `reimage` that many nodes, chosen by the respective policy.

    Each keyword is an option of `bagwatch simulate`, and None selects its default.
    """
    events, truth, warnings = _native.simulate(get_native_model(model), collect_options(locals()))
    emit_warnings(warnings)
    return Simulation(freeze_columns(events), freeze_columns(truth))
