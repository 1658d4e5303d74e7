"""Static risk, and parameter learning."""

from datetime import datetime
from typing import Literal

from bagwatch import _native
from bagwatch._arguments import check_keywords, collect_options, format_evidence
from bagwatch._errors import OptionError
from bagwatch._model import Model, get_native_model
from bagwatch._results import Cases, Learned, Risk, Samples
from bagwatch._tables import convert_cases, convert_log, convert_table
from bagwatch._types import DateOrder, Evidence, FilterEngine, Log, Names, Paths, RiskEngine, Table


@check_keywords
def risk(
    model: Model,
    given: Evidence = (),
    *,
    node: Names | None = None,
    top: int | None = None,
    engine: RiskEngine = None,
    max_memory: float | None = None,
    samples: int | None = None,
    seed: int | None = None,
) -> Risk:
    """Computes the static risk: the posterior of each node's states, conditional on `given`.

    Each keyword is an option of `bagwatch risk`, and None selects its default. A small model is compiled on the first
    call, and later calls without options reuse the circuit.

    >>> model = Model([{"id": "web", "external": 0.1}, {"id": "db"}], [{"from": "web", "to": "db", "p": 0.5}])
    >>> risk(model, {"web": "compromised"}).marginals["db"]
    {'clean': 0.5, 'compromised': 0.5}
    """
    given = format_evidence(model, given)
    if node is None and top is None and engine is None and max_memory is None and samples is None and seed is None:
        return Risk(model, _native.risk_compiled(get_native_model(model), given))
    return Risk(model, _native.risk(get_native_model(model), collect_options(locals())))


@check_keywords
def risk_cases(
    model: Model,
    cases: Table,
    given: Evidence = (),
    *,
    node: Names | None = None,
    top: int | None = None,
    engine: RiskEngine = None,
    max_memory: float | None = None,
    samples: int | None = None,
    seed: int | None = None,
) -> Cases:
    """Computes `risk` for each row of `cases`, which has a column per observed node. `given` applies to every row.

    Each keyword is an option of `bagwatch risk --cases`, and None selects its default.
    """
    options = collect_options(locals(), given=format_evidence(model, given), cases=convert_cases(cases))
    return Cases(model, _native.risk_cases(get_native_model(model), options))


@check_keywords
def learn(
    model: Model,
    records: Table | None = None,
    *,
    events: Log | None = None,
    truth: Table | None = None,
    selected_on: Evidence = (),
    method: Literal["mle", "map", "em", "weighted"] | None = None,
    prior: Literal["centred", "flat", "bdeu"] | None = None,
    prior_weight: float | None = None,
    eta: float | None = None,
    flip_rate: float | Literal["auto"] | None = None,
    junk_rate: float | Literal["auto"] | None = None,
    max_iterations: int | None = None,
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
) -> Learned:
    """Estimates the model's parameters, with an interval for each. `model` is not modified.

    The data is either `records`, with a column per node, or a log of `events`, with its `truth` if that is known.
    `selected_on`, `method`, `prior`, `eta`, `flip_rate` and `junk_rate` apply to records only, and `steps` and the
    keywords after it to events only.

    Each keyword is an option of `bagwatch learn`, and None selects its default.
    """
    options = collect_options(
        locals(),
        selected_on=format_evidence(model, selected_on),
        records=convert_table(records, "<records>"),
        events=convert_log(events),
        truth=convert_table(truth, "<truth>"),
    )
    return Learned(model, _native.learn(get_native_model(model), options))


@check_keywords
def samples(
    model: Model | None = None,
    *,
    nodes: int | None = None,
    max_parents: int | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    sweep: bool = False,
    target: str | None = None,
    flip_rate: float | None = None,
    junk_rate: float | None = None,
    trials: int | None = None,
    max_records: int | None = None,
    seed: int | None = None,
) -> Samples:
    """Estimates how many records learning needs: by a worst-case bound, and for a `target` by simulation.

    Each keyword is an option of `bagwatch samples`, and None selects its default.

    >>> f"{samples(nodes=19, max_parents=3).bound:.2g}"
    '3.9e+10'
    """
    if model is None:
        if nodes is None or max_parents is None or target:
            raise OptionError("give a model, or else `nodes` and `max_parents` with no `target`")
        model = Model._wrap(_native.Model.empty())
    return Samples(model, _native.samples(get_native_model(model), collect_options(locals())))
