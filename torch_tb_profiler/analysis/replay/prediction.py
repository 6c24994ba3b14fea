"""Replays the steps with some of their work made faster or slower."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from torch_tb_profiler.analysis.core.intervals import Intervals, union
from torch_tb_profiler.analysis.core.memo import memoised
from torch_tb_profiler.analysis.core.roles import time_of
from torch_tb_profiler.analysis.core.scope import Scope, select
from torch_tb_profiler.analysis.replay.graph import EdgeKind, Graph, graph_of
from torch_tb_profiler.analysis.replay.waits import foreign_share, program_ends, program_threads
from torch_tb_profiler.arrays import NONE, Array, Floats, Ints, take
from torch_tb_profiler.errors import NotFoundError, UsageError

_MOST_EVENTS = 50_000
"""A replay walks its edges one by one. Beyond this many device events, it takes fewer steps."""
_MOST_FOREIGN_SHARE = 0.5
_USUAL_LAG_NS = 100_000


class Target(Enum):
    KERNEL = "kernel"
    """Device events."""
    HOST = "host"
    """Annotations, modules, operators and Python functions, with all that is inside them."""


@dataclass(frozen=True)
class Edit:
    target: Target
    pattern: str
    factor: float

    @classmethod
    def of(cls, what: str, factor: float) -> "Edit":
        target, _, pattern = what.partition(":")
        if target not in ("kernel", "host") or not pattern:
            raise UsageError(f"expected kernel:NAME or host:NAME, not {what!r}")
        if not (math.isfinite(factor) and 0 <= factor <= 1000):
            raise UsageError(f"{what}: the factor must be from 0 to 1000, not {factor}")
        return cls(Target(target), pattern, factor)


@dataclass(frozen=True)
class Prediction:
    """Times are means over the steps that were replayed."""

    steps: int
    recorded_ns: float
    predicted_ns: float
    unexplained_ns: float
    """On the critical path, and kept as it is by any edit."""
    inferred_waits: int


@memoised
def replayed_steps(scope: Scope) -> Scope:
    """The whole steps or, of very many, those in the middle."""
    scope = scope.in_steps()
    steps = scope.steps
    if scope.selection.has_window:
        raise NotFoundError("a replay needs whole steps, and there are none from start_us to end_us")
    if (share := foreign_share(scope)) > _MOST_FOREIGN_SHARE:
        raise NotFoundError(
            f"these steps cannot be replayed: their threads did not launch {share:.0%} of the device's work"
        )
    count = max(1, len(steps) * _MOST_EVENTS // max(_MOST_EVENTS, int(scope.has_device.sum())))
    if count == len(steps):
        return scope
    names = steps.names[(len(steps) - count) // 2 :][:count]
    return select(scope.trace, replace(scope.selection, first_step=names[0], last_step=names[-1]))


def predict(scope: Scope, edits: Sequence[Edit]) -> Prediction:
    scope = replayed_steps(scope)
    graph = graph_of(scope)
    lag_ns = _edited_lags(graph, edits)
    time, _ = walk(graph, lag_ns)
    path = critical_edges(graph)
    is_delay = (graph.kind[path] > EdgeKind.DEVICE) & (graph.lag_ns[path] > _USUAL_LAG_NS)
    return Prediction(
        steps=len(scope.steps),
        recorded_ns=float(scope.steps.duration.mean()),
        predicted_ns=max(float(_step_times(graph, time).mean()), _host_period_ns(graph, lag_ns)),
        unexplained_ns=float(graph.lag_ns[path[is_delay]].sum() / len(scope.steps)),
        inferred_waits=int((graph.kind == EdgeKind.OTHER_STREAM).sum()),
    )


def walk(graph: Graph, lag_ns: Array) -> tuple[Floats, Ints]:
    """Each node's time, and the edge that decides it. The first two nodes have none."""
    recorded = graph.time
    time = [float(recorded[0]), float(recorded[1])] + [-math.inf] * (len(recorded) - 2)
    deciding = [NONE] * len(recorded)
    for edge, (source, target, lag) in enumerate(
        zip(graph.source.tolist(), graph.target.tolist(), lag_ns.tolist(), strict=True)
    ):
        if time[source] + lag > time[target]:
            time[target], deciding[target] = time[source] + lag, edge
    return np.array(time), np.array(deciding)


@memoised
def critical_edges(graph: Graph) -> Ints:
    """The chain of edges that decides when the last step ends."""
    time, deciding = walk(graph, graph.lag_ns)
    ends, _ = _step_ends(graph)
    node, path = int(ends[time[ends].argmax()]), []
    while (edge := int(deciding[node])) != NONE:
        path.append(edge)
        node = int(graph.source[edge])
    return np.array(path[::-1], np.int64)


def _step_ends(graph: Graph) -> tuple[Ints, Ints]:
    """The nodes that a step's end waits for, and that step."""
    trace, steps, index = graph.scope.trace, graph.scope.steps, np.arange(len(graph.events))
    end = trace.device.end[graph.events]
    owner = steps.at_host_time(take(trace.host.start, trace.device.anchor[graph.events]))
    if not steps.are_marked:
        owner[:] = 0
    holds_up = (owner != NONE) & (end <= take(steps.end, owner))
    nodes = np.append(graph.point(program_ends(graph.scope)), graph.end_node(index[holds_up]))
    return nodes, np.append(np.arange(len(steps)), owner[holds_up])


def _step_times(graph: Graph, time: Floats) -> Floats:
    """By the rule that finds the recorded ones."""
    nodes, step = _step_ends(graph)
    end = np.full(len(graph.scope.steps), time[0])
    np.maximum.at(end, step, time[nodes])
    end = np.maximum.accumulate(end)
    start = np.maximum(time[graph.point(graph.scope.steps.host_start)], np.append(time[0], end[:-1]))
    durations: Floats = end - start
    return durations


def _host_period_ns(graph: Graph, lag_ns: Floats) -> float:
    """A host that is ahead when the replay begins hides its own work for a while, but not in the long run."""
    steps = graph.scope.steps
    is_work = (graph.kind == EdgeKind.HOST) & (steps.at_host_time(graph.time[graph.source]) != NONE)
    # Where it was slower than the steps even in the recording, only its change is known to matter.
    share = min(1, steps.duration.sum() / max(1, graph.lag_ns[is_work].sum()))
    return float(share * lag_ns[is_work].sum() / len(steps))


def _edited_lags(graph: Graph, edits: Sequence[Edit]) -> Floats:
    lag_ns, is_device = graph.lag_ns.astype(float), graph.kind == EdgeKind.DEVICE
    trace, names = graph.scope.trace, graph.scope.trace.device.name[graph.event_ending_at(graph.target[is_device])]
    factor = np.ones(len(names))
    for edit in edits:
        if edit.target is Target.KERNEL:
            if not (is_match := trace.names_matching(edit.pattern)[names]).any():
                raise NotFoundError(f"kernel:{edit.pattern}: no device event of these steps has such a name")
            factor[is_match] *= edit.factor
    lag_ns[is_device] *= factor

    # A blocking call's own work comes after its wait, so both of its edges take the factor of its last stretch.
    is_host = (graph.kind == EdgeKind.HOST) | ((graph.kind == EdgeKind.SYNC) & (graph.lag_ns > 0))
    end = graph.time[graph.target[is_host]]
    host_edits = [edit for edit in edits if edit.target is Target.HOST]
    lag_ns[is_host] = _scaled_ns(graph.scope, host_edits, end - graph.lag_ns[is_host], end)
    return lag_ns


def _scaled_ns(scope: Scope, edits: Sequence[Edit], start: Ints, end: Ints) -> Floats:
    """How long these stretches of the host's program take after the edits. Factors multiply where edits overlap."""
    matches = [_host_time(scope, edit.pattern) for edit in edits]
    edges = np.unique(np.concatenate([start, end, *(edge for time in matches for edge in (time.start, time.end))]))
    piece_ns = np.diff(edges).astype(float)
    for edit, time in zip(edits, matches, strict=True):
        piece_ns[time.within(edges[:-1], edges[1:]) > 0] *= edit.factor
    elapsed_ns = np.append(0, np.cumsum(piece_ns))
    scaled_ns: Floats = elapsed_ns[np.searchsorted(edges, end)] - elapsed_ns[np.searchsorted(edges, start)]
    return scaled_ns


def _host_time(scope: Scope, pattern: str) -> Intervals:
    trace, is_match = scope.trace, scope.trace.names_matching(pattern)
    in_host, in_frames = (
        time_of(tree, is_match[tree.name] & np.isin(tree.track, program_threads(scope)))
        for tree in (trace.host, trace.frames)
    )
    if not (found := (in_host | in_frames) & union(scope.steps.host_start, scope.steps.host_end)).total:
        raise NotFoundError(f"host:{pattern}: nothing on the threads that run these steps has such a name")
    return found
