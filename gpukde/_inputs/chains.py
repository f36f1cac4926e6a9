"""Draws from several Markov chains, as ArviZ and PyMC hold them in xarray, are one sample."""

from typing import Any

import numpy as np

from .holders import is_dataset, is_xarray

_DIMS = "chain", "draw"
_ROWS = "chain and draw"


def pooled(values: Any) -> Any:
    """With a row per chain and draw, and a column per scalar parameter. Others are left alone."""
    if not is_xarray(values):
        return values
    values = values.to_dataset() if hasattr(type(values), "children") else values  # a DataTree
    if not set(_DIMS) <= set(values.coords) | set(values.dims):
        return values
    if set(_DIMS) <= set(values.dims):
        if is_dataset(values):
            for name, variable in values.data_vars.items():
                if not set(_DIMS) <= set(variable.dims):
                    raise ValueError(f"the variable {name!r} lacks the chain or draw dimension")
        values = values.stack({_ROWS: _DIMS})
    rows = values["draw"].dims
    if len(rows) != 1:  # one draw has been selected
        return values
    if not is_dataset(values) and values.ndim <= 2:
        return values.transpose(*rows, ...)
    import xarray

    variables = values.data_vars if is_dataset(values) else {values.name or "x": values}
    columns = {}
    for name, variable in variables.items():
        variable = variable.transpose(..., *rows)
        labels = [variable[dim].values for dim in variable.dims[:-1]]
        for index in np.ndindex(variable.shape[:-1]):
            place = ", ".join(str(own[i]) for own, i in zip(labels, index, strict=True))
            columns[f"{name}[{place}]" if index else name] = variable.variable[index]
    return xarray.Dataset(columns, values[rows[0]].coords)
