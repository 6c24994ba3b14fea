"""Who waits for whom. A trace shows when things happened, so the reasons are inferred."""

from dataclasses import dataclass

import numpy as np

from torch_tb_profiler.analysis.core.memo import memoised
from torch_tb_profiler.analysis.core.roles import time_of
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.gpu.cold_start import cold_calls
from torch_tb_profiler.arrays import NONE, Ints, Mask, rows_by, take
from torch_tb_profiler.trace.meanings import HostKind, Tag
from torch_tb_profiler.trace.model import DeviceRows, HostRows, Trace
from torch_tb_profiler.trace.trees import nearest, outermost

_AT_ONCE_NS = 20_000
"""What waits for an event goes on within this long of its end. The two clocks also disagree by about this much."""
_BUSY_THREAD_SHARE = 0.1
_OVERLAP_SHARE = 0.05
_ROUNDING_NS = 1000
"""Some traces have whole microseconds."""
_STALLED_NS = 500_000
"""Any runtime call that takes this long may be waiting, as `cudaFree` does, or a launch for room in the queue."""
_RETURNING_NS = 100_000


@dataclass(frozen=True)
class LaunchedWork:
    """The steps' device events, in the order of their launches. `previous` is a position among them."""

    rows: DeviceRows
    launched: Ints
    is_launched: Mask
    """Otherwise the trace lacks its launch, and `launched` only places it in the order."""
    previous: Ints
    """The event before it on its stream, or NONE."""


@memoised
def program_threads(scope: Scope) -> Ints:
    """The threads that the steps cannot go on without: their own, and autograd's."""
    trace, host = scope.trace, scope.trace.host
    is_backward = trace.tagged(Tag.BACKWARD)
    if scope.steps.are_marked:
        own = host.track[scope.steps.rows]
    else:
        own = np.argsort(-np.bincount(host.track[nearest(host.parent, is_backward) == NONE]))[:1]

    # Older traces, and those without operators, do not mark autograd. Its thread works only while the first one waits.
    is_call = host.kind >= HostKind.OPERATOR
    working = time_of(host, is_call & np.isin(host.track, own))
    launches = np.bincount(host.track[trace.device.anchor[trace.device.anchor != NONE]])
    for thread in np.flatnonzero(launches >= _BUSY_THREAD_SHARE * launches.sum()).tolist():
        time = time_of(host, is_call & (host.track == thread))
        if (time & working).total <= _OVERLAP_SHARE * time.total:
            own = np.append(own, thread)
    return np.union1d(own, host.track[is_backward])


def foreign_share(scope: Scope) -> float:
    """The share of the device's time that other threads launched, or nobody. What holds that up is unknown."""
    host, device = scope.trace.host, scope.trace.device
    if not len(host):
        return 0
    is_foreign = ~np.isin(take(host.track, device.anchor), program_threads(scope))
    time_ns = np.where(scope.has_device, device.duration(), 0)
    return float(time_ns[is_foreign].sum() / max(1, time_ns.sum()))


def launched_work(scope: Scope) -> LaunchedWork:
    host, device = scope.trace.host, scope.trace.device
    rows = np.flatnonzero(scope.has_device & (device.end > scope.start))
    rows = rows[np.argsort(device.start[rows], kind="stable")]
    anchor, start = device.anchor[rows], device.start[rows]
    is_launched = anchor != NONE
    # A graph's kernels, and a blocking copy, begin while their call is still going on.
    is_during = take(host.is_blocking, anchor, False) | (start < take(host.end, anchor))
    launched = np.where(is_during, take(host.start, anchor), take(host.end, anchor))
    launched = np.where(is_launched, launched, np.maximum.accumulate(launched.clip(scope.steps.host_start[0])))
    launched = launched.clip(scope.steps.host_start[0])

    previous = np.full(len(rows), NONE)
    for _, members in rows_by(device.track[rows]):
        launched[members] = np.maximum.accumulate(launched[members])
        previous[members[1:]] = members[:-1]
    order = np.argsort(launched, kind="stable")
    return LaunchedWork(rows[order], launched[order], is_launched[order], take(np.argsort(order), previous[order]))


def waits_between_streams(trace: Trace, work: LaunchedWork) -> tuple[Ints, Ints]:
    """Positions in `work`: each event that waits for another stream, and the event that it waits for."""
    start, end, track = (column[work.rows] for column in (trace.device.start, trace.device.end, trace.device.track))
    index = np.arange(len(work.rows))
    ready = np.maximum(np.where(work.is_launched, work.launched, 0), take(end, work.previous, 0))
    # The stream that is told to wait is that of the next launch.
    told = np.searchsorted(work.launched, trace.host.end[trace.tagged(Tag.STREAM_WAIT)])
    is_told = np.isin(index, told)

    waiting, awaited, last_finished = [], [], np.full(len(index), NONE)
    for stream, members in rows_by(track):
        last_launched = np.searchsorted(members, index) - 1
        last_ended = np.searchsorted(np.maximum.accumulate(end[members]), start + _ROUNDING_NS, "right") - 1
        other = np.where(track == stream, NONE, take(members, np.minimum(last_launched, last_ended)))
        is_released = (other != NONE) & (take(end, other) > ready) & (start - take(end, other) <= _AT_ONCE_NS)
        waiting.append(index[is_released])
        awaited.append(other[is_released])
        last_finished = np.maximum(last_finished, np.where(last_launched <= last_ended, other, NONE))
    is_told[np.concatenate([index[:0], *waiting])] = False
    is_told &= last_finished != NONE
    return np.concatenate([*waiting, index[is_told]]), np.concatenate([*awaited, last_finished[is_told]])


def blocking_calls(scope: Scope) -> HostRows:
    trace, host = scope.trace, scope.trace.host
    is_stalled = (host.kind == HostKind.LAUNCH) & (host.duration() >= _STALLED_NS)
    is_stalled[cold_calls(trace)] = False
    is_of_program = scope.has_host & np.isin(host.track, program_threads(scope))
    return np.flatnonzero(outermost(host, host.is_blocking | is_stalled) & is_of_program & (host.end > host.start))


def waits_of_calls(scope: Scope, work: LaunchedWork, calls: HostRows) -> tuple[HostRows, Ints]:
    """Each call with the positions in `work` that it waits for. NONE is the work from before the first step."""
    host, device = scope.trace.host, scope.trace.device
    end, returned = device.end[work.rows], host.end[calls]
    finished = [np.full(len(calls), NONE)]
    for _, members in rows_by(device.track[work.rows]):
        launched = np.searchsorted(
            work.launched[members], np.where(host.is_blocking[calls], returned, host.start[calls])
        )
        ended = np.searchsorted(np.maximum.accumulate(end[members]), returned + _AT_ONCE_NS, "right")
        finished.append(take(members, np.minimum(launched, ended) - 1))
    by_stream = np.array(finished)
    ended_at = take(end, by_stream.ravel(), scope.start).reshape(by_stream.shape)

    # An event that ends just after the return may have been waited for, by a clock that is off. One before is likelier.
    early_ns = returned - ended_at
    likeliest = np.where(early_ns < 0, -4 * early_ns, early_ns).argmin(axis=0)
    is_awaited = np.arange(len(by_stream))[:, None] == likeliest
    on_device = take(device.device[work.rows], by_stream.ravel()).reshape(by_stream.shape)
    is_same_device = on_device == on_device[likeliest, np.arange(len(calls))]
    is_awaited |= scope.trace.tagged(Tag.DEVICE_SYNC)[calls] & (by_stream != NONE) & is_same_device
    is_awaited &= (early_ns >= -_AT_ONCE_NS) & (host.is_blocking[calls] | (early_ns <= _RETURNING_NS))
    return np.broadcast_to(calls, by_stream.shape)[is_awaited], by_stream[is_awaited]


def program_ends(scope: Scope) -> Ints:
    """When the host is done with each step. An unmarked step's own host range also covers the device's work."""
    host, steps = scope.trace.host, scope.steps
    if steps.are_marked:
        return steps.host_end
    return np.array([min(scope.end, host.end.max(initial=steps.host_start[0], where=scope.has_host))])
