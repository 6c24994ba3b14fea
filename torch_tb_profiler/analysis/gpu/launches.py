"""How work reaches one GPU: how far the host runs ahead, and how fast copies go."""

import re
from dataclasses import dataclass

import numpy as np

from torch_tb_profiler.analysis.core.intervals import StepFunction, stacked
from torch_tb_profiler.analysis.core.memo import memoised
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.gpu.busy import device_kernels, is_copy
from torch_tb_profiler.arrays import NONE, Floats, Groups, Ints, ratio

TINY_NS = 10_000
"""A kernel that runs for less than this costs the host about as much to launch as it costs the GPU to run."""

_DIRECTIONS = {"HtoD": "Host to device", "DtoH": "Device to host", "DtoD": "Device to device", "PtoP": "Peer to peer"}
_DIRECTION = re.compile(r"([HDP])(?:ost|evice|eer)?_?(?:to|To|TO_|2)([HDP])")


@dataclass(frozen=True)
class Launches:
    kernels: int
    tiny_kernels: int
    median_kernel_ns: float | None
    delay_ns: Ints
    """From the end of each launch call to the start of its kernel."""
    queue: StepFunction
    """How many kernels have been launched and have not yet started."""


@memoised
def launches(scope: Scope, device: int) -> Launches:
    host, events, rows = scope.trace.host, scope.trace.device, device_kernels(scope, device)
    duration, linked = events.duration(rows), rows[events.launch[rows] != NONE]
    start, launch = events.start[linked], events.launch[linked]
    return Launches(
        kernels=len(rows),
        tiny_kernels=int((duration < TINY_NS).sum()),
        median_kernel_ns=float(np.median(duration)) if len(rows) else None,
        delay_ns=(start - host.end[launch]).clip(0),
        queue=stacked(np.minimum(host.start[launch], start), start, np.ones(len(linked)), np.inf),
    )


@dataclass(frozen=True)
class Copies:
    """One entry per direction and kind of host memory. Sizes are NaN where they were not recorded."""

    direction: list[str]
    host_memory: list[str]
    slowest: Ints
    calls: Ints
    size_bytes: Floats
    time_ns: Ints
    gb_per_s: Floats


def _route(name: str) -> tuple[str, str]:
    found = _DIRECTION.search(name)
    direction = _DIRECTIONS.get(f"{found[1]}to{found[2]}", "Other") if found else "Other"
    return direction, next((memory for memory in ("Pageable", "Pinned") if memory in name), "")


@memoised
def copies(scope: Scope, device: int) -> Copies:
    trace, events = scope.trace, scope.trace.device
    rows = np.flatnonzero(scope.has_device & is_copy(trace) & (events.device == device))
    ids: dict[tuple[str, str], int] = {}
    groups = Groups(trace.by_name(events.name[rows], lambda name: ids.setdefault(_route(name), len(ids)), np.int64))
    duration, is_sized = events.duration(rows), events.copied_bytes[rows] != NONE
    size_bytes = np.where(groups.any(is_sized), groups.sum(events.copied_bytes[rows].clip(0)), np.nan)
    return Copies(
        direction=[direction for direction, _ in ids],
        host_memory=[memory for _, memory in ids],
        slowest=rows[groups.argmax(duration)],
        calls=groups.size,
        size_bytes=size_bytes,
        time_ns=groups.sum(duration),
        gb_per_s=ratio(size_bytes, groups.sum(duration * is_sized)),
    )
