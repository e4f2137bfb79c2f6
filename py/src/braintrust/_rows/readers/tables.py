"""Reads arrays, tensors and tables. Their display text leaves most of the data out."""

import math
from typing import Any

from .base import MAX_CELLS, TOO_LARGE, Reader, distinct_names, exact_text, unread


def _bounded(read: Reader) -> Reader:
    return lambda value, hide: TOO_LARGE if math.prod(getattr(value, "shape", ())) > MAX_CELLS else read(value, hide)


array = _bounded(lambda value, hide: value.tolist())


def _numpy(value: Any, hide: bool) -> Any:
    dtype = value.dtype
    if dtype.names:
        return list(value) if value.ndim else {name: value[name] for name in dtype.names}
    if dtype.kind in "mM":
        # `tolist` gives the finer units as bare integers.
        if value.ndim:
            return list(value)
        return None if str(value) == "NaT" else str(value)
    return (value.astype(float) if dtype.kind == "f" and dtype.itemsize > 8 else value).tolist()


def _cells(column: Any) -> list[Any]:
    """A pandas column, index or array, with None for each of its ways to say that a value is missing."""
    cells: list[Any] = column.tolist()
    if hasattr(type(column), "levels"):  # A MultiIndex, which has no `isna`.
        return cells
    return [None if is_missing else cell for cell, is_missing in zip(cells, column.isna().tolist(), strict=True)]


def _frame(frame: Any, hide: bool) -> list[dict[Any, Any]]:
    index = frame.index
    # Whole numbers without a name are only positions.
    levels = range(0 if index.names == [None] and index.dtype.kind in "iu" else index.nlevels)
    labels = ["index" if index.names[level] is None else index.names[level] for level in levels]
    columns = [_cells(column) for _, column in frame.items()]
    names = distinct_names([*frame.columns, *labels])
    names = names[len(columns) :] + names[: len(columns)]
    columns[:0] = [_cells(index.get_level_values(level)) for level in levels]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _series(series: Any, hide: bool) -> Any:
    index, cells = series.index, _cells(series)
    labels = _cells(index.get_level_values(0))
    if index.names == [None] and index.dtype.kind in "iu" and labels == list(range(len(labels))):
        return cells
    if index.is_unique and index.nlevels == 1:
        return dict(zip(labels, cells, strict=True))
    frame = series.to_frame("value" if series.name is None else series.name)
    return _frame(frame.rename_axis("index") if index.names == [None] else frame, hide)


def _arrow_table(table: Any, hide: bool) -> Any:
    return table.rename_columns(distinct_names(table.column_names)).to_pylist()


READERS: dict[str, Reader] = {
    **dict.fromkeys(("numpy.ndarray", "numpy.generic"), _bounded(_numpy)),
    "numpy.MaskedConstant": lambda value, hide: None,
    "pandas.DataFrame": _bounded(_frame),
    "pandas.Series": _bounded(_series),
    **dict.fromkeys(("pandas.Index", "pandas.ExtensionArray"), _bounded(lambda column, hide: _cells(column))),
    **dict.fromkeys(("pandas.NAType", "pandas.NaTType"), lambda value, hide: None),
    **dict.fromkeys(("pandas.Period", "pandas.Interval"), exact_text),
    "polars.DataFrame": _bounded(lambda frame, hide: frame.to_dicts()),
    "polars.Series": _bounded(lambda series, hide: series.to_list()),
    "polars.LazyFrame": unread,
    **dict.fromkeys(("pyarrow.Table", "pyarrow.RecordBatch"), _bounded(_arrow_table)),
    **dict.fromkeys(("pyarrow.Array", "pyarrow.ChunkedArray"), _bounded(lambda column, hide: column.to_pylist())),
    "pyarrow.Scalar": lambda scalar, hide: scalar.as_py(),
    "torch.Tensor": _bounded(lambda tensor, hide: tensor.detach().to_dense().tolist()),
    **dict.fromkeys(("tensorflow.EagerTensor", "tensorflow.Variable"), lambda tensor, hide: tensor.numpy()),
}
