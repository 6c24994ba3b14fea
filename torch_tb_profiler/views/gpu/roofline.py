"""The operators that have a FLOP model, against the device's peaks."""

from typing import Annotated

import numpy as np
from msgspec import UNSET, Struct, UnsetType

from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.gpu.peaks import Peaks, peaks_of
from torch_tb_profiler.analysis.gpu.roofline import roofline
from torch_tb_profiler.analysis.gpu.utilization import properties
from torch_tb_profiler.arrays import NONE
from torch_tb_profiler.trace.meanings import Formula
from torch_tb_profiler.views.columns import Column, HostEvent, OnDevice, Unit
from torch_tb_profiler.views.grid import Paging, TextColumn
from torch_tb_profiler.views.operators import InputShape, input_shapes
from torch_tb_profiler.views.table import Table, host_names, table_of
from torch_tb_profiler.views.units import as_percent, percent, us

_FAMILIES = {
    Formula.PRODUCT: "Matrix product",
    Formula.CONVOLUTION: "Convolution",
    Formula.CONVOLUTION_BACKWARD: "Convolution",
    Formula.ATTENTION: "Attention",
    Formula.ATTENTION_BACKWARD: "Attention",
}


class RooflineRow(OnDevice, kw_only=True):
    name: Annotated[str, Column(Unit.NAME, "Operator", "The operator.")]
    input_shape: InputShape = UNSET
    dtype: Annotated[str, Column(Unit.TEXT, "Type", "The type of its first input.")]
    peak: Annotated[str, Column(Unit.TEXT, "Peak", "The precision whose peak rate applies.")]
    calls: Annotated[int, Column(Unit.TOTAL_COUNT, "Calls", "How often it was called with these inputs.")]
    total_us: Annotated[float, Column(Unit.TOTAL_US, "Device time", "The time of all that it launched.")]
    flops: Annotated[float, Column(Unit.NUMBER, "FLOPs", "The arithmetic of one call, worked out from its shapes.")]
    moved_bytes: Annotated[int, Column(Unit.BYTES, "Bytes", "The size of the inputs and outputs of one call.")]
    flops_per_byte: Annotated[
        float, Column(Unit.NUMBER, "FLOPs per byte", "Its arithmetic over the size of its inputs and outputs.")
    ]
    flops_per_s: Annotated[float, Column(Unit.FLOPS_PER_S, "Achieved", "Its FLOPs over its device time.")]
    gb_per_s: Annotated[
        float, Column(Unit.GB_PER_S, "Least traffic", "The size of its inputs and outputs over its device time.")
    ]
    bound: Annotated[str | None, Column(Unit.TEXT, "Bound by", "Which of the two peaks would limit it.")]
    efficiency_percent: Annotated[
        float | None,
        Column(Unit.PERCENT, "Of the roof", "The least time that the peaks allow, as a share of its time."),
    ]
    family: Annotated[
        str | UnsetType, Column(Unit.TEXT, "Family", "The kind of work that it does.", is_exported=False)
    ] = UNSET
    event: HostEvent = UNSET


class RooflineReply(Struct):
    data: list[RooflineRow]
    total_rows: int
    covered_percent: float
    peaks: Peaks | None


def roofline_table(scope: Scope, device: int) -> Table[RooflineRow]:
    trace, found = scope.trace, roofline(scope, device)
    compute_ns, memory_ns = found.ideal_ns(peaks_of(properties(trace, device).name))
    mean_ns = found.time_ns / found.calls
    return table_of(
        RooflineRow,
        name=host_names(trace, found.slowest),
        input_shape=input_shapes(trace, found.slowest),
        dtype=TextColumn.of(found.dtype),
        peak=TextColumn.of(found.precision),
        calls=found.calls,
        total_us=us(found.time_ns),
        flops=found.flops,
        moved_bytes=found.moved_bytes,
        flops_per_byte=np.round(found.flops / found.moved_bytes, 3),
        flops_per_s=np.round(1e9 * found.flops / mean_ns),
        gb_per_s=np.round(found.moved_bytes / mean_ns, 6),
        bound=TextColumn(np.where(np.isnan(compute_ns), NONE, memory_ns > compute_ns), ["compute", "memory"]),
        efficiency_percent=percent(np.maximum(compute_ns, memory_ns), mean_ns),
        family=TextColumn.of([_FAMILIES[formula] for formula in found.formula]),
        event=found.slowest,
    ).sorted_by("total_us")


def roofline_reply(scope: Scope, device: int, paging: Paging) -> RooflineReply:
    found, page = roofline(scope, device), roofline_table(scope, device).page(paging)
    return RooflineReply(
        data=page.data,
        total_rows=page.total_rows,
        covered_percent=as_percent(min(1, int(found.time_ns.sum()) / max(found.kernel_ns, 1))),
        peaks=peaks_of(properties(scope.trace, device).name),
    )
