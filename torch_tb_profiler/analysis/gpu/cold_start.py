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
    is_cold = tagged(Tag.SETUP) | (tagged(Tag.KERNEL_LAUNCH) & np.isin(slow, first_launches))
    # Libraries start the runtime with a `cudaFree(0)`.
    is_cold |= (
        tagged(Tag.ALLOCATOR)
        & (idle_ns >= _STARTING_RUNTIME_NS)
        & (host.end[slow] <= device.start.min(initial=trace.end_ns))
    )
    # Other slow allocations may recur in every step, so they count only in a step that has such a call.
    step = find_steps(trace, None).at_host_time(host.start[slow])
    return np.compress(is_cold | (tagged(Tag.ALLOCATOR) & np.isin(step, step[is_cold])), slow)
