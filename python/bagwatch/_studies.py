"""Studies of many trials or runs, which an executor can distribute over processes or machines."""

import pathlib
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, Literal, Protocol

from bagwatch import _native
from bagwatch._arguments import check_keywords, collect_options, format_evidence, format_value
from bagwatch._errors import OptionError
from bagwatch._model import Model, get_native_model
from bagwatch._results import Evaluation, Sensitivity
from bagwatch._tables import convert_log, convert_table
from bagwatch._types import DateOrder, Evidence, FilterEngine, Gate, Horizon, Log, Names, Paths, Table


class Executor(Protocol):
    """Any `concurrent.futures` executor, or a Dask client."""

    def submit(self, fn: Callable[..., Any], /, *args: Any) -> Any: ...


class _ShardTask:
    """Holds the study in a callable, so that Dask does not traverse it as task arguments."""

    def __init__(self, job: str, model: Model, options: dict[str, Any], shard_count: int) -> None:
        self.job, self.model, self.options, self.shard_count = job, model, options, shard_count

    def __call__(self, index: int) -> bytes:
        run_shard = _native.evaluate_shard if self.job == "evaluate" else _native.sensitivity_shard
        return run_shard(get_native_model(self.model), self.options, index, self.shard_count)


def _embed_files(source: object) -> object:
    if isinstance(source, list):
        return list(map(_embed_files, source))
    if isinstance(source, str) and (path := pathlib.Path(source)).is_file():
        return source, path.read_bytes()
    return source


def _run_study(
    job: str, model: Model, options: dict[str, Any], executor: Executor | None, shard_count: int
) -> _native.JobResult:
    run_job = _native.evaluate if job == "evaluate" else _native.sensitivity
    native_model = get_native_model(model)
    if executor is None:
        return run_job(native_model, options, None)
    if shard_count < 1:
        raise OptionError(f"`parts` must be at least 1, not {shard_count}")
    # Every shard needs the same end time and the same data, and a worker may not share this file system.
    if options.get("until") == "now":
        options["until"] = format_value(datetime.now(UTC))
    options |= {name: _embed_files(options[name]) for name in ("log", "events", "truth") if name in options}
    task = _ShardTask(job, model, options, shard_count)
    futures: list[Any] = []
    try:
        futures.extend(executor.submit(task, index) for index in range(shard_count))
        shards = [future.result() for future in futures]
    except BaseException:
        for future in futures:
            future.cancel()
        raise
    return run_job(native_model, options, shards)


@check_keywords
def sensitivity(
    model: Model,
    target: str | None = None,
    given: Evidence = (),
    *,
    events: Log | None = None,
    executor: Executor | None = None,
    parts: int = 16,
    node: Names | None = None,
    noise: Literal["normal", "pareto"] | None = None,
    scale: float | None = None,
    trials: int | None = None,
    threshold: float | None = None,
    weight: float | None = None,
    perturb: Literal["log-odds", "probability"] | None = None,
    seed: int | None = None,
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
) -> Sensitivity:
    """Measures how parameter noise changes the static risk of `target`, or each node's classification on `events`.

    With an `executor`, the trials are split into `parts` tasks. The result is the same as without.

    Each other keyword is an option of `bagwatch sensitivity`, and None selects its default.
    """
    options = collect_options(locals(), given=format_evidence(model, given), events=convert_log(events))
    return Sensitivity(model, _run_study("sensitivity", model, options, executor, parts))


@check_keywords
def evaluate(
    model: Model,
    log: Log | None = None,
    truth: Table | None = None,
    *,
    sweep: Mapping[str, Iterable[object]] | None = None,
    executor: Executor | None = None,
    parts: int = 16,
    runs: int | None = None,
    paper: bool = False,
    by: Literal["step", "node", "calibration"] | None = None,
    warm_up: int | None = None,
    leave_out: Names | None = None,
    inspect: int | None = None,
    reimage: int | None = None,
    inspect_policy: str | None = None,
    reimage_policy: str | None = None,
    reimage_only: Gate = None,
    horizon: Horizon | None = None,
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
) -> Evaluation:
    """Measures the accuracy of detection, on simulated `runs` or on a `log` with its `truth`.

    `sweep={"miss": [0, 0.5], "inspect": [2, 4]}` evaluates every combination. With an `executor`, the runs are split
    into `parts` tasks. The result is the same as without.

    Each other keyword is an option of `bagwatch evaluate`, and None selects its default.
    """
    options = collect_options(locals(), sweep=None, log=convert_log(log), truth=convert_table(truth, "<truth>"))
    options["sweep"] = [
        f"{name}={values if isinstance(values, str) else ','.join(map(format_value, values))}"
        for name, values in (sweep or {}).items()
    ]
    return Evaluation(model, _run_study("evaluate", model, options, executor, parts))
