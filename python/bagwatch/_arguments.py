"""Converts the arguments of the public functions to the plain, picklable values that `_native` accepts."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np

from bagwatch._errors import OptionError
from bagwatch._types import Evidence

if TYPE_CHECKING:
    from bagwatch._model import Model

_BINARY_STATES = ("clean", "compromised")
_NON_OPTIONS = ("self", "model", "executor", "parts")
_Parameters = ParamSpec("_Parameters")
_Return = TypeVar("_Return")


def check_keywords(function: Callable[_Parameters, _Return]) -> Callable[_Parameters, _Return]:
    """Makes an unknown keyword raise `OptionError`, like any other invalid option, instead of `TypeError`."""
    parameters = inspect.signature(function).parameters

    @functools.wraps(function)
    def wrapper(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Return:
        for name in kwargs:
            if name not in parameters:
                raise OptionError(f"unexpected argument '--{name.replace('_', '-')}' found")
        return function(*args, **kwargs)

    return wrapper


def collect_options(arguments: Mapping[str, object], **converted: object) -> dict[str, Any]:
    """Returns the options that are set in `arguments`, a function's `locals()`. `converted` overrides them."""
    names = (name for name in arguments if name not in converted and name not in _NON_OPTIONS)
    options = {name: _convert_option(arguments[name]) for name in names if arguments[name] is not None} | converted
    return {name: value for name, value in options.items() if value is not None and value is not False}


def _convert_option(value: object) -> object:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [format_value(item) for item in value if item is not None]
    return bool(value) if isinstance(value, bool | np.bool_) else format_value(value)


def format_value(value: object) -> str:
    """Formats a scalar in the syntax that the parsers of options and logs accept."""
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    if isinstance(value, date):
        return value.isoformat()
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


def convert_to_json(value: object) -> object:
    """The `default` hook of the JSON encoder."""
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind not in "mM":
        return value.tolist()
    return sorted(value) if isinstance(value, set | frozenset) else format_value(value)


def format_evidence(model: "Model", evidence: Evidence) -> list[str]:
    """Returns a `NODE=STATE` string for each observation."""

    def resolve_state(node: str, state: object) -> object:
        if isinstance(state, bool | np.bool_) and model.states.get(node, _BINARY_STATES) == _BINARY_STATES:
            return _BINARY_STATES[int(state)]
        return state

    if isinstance(evidence, Mapping):
        items = evidence.items()
        return [f"{node}={state if type(state) is str else resolve_state(node, state)}" for node, state in items]
    return [evidence] if isinstance(evidence, str) else list(evidence)
