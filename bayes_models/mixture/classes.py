"""The classes as a figure shows them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Classes(NamedTuple):
    names: Sequence[str]
    weights: np.ndarray
