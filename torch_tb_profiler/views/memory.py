"""The Memory view."""

from dataclasses import dataclass

import numpy as np

from torch_tb_profiler.analysis.core.memo import memoised
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.host.places import Place, place_of
from torch_tb_profiler.analysis.memory import allocations
from torch_tb_profiler.analysis.memory.allocations import Holders, Window
from torch_tb_profiler.analysis.memory.blocks import (
    blocks,
    capacity_bytes,
    curve,
    device_name,
    failed_requests,
    has_addresses,
    memory_devices,
)
from torch_tb_profiler.arrays import NONE, Array, Floats, Groups, Ints, take
from torch_tb_profiler.trace.meanings import HostKind, Tag
from torch_tb_profiler.trace.model import Trace
from torch_tb_profiler.views.table import Json, Paging, Table, TextColumn, headers, us

SIZE_UNITS = {"B": 1, "KB": 2**10, "MB": 2**20, "GB": 2**30}
TIME_UNITS = {"us": 1000, "ms": 10**6}
_HOLDERS_SHOWN = 12
_STATISTICS = {
    "name": ("Operator Name", ""),
    "calls": ("Calls", "How often it was called in the range."),
    "increase_bytes": ("Size Increase ({})", "Allocations less releases, with the operators inside it."),
    "self_increase_bytes": ("Self Size Increase ({})", "Its own allocations less its own releases."),
    "allocations": ("Allocation Count", "The number of allocations, with the operators inside it."),
    "self_allocations": ("Self Allocation Count", "The number of its own allocations."),
    "allocated_bytes": ("Allocation Size ({})", "The sum of its allocations, with the operators inside it."),
    "self_allocated_bytes": ("Self Allocation Size ({})", "The sum of its own allocations."),
}
_EVENTS = {
    "operator": ("Operator", "The operator that allocated the block."),
    "size_bytes": ("Size ({size})", "The block's size."),
    "allocated": ("Allocation Time ({time})", "Since the trace's start. Empty if it was before the recording."),
    "released": ("Release Time ({time})", "Since the trace's start. Empty if it was not released in the recording."),
    "duration": ("Duration ({time})", "From its allocation to its release."),
    "event": ("Event", "The row of the host event that allocated it, for the timeline."),
}


@dataclass(frozen=True)
class Request:
    """What every memory route is asked for."""

    trace: Trace
    devices: list[int]
    window: Window
    size_unit: str
    time_unit: str

    def sizes(self, size_bytes: Array) -> Array:
        """With two decimals, or one significant digit where those would show 0."""
        if self.size_unit == "B":
            return size_bytes
        exact = size_bytes / SIZE_UNITS[self.size_unit]
        scale = 10 ** np.maximum(2, -np.floor(np.log10(np.abs(exact), where=exact != 0, out=np.zeros(len(exact)))))
        rounded: Floats = np.round(exact * scale) / scale
        return rounded

    @property
    def default_device(self) -> str:
        return device_name(self.devices[0]) if self.devices else "CPU"


def statistics_table(trace: Trace, device: int, window: Window) -> Table:
    found = allocations.operator_memory(trace, device, window)
    figures = {
        prefix + key: getattr(found, key)[index]
        for key in ("increase_bytes", "allocations", "allocated_bytes")
        for index, prefix in enumerate(["", "self_"])
    }
    table = Table({"name": TextColumn(found.name, trace.names), "calls": found.calls, **figures})
    return table[np.flatnonzero(np.any(list(figures.values()), axis=0))]


def statistics_reply(request: Request, paging: Paging) -> Json:
    titles = {key: (title.format(request.size_unit), hint) for key, (title, hint) in _STATISTICS.items()}
    tables = {device: statistics_table(request.trace, device, request.window) for device in request.devices}
    metadata = {"title": "Memory View", "search": titles["name"][0], "sort": titles["self_increase_bytes"][0]}
    return _tables_reply(request, metadata, titles, tables, paging)


def _tables_reply(
    request: Request, metadata: Json, titles: dict[str, tuple[str, str]], tables: dict[int, Table], paging: Paging
) -> Json:
    names, columns, rows, total = {key: title for key, (title, _) in titles.items()}, [], {}, 0
    for device, table in tables.items():
        sizes = {key: request.sizes(table.numbers(key)) for key in table.columns if key.endswith("_bytes")}
        page, count = Table({**table.columns, **sizes}).renamed(names).page(paging)
        columns = headers(page, {title: hint for title, hint in titles.values() if hint})
        rows[device_name(device)], total = page.rows(), total + count
    metadata = metadata | {"default_device": request.default_device}
    return {"metadata": metadata, "columns": columns, "rows": rows, "total_rows": total}


def events_reply(request: Request, paging: Paging) -> Json:
    units = {"size": request.size_unit, "time": request.time_unit}
    titles = {key: (title.format(**units), hint) for key, (title, hint) in _EVENTS.items()}
    tables = {device: events_table(request, device) for device in request.devices}
    return _tables_reply(request, {"title": "Memory Events"}, titles, tables, paging)


def events_table(request: Request, device: int) -> Table:
    """The blocks that are allocated or released in the window."""
    trace, pairs, (start, end) = request.trace, blocks(request.trace, device), request.window
    allocated, released = (take(trace.memory.time, rows) for rows in (pairs.allocation, pairs.release))
    times = {"allocated": allocated, "released": released}
    times["duration"] = np.where((allocated == NONE) | (released == NONE), NONE, released - allocated)
    shown = {key: np.where(ns == NONE, np.nan, ns / TIME_UNITS[request.time_unit]) for key, ns in times.items()}
    operator, event = _allocator_labels(trace, device), take(allocations.allocators(trace), pairs.allocation)
    table = Table({"operator": operator, "size_bytes": pairs.size_bytes, **shown, "event": event})
    return table[np.flatnonzero(((start <= allocated) & (allocated < end)) | ((start <= released) & (released < end)))]


@memoised
def _allocator_labels(trace: Trace, device: int) -> TextColumn:
    """`aten::empty` alone says nothing, so it is shown with its caller."""
    host, row = trace.host, take(allocations.allocators(trace), blocks(trace, device).allocation)
    row = np.where(take(host.kind == HostKind.STEP, row, True), NONE, row)
    name, caller = take(host.name, row), take(host.parent, row)
    is_empty = take(trace.tagged(Tag.EMPTY_TENSOR), row, False)
    caller_name = np.where(is_empty & take(host.kind != HostKind.STEP, caller, False), take(host.name, caller), NONE)
    groups = Groups(name, caller_name)
    texts = [
        "<unknown>"
        if own == NONE
        else trace.names[own]
        if outer == NONE
        else f"{trace.names[outer]} ({trace.names[own]})"
        for own, outer in zip(name[groups.first].tolist(), caller_name[groups.first].tolist(), strict=True)
    ]
    return TextColumn(groups.of_row, texts)


def curve_reply(request: Request, points: int) -> Json:
    trace, size_unit, time_unit = request.trace, request.size_unit, request.time_unit
    rows, peaks = {}, {}
    for device in request.devices:
        shown = curve(trace, device).between(*request.window).thinned(max(1, points // 4 - 2))
        # Each level holds until the next event, so every point but the first comes after a corner.
        time = np.repeat(shown.time, 2)[1:] / TIME_UNITS[time_unit]
        levels = (
            np.repeat(column, 2)[:-1] / SIZE_UNITS[size_unit]
            for column in (shown.allocated_bytes, shown.reserved_bytes)
        )
        rows[device_name(device)] = np.column_stack([time, *levels]).tolist()
        peak = shown.allocated_bytes.max(initial=0) / SIZE_UNITS[size_unit]
        peaks[device_name(device)] = f"Peak Memory Usage: {peak:.1f}{size_unit}"
    capacities = {device_name(device): capacity_bytes(trace, device) for device in request.devices}
    metadata = {
        "default_device": request.default_device,
        "devices": sorted(rows),
        "peaks": peaks,
        "totals": {name: size / SIZE_UNITS[size_unit] for name, size in capacities.items() if size},
        "first_ts": trace.origin_ns / 1000,
        "time_metric": time_unit,
        "memory_metric": size_unit,
        "time_factor": 1000 / TIME_UNITS[time_unit],
        "memory_factor": 1 / SIZE_UNITS[size_unit],
    }
    hints = {
        f"Time ({time_unit})": "Since the trace's start.",
        f"Allocated ({size_unit})": "The memory that tensors hold.",
        f"Reserved ({size_unit})": "The memory that the caching allocator holds, used or not.",
    }
    columns = [{"name": name, "type": "number", "tooltip": hint} for name, hint in hints.items()]
    return {"metadata": metadata, "columns": columns, "rows": rows}


def summary_reply(scope: Scope, device: int) -> Json:
    trace, window, in_steps = scope.trace, scope.host_window, scope.in_steps()
    growth, later_steps = allocations.growth(in_steps, device), max(1, len(in_steps.steps) - 1)
    failed = failed_requests(trace, device)
    failures = Table({"time_us": us(trace.memory.time[failed]), "size_bytes": trace.memory.size_bytes[failed]})
    step_ends = Table({"step": TextColumn.of(in_steps.steps.names), "allocated_bytes": growth.at_step_end_bytes})
    return {
        "device": device_name(device),
        "devices": [device_name(other) for other in memory_devices(trace)],
        "capacity_bytes": capacity_bytes(trace, device),
        "is_running_sum": curve(trace, device).is_running_sum,
        "has_addresses": has_addresses(trace, device),
        "start_us": us(window[0]),
        "end_us": us(min(window[1], trace.end_ns)),
        "out_of_memory": failures.head(100).records(),
        "peak": _peak_record(trace, device, window),
        "growth": {
            "per_step_bytes": growth.per_step_bytes,
            "step_ends": step_ends.records(),
            "holders": {
                place.value: _holder_records(allocations.growers(in_steps, device, place), later_steps)
                for place in Place
            },
        },
    }


def _peak_record(trace: Trace, device: int, window: Window) -> Json | None:
    if (top := allocations.peak(trace, device, window)) is None:
        return None
    return {
        "time_us": us(top.time),
        "allocated_bytes": top.allocated_bytes,
        "reserved_bytes": top.reserved_bytes,
        "earlier_bytes": top.earlier_bytes,
        "event": top.event,
        "operator": place_of(trace, Place.OPERATOR, top.event),
        "holders": {place.value: _holder_records(allocations.holders_at(trace, top, place), 1) for place in Place},
    }


def _holder_records(holders: Holders, steps: int) -> list[Json]:
    figures: dict[str, Ints | Floats] = {
        "size_bytes": np.round(holders.size_bytes / steps),
        "blocks": holders.blocks / steps,
    }
    return Table({"name": TextColumn.of(holders.names)} | figures).head(_HOLDERS_SHOWN).records()
