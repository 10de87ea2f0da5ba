"""The only conversions between pandas and Arrow."""

from collections.abc import Collection
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from transport.errors import DataError
from transport.values.casting import Leeway, cast_exact, try_cast
from transport.values.json_values import python_values
from transport.values.kinds import Column, kind, plain
from transport.values.names import require_distinct
from transport.values.numbers import FLOAT_DIGITS
from transport.values.objects import column_from_objects

type Decimals = Literal["auto", "exact", "float"]

_TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
# pandas warns of fragmentation when a column is added to a frame of more blocks than this.
_MOST_SEPARATE_BLOCKS = 90
_ROWS_TRIED_FIRST = 64


def to_frame(table: pa.Table, *, decimals: Decimals = "auto", piece: bool = False) -> pd.DataFrame:
    """A frame in ordinary dtypes. Those of a `piece` follow from its types, not its values."""
    require_distinct(table.column_names)
    arrays = {
        name: _to_pandas(column, name, decimals, piece)
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    index = pd.RangeIndex(len(table))
    return pd.DataFrame(arrays, index=index, copy=len(arrays) > _MOST_SEPARATE_BLOCKS)


def _to_pandas(column: Column, name: str, decimals: Decimals, piece: bool) -> Any:
    if pa.types.is_dictionary(column.type) and not piece:
        return column.to_pandas().array.copy()
    column = plain(column)
    nullable = piece or column.null_count > 0
    match kind(column.type):
        case "text":
            return pd.arrays.ArrowStringArray(column.cast(pa.large_string()), dtype=_TEXT)  # type: ignore[call-arg]
        case "integer":
            unsigned = column.type == pa.uint64() and (
                piece or (pc.max(column).as_py() or 0) >= 2**63
            )
            column = column if unsigned else column.cast(pa.int64())
            if not nullable:
                return _owned(column)
            return pd.arrays.IntegerArray(_owned(column.fill_null(0)), _owned(column.is_null()))
        case "boolean" if nullable:
            return pd.arrays.BooleanArray(_owned(column.fill_null(False)), _owned(column.is_null()))
        case "boolean" | "duration":
            return _owned(column)
        case "float":
            return _owned(column.cast(pa.float64()))
        case "decimal":
            return _decimals(column, name, decimals, piece)
        case "date":
            return _owned(column.cast(pa.timestamp("s")))
        case "timestamp" | "timestamptz":
            return _moments(column, piece)
        case "time" if column.type.unit == "ns" and (
            piece or try_cast(column, pa.time64("us")) is None
        ):
            # Python's own times end at microseconds.
            return pd.arrays.ArrowExtensionArray(column)
    return pd.Series(np.fromiter(python_values(column), object, len(column)), dtype=object)


def _owned(column: Column) -> np.ndarray[Any, Any]:
    """A NumPy array that may be assigned to: Arrow's own memory is read-only."""
    values: np.ndarray[Any, Any] = column.to_numpy()
    return np.require(values, requirements="W")


def _decimals(column: Column, name: str, decimals: Decimals, piece: bool) -> Any:
    if decimals == "float":
        return _owned(cast_exact(column, pa.float64(), name, Leeway(round=True)))
    short = column.type.precision <= FLOAT_DIGITS
    if decimals == "auto" and short:
        return _owned(_nearest_floats(column))
    if decimals == "auto" and not piece:
        start = column[:_ROWS_TRIED_FIRST]
        if _gives_back(_nearest_floats(start), start):
            floats = _nearest_floats(column)
            if _gives_back(floats, column):
                return _owned(floats)
    return pd.arrays.ArrowExtensionArray(column)


def _nearest_floats(decimals: Column) -> Column:
    return decimals.cast(pa.string()).cast(pa.float64())


def _gives_back(floats: Column, decimals: Column) -> bool:
    try:
        return bool(floats.cast(pa.string()).cast(decimals.type).equals(decimals))
    except pa.ArrowInvalid:
        return False


def _moments(column: Column, piece: bool) -> Any:
    zone = column.type.tz
    if column.type.unit != "ns" or not piece:
        micros = try_cast(column, pa.timestamp("us", zone))
        column = column if micros is None else micros
    values = _owned(column.cast(pa.timestamp(column.type.unit)))
    return (
        pd.DatetimeIndex(values, copy=False).tz_localize("UTC").tz_convert(zone) if zone else values
    )


def to_table(frame: pd.DataFrame, as_text: Collection[str] = ()) -> pa.Table:
    """Whatever pandas makes, as a table. Objects in the `as_text` columns become their `str`."""
    named: list[tuple[str, pd.Series[Any] | pd.Index[Any]]] = [
        (_column_name(label), series) for label, series in frame.items()
    ]
    named = _index_columns(frame.index, dict(named)) + named
    names = [name for name, _ in named]
    require_distinct(names)
    return pa.table([_to_arrow(values, name, name in as_text) for name, values in named], names)


def _column_name(label: object) -> str:
    if isinstance(label, tuple):
        return "_".join(str(level) for level in label if level != "")
    return str(label)


def _index_columns(index: pd.Index[Any], columns: dict[str, Any]) -> list[tuple[str, Any]]:
    levels = []
    for position, label in enumerate(index.names):
        values = index.get_level_values(position)
        if label is None and (values.dtype.kind in "iu" or not len(values)):
            continue
        plainly_named = index.nlevels == 1 and "index" not in columns
        unnamed = "index" if plainly_named else f"level_{position}"
        name = unnamed if label is None else _column_name(label)
        if name not in columns:
            levels.append((name, values))
        elif not values.equals(pd.Index(columns[name])):
            # Under another name, the index would carry the values that a mask took from the column.
            raise DataError(
                f"The frame's index and one of its columns are both named {name!r}, and differ. "
                "Rename one, or leave the index out with reset_index(drop=True)."
            )
    return levels


def _to_arrow(values: pd.Series[Any] | pd.Index[Any], name: str, as_text: bool) -> Column:
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = pd.Categorical(values).codes
        categories = _to_arrow(dtype.categories, name, as_text).combine_chunks()
        indices = pa.array(codes, mask=codes < 0)
        if kind(categories.type) != "text":
            return pa.chunked_array([categories.take(indices)])
        encoded = pa.DictionaryArray.from_arrays(indices, categories, ordered=bool(dtype.ordered))
        return pa.chunked_array([encoded])
    if isinstance(dtype, pd.SparseDtype):
        return _to_arrow(pd.Series(np.asarray(values)), name, as_text)
    if isinstance(dtype, pd.PeriodDtype):
        return _to_arrow(values.astype(_TEXT), name, as_text)
    as_text = as_text or dtype.kind == "c"
    if dtype == np.dtype(object) or dtype.kind == "c" or isinstance(dtype, pd.IntervalDtype):
        objects = pd.Series(values).to_numpy(dtype=object, na_value=None).tolist()  # type: ignore[call-overload]
        if as_text:
            objects = [
                v if v is None or isinstance(v, dict | list | bytes) else str(v) for v in objects
            ]
        return column_from_objects(objects, name, spell=True)
    if isinstance(dtype, np.dtype) and not dtype.isnative:
        values = values.astype(dtype.newbyteorder("="))
    array = pa.array(
        values.array if not isinstance(dtype, np.dtype) else values.to_numpy(), from_pandas=True
    )
    column = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    if column.type == pa.timestamp("s") and (days := try_cast(column, pa.date32())) is not None:
        return days
    return column
