"""The guide: a mixture of normals in the warped space, which gives each region its kernels' shape.

It grows from one component. Each round tries to split every component, and to add a small one
where rows are in excess; EM then settles them all. The round of best penalised likelihood wins.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

from .cells import Cells

SPLIT_STEPS = 4
MOST_CYCLES = 8  # of accelerated EM in a round
SETTLED_CYCLE = 0.15  # a gain in log-likelihood, per cycle, that is not worth another
HOPEFUL_CYCLES = 3  # at the latest pace; for another column's warp, more gain nothing on the boards
CORRELATION_PRICE = 1.3  # near Akaike's; at the full price, clear blobs in 15-D stayed one
FEW_NORMALS = 24  # on a line, that are quicker one by one
PROBES_AT_ONCE = 32  # so that their float64 logarithms stay in the cache
PATIENCE = 2  # rounds without a gain


class Guide(NamedTuple):
    sums: Host  # (components, features): the weighted sums of moments, from which all else follows
    shares: Host  # (components, images * cells): how each cell is shared out
    log_density: Host  # (cells,)
    score: float  # the log-likelihood, less the price of the parameters


class Normals(NamedTuple):
    weights: Host
    means: Host
    covariances: Host
    sizes: Host  # effective numbers of rows


class Probes(NamedTuple):
    """Patches of cells, each as a normal of unit weight."""

    sums: Host
    heights: Host  # (patches, cells): their densities, over the highest at that cell
    log_top: Host  # (cells,): that highest


class Grower:
    def __init__(self, cells: Cells, price: float) -> None:
        """`price` is the log-likelihood that a parameter must earn."""
        self.cells, self.size = cells, float(cells.weights.sum())
        self.d = d = cells.centres.shape[1]
        further = max(d * (d - 1) // 2 - 3, 0)  # correlations beyond those of three columns
        self.price = price * ((d + 1) * (d + 2) / 2 - further) + CORRELATION_PRICE * further
        self.identity = np.eye(d)
        self._kept: Probes | None = None
        flat = cells.moments.reshape(len(cells.moments), -1)
        self.features = np.ascontiguousarray(flat.T)
        self.weights, squares = (np.tile(w, cells.images) for w in (cells.weights, cells.squares))
        self.amounts = np.column_stack([flat * self.weights[:, None], squares])

    def normals(self, sums: Host) -> Normals:
        """EM's M step. Components with few rows are kept from collapsing onto them."""
        d, weights = self.d, np.maximum(sums[:, 0], 1e-100)
        moments = (sums[:, :-1] / weights[:, None]).reshape(-1, d + 1, d + 1)
        means, second = moments[:, 0, 1:], moments[:, 1:, 1:]
        sizes = np.maximum(weights**2 / np.maximum(sums[:, -1], 1e-100), 1)
        rows = sizes[:, None, None]
        covariances = second - means[:, :, None] * means[:, None]
        if d > 1:
            covariances *= self.identity + (1 - self.identity) / (1 + (d / rows) ** 2)
        covariances += _least_variance(rows, second) * self.identity
        return Normals(weights, means, covariances, sizes)

    def coefficients(self, sums: Host) -> Host:
        """Of the features, in the logarithm of each component's weighted density."""
        if self.d == 1 and len(sums) <= FEW_NORMALS:
            return np.array([self._on_a_line(*own) for own in sums.tolist()]).reshape(-1, 4)
        weights, means, covariances, _ = self.normals(sums)
        precisions, log_volumes = np.linalg.inv(covariances), np.linalg.slogdet(covariances)[1]
        pull = (precisions @ means[:, :, None])[:, :, 0]
        result = np.empty((len(sums), self.d + 1, self.d + 1))
        result[:, 1:, 1:] = precisions
        result[:, 0, 1:] = result[:, 1:, 0] = -pull
        result[:, 0, 0] = np.vecdot(pull, means) + log_volumes - 2 * np.log(weights / self.size)
        return -0.5 * result.reshape(len(sums), len(self.features))

    def _on_a_line(
        self, weight: float, first: float, _: float, second: float, squares: float
    ) -> tuple[float, ...]:
        """The same for one component, in a thirtieth of the time that NumPy's calls take."""
        weight = max(weight, 1e-100)
        mean, second, rows = first / weight, second / weight, weight**2 / max(squares, 1e-100)
        variance = abs(second - mean * mean + _least_variance(max(rows, 1), second))
        pull = mean / variance / 2
        height = math.log(weight / self.size) - math.log(variance) / 2 - pull * mean
        return height, pull, pull, -0.5 / variance

    def step(self, sums: Host) -> Guide:
        """One step of EM. The score is that of the sums that came in."""
        terms = (self.coefficients(sums) @ self.features).reshape(-1, len(self.cells.weights))
        top = terms.max(axis=0)
        terms -= top
        np.exp(np.maximum(terms, -60, out=terms), out=terms)
        total = terms.sum(axis=0)
        terms /= total
        shares, log_density = terms.reshape(len(sums), -1), top + np.log(total)
        score = log_density @ self.cells.weights - self.price * len(sums)
        return Guide(shares @ self.amounts, shares, log_density, score)

    def settle(self, sums: Host, cycles: int = MOST_CYCLES, aim: float = -math.inf) -> Guide:
        """EM with the squared extrapolation of Varadhan and Roland (2008).

        It gives up once it is too slow to bring the score to `aim`.
        """
        guide = self.step(sums)
        for _ in range(cycles if len(sums) * self.cells.images > 1 else 0):
            one = self.step(guide.sums)
            two = self.step(one.sums)
            first, second = one.shares - guide.shares, two.shares - one.shares
            change, bend = one.sums - guide.sums, two.sums - 2 * one.sums + guide.sums
            second -= first
            ratio = (first**2).sum(axis=0) @ self.weights
            ratio /= (second**2).sum(axis=0) @ self.weights + 1e-100
            length, before = min(math.sqrt(ratio), 12), guide.score
            while length > 1.2:
                leap = guide.sums + 2 * length * change + length**2 * bend
                if self._valid(leap) and (trial := self.step(leap)).score > two.score:
                    two = trial
                    break
                length /= 2.5
            guide = two
            if guide.score - before < max(SETTLED_CYCLE, (aim - guide.score) / HOPEFUL_CYCLES):
                break
        return guide

    def _valid(self, sums: Host) -> bool:
        moments = sums[:, :-1].reshape(-1, self.d + 1, self.d + 1)
        return bool(sums[:, -1].min() > 0 and np.linalg.eigvalsh(moments).min() > 0)

    def begin(self, shares: Host, cycles: int = MOST_CYCLES, aim: float = -math.inf) -> Guide:
        """From each component's share of the cells, or of their images too."""
        return self.settle(shares @ self.amounts[: shares.shape[1]], cycles, aim)

    def grow(self, guide: Guide, patches: Host, most: int, once: bool = False) -> Guide:
        """`patches` are `(patches, cells)` masks of the places in which to look for excess rows.

        It stops when it has `most` components or more; or with `once`, at its first gain.
        """
        best, misses = guide, 0
        probes = self._kept = self._kept or self._probes(patches @ self.amounts[: patches.shape[1]])
        for _ in range(most):
            if misses >= PATIENCE or len(guide.sums) >= min(most, self.size / 4):
                break
            before = guide.score
            guide = self.settle(self._enlarged(guide, probes))
            if (empty := guide.sums[:, 0] < 1e-3).any():
                guide = self.settle(guide.sums[~empty])
            gain = guide.score - before
            if guide.score > best.score + SETTLED_CYCLE:
                best, misses = guide, PATIENCE * once
            else:
                misses += 1 if gain > -0.5 * self.price else PATIENCE
        return best

    def pruned(self, guide: Guide) -> Guide:
        """Merge the two components that overlap most, for as long as that pays."""
        while len(guide.sums) > 2:
            overlap = (guide.shares * self.weights) @ guide.shares.T
            norms = np.sqrt(overlap.diagonal()) + 1e-100
            j, k = divmod(int(np.triu(overlap / norms / norms[:, None], 1).argmax()), len(norms))
            sums = guide.sums.copy()
            sums[j] += sums[k]
            fewer = self.settle(np.delete(sums, k, axis=0))
            if j == k or fewer.score < guide.score:
                break
            guide = fewer
        return guide

    def _probes(self, patches: Host) -> Probes:
        sums = patches[patches[:, 0] ** 2 > (self.d + 2) * patches[:, -1]]
        coefficients = self.coefficients(sums)
        coefficients[:, 0] -= np.log(sums[:, 0] / self.size)
        logs = np.empty((len(sums), len(self.cells.weights)), np.float32)
        for start in range(0, len(sums), PROBES_AT_ONCE):
            some = slice(start, start + PROBES_AT_ONCE)
            logs[some] = coefficients[some] @ self.features[:, : logs.shape[1]]
        top = logs.max(axis=0, initial=-1e30)
        logs -= top
        return Probes(sums, np.exp(np.maximum(logs, -50, out=logs), out=logs), top)

    def _enlarged(self, guide: Guide, probes: Probes) -> Host:
        """With every split that pays, and the best patch if it does; or else the best of all."""
        gains, halves = self._splits(guide)
        chosen, extra = gains > self.price, np.empty((0, guide.sums.shape[1]))
        gain, patch = self._excess(guide, probes) if len(probes.sums) else (-np.inf, extra)
        if gain > min(self.price, gains.max()):
            extra = patch
        if gain <= gains.max():
            chosen[gains.argmax()] = True
        chosen &= gains > 0.2 * max(gain, gains.max())  # large faults cause small ones: wait
        kept = np.concatenate([guide.sums[~chosen], *halves[:, chosen], extra])
        if len(kept) == len(guide.sums):
            kept = np.concatenate([np.delete(kept, gains.argmax(), 0), halves[:, gains.argmax()]])
        return kept * (self.size / kept[:, 0].sum())

    @np.errstate(divide="ignore")
    def _excess(self, guide: Guide, probes: Probes) -> tuple[float, Host]:
        """The most that mixing in one of the patches gains, and that patch at its best weight."""
        (patches, heights, log_top), weights = probes, self.cells.weights
        ratio = np.exp((log_top - guide.log_density).clip(-30, 30))
        # Half of a patch's own weight is a fair first guess, and bounds what single rows add.
        guess, shares = patches[:, 0] / (2 * self.size), (weights / self.size).astype(np.float32)
        damped = heights * ratio.astype(np.float32)  # becomes excess / (1 + guess * excess)
        damped -= 1
        np.divide(1, damped, out=damped)
        damped += guess[:, None].astype(np.float32)
        slope = np.divide(1, damped, out=damped) @ shares
        curve = np.square(damped, out=damped) @ shares + 1e-30
        share = np.clip(guess + slope / curve, guess / 16, 0.5)
        few = np.argsort(-(share**2) * curve)[:8]
        gains = np.log(1 + share[few, None] * (heights[few] * ratio - 1)) @ weights
        best = few[gains.argmax()]
        return gains.max(), patches[best, None] * (share[best] * self.size / patches[best, 0])

    def _splits(self, guide: Guide) -> tuple[Host, Host]:
        """What the best split of each component gains, and the `(2, components, features)` sums."""
        count, shares = len(guide.sums), guide.shares
        side = self._cuts(guide).astype(float)
        for _ in range(SPLIT_STEPS):
            part = (side * shares) @ self.amounts
            halves = np.stack([part, guide.sums - part]) + 1e-6 * guide.sums
            one, other = self.coefficients(halves.reshape(-1, part.shape[-1])).reshape(
                2, *part.shape[:2], -1
            )
            odds = (one - other) @ self.features
            side = 0.5 + 0.5 * np.tanh(odds / 2)
        mixed = np.maximum(odds, 0) - np.log(np.maximum(side, 1 - side))
        gains = (mixed * shares) @ self.weights
        gains += np.vecdot(other - self.coefficients(guide.sums), guide.sums[:, :-1])
        return gains.max(axis=0), halves[:, gains.argmax(axis=0), np.arange(count)]

    def _cuts(self, guide: Guide) -> Host:
        """`(ways, components, cells)`: first guesses at how to divide each component's rows."""
        _, means, covariances, _ = self.normals(guide.sums)
        lengths, axes = np.linalg.eigh(covariances)
        whiten = axes.mT / np.sqrt(abs(lengths))[:, :, None]
        t = whiten @ (self.features[1 : self.d + 1] - means[:, :, None])
        radius = (t * t).sum(axis=1)
        cuts = [t[:, -1] > 0, radius > self.d]
        if self.d > 1:  # and across the direction of least kurtosis, where two humps would lie
            fourth = (t * (radius * guide.shares * self.weights)[:, None]) @ t.mT
            cuts.append((np.linalg.eigh(fourth)[1][:, None, :, 0] @ t)[:, 0] > 0)
        return np.stack(cuts)


def _least_variance(rows: Any, second: Any) -> Any:
    """Against a collapse onto few rows, and against rounding in their second moment."""
    return rows**-3 + 1e-12 * second + 1e-14
