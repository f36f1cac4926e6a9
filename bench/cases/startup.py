"""New processes, from the import to the result."""

import os
import subprocess
import sys
import tempfile

from ..harness import Contest, case

DATA = "import numpy as np; x = np.random.default_rng(0).normal(size={});"


def process(code, cold=True):
    def run():
        environment = {
            name: value for name, value in os.environ.items() if name != "GPUKDE_BACKEND"
        }
        with tempfile.TemporaryDirectory() as empty:
            environment |= {"NUMBA_CACHE_DIR": empty} if cold else {}
            subprocess.run([sys.executable, "-c", code], env=environment, check=True)

    return run


@case("startup-small")
def small():
    scipy = "from scipy.stats import gaussian_kde; gaussian_kde(x)(np.linspace(-4, 4, 512))"
    ours = process(DATA.format(1000) + "import gpukde; gpukde.density(x, bandwidth='fixed')")
    return Contest(ours, {"SciPy": process(DATA.format(1000) + scipy)}, 2)


@case("startup-large-compiling", True)
@case("startup-large-cached", False)
def large(cold):
    call = "import gpukde; gpukde.density(x, bandwidth='fixed', backend='cpu')"
    return Contest(process(DATA.format((10**7, 2)) + call, cold))
