"""What the steps wait for. Each instant of a step goes to the one piece of work that holds it up then."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

import numpy as np

from torch_tb_profiler.analysis.core.intervals import Intervals, union
from torch_tb_profiler.analysis.core.memo import memoised
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.replay.graph import EdgeKind, graph_of
from torch_tb_profiler.analysis.replay.prediction import critical_edges, replayed_steps
from torch_tb_profiler.analysis.replay.waits import program_threads
from torch_tb_profiler.arrays import NONE, Groups, Ints, lookup, rows_by, sum_by, take
from torch_tb_profiler.trace.meanings import DeviceKind, HostKind
from torch_tb_profiler.trace.model import DeviceRows, HostRows, Trace
from torch_tb_profiler.trace.trees import nearest, outermost


class PathKind(Enum):
    KERNEL = "kernel"
    COLLECTIVE = "collective"
    COPY = "copy"
    OPERATOR = "operator"
    HOST = "host"
    DELAY = "delay"


_DELAYS = {
    EdgeKind.LAUNCH: "From a launch to its start",
    EdgeKind.STREAM: "Between the events of a stream",
    EdgeKind.OTHER_STREAM: "After a wait for another stream",
    EdgeKind.SYNC: "Returning from a sync",
}
_OUTSIDE = "Outside any operator or annotation"


@dataclass(frozen=True)
class PathEntry:
    kind: PathKind
    name: str
    time_ns: float


@memoised
def critical_path(scope: Scope) -> list[PathEntry]:
    """Per step, the longest first."""
    scope = replayed_steps(scope)
    graph = graph_of(scope)
    path = critical_edges(graph)
    # Kernels of a stream may overlap a little, so each edge gets only the time that no earlier one has.
    end = np.maximum.accumulate(graph.time[graph.target[path]])
    start = np.append(graph.time[graph.source[path[:1]]], end)[:-1]
    time_ns, kind = scope.step_time.within(start, end), graph.kind[path]

    on_host, on_device = kind == EdgeKind.HOST, kind == EdgeKind.DEVICE
    entries = [
        *_on_device(scope.trace, graph.event_ending_at(graph.target[path[on_device]]), time_ns[on_device]),
        *_on_host(scope, union(start[on_host], end[on_host]) & scope.step_time),
        *(PathEntry(PathKind.DELAY, name, time_ns[kind == delay].sum()) for delay, name in _DELAYS.items()),
    ]
    totals_ns = Counter[tuple[PathKind, str]]()
    for entry in entries:
        totals_ns[entry.kind, entry.name] += int(entry.time_ns)
    return [PathEntry(*key, total_ns / len(scope.steps)) for key, total_ns in totals_ns.most_common() if total_ns]


def _on_device(trace: Trace, rows: DeviceRows, time_ns: Ints) -> Iterator[PathEntry]:
    device = trace.device
    by_name = Groups(device.name[rows])
    for row, total_ns in zip(rows[by_name.first].tolist(), by_name.sum(time_ns).tolist(), strict=True):
        kind = PathKind.KERNEL if device.kind[row] == DeviceKind.KERNEL else PathKind.COPY
        yield PathEntry(
            PathKind.COLLECTIVE if device.is_communication[row] else kind, trace.names[device.name[row]], total_ns
        )


def _on_host(scope: Scope, time: Intervals) -> Iterator[PathEntry]:
    """By the outermost operator or, outside any, by the innermost annotation."""
    trace, host = scope.trace, scope.trace.host
    is_of_program = np.isin(host.track, program_threads(scope))
    operators = np.flatnonzero(outermost(host, host.kind >= HostKind.OPERATOR) & is_of_program)
    # A thread may wait inside an operator of its own while another one runs.
    for _, members in rows_by(-host.track[operators]):
        rows = operators[members]
        yield from _by_name(trace, PathKind.OPERATOR, rows, time.within(host.nest_start[rows], host.nest_end[rows]))
        time -= union(host.nest_start[rows], host.nest_end[rows])

    is_annotation = (host.kind == HostKind.ANNOTATION) & is_of_program
    is_annotation[scope.steps.rows[scope.steps.rows != NONE]] = False
    annotations = np.flatnonzero(is_annotation)
    for _, members in rows_by(-host.track[annotations]):
        rows = annotations[members]
        total_ns = time.within(host.nest_start[rows], host.nest_end[rows])
        outer = lookup(rows, take(nearest(host.parent, is_annotation), host.parent[rows]))
        yield from _by_name(trace, PathKind.HOST, rows, total_ns - sum_by(outer, total_ns, len(rows)))
        time -= union(host.nest_start[rows], host.nest_end[rows])
    yield PathEntry(PathKind.HOST, _OUTSIDE, time.total)


def _by_name(trace: Trace, kind: PathKind, rows: HostRows, time_ns: Ints) -> Iterator[PathEntry]:
    names = trace.host.name[rows]
    groups = Groups(names)
    for name, total_ns in zip(names[groups.first].tolist(), groups.sum(time_ns).tolist(), strict=True):
        yield PathEntry(kind, trace.names[name], total_ns)
