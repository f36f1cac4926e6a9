"""Many densities at once."""

import numpy as np
import pandas as pd
from KDEpy import FFTKDE

import gpukde

from ..harness import Contest, case, normal


def kdepy(x):
    return FFTKDE(bw="silverman").fit(x).evaluate(512)


@case("batch-marginals")
def marginals():
    draws = normal(4000, 2000)
    peers = {"a loop over KDEpy": lambda: [kdepy(column) for column in draws.T]}
    return Contest(
        lambda: gpukde.marginals(draws, 512, bandwidth="silverman"), peers, 40, data=draws
    )


@case("batch-groups")
def groups():
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, 10_001)
    frame = pd.DataFrame(
        {"x": normal(1e7), "label": rng.choice(10_000, 10**7, p=shares / shares.sum())}
    )
    return Contest(
        lambda: gpukde.density(frame["x"], 512, groups=frame["label"], bandwidth="silverman"),
        {"groupby + KDEpy": lambda: [kdepy(x.to_numpy()) for _, x in frame.groupby("label")["x"]]},
        20,
        data=frame["x"].to_numpy(),
    )
