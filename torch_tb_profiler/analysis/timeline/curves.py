"""Counters, sampled with one value a pixel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from torch_tb_profiler.analysis.intervals import Intervals, StepFunction
from torch_tb_profiler.arrays import Array, Ints, take


@dataclass(frozen=True)
class Share:
    """A level from 0 to 1. A pixel shows its mean."""

    function: StepFunction

    @classmethod
    def covered_by(cls, busy: Intervals) -> "Share":
        return cls(StepFunction(np.column_stack([busy.start, busy.end]).ravel(), np.tile([1.0, 0.0], len(busy))))

    def sample(self, edges: Ints) -> Array:
        time, level = self.function.time, self.function.level
        step = np.searchsorted(time, edges, "right") - 1
        area = take(self._area, step, 0) + take(level, step, 0) * (edges - take(time, step, 0))
        means: Array = (np.diff(area) / np.diff(edges)).clip(0, 1)
        return means

    @cached_property
    def _area(self) -> Array:
        """Up to each step."""
        return np.append(0.0, np.cumsum(self.function.level[:-1] * np.diff(self.function.time)))


@dataclass(frozen=True)
class Size:
    """A level in bytes. A pixel shows its peak, so that no spike is lost."""

    time: Ints
    level_bytes: Ints
    """Holds from its time until the next."""
    initial_bytes: int

    @property
    def peak_bytes(self) -> int:
        return int(self.level_bytes.max(initial=self.initial_bytes))

    def sample(self, edges: Ints) -> Array:
        before = np.searchsorted(self.time, edges)
        peaks = take(self.level_bytes, np.searchsorted(self.time, edges[:-1], "right") - 1, self.initial_bytes)
        changing = np.flatnonzero(np.diff(before))
        within = np.maximum.reduceat(self.level_bytes[: before[-1]], before[changing])
        peaks[changing] = np.maximum(peaks[changing], within)
        return peaks


Curve = Share | Size
