"""The roughness of 1-D densities at every pilot bandwidth, from one histogram each.

A *line* is one axis of one member. Its roughness of order `s`, with a Gaussian pilot of standard
deviation `g`, is `|Σ w w' φ_g^(2s)(x − x')|` over all pairs, for weights that sum to 1 (Wand and
Jones, 1995, section 3.5). That is a sum over the histogram's power spectrum, so one matrix product
gives it for a whole ladder of pilots, and the rules read between the rungs. Lengths are in cells.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

DERIVATIVES = 8
NORMAL_IQR = 1.349
LOWEST_RUNG, RUNG = math.log(1.5), math.log(2) / 8  # of the pilot's logarithm
BAND = 0.02  # frequencies this close, relatively, are summed first
# On a lattice, a pilot of 0.51 steps counts 1.3 times the tied pairs. At 1.45 times that
# bandwidth, the ripple that rounding leaves in an estimate is 4e-5 of its height.
MORE_THAN_TIES, SMOOTH_OVER_TIES = 1.3, 1.45


class Ladder(NamedTuple):
    log_pilots: Host  # (rungs,)
    bands: Host  # the first part of each, counting two parts to a frequency
    gain: Host  # per part: undoes linear binning, and makes sums into integrals
    powers: Host  # (DERIVATIVES, bands): ω^2s
    damping: Host  # (bands, rungs)
    moments: Host  # (2, nodes): their distances from the middle, and the squares


@lru_cache(maxsize=16)
def _ladder(cells: int) -> Ladder:
    log_pilots = np.arange(LOWEST_RUNG, math.log(cells), RUNG)
    geometric = np.exp(np.arange(0, math.log(cells), BAND)).astype(np.int64)
    bands = np.r_[0, geometric[np.diff(geometric, prepend=0) > 0]]
    gain = 3 / (2 + np.cos(np.pi / cells * np.arange(cells + 1))) / cells
    gain[[0, -1]] /= 2
    squares = (np.pi / cells * (bands + np.r_[bands[1:] - 1, cells]) / 2) ** 2
    damping = np.exp(-np.minimum(squares[:, None] * np.exp(2 * log_pilots) / 2, 300))
    powers, nodes = squares ** np.arange(DERIVATIVES)[:, None], np.arange(cells + 1) - cells / 2
    return Ladder(
        log_pilots, 2 * bands, gain.repeat(2), powers, damping, np.stack([nodes, nodes**2])
    )


class Spectra:
    def __init__(
        self, masses: Host, size: Host, mirrored: Host, wrapped: Host, iqr: Host | None = None
    ) -> None:
        """`masses` is `(lines, cells + 1)`, binned linearly; `size` is Kish's, `(lines,)`.

        A `mirrored` line is reflected at its first and last node. On a `wrapped` one they are
        the same place. `iqr` is the rows' own interquartile range, where that is known.
        """
        self.masses, self.size = masses, size[:, None]
        self.mirrored, self.wrapped, self.iqr = mirrored, wrapped, iqr
        cells = masses.shape[1] - 1
        ladder = _ladder(cells)
        moments = np.vecdot(masses[:, None], ladder.moments)
        variance = np.maximum(moments[:, 1:] - moments[:, :1] ** 2, 1e-6)
        self.sd = np.sqrt(variance / np.maximum(1 - 1 / self.size, 0.1))  # (lines, 1)
        power = np.fft.rfft(masses, 2 * cells).view(np.float64)  # real and imaginary parts in turn
        power *= power
        self.extended_sd = self.sd  # what stands for it in bounds that assume an open line
        if (closed := mirrored | wrapped).any():
            self.extended_sd = np.where(closed[:, None], 3 * self.sd, self.sd)
            power[mirrored] *= np.tile([2, 0], cells + 1)
            power[wrapped] *= np.resize([2, 2, 0, 0], 2 * cells + 2)
        power *= ladder.gain
        banded = np.add.reduceat(power, ladder.bands, axis=1)
        self.log_pilots = ladder.log_pilots
        # Products of this size stay on one thread, and do not depend on the number of lines.
        sums = (banded[:, None] * ladder.powers) @ ladder.damping
        self.log_roughness = np.add(sums.transpose(1, 0, 2), 1e-300, order="C")  # order, line, rung
        np.log(self.log_roughness, out=self.log_roughness)
        self._places = np.arange(self.log_roughness[0].size, dtype=np.float64)
        self._starts = self._places[:: len(self.log_pilots), None]

    def at(self, order: int, log_pilot: Host) -> Host:
        """The log roughness at `(lines, k)` pilots; those off the ladder count as its ends."""
        if len(self.size) == 1:  # no other line lies beyond the ends
            return np.interp(log_pilot, self.log_pilots, self.log_roughness[order, 0])
        rung = np.maximum((log_pilot - LOWEST_RUNG) / RUNG, 0)
        place = np.minimum(rung, len(self.log_pilots) - 1) + self._starts
        return np.interp(place, self._places, self.log_roughness[order].ravel())

    def log_finest(self) -> Host:
        """`(lines, 1)`: the least bandwidth that shows neither the cells nor a rounding step.

        It is infinite where ties make up nearly all pairs.
        """
        masses, own = self.masses, 1 / self.size
        together = np.vecdot(masses, masses) + 2 * np.vecdot(masses[:, 1:], masses[:, :-1])
        # Without the 0.1, rounding would decide for a sample that has no close pairs.
        wanted = MORE_THAN_TIES * (together[:, None] - own) + (1 - 0.1) * own
        log_pairs = self.log_roughness[0] + (self.log_pilots + math.log(2 * math.pi) / 2)
        lack = np.log(wanted) - log_pairs
        log_pilot = np.where(lack[:, :1] > 0, fall(lack), LOWEST_RUNG)
        return log_pilot + math.log(SMOOTH_OVER_TIES)


def robust_deviation(spectra: Spectra) -> Host:
    """`(lines, 1)`: `min(sd, IQR / 1.349)`, unless the quartiles meet."""
    iqr, after = spectra.iqr, spectra.masses.cumsum(axis=1)
    if iqr is None:  # each cell counts by the share of its mass between the quartiles
        masses = spectra.masses + 1e-6  # so that rounding cannot move a quartile across a gap
        lower, upper = (np.clip((level - after) / masses + 1, 0, 1) for level in (0.25, 0.75))
        iqr = (upper - lower).sum(axis=1, keepdims=True)
    return np.where(iqr > 2, np.minimum(spectra.sd, iqr / NORMAL_IQR), spectra.sd)


def fall(values: Host, allowed: Host | bool = True, last: bool = False) -> Host:
    """`(lines, 1)`: the log pilot at which values on the rungs fall through 0, or inf.

    It is the first such place among the `allowed` rungs, or the `last`.
    """
    positive = values > 0
    falls = (positive & allowed)[:, :-1] > positive[:, 1:]
    rung = falls.shape[1] - 1 - falls[:, ::-1].argmax(axis=1) if last else falls.argmax(axis=1)
    line = np.arange(len(values))
    before, after = values[line, rung], values[line, rung + 1]
    found = LOWEST_RUNG + RUNG * (rung + before / (before - after))
    return np.where(falls[line, rung], found, np.inf)[:, None]
