"""Where one GPU's time goes. Each instant is compute, else communication, else a copy, else idle."""

from dataclasses import dataclass

import numpy as np

from torch_tb_profiler.analysis.core.intervals import Intervals
from torch_tb_profiler.analysis.core.memo import memoised
from torch_tb_profiler.analysis.core.roles import time_of
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.gpu.utilization import events_of
from torch_tb_profiler.arrays import Groups, Ints
from torch_tb_profiler.trace.meanings import DeviceKind
from torch_tb_profiler.trace.model import Trace


@dataclass(frozen=True)
class Busy:
    """Each holds the one before it."""

    computing: Intervals
    or_communicating: Intervals
    at_all: Intervals

    def parts(self, start: Ints, end: Ints) -> Ints:
        """Per window: compute, exposed communication, exposed copies and idle time."""
        covered = [time.within(start, end) for time in (self.computing, self.or_communicating, self.at_all)]
        return np.diff(np.column_stack([*covered, end - start]), prepend=0)


@memoised
def busy(trace: Trace, device: int) -> Busy:
    rows = events_of(trace, device)
    works = rows[trace.device.kind[rows] != DeviceKind.COPY]
    computes = works[~trace.device.is_communication[works]]
    return Busy(*(time_of(trace.device, events) for events in (computes, works, rows)))


def device_kernels(scope: Scope, device: int) -> Ints:
    return np.compress(scope.trace.device.device[scope.kernels] == device, scope.kernels)


def family_times(scope: Scope, device: int) -> tuple[Ints, Ints, Ints]:
    """The families that occur, with their calls and time."""
    rows = device_kernels(scope, device)
    family = scope.trace.device.family[rows]
    groups = Groups(family)
    return family[groups.first], groups.size, groups.sum(scope.trace.device.duration(rows))
