"""What the two back ends that compute in host memory have in common."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from .plain import Plain
from .rows import Host


class OnHost(Plain):
    xp: Any = np

    def asarray(self, array: Any) -> Host:
        return np.asarray(array)

    def to_host(self, array: Host) -> Host:
        return array

    def scope(self, like: Any) -> AbstractContextManager[Any]:
        return nullcontext()
