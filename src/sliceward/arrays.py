"""Array types. The annotated rank is what compiled structs lay their fields out by.

They are spelled out, since NumPy's own `NDArray` alias hides its element type from `get_args`.
"""

from typing import Annotated, Any

import numpy as np

type BoolVector = Annotated[np.ndarray[tuple[Any, ...], np.dtype[np.bool_]], 1]
type IntVector = Annotated[np.ndarray[tuple[Any, ...], np.dtype[np.int64]], 1]
type FloatVector = Annotated[np.ndarray[tuple[Any, ...], np.dtype[np.float64]], 1]
type Float32Vector = Annotated[np.ndarray[tuple[Any, ...], np.dtype[np.float32]], 1]
type BoolMatrix = Annotated[np.ndarray[tuple[Any, ...], np.dtype[np.bool_]], 2]
type Int16Matrix = Annotated[np.ndarray[tuple[Any, ...], np.dtype[np.int16]], 2]
type Int32Matrix = Annotated[np.ndarray[tuple[Any, ...], np.dtype[np.int32]], 2]
type IntMatrix = Annotated[np.ndarray[tuple[Any, ...], np.dtype[np.int64]], 2]
type Float32Matrix = Annotated[np.ndarray[tuple[Any, ...], np.dtype[np.float32]], 2]
type FloatMatrix = Annotated[np.ndarray[tuple[Any, ...], np.dtype[np.float64]], 2]
type FloatTensor = Annotated[np.ndarray[tuple[Any, ...], np.dtype[np.float64]], 3]
