"""Finds where the device's record cannot be taken at face value: captures, lost kernels and impossible durations."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from torch_tb_profiler.arrays import NONE, Ints, Mask, running_sum, take
from torch_tb_profiler.trace.build.names import Names
from torch_tb_profiler.trace.health import Note
from torch_tb_profiler.trace.meanings import DeviceKind, Doubt, HostKind, MarkKind, Tag
from torch_tb_profiler.trace.model import DeviceEvents, DeviceRows, Doubts, HostEvents, HostRows, Marks

_KERNELS_OVERRUN = 3
_OVERRUN_NS = 500_000
"""Kernels of one stream overlap by microseconds when the next may start early, but never by this much."""
_SKEW_NS = 1_000_000


class _Stretches(NamedTuple):
    start: Ints
    end: Ints


def find_doubts(
    host: HostEvents, device: DeviceEvents, marks: Marks, names: Names, end_ns: int, notes: Counter[Note]
) -> Doubts:
    """It also cuts the impossible durations short, in place."""
    captures = _captures(host, names, end_ns, notes)
    found = {
        Doubt.GRAPH_CAPTURE: captures,
        Doubt.IMPOSSIBLE_DURATION: _cut_impossible(host, device, names, notes),
        Doubt.LOST_KERNELS: _lost(host, device, names, captures, end_ns, notes),
        Doubt.UNCOUNTED_WORK: _uncounted(device, marks, end_ns, notes),
    }
    if notes[Note.COUNTERS_ONLY] or notes[Note.UNCOUNTED_DEVICE_WORK]:  # They say why the kernels are missing.
        del notes[Note.LOST_KERNELS]
    start, end = map(np.concatenate, zip(*found.values(), strict=True))
    return Doubts(start, end, kind=np.repeat(list(found), [len(part.start) for part in found.values()]))


def _captures(host: HostEvents, names: Names, end_ns: int, notes: Counter[Note]) -> _Stretches:
    """From each beginning to the next end, on any thread. The recording may start or stop inside one."""
    begins = np.sort(host.start[names.tagged(Tag.CAPTURE_BEGIN)[host.name]])
    ends = np.sort(host.end[names.tagged(Tag.CAPTURE_END)[host.name]])
    if len(ends) and (not len(begins) or ends[0] < begins[0]):
        begins = np.append(0, begins)
    closing = np.searchsorted(ends, begins)
    ranges = np.flatnonzero(names.tagged(Tag.CAPTURE)[host.name])
    notes[Note.GRAPH_CAPTURE] = len(np.unique(closing)) or int((host.kind[ranges] != HostKind.LAUNCH).sum())
    return _Stretches(
        np.append(begins, host.start[ranges]), np.append(np.append(ends, end_ns)[closing], host.end[ranges])
    )


def _cut_impossible(host: HostEvents, device: DeviceEvents, names: Names, notes: Counter[Note]) -> _Stretches:
    kernels = np.flatnonzero(device.kind == DeviceKind.KERNEL)
    possible_end = device.end[kernels]
    # Two ranks of a merged file may share a stream's track, and a sync says nothing of the other rank.
    if not notes[Note.MERGED_RANKS]:
        possible_end = np.minimum(_end_by_stream(device, kernels), _end_by_syncs(host, device, kernels, names))
    is_cut = possible_end < device.end[kernels]
    device.end[kernels] = possible_end
    notes[Note.IMPOSSIBLE_DURATION] += int(is_cut.sum())
    return _Stretches(device.start[kernels[is_cut]], possible_end[is_cut])


def _end_by_stream(device: DeviceEvents, kernels: DeviceRows) -> Ints:
    """A kernel that several later ones of its stream begin and end in has ended when the first of them starts."""
    end = device.end[kernels]
    own, later = kernels[:-_KERNELS_OVERRUN], kernels[_KERNELS_OVERRUN:]
    is_overrun = (device.track[own] == device.track[later]) & (device.end[later] + _OVERRUN_NS < device.end[own])
    # The branches of one graph run side by side, and may all be recorded on the stream that launched it.
    is_overrun &= device.launch[own] != device.launch[later]
    overrun = np.flatnonzero(is_overrun)
    end[overrun] = device.start[kernels[overrun + 1]]
    return end


def _end_by_syncs(host: HostEvents, device: DeviceEvents, kernels: DeviceRows, names: Names) -> Ints:
    """A kernel has ended when a later sync of its whole device returns. With several devices, that one is unknown."""
    start, end, launch = device.start[kernels], device.end[kernels], device.launch[kernels]
    syncs = np.flatnonzero(names.tagged(Tag.DEVICE_SYNC)[host.name])
    if not len(syncs) or (device.device != device.device[:1]).any():
        return end
    syncs = syncs[np.argsort(host.start[syncs], kind="stable")]
    returned = np.append(host.end[syncs], end.max(initial=0))[
        np.searchsorted(host.start[syncs], take(host.end, launch))
    ]
    # The device's clock may run behind the host's, so most of the kernel must lie after the sync.
    is_impossible = (launch != NONE) & (start < returned) & (end - returned > np.maximum(_SKEW_NS, returned - start))
    return np.where(is_impossible, returned, end)


def _lost(
    host: HostEvents, device: DeviceEvents, names: Names, captures: _Stretches, end_ns: int, notes: Counter[Note]
) -> _Stretches:
    """From each launch without a kernel until the work of a later launch starts."""
    launches = np.flatnonzero(names.tagged(Tag.KERNEL_LAUNCH | Tag.GRAPH_LAUNCH)[host.name])
    launches = launches[(host.kind[launches] == HostKind.LAUNCH) & ~_has_work(host, device, launches)]
    time = host.start[launches]
    open_captures = np.searchsorted(np.sort(captures.start), time, "right") - np.searchsorted(
        np.sort(captures.end), time
    )
    time = time[open_captures == 0]
    linked = np.flatnonzero((device.launch != NONE) & (device.kind == DeviceKind.KERNEL)) if len(time) else time
    linked = linked[np.argsort(host.start[device.launch[linked]], kind="stable")]
    following = np.searchsorted(host.start[device.launch[linked]], time)
    # If the device was recorded for as long as the host launched, the last kernels were only still queued.
    if len(linked) and device.end.max() + _SKEW_NS >= time.max():
        time, following = time[following < len(linked)], following[following < len(linked)]
    notes[Note.LOST_KERNELS] += len(time)
    return _Stretches(time, np.append(device.start[linked], end_ns)[following])


def _has_work(host: HostEvents, device: DeviceEvents, launches: HostRows) -> Mask:
    """A runtime call and the driver call inside it are one launch. Work may also know its operator alone."""
    is_linked = np.zeros(len(host), bool)
    is_linked[device.anchor[(device.launch == NONE) & (device.anchor != NONE)]] = True
    is_linked[device.launch[device.launch != NONE]] = True
    before = running_sum(is_linked)
    found: Mask = (before[host.stop[launches]] > before[launches]) | take(is_linked, host.parent[launches], False)
    return found


def _uncounted(device: DeviceEvents, marks: Marks, end_ns: int, notes: Counter[Note]) -> _Stretches:
    """Where none of the device's work is counted, the whole trace is in doubt."""
    notes[Note.COUNTERS_ONLY] += int((marks.kind == MarkKind.COUNTERS).sum())
    is_uncounted = marks.kind == MarkKind.UNKNOWN_DEVICE_WORK
    if not len(device):  # The profiler before Kineto records a device's work as ranges only.
        is_uncounted |= marks.kind == MarkKind.DEVICE_ANNOTATION
    notes[Note.UNCOUNTED_DEVICE_WORK] += int(is_uncounted.sum())
    if notes[Note.COUNTERS_ONLY] or (is_uncounted.any() and not len(device)):
        return _Stretches(np.array([0]), np.array([end_ns]))
    return _Stretches(marks.start[is_uncounted], marks.end[is_uncounted])
