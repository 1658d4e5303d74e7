"""Converts frames and lists of dicts to the inputs of `_native`, and its output columns to frames.

An input is a path, `(name, JSON Lines)` or `(name, columns)`. crates/python/src/tables.rs defines the column encodings.
"""

import json
import os
import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import numpy as np

from bagwatch._arguments import convert_to_json
from bagwatch._types import Log, Rows, Table

if TYPE_CHECKING:
    import pandas as pd

    from bagwatch._native import _Column

Source: TypeAlias = str | tuple[str, bytes | list[tuple[str, object]]]

_MISSING_INTEGER = np.iinfo(np.int64).min
# A numeric column with at most this many distinct values is dictionary-encoded, which takes 4 bytes a row.
_MAX_DICTIONARY_SIZE = 256


def _is_frame(value: object) -> TypeGuard["pd.DataFrame"]:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)


def _is_flat_frame(value: object) -> TypeGuard["pd.DataFrame"]:
    """False for an empty frame, and for one that holds nested JSON records."""
    if not _is_frame(value) or value.empty:
        return False
    cells = (cell for _, column in value.items() if column.dtype == object for cell in column)
    return not any(isinstance(cell, dict | list) for cell in cells)


def _is_missing(cell: object) -> bool:
    pandas = sys.modules.get("pandas")
    if isinstance(cell, float | np.floating):
        return bool(np.isnan(cell))
    return cell is None or (pandas is not None and (cell is pandas.NA or cell is pandas.NaT))


def _restore_integer(cell: object) -> object:
    # pandas converts an integer column to floats if any cell is missing.
    return int(cell) if isinstance(cell, float | np.floating) and cell.is_integer() else cell


def _reset_named_index(frame: "pd.DataFrame") -> "pd.DataFrame":
    names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(names) if names else frame


def convert_to_dicts(rows: Rows) -> list[dict[str, Any]]:
    """Returns each row as a dict without its missing cells."""
    records: Iterable[Any] = _reset_named_index(rows).to_dict("records") if _is_frame(rows) else rows
    dicts = []
    for row in records:
        if not isinstance(row, Mapping):
            raise TypeError(f"expected a file, a frame or a list of dicts, but one row is a {type(row).__name__}")
        dicts.append({str(key): _restore_integer(cell) for key, cell in row.items() if not _is_missing(cell)})
    return dicts


def _encode_json_lines(rows: Iterable[Mapping[str, Any]]) -> bytes:
    encode = json.JSONEncoder(default=convert_to_json).encode
    return "".join(encode(row) + "\n" for row in rows).encode()


def _encode_column(column: "pd.Series[Any]") -> object:
    if column.dtype == object and (column := column.convert_dtypes()).dtype == object:
        # `factorize` would merge True, 1 and 1.0.
        return [None if is_missing else str(cell) for cell, is_missing in zip(column, column.isna(), strict=True)]
    if column.dtype.kind == "M":
        return column.to_numpy("datetime64[us]").view(np.int64), column.dt.tz is not None
    codes, distinct = column.array.factorize()
    if len(distinct) > _MAX_DICTIONARY_SIZE and column.dtype.name.lower() == "int64":
        return column.to_numpy(np.int64, na_value=_MISSING_INTEGER)
    if len(distinct) > _MAX_DICTIONARY_SIZE and column.dtype.name.lower() == "float64":
        return column.to_numpy(np.float64, na_value=np.nan)
    values = distinct.to_numpy()
    if values.dtype.kind == "f" and all(value.is_integer() for value in values):
        return codes.astype(np.int32), [str(int(value)) for value in values]
    return codes.astype(np.int32), list(map(str, values))


def _encode_columns(rows: Rows) -> list[tuple[str, object]]:
    if _is_frame(rows):
        return [(str(name), _encode_column(column)) for name, column in _reset_named_index(rows).items()]
    dicts = convert_to_dicts(rows)
    names = {name: None for row in dicts for name in row}
    return [(name, [str(row[name]) if name in row else None for row in dicts]) for name in names]


def convert_table(table: Table | None, name: str) -> Source | None:
    """Converts records, cases or a ground truth. `name` identifies in-memory data in messages."""
    if table is None:
        return None
    return os.fsdecode(table) if isinstance(table, str | os.PathLike) else (name, _encode_columns(table))


def convert_cases(cases: Table | None) -> Source | None:
    """Converts cases so that each row gets an answer: the reader skips a row whose cells are all empty, but not `?`."""
    if cases is None or isinstance(cases, str | os.PathLike):
        return convert_table(cases, "<cases>")
    if _is_frame(cases) and cases.notna().any(axis=1).all():
        return convert_table(cases, "<cases>")
    rows = convert_to_dicts(cases)
    names = cases.columns if _is_frame(cases) else (name for row in rows for name in row)
    unobserved_row = {str(name): "?" for name in names}
    return convert_table([row or unobserved_row for row in rows], "<cases>")


def convert_log(log: Log | None) -> list[Source] | None:
    """Converts each table of `log`. Dicts may be nested, so they are passed as JSON Lines."""
    if log is None:
        return None
    if isinstance(log, Mapping) or not isinstance(log, Iterable | os.PathLike):
        raise TypeError(f"expected a file, a frame or a list of dicts, not {type(log).__name__}")
    tables: list[Any] = [log] if isinstance(log, str | os.PathLike) or _is_frame(log) else list(log)
    if not tables or isinstance(tables[0], Mapping):
        tables = [tables]
    sources: list[Source] = []
    for number, table in enumerate(tables, 1):
        name = f"<log {number}>" if len(tables) > 1 else "<log>"
        if isinstance(table, str | os.PathLike):
            sources.append(os.fsdecode(table))
        elif _is_flat_frame(table):
            sources.append((name, _encode_columns(table)))
        else:
            sources.append((name, _encode_json_lines(convert_to_dicts(table))))
    return sources


def convert_step_events(events: Rows, step: int) -> Source | None:
    """Converts the rows of one step of a `Filter`, with `step` as the default of their `step` field."""
    if not _is_flat_frame(events):
        rows = [{"step": step, **row} for row in convert_to_dicts(events)]
        return ("<events>", _encode_json_lines(rows)) if rows else None
    columns: dict[str, object] = {"step": np.full(len(events), step, np.int64)}
    for name, column in _reset_named_index(events).items():
        # An empty `time` column would conflict with `step`.
        if not (is_missing := column.array.isna()).all():
            has_gaps = name == "step" and is_missing.any()
            columns[str(name)] = _encode_column(column.astype(object).mask(is_missing, step) if has_gaps else column)
    return "<events>", list(columns.items())


def freeze_columns(columns: Iterable["_Column"]) -> tuple["_Column", ...]:
    """Returns `columns` in a hashable form."""
    return tuple((name, dtype, buffer, tuple(dictionary)) for name, dtype, buffer, dictionary in columns)


def build_frame(columns: Iterable["_Column"]) -> "pd.DataFrame":
    """Builds a frame that owns a copy of `columns`."""
    import pandas as pd

    data: dict[str, Any] = {}
    for name, dtype, buffer, dictionary in columns:
        if dtype == "str":
            # The code -1 selects the trailing NaN.
            strings = np.array([*dictionary, np.nan], dtype=object)
            data[name] = pd.Series(strings[np.frombuffer(buffer, np.int32)], dtype=str)
        else:
            data[name] = np.frombuffer(buffer, dtype) if buffer else pd.Series(dtype=object)
    return pd.DataFrame(data)
