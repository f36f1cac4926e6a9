"""Small samples of the kinds that break density estimators."""

import numpy as np


def sample(kind, d, n=1500):
    """Samples, weights and a bandwidth."""
    rng = np.random.default_rng(d)
    z, weights, h = rng.normal(size=(n, d)), None, 0.25
    if kind == "single":
        z = z[:1]
    elif kind == "tied":
        z = (2 * z).round()
    elif kind == "outlier":
        z[-1] = 1e5
    elif kind == "heavy":
        z = np.exp(2.5 * z)
    elif kind == "far clusters":
        z[::3] = 3e6 + 0.3 * z[::3]
    elif kind == "sparse":
        z *= 30 ** (4 / d) / 10
    elif kind == "flat":
        z = rng.uniform(0, 8, (n, d))
    elif kind == "weighted":
        weights = rng.exponential(size=n) ** 4 * (rng.random(n) < 0.7)
    elif kind == "unequal":
        z, h = z * 1000.0 ** np.arange(d), 0.25 * 1000.0 ** np.arange(d) * [0.02, 2, 1, 1][:d]
    else:
        assert kind == "normal"
    return z, weights, h


KINDS = ["normal", "single", "tied", "outlier", "heavy", "far clusters", "sparse", "flat"]
KINDS += ["weighted", "unequal"]
