"""The densities of a table's columns, alone or in pairs. Those with like options share a batch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ._feedback import warn
from ._fit import Fit
from ._inputs.arrays import device_scope
from ._inputs.draws import Draws
from ._inputs.labels import aligned, by_key
from ._inputs.layout import Layout
from ._inputs.options import Options, intervals, per_axis
from ._inputs.widths import given_bandwidth, given_covariance
from ._results.grid import Grid
from ._results.sheets import Sheet, sheets_of

Members = list[tuple[int, ...]]  # each is the places of its columns


class Marginals:
    """`bounds`, `period` and `extent` hold for every column, or are dicts by column."""

    def __init__(self, draws: Any, extent: Any, options: Options) -> None:
        with device_scope(draws):
            self.draws = Draws.read(draws, options.backend)
        self.names, self.p = self.draws.names, self.draws.p
        per_row = {n: aligned(getattr(options, n), draws, n) for n in ("weights", "counts")}
        self._options = replace(options, **per_row)
        self._shared_extent = not isinstance(extent, Mapping) and extent is not None
        given = {"bounds": options.bounds, "period": options.period, "extent": extent}
        self._own = {name: self._per_column(option, name) for name, option in given.items()}

    def _per_column(self, option: Any, what: str) -> list[Any]:
        def plain(one: Any) -> Any:
            if what == "period":
                return None if np.isnan(period := per_axis(one, what, 1)[0]) else float(period)
            return tuple(
                None if np.isnan(end) else float(end[0]) for end in intervals(one, what, 1)
            )

        if not isinstance(option, Mapping):
            return [None if option is None else plain(option)] * self.p
        each = by_key(option, self.names, self.p, what, optional=True)
        return [None if one is None else plain(one) for one in each]

    def of_columns(self, size: Any) -> Grid:
        """One grid, with a member per column."""
        fits = self._fits([(j,) for j in range(self.p)])
        parts = [(some, fit, self._grid(fit, some, size)) for some, fit in fits]
        if len(parts[0][0]) == self.p:
            return parts[0][2]
        most = max(grid.values.shape[-1] for *_, grid in parts)
        grids = [
            grid if grid.values.shape[-1] == most else self._grid(fit, members, most)
            for members, fit, grid in parts
        ]
        places = [[j for (j,) in members] for members, *_ in parts]
        return Grid.joined(grids, places, self.p, self.names, self._shared_extent)

    def sheets(self, logs: Sequence[bool]) -> dict[tuple[int, ...], Sheet]:
        """Of every column and then every pair, except those that have no density."""
        # These import SciPy's special functions, which takes as long as all the rest of gpukde.
        from ._model.adaptive.finish import fit as adapt
        from ._model.adaptive.pairs import Coded, paired
        from ._readers.adaptive.outline import Outline

        found: dict[tuple[int, ...], Sheet] = {}
        coded, options = {}, self._options
        for some, fit in self._fits([(j,) for j in range(self.p)]):
            found |= self._sheets(fit, some, logs)
            for member, (j,) in enumerate(some):
                if (j,) in found and options.adaptive and self.draws.masked is None:
                    with fit.working():
                        coded[j] = Coded.of(fit.sample.take(slice(member, member + 1)), fit.support)
        for gap in range(1, self.p):  # pairs a like distance apart are a batch with no copy
            left: Members = []
            with fit.working():
                for j, k in ((j, j + gap) for j in range(self.p - gap)):
                    one, other = coded.get(j), coded.get(k)
                    if one and other and (rows := paired(one, other)):
                        outline = Outline(adapt(rows, options.adjust))
                        found[j, k] = Sheet.whole(outline, [logs[j], logs[k]])
                    elif (j,) in found and (k,) in found:
                        left.append((j, k))
            for some, both in self._fits(left, spare=True):
                found |= self._sheets(both, some, logs)
        return found

    def _sheets(self, fit: Fit, members: Members, logs: Sequence[bool]) -> dict[Any, Sheet]:
        own_logs = [[logs[j] for j in own] for own in members]
        outlines = fit.estimate().outlines()
        if outlines and self._option_of("period", members[0]) is None:  # they need no grid
            places = fit.spread_out(np.arange(len(outlines), dtype=float))
            sheets = [
                None if np.isnan(place) else Sheet.whole(outlines[int(place)], log)
                for place, log in zip(places, own_logs, strict=True)
            ]
        else:
            sheets = sheets_of(self._grid(fit, members, None), own_logs)
        return {own: sheet for own, sheet in zip(members, sheets, strict=True) if sheet}

    def _fits(self, members: Members, spare: bool = False) -> Iterator[tuple[Members, Fit]]:
        """Without batches that have no density at all. With `spare`, that may be every one."""
        alike: dict[Any, Members] = {}
        options = list(zip(*self._own.values(), strict=True))
        for own in members:
            alike.setdefault(tuple(map(options.__getitem__, own)), []).append(own)
        for number, some in enumerate(alike.values(), 1):
            fit = Fit(self.draws.batch(some), self._options_of(some), blocks=True)
            try:
                with fit.working():
                    fit.check()
            except ValueError as error:
                if not spare and number == len(alike):
                    raise
                warn(str(error))
            else:
                spare = True
                yield some, fit

    def _grid(self, fit: Fit, members: Members, size: Any) -> Grid:
        with fit.working():
            return fit.grid(size, self._option_of("extent", members[0]))

    def _option_of(self, what: str, columns: Sequence[int]) -> list[Any] | None:
        each = [self._own[what][j] for j in columns]
        return None if all(one is None for one in each) else each

    def _options_of(self, members: Members) -> Options:
        options, places = self._options, np.array(members)
        own: dict[str, Any] = {w: self._option_of(w, members[0]) for w in ("bounds", "period")}
        layout = Layout((self.p,), True, columns=self.names)
        if not isinstance(options.bandwidth, str):
            widths = given_bandwidth(options.bandwidth, layout, self.p, 1)
            own["bandwidth"] = widths[places, 0]
        if not (options.covariance is None or isinstance(options.covariance, str)):
            own["covariance"] = given_covariance(options.covariance, layout, self.p, 1)[
                places[:, 0]
            ]
        return replace(options, **own)
