"""From the analyses' nanoseconds and shares to the microseconds and percentages that users see."""

from typing import Any, overload

import numpy as np

from torch_tb_profiler.arrays import Array, Floats, ratio


@overload
def us(nanoseconds: Array) -> Floats: ...
@overload
def us(nanoseconds: float | np.number[Any]) -> float: ...
def us(nanoseconds: Array | float | np.number[Any]) -> Floats | float:
    if isinstance(nanoseconds, np.ndarray):
        return np.round(nanoseconds) / 1000
    return round(float(nanoseconds)) / 1000


def percent(part: Array, whole: Array, default: float = np.nan) -> Floats:
    return np.round(100 * ratio(part, whole, default), 2)


@overload
def as_percent(share: float) -> float: ...
@overload
def as_percent(share: None) -> None: ...
def as_percent(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 2)
