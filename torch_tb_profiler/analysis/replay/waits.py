"""Who waits for whom. Without `cuda_sync` records a trace shows only when things happened, so it is inferred."""

from dataclasses import dataclass

import numpy as np

from torch_tb_profiler.analysis.core.memo import memoised
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.gpu.cold_start import cold_calls
from torch_tb_profiler.analysis.replay.program import LaunchedWork, is_of_program, launched_work
from torch_tb_profiler.arrays import NONE, Ints, Mask, rows_by, take
from torch_tb_profiler.trace.meanings import HostKind, Tag
from torch_tb_profiler.trace.model import HostRows, Trace
from torch_tb_profiler.trace.trees import outermost

_AT_ONCE_NS = 20_000
"""What waits for an event goes on within this long of its end. The two clocks also disagree by about this much."""
_ROUNDING_NS = 1000
"""Some traces have whole microseconds."""
_STALLED_NS = 500_000
"""Any runtime call that takes this long may be waiting, as `cudaFree` does, or a launch for room in the queue."""
_SLOW_LAUNCH_NS = 20_000
_DEEP_QUEUE = 256
"""A full queue holds each launch up for about one kernel. It has about 1,000 slots, and not only kernels take one."""
_RETURNING_NS = 100_000


@dataclass(frozen=True)
class StreamWaits:
    """Positions in `LaunchedWork`: each event that waits for another stream, and the event that it waits for."""

    waiting: Ints
    awaited: Ints
    is_recorded: Mask


@memoised
def waits_between_streams(scope: Scope) -> StreamWaits:
    trace, work = scope.trace, launched_work(scope)
    start, end = trace.device.start[work.rows], trace.device.end[work.rows]
    waiting = _launched_next(trace, work, trace.waits.waiting_track, trace.host.start[trace.waits.call])
    awaited = _launched_last(trace, work, trace.waits.awaited_track, trace.waits.until)
    is_kept = (awaited != NONE) & (awaited < waiting) & (take(end, awaited) <= take(start, waiting) + _AT_ONCE_NS)
    recorded = np.column_stack([waiting, awaited])[is_kept]
    inferred = np.column_stack(_inferred_waits(trace, work))
    pairs = np.concatenate([recorded, inferred[~np.isin(inferred[:, 0], recorded[:, 0])]])
    return StreamWaits(pairs[:, 0], pairs[:, 1], is_recorded=np.arange(len(pairs)) < len(recorded))


def _launched_next(trace: Trace, work: LaunchedWork, track: Ints, time: Ints) -> Ints:
    """The position of the first event that is launched on each track from each time on, or NONE."""
    found = np.full(len(track), NONE)
    for stream, members in rows_by(trace.device.track[work.rows]):
        found[track == stream] = np.append(members, NONE)[
            np.searchsorted(work.launched[members], time[track == stream])
        ]
    return found


def _launched_last(trace: Trace, work: LaunchedWork, track: Ints, time: Ints) -> Ints:
    found = np.full(len(track), NONE)
    for stream, members in rows_by(trace.device.track[work.rows]):
        count = np.searchsorted(work.launched[members], time[track == stream], "right")
        found[track == stream] = take(members, count - 1)
    return found


def _inferred_waits(trace: Trace, work: LaunchedWork) -> tuple[Ints, Ints]:
    start, end, track = (column[work.rows] for column in (trace.device.start, trace.device.end, trace.device.track))
    index = np.arange(len(work.rows))
    ready = np.maximum(np.where(work.is_launched, work.launched, 0), take(end, work.previous, 0))
    # The stream that is told to wait is that of the next launch.
    calls = np.setdiff1d(np.flatnonzero(trace.tagged(Tag.STREAM_WAIT)), trace.waits.call)
    told = np.searchsorted(work.launched, trace.host.end[calls])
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
    work, slow = (
        launched_work(scope),
        np.flatnonzero((host.kind == HostKind.LAUNCH) & (host.duration() >= _SLOW_LAUNCH_NS)),
    )
    done = np.searchsorted(np.sort(trace.device.end[work.rows]), host.start[slow])
    is_stalled[slow[np.searchsorted(work.launched, host.start[slow]) - done >= _DEEP_QUEUE]] = True
    is_stalled[cold_calls(trace)] = False
    is_stalled[_blocking_launches(trace, work)[0]] = True
    is_wanted = scope.has_host & is_of_program(scope, host) & (host.end > host.start)
    return np.flatnonzero(outermost(host, host.is_blocking | is_stalled) & is_wanted)


def _blocking_launches(trace: Trace, work: LaunchedWork) -> tuple[HostRows, Ints]:
    """Those that are mostly their own kernel, as with CUDA_LAUNCH_BLOCKING=1, and its position in `work`."""
    host, device, launch = trace.host, trace.device, trace.device.launch[work.rows]
    start, end, kernel_ns = take(host.start, launch), take(host.end, launch), device.duration(work.rows)
    is_inside = (start <= device.start[work.rows]) & (device.end[work.rows] <= end)
    is_most = (kernel_ns >= _SLOW_LAUNCH_NS) & (2 * kernel_ns >= end - start)
    is_plain = take(~host.is_blocking & ~trace.tagged(Tag.GRAPH_LAUNCH), launch, False)
    positions = np.flatnonzero(is_inside & is_most & is_plain)
    return launch[positions], positions


def waits_of_calls(scope: Scope, work: LaunchedWork, calls: HostRows) -> tuple[HostRows, Ints]:
    """Each call with the positions in `work` that it waits for. NONE is the work from before the first step."""
    trace, waits = scope.trace, scope.trace.waits
    awaited = _launched_last(trace, work, waits.awaited_track, waits.until)
    is_over = take(trace.device.end[work.rows], awaited) <= trace.host.end[waits.call] + _AT_ONCE_NS
    is_kept = (waits.waiting_track == NONE) & np.isin(waits.call, calls) & (awaited != NONE) & is_over
    launches, own = _blocking_launches(trace, work)
    is_asked = np.isin(launches, calls)
    known, of_known = np.append(waits.call[is_kept], launches[is_asked]), np.append(awaited[is_kept], own[is_asked])
    others, finished = _inferred_waits_of_calls(scope, work, np.setdiff1d(calls, known))
    return np.append(known, others), np.append(of_known, finished)


def _inferred_waits_of_calls(scope: Scope, work: LaunchedWork, calls: HostRows) -> tuple[HostRows, Ints]:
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


def orders_of_syncs(scope: Scope, call: HostRows, finished: Ints) -> tuple[Ints, Ints]:
    """A sync also orders the streams: what it waited for, and what each other stream is given next."""
    work, device, returned = launched_work(scope), scope.trace.device, scope.trace.host.end[call]
    track, earlier, later = device.track[work.rows], [finished[:0]], [finished[:0]]
    for stream, members in rows_by(track):
        following = np.append(members, NONE)[np.searchsorted(work.launched[members], returned)]
        is_after = take(device.end[work.rows], finished) <= np.minimum(
            returned, take(device.start[work.rows], following)
        )
        is_kept = (finished != NONE) & (following != NONE) & (take(track, finished) != stream) & is_after
        earlier.append(finished[is_kept])
        later.append(following[is_kept])
    return np.concatenate(earlier), np.concatenate(later)
