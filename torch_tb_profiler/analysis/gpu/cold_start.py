"""Runtime calls that are slow only because they come first: they start the runtime, or load a kernel's code."""

import numpy as np

from torch_tb_profiler.analysis.core.intervals import union
from torch_tb_profiler.analysis.core.memo import memoised
from torch_tb_profiler.analysis.core.steps import find_steps
from torch_tb_profiler.arrays import Groups, Mask
from torch_tb_profiler.trace.meanings import HostKind, Tag
from torch_tb_profiler.trace.model import HostRows, Trace

_SLOW_CALL_NS = 1_000_000
_STARTING_RUNTIME_NS = 100_000_000


@memoised
def cold_calls(trace: Trace) -> HostRows:
    """A launch is also slow while the device's queue is full, so a call counts by its time on an idle device."""
    host, device = trace.host, trace.device
    slow = np.flatnonzero((host.kind == HostKind.LAUNCH) & (host.duration() >= _SLOW_CALL_NS))
    if not len(slow):
        return slow
    idle_ns = host.duration(slow) - union(device.start, device.end).within(host.start[slow], host.end[slow])
    slow, idle_ns = slow[idle_ns >= _SLOW_CALL_NS], idle_ns[idle_ns >= _SLOW_CALL_NS]

    def tagged(tags: Tag) -> Mask:
        return trace.names_tagged(tags)[host.name[slow]]

    first_launches = device.launch[Groups(device.name).argmax(-device.start)]
    steps = find_steps(trace, None)
    step, name = steps.at_host_time(host.start[slow]), host.name[slow]
    # What is slow in several steps is paid again and again.
    by_name = Groups(name)
    recurs = (by_name.max(step) > by_name.min(step).clip(0))[by_name.of_row]
    is_cold = (tagged(Tag.SETUP) & ~recurs) | (tagged(Tag.KERNEL_LAUNCH) & np.isin(slow, first_launches))
    # Whichever call comes first starts the runtime, or a library. That is often a `cudaFree(0)`.
    is_cold |= (
        ~host.is_blocking[slow] & ~recurs & (idle_ns >= _STARTING_RUNTIME_NS) & (host.start[slow] < steps.host_end[0])
    )
    return np.compress(is_cold | (tagged(Tag.ALLOCATOR) & ~recurs & np.isin(step, step[is_cold])), slow)
