"""Warped rows as the guide sees them: nested groups of neighbours, with their moments."""

from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Host


class Cells(NamedTuple):
    """`moments[i]` is the mean of `[1, z] [1, z]ᵀ` over cell `i`.

    A normal's log density is linear in those, so a cell's mean log density is exact, whatever its
    size (Verbeek, Nunnink and Vlassis, 2006). On periodic axes each cell has several images, which
    follow the cells themselves in `moments`.
    """

    moments: Host  # (images * cells, 1 + d, 1 + d)
    weights: Host  # (cells,), which add up to the effective number of rows
    squares: Host  # the sum of squared weights of the separate draws in each

    @classmethod
    def of(cls, z: Host, blur: Host, weights: Host, squares: Host, cell: Host) -> "Cells":
        """From `(d, rows)` positions and variances, and the cell of each row."""
        d, total = len(z), np.bincount(cell, weights)
        moments, share = np.ones((len(total), 1 + d, 1 + d)), weights / total[cell]
        if len(total) == 1:  # as for very many columns
            whole = np.vstack([np.ones(len(cell)), z])
            moments[0] = (whole * share) @ whole.T + np.diag(np.append(0, blur @ share))
        for j in range(d if len(total) > 1 else 0):
            weighted = share * z[j]
            moments[:, 0, j + 1] = moments[:, j + 1, 0] = np.bincount(cell, weighted)
            moments[:, j + 1, j + 1] = np.bincount(cell, weighted * z[j] + share * blur[j])
            for k in range(j):
                both = np.bincount(cell, weighted * z[k])
                moments[:, j + 1, k + 1] = moments[:, k + 1, j + 1] = both
        return cls(moments, total, np.bincount(cell, squares))

    @property
    def centres(self) -> Host:
        return self.moments[:, 0, 1:]

    @property
    def images(self) -> int:
        return len(self.moments) // len(self.weights)

    def repeated(self, shifts: Host) -> "Cells":
        """With an image at each of the `(images, d)` shifts, of which the first is zero."""
        move = np.tile(np.eye(shifts.shape[1] + 1), (len(shifts), 1, 1, 1))
        move[:, 0, 1:, 0] = shifts
        return self._replace(moments=np.concatenate(move @ self.moments @ move.mT))


def numbered(keys: Host) -> Host:
    """The rank of each among the distinct whole numbers, which are not negative."""
    if keys.max() > 16 * len(keys):
        return np.unique(keys, return_inverse=True)[1]
    return ((np.bincount(keys) > 0).cumsum() - 1)[keys]


def halve(z: Host, weights: Host, most: int, start: Host | None = None) -> list[Host]:
    """The group of each of the `(d, rows)` points, level by level, until there are about `most`.

    Each group is cut at its mean along its longest axis, which row order cannot change. Cuts at
    means fall in gaps, and give the tails more groups than their weight would.
    """
    d, size = z.shape
    levels, rows = [np.zeros(size, np.intp) if start is None else start], np.arange(size)
    count = int(levels[0].max()) + 1
    favour = 1 + 1e-3 * np.arange(d)[:, None]  # settles draws between axes of equal length
    while count < 0.7 * most:
        group = levels[-1]
        share = weights / np.bincount(group, weights)[group]
        offsets = np.stack([axis - np.bincount(group, share * axis)[group] for axis in z])
        offset = offsets[0]
        if d > 1:
            lengths = np.stack([np.bincount(group, share * axis**2) for axis in offsets])
            offset = offsets[(lengths * favour).argmax(axis=0)[group], rows]
        half = 2 * group + (offset > 1e-9)
        numbers = (np.bincount(half) > 0).cumsum()
        if numbers[-1] == count:
            break
        count = int(numbers[-1])
        levels.append(numbers[half] - 1)
    return levels
