"""Achieved FLOP/s and bytes/s of the operators that have a model, against what the device could do."""

from dataclasses import dataclass

import numpy as np

from torch_tb_profiler.analysis.core.memo import memoised
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.gpu.busy import device_kernels
from torch_tb_profiler.analysis.gpu.flops import Work, work_of
from torch_tb_profiler.analysis.gpu.peaks import Peaks
from torch_tb_profiler.analysis.gpu.utilization import properties
from torch_tb_profiler.analysis.host.operators import Grouping, device_time, members
from torch_tb_profiler.arrays import NONE, Floats, Groups, Ints, ratio, sum_by, take
from torch_tb_profiler.trace.inputs import parse_inputs
from torch_tb_profiler.trace.meanings import Formula, HostKind, Tag
from torch_tb_profiler.trace.model import Trace


@dataclass(frozen=True)
class Modelled:
    """The outermost calls that have a model, in tree order."""

    rows: Ints
    work: Ints
    """An index into `works`."""
    works: list[Work]
    stop: Ints

    @property
    def flops(self) -> Floats:
        return np.array([work.flops for work in self.works], np.float64)[self.work]

    def around(self, rows: Ints) -> Ints:
        """For each host event, the position of the modelled call that it is or lies in, or NONE."""
        index = np.searchsorted(self.rows, rows, "right") - 1
        return np.where(rows < take(self.stop, index), index, NONE)


@memoised
def modelled(trace: Trace) -> Modelled:
    host = trace.host
    rows = np.flatnonzero(np.isin(host.name, list(trace.signatures)) & (host.kind == HostKind.OPERATOR))
    alike = Groups(host.name[rows], host.inputs[rows])
    found = [
        work_of(trace.signatures[int(host.name[row])], parse_inputs(trace.inputs[host.inputs[row]]))
        for row in rows[alike.first].tolist()
    ]
    is_known = np.array([work is not None for work in found], bool)
    rows, work = (column[is_known[alike.of_row]] for column in (rows, (np.cumsum(is_known) - 1)[alike.of_row]))
    is_outermost = rows >= np.append(0, np.maximum.accumulate(host.stop[rows]))[:-1]
    rows, work = rows[is_outermost], work[is_outermost]
    return Modelled(rows, work, [work for work in found if work], host.stop[rows])


@memoised
def flop_rates(scope: Scope, grouping: Grouping) -> Floats:
    """Per row of the operator table, the FLOPs inside it per second of device or, without any, host time."""
    trace, (rows, groups) = scope.trace, members(scope, grouping)
    host, calls = trace.host, modelled(trace)
    before = np.append(0, np.cumsum(calls.flops))
    flops = before[np.searchsorted(calls.rows, host.stop[rows])] - before[np.searchsorted(calls.rows, rows)]
    # A backend's operator does all the work of the modelled one that calls it.
    inner = np.flatnonzero((flops == 0) & trace.names_tagged(Tag.BACKEND_OPERATOR)[host.name[rows]])
    flops[inner] = take(calls.flops, calls.around(rows[inner]), 0)
    device_ns = device_time(trace).total_ns(rows)
    time_ns = groups.sum(np.where(device_ns > 0, device_ns, host.duration(rows)) * (flops > 0))
    return 1e9 * ratio(np.bincount(groups.of_row, flops, groups.count), time_ns)


@dataclass(frozen=True)
class Roofline:
    """One entry per operator and inputs. FLOPs and bytes are per call."""

    slowest: Ints
    calls: Ints
    time_ns: Ints
    flops: Floats
    moved_bytes: Floats
    formula: list[Formula]
    dtype: list[str]
    precision: list[str]
    """The key of the peak that applies."""
    kernel_ns: int
    """That of all compute kernels, of which the entries cover a part."""

    def ideal_ns(self, peaks: Peaks | None) -> tuple[Floats, Floats]:
        """The least time that one call's arithmetic takes, and its memory traffic. NaN where the peak is unknown."""
        tflops = np.array([peaks.tflops.get(name) if peaks else None for name in self.precision], np.float64)
        return self.flops / tflops / 1000, self.moved_bytes / (peaks.gb_per_s if peaks else np.nan)


@memoised
def roofline(scope: Scope, device: int) -> Roofline:
    trace, events, calls = scope.trace, scope.trace.device, modelled(scope.trace)
    rows = np.flatnonzero(scope.has_device & (events.device == device))
    call = calls.around(events.anchor[rows])
    time_ns = sum_by(call, events.duration(rows), len(calls.rows))
    on_tensor_cores = sum_by(call, trace.device.uses_tensor_cores[rows], len(calls.rows)) > 0
    ran = np.flatnonzero(time_ns)
    groups = Groups(calls.work[ran], on_tensor_cores[ran])
    first = ran[groups.first]
    # AMD's matrix cores also run true fp32, and its names do not tell the two apart.
    is_nvidia = not properties(trace, device).is_amd
    works = [calls.works[work] for work in calls.work[first].tolist()]
    may_be_tf32 = (on_tensor_cores[first] & is_nvidia).tolist()
    kernels = device_kernels(scope, device)
    return Roofline(
        slowest=calls.rows[ran[groups.argmax(time_ns[ran])]],
        calls=groups.size,
        time_ns=groups.sum(time_ns[ran]),
        flops=calls.flops[first],
        moved_bytes=np.array([work.moved_bytes for work in works], np.float64),
        formula=[work.formula for work in works],
        dtype=[work.dtype for work in works],
        precision=[
            "tf32" if tf32 and work.precision == "fp32" else work.precision
            for work, tf32 in zip(works, may_be_tf32, strict=True)
        ],
        kernel_ns=int(events.duration(kernels)[~events.is_communication[kernels]].sum()),
    )
