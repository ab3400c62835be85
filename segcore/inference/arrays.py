"""Names for the array types that inference passes around."""

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Indices = NDArray[np.intp]
Size = tuple[int, int]
"""(width, height)"""
