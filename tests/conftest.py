import hashlib
import os
import tempfile
from pathlib import Path

import pytest

# Numba's cache does not notice an edit to a helper in another file, so key it by all of them.
SOURCES = sorted((Path(__file__).parents[1] / "kernels").glob("*/cpu/*.py"))
DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in SOURCES)).hexdigest()[:16]
os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(tempfile.gettempdir(), f"gpukde-{DIGEST}")))


@pytest.fixture(params=["numpy", "cpu", "cuda"])
def backend(request):
    """The name of each back end in turn."""
    return request.param
