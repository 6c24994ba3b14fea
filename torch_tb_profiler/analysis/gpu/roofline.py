"""Achieved FLOP/s and bytes/s of the operators that have a model, against what the device could do."""

import re
from dataclasses import dataclass

import numpy as np

from torch_tb_profiler.analysis.core.memo import memoised
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.gpu.busy import device_kernels
from torch_tb_profiler.analysis.gpu.flops import MODELS, Work, work_of
from torch_tb_profiler.analysis.gpu.peaks import PRECISIONS, Peaks
from torch_tb_profiler.analysis.gpu.tensor_cores import uses_tensor_cores
from torch_tb_profiler.analysis.gpu.utilization import is_amd, properties
from torch_tb_profiler.analysis.host.operators import Grouping, device_time, members
from torch_tb_profiler.arrays import NONE, Floats, Groups, Ints, ratio, sum_by, take
from torch_tb_profiler.trace.inputs import parse_inputs
from torch_tb_profiler.trace.model import HostKind, Trace

_BACKEND_OPERATOR = re.compile(r"aten::\w*(convolution|conv[123]d_forward|attention_forward|attention_backward)")


@dataclass(frozen=True)
class Modelled:
    """The outermost calls that have a model, in tree order."""

    rows: Ints
    work: Ints
    """An index into `works`."""
    works: list[Work]
    stop: Ints

    def column(self, field: str) -> Floats:
        return np.array([getattr(work, field) for work in self.works], np.float64)[self.work]

    def around(self, rows: Ints) -> Ints:
        """For each host event, the position of the modelled call that it is or lies in, or NONE."""
        index = np.searchsorted(self.rows, rows, "right") - 1
        return np.where(rows < take(self.stop, index), index, NONE)


@memoised
def modelled(trace: Trace) -> Modelled:
    host = trace.host
    rows = np.flatnonzero(trace.by_name(host.name, MODELS.__contains__, np.bool_) & (host.kind == HostKind.OPERATOR))
    alike = Groups(host.name[rows], host.inputs[rows])
    found = [
        work_of(trace.names[host.name[row]], parse_inputs(trace.inputs[host.inputs[row]]))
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
    before = np.append(0, np.cumsum(calls.column("flops")))
    flops = before[np.searchsorted(calls.rows, host.stop[rows])] - before[np.searchsorted(calls.rows, rows)]
    # A backend's operator does all the work of the modelled one that calls it.
    inner = np.flatnonzero((flops == 0) & trace.by_name(host.name[rows], _is_backend_operator, np.bool_))
    flops[inner] = take(calls.column("flops"), calls.around(rows[inner]), 0)
    device_ns = device_time(trace, False).total_ns(rows)
    time_ns = groups.sum(np.where(device_ns > 0, device_ns, host.duration(rows)) * (flops > 0))
    return 1e9 * ratio(np.bincount(groups.of_row, flops, groups.count), time_ns)


def _is_backend_operator(name: str) -> bool:
    return _BACKEND_OPERATOR.fullmatch(name) is not None


@dataclass(frozen=True)
class Roofline:
    """One entry per operator and inputs. FLOPs and bytes are per call."""

    slowest: Ints
    calls: Ints
    time_ns: Ints
    flops: Floats
    moved_bytes: Floats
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
    on_tensor_cores = sum_by(call, uses_tensor_cores(trace)[rows], len(calls.rows)) > 0
    ran = np.flatnonzero(time_ns)
    groups = Groups(calls.work[ran], on_tensor_cores[ran])
    first = ran[groups.first]
    # AMD's matrix cores also run true fp32, and its names do not tell the two apart.
    is_nvidia = not is_amd(properties(trace, device))
    precision = [PRECISIONS.get(calls.works[work].dtype, "") for work in calls.work[first].tolist()]
    is_tf32 = (on_tensor_cores[first] & is_nvidia).tolist()
    kernels = device_kernels(scope, device)
    return Roofline(
        slowest=calls.rows[ran[groups.argmax(time_ns[ran])]],
        calls=groups.size,
        time_ns=groups.sum(time_ns[ran]),
        flops=calls.column("flops")[first],
        moved_bytes=calls.column("moved_bytes")[first],
        dtype=[calls.works[work].dtype for work in calls.work[first].tolist()],
        precision=["tf32" if tf32 and name == "fp32" else name for name, tf32 in zip(precision, is_tf32, strict=True)],
        kernel_ns=int(events.duration(kernels)[~events.is_communication[kernels]].sum()),
    )
