"""Device arrays of other libraries, and arrays on another GPU."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpukde
from tests.holders import CudfFrame, NumbaArray, Tensor

RNG = np.random.default_rng(0)
X, W, G = RNG.integers(-40, 40, 60) / 16, RNG.integers(1, 9, 60) / 2, np.arange(60) % 2
HOLDERS = {
    "cupy": lambda array: array,
    "bfloat16": lambda array: Tensor(array, "bfloat16", requires_grad=True),
    "numba": NumbaArray,
}


def pdf(x, weights, groups, points):
    return gpukde.KDE(x, bandwidth=1, weights=weights, groups=groups, method="exact").pdf(points)


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_work_follows_the_samples_to_their_gpu(simulated, hold):
    gpu = simulated.backend
    others = [hold(gpu.asarray(array)) for array in (W, G, X[:5])]
    with gpu.xp.cuda.Device(1):
        x = hold(gpu.asarray(X))
        assert gpu.asarray(W).reshape(2, -1).device.id == 1
    found = pdf(x, *others)
    assert found.device.id == 1
    assert_allclose(found.get(), pdf(X, W, G, X[:5]), rtol=1e-3)


def test_a_cudf_frame_is_aligned_and_read_on_the_device(simulated):
    put, frame = simulated.backend.asarray, pd.DataFrame({"x": X, "w": W, "g": G})
    shuffled, whole = CudfFrame(frame.sample(frac=1, random_state=0), put), CudfFrame(frame, put)
    found = pdf(shuffled[["x"]], whole["w"], whole["g"], X[:5, None])
    assert_allclose(found.get(), pdf(X, W, G, X[:5]), rtol=1e-3)
    with pytest.raises(ValueError, match="NaN"):
        gpukde.bandwidth(CudfFrame(frame.mask(frame.index.to_series() == 3), put)["x"], "scott")


@pytest.mark.parametrize("foreign", ["x", "weights"])
def test_the_stream_is_drained_after_the_last_launch(simulated, monkeypatch, foreign):
    from simulated_gpu import card

    gpu, drained = simulated.backend, []
    stream = gpu.xp.cuda.get_current_stream()
    monkeypatch.setattr(stream, "synchronize", lambda: drained.append(len(card.launches)))
    given = {"x": gpu.asarray(X), "weights": gpu.asarray(W)}
    gpukde.histogram(bins=4, **given | {foreign: Tensor(given[foreign])})
    assert drained[-1] == len(card.launches) > 0
