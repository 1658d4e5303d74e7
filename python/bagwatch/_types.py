"""Type aliases for the parameters of the public functions."""

import os
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Union

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

Floats: TypeAlias = NDArray[np.float64]
Path: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = Path | Iterable[Path]
Names: TypeAlias = str | Iterable[str]
Rows: TypeAlias = Union["pd.DataFrame", Iterable[Mapping[Any, Any]]]
Table: TypeAlias = Path | Rows
# One table, or several that are read as one log.
Log: TypeAlias = Table | Iterable[Table]
# `{"node": "state"}`, or strings of the form `NODE=STATE`. For an attack graph, True means `compromised`.
Evidence: TypeAlias = Mapping[str, str | bool] | Iterable[str]
# A step count, or a duration such as "24h".
Horizon: TypeAlias = int | str | timedelta
# None selects the default.
DateOrder: TypeAlias = Literal["day-first", "month-first"] | None
FilterEngine: TypeAlias = Literal["auto", "exact", "approximate"] | None
RiskEngine: TypeAlias = Literal["auto", "exact", "sampled"] | None
Gate: TypeAlias = Literal["all", "and", "or"] | None
