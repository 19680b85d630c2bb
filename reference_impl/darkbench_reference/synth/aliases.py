"""The types that all synthesizers share."""

from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Fraction = Annotated[float, Meta(ge=0, le=1)]
