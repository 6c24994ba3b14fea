"""Calls in which the host waits for a GPU, and the idle time that follows them.

Had it not waited, the host would be ahead by as long as it waited, and that much work would be queued. So a sync
answers for the idle time from its start until that long after its end.
"""

from dataclasses import dataclass

import numpy as np

from torch_tb_profiler.analysis.core.memo import memoised
from torch_tb_profiler.analysis.gpu.busy import busy
from torch_tb_profiler.analysis.gpu.utilization import events_of
from torch_tb_profiler.analysis.host.places import called_operators
from torch_tb_profiler.arrays import NONE, Groups, Ints, Mask, take
from torch_tb_profiler.trace.model import DeviceKind, HostKind, Tag, Trace
from torch_tb_profiler.trace.trees import outermost


@dataclass(frozen=True)
class Syncs:
    """In time order. One is all the blocking calls of one operator, or a single call outside any."""

    event: Ints
    call: Ints
    """Its longest blocking call."""
    start: Ints
    blocked_ns: Ints
    until: Ints
    """Where its effect ends: at the latest where the next one begins."""
    is_upload: Mask
    """Whether it copies pageable memory to the device."""


def pageable_copies(trace: Trace, direction: str) -> Mask:
    """Per device event. ROCm does not say whether host memory is pinned."""
    is_named = trace.by_name(trace.device.name, lambda name: "Pageable" in name and direction in name, np.bool_)
    found: Mask = is_named & (trace.device.kind == DeviceKind.COPY)
    return found


@memoised
def syncs(trace: Trace, device: int) -> Syncs:
    host, events = trace.host, trace.device
    is_blocking = trace.tagged(Tag.SYNC) & (host.kind == HostKind.LAUNCH)
    is_blocking[events.launch[pageable_copies(trace, "") & (events.launch != NONE)]] = True
    calls = np.flatnonzero(outermost(host, is_blocking))
    operator = take(called_operators(trace), calls)
    sites = Groups(event := np.where(operator == NONE, calls, operator))
    start, end = sites.min(host.start[calls]), sites.max(host.end[calls])
    waited_ns = sites.sum(busy(trace, device).at_all.within(host.start[calls], host.end[calls]))
    uploads = events.launch[pageable_copies(trace, "HtoD")]

    order = np.argsort(start, kind="stable")
    # Once the device's work is over nothing can be held up, as with the profiler's own last sync.
    last_start = events.start[events_of(trace, device)].max(initial=0)
    until = np.minimum((end + waited_ns)[order], np.append(start[order][1:], last_start).clip(max=last_start))
    return Syncs(
        event=event[sites.first][order],
        call=calls[sites.argmax(host.duration(calls))][order],
        start=start[order],
        blocked_ns=sites.sum(host.duration(calls))[order],
        until=np.maximum(until, start[order]),
        is_upload=sites.any(np.isin(calls, uploads))[order],
    )
