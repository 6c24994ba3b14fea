"""The GPU view, for one device."""

from typing import Any

import numpy as np

from torch_tb_profiler.analysis.core.intervals import StepFunction
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.gpu.busy import active_span, busy, family_times
from torch_tb_profiler.analysis.gpu.idle import IdleCause, idle, idle_places, sync_sites
from torch_tb_profiler.analysis.gpu.launches import TINY_NS, copies, launches
from torch_tb_profiler.analysis.gpu.occupancy import kernel_occupancy
from torch_tb_profiler.analysis.gpu.peaks import peaks_of
from torch_tb_profiler.analysis.gpu.roofline import roofline
from torch_tb_profiler.analysis.gpu.utilization import counters, events_by_device, gpu_summaries, properties
from torch_tb_profiler.analysis.host.operators import shapes
from torch_tb_profiler.analysis.host.places import Place, places
from torch_tb_profiler.arrays import NONE, Floats, Ints
from torch_tb_profiler.trace.meanings import CopyDirection, HostMemory, KernelFamily
from torch_tb_profiler.views.overview import gpu_record
from torch_tb_profiler.views.table import (
    Column,
    Json,
    Paging,
    Table,
    TextColumn,
    as_percent,
    cells,
    names_of,
    percent,
    us,
)

_PARTS = ("compute_us", "exposed_communication_us", "exposed_copy_us", "idle_us")
_BINS = 300
CAUSE_DEFINITIONS = {
    IdleCause.QUEUED: "The next kernel was already launched: the gap is the GPU's own, or a wait for another stream.",
    IdleCause.DATA_LOADING: "The host was waiting for or loading a batch.",
    IdleCause.COMPILATION: "The host was in torch.compile.",
    IdleCause.ALLOCATOR: "The host was in cudaMalloc, cudaFree or the like.",
    IdleCause.COMMUNICATION: "A collective was running on the CPU, as gloo's do.",
    IdleCause.SYNC: "A sync had drained the queue, and the host had not yet made up the time that it waited.",
    IdleCause.OTHER_GPU: "Another GPU of this process was working, as when a model is split over several.",
    IdleCause.CPU_OPERATORS: "The host was in a long operator that launches nothing.",
    IdleCause.LAUNCH: "The host was dispatching operators and launching kernels more slowly than the GPU runs them.",
    IdleCause.PYTHON: "The host was outside any operator: mostly Python code.",
    IdleCause.UNKNOWN: "The trace has no operators to say. Record it with ProfilerActivity.CPU too.",
}


_FAMILIES = {family: family.name.capitalize() for family in KernelFamily} | {KernelFamily.GEMM: "GEMM"}
_DIRECTIONS = {direction: direction.name.replace("_", " ").capitalize() for direction in CopyDirection}
_HOST_MEMORY = {HostMemory.UNKNOWN: "", HostMemory.PAGEABLE: "Pageable", HostMemory.PINNED: "Pinned"}


def _labelled(values: Ints, labels: dict[Any, str]) -> TextColumn:
    return TextColumn.of([labels[value] for value in values.tolist()])


def step_table(scope: Scope, device: int) -> Table:
    parts_us = us(busy(scope.trace, device).parts(scope.steps.start, scope.steps.end))
    return Table({"step": TextColumn.of(scope.steps.names), **dict(zip(_PARTS, parts_us.T, strict=True))})


def time_reply(scope: Scope, device: int) -> Json:
    work, (start, end) = busy(scope.trace, device), active_span(scope, device)
    total = dict(zip(_PARTS, us(work.parts(np.array([start]), np.array([end])))[0].tolist(), strict=True))
    family, calls, time_ns = family_times(scope, device)
    return {
        "devices": list(events_by_device(scope.trace)),
        "gpu": next(gpu_record(gpu) for gpu in gpu_summaries(scope) if gpu.device.id == device),
        "total": total | {"total_us": us(end - start)},
        "steps": step_table(scope, device).records(),
        "families": Table({"name": _labelled(family, _FAMILIES), "calls": calls, "time_us": us(time_ns)})
        .sorted_by("time_us")
        .records(),
    }


def _edges(scope: Scope) -> Ints:
    return np.unique(np.linspace(scope.start, scope.end, _BINS + 1).astype(np.int64))


def counters_reply(scope: Scope, device: int) -> Json:
    """Means over equal stretches of the selected steps."""
    edges, found = _edges(scope), counters(scope.trace)[device]

    def binned(counter: StepFunction | None, factor: float) -> list[float] | None:
        return None if counter is None else cells(np.round(factor * counter.mean(edges[:-1], edges[1:]), 2))

    queue = launches(scope, device).queue
    return {
        "time_us": us(edges[:-1]).tolist(),
        "utilization_percent": binned(found.utilization, 100),
        "sm_efficiency_percent": binned(found.sm_efficiency, 100),
        "occupancy_percent": binned(found.occupancy, 100),
        "queue_depth": binned(queue if len(queue.time) else None, 1),
    }


def occupancy_table(scope: Scope, device: int) -> Table:
    trace, found = scope.trace, kernel_occupancy(scope, device)
    stats, configs = found.stats, found.configs

    def computed(field: str) -> Floats:
        return np.array([getattr(entry, field, None) for entry in found.computed], np.float64).round(2)

    achieved = np.where(np.isnan(computed("achieved_percent")), stats.occupancy_percent, computed("achieved_percent"))
    columns: dict[str, Column] = {
        "name": names_of(trace.names, trace.device.name, stats.slowest),
        "calls": stats.calls,
        "total_us": us(stats.total_ns),
        "theoretical_percent": computed("theoretical_percent"),
        "achieved_percent": achieved.round(2),
        "is_corrected": np.array([config.is_recomputed for config in configs], bool),
        "limiter": TextColumn.of([entry.limiter if entry else "" for entry in found.computed]),
        "waves": computed("waves"),
        "grid": TextColumn.of([str(list(config.grid)) if config.grid else "" for config in configs]),
        "block": TextColumn.of([str(list(config.block)) if config.block else "" for config in configs]),
        "registers_per_thread": np.array([config.registers for config in configs], np.float64),
        "shared_memory_bytes": np.array([config.shared_memory_bytes for config in configs], np.float64),
        "event": stats.slowest,
    }
    return Table(columns).sorted_by("total_us")


def occupancy_reply(scope: Scope, device: int, paging: Paging) -> Json:
    table = occupancy_table(scope, device)
    time_us, is_corrected = table.numbers("total_us"), table.numbers("is_corrected")
    corrected = {
        "corrected_kernels": int(table.numbers("calls")[is_corrected].sum()),
        "corrected_percent": as_percent(float(time_us[is_corrected].sum() / (time_us.sum() or 1))),
        "has_limits": not np.isnan(table.numbers("theoretical_percent")).all(),
    }
    return table.reply(paging) | corrected


def idle_reply(scope: Scope, device: int) -> Json:
    found = idle(scope, device)
    causes = [
        {"name": cause.value, "description": CAUSE_DEFINITIONS[cause], "time_us": us(time.total)}
        for cause, time in sorted(found.by_cause.items(), key=lambda item: -item[1].total)
    ]
    longest = np.argsort(found.gaps.start - found.gaps.end, kind="stable")[:1]
    return {
        "idle_us": us(found.gaps.total),
        "steps_us": us(scope.steps.duration.sum()),
        "steps": len(scope.steps),
        "gaps": len(found.gaps),
        "longest_gap_us": us((found.gaps.end - found.gaps.start)[longest].sum()),
        "causes": causes,
    }


def idle_table(scope: Scope, device: int, place: Place) -> Table:
    found, causes = idle_places(scope, device, place), [cause.value for cause in idle(scope, device).by_cause]
    time_ns = found.time_ns.sum(axis=1)
    main = found.time_ns.argmax(axis=1) if causes else np.full(len(time_ns), NONE)
    columns: dict[str, Column] = {
        "name": TextColumn.of(found.names),
        "idle_us": us(time_ns),
        "percent": percent(time_ns, np.full(len(time_ns), time_ns.sum())),
        "main_cause": TextColumn(main, causes),
    }
    return Table(columns)[np.flatnonzero(time_ns > 0)].sorted_by("idle_us")


def sync_table(scope: Scope, device: int) -> Table:
    trace, sites = scope.trace, sync_sites(scope, device)
    columns: dict[str, Column] = {
        "name": names_of(trace.names, trace.host.name, sites.event),
        "call": names_of(trace.names, trace.host.name, sites.call),
    }
    for place in (Place.SOURCE_LINE, Place.ANNOTATION):
        texts, ids = places(trace, place, sites.event)
        columns[place.value] = TextColumn(ids, texts)
    figures = {"calls": sites.calls, "blocked_us": us(sites.blocked_ns), "idle_us": us(sites.idle_ns)}
    return Table({**columns, **figures, "event": sites.event})


def copy_table(scope: Scope, device: int) -> Table:
    found = copies(scope, device)
    columns: dict[str, Column] = {
        "direction": _labelled(found.direction, _DIRECTIONS),
        "host_memory": _labelled(found.host_memory, _HOST_MEMORY),
        "calls": found.calls,
        "size_bytes": found.size_bytes,
        "time_us": us(found.time_ns),
        "gb_per_s": found.gb_per_s.round(6),
        "event": found.slowest,
    }
    return Table(columns).sorted_by("time_us")


def launches_reply(scope: Scope, device: int) -> Json:
    found, window = launches(scope, device), (np.array([scope.start]), np.array([scope.end]))
    is_linked = len(found.delay_ns) > 0
    return {
        "kernels": found.kernels,
        "median_kernel_us": None if found.median_kernel_ns is None else us(found.median_kernel_ns),
        "tiny_below_us": us(TINY_NS),
        "tiny_percent": as_percent(found.tiny_kernels / found.kernels if found.kernels else None),
        "median_delay_us": us(np.median(found.delay_ns)) if is_linked else None,
        "p95_delay_us": us(np.percentile(found.delay_ns, 95)) if is_linked else None,
        "mean_queue_depth": round(float(found.queue.mean(*window)[0]), 2) if is_linked else None,
        "max_queue_depth": int(found.queue.level.max()) if is_linked else None,
        "copies": copy_table(scope, device).records(),
    }


def roofline_table(scope: Scope, device: int) -> Table:
    trace, found = scope.trace, roofline(scope, device)
    compute_ns, memory_ns = found.ideal_ns(peaks_of(properties(trace, device).name))
    mean_ns, (texts, shape_id) = found.time_ns / found.calls, shapes(trace)
    columns: dict[str, Column] = {
        "name": names_of(trace.names, trace.host.name, found.slowest),
        "input_shape": TextColumn(shape_id[trace.host.inputs[found.slowest]], texts),
        "dtype": TextColumn.of(found.dtype),
        "peak": TextColumn.of(found.precision),
        "calls": found.calls,
        "total_us": us(found.time_ns),
        "flops": found.flops,
        "moved_bytes": found.moved_bytes,
        "flops_per_byte": np.round(found.flops / found.moved_bytes, 3),
        "flops_per_s": np.round(1e9 * found.flops / mean_ns),
        "gb_per_s": np.round(found.moved_bytes / mean_ns, 6),
        "bound": TextColumn(np.where(np.isnan(compute_ns), NONE, memory_ns > compute_ns), ["compute", "memory"]),
        "efficiency_percent": percent(np.maximum(compute_ns, memory_ns), mean_ns),
        "event": found.slowest,
    }
    return Table(columns).sorted_by("total_us")


def roofline_reply(scope: Scope, device: int, paging: Paging) -> Json:
    found, peaks = roofline(scope, device), peaks_of(properties(scope.trace, device).name)
    covered = {"covered_percent": as_percent(min(1, int(found.time_ns.sum()) / max(found.kernel_ns, 1)))}
    return roofline_table(scope, device).reply(paging) | covered | {"peaks": peaks}
