"""Replays the steps with some of their work changed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from torch_tb_profiler.analysis.core.memo import memoised
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.core.steps import Steps
from torch_tb_profiler.analysis.gpu.utilization import events_by_device
from torch_tb_profiler.analysis.replay.changes import Change, HostClock, ScaleHost, Unblock, changed_lags
from torch_tb_profiler.analysis.replay.graph import EdgeKind, Graph, graph_of
from torch_tb_profiler.analysis.replay.program import foreign_share, program_ends
from torch_tb_profiler.analysis.replay.queued import queued_work
from torch_tb_profiler.arrays import NONE, Floats, Ints, running_sum, take
from torch_tb_profiler.errors import NotFoundError
from torch_tb_profiler.text import duration

_MOST_EVENTS = 25_000
"""A replay walks its edges one by one. Beyond this many device events, it takes fewer steps."""
_MOST_TYPICAL_STEPS = 8
_MOST_FOREIGN_SHARE = 0.5
_USUAL_LAG_NS = 100_000
UNSURE_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Replay:
    scope: Scope
    """The steps that count. The graph also has those that were left out between them."""
    graph: Graph
    clock: HostClock
    lag_ns: Floats
    time: Floats
    deciding: Ints
    """Per node: when it happens, and the edge that decides that. The first two nodes have no edge."""

    @cached_property
    def step_ranges(self) -> tuple[Floats, Floats]:
        """By the rule that finds the recorded ones."""
        nodes, step = _step_ends(self.graph)
        end = np.full(len(every := self.graph.scope.steps), self.time[0])
        np.maximum.at(end, step, self.time[nodes])
        end = np.maximum.accumulate(end)
        host_start = self.time[self.graph.point(every.host_start)]
        counted = np.isin(every.rows, self.scope.steps.rows)
        return np.maximum(host_start, np.append(self.time[0], end[:-1]))[counted], end[counted]

    @cached_property
    def _host_work(self) -> Ints:
        """The host's edges in the steps that count."""
        graph, steps = self.graph, self.scope.steps
        return np.flatnonzero((graph.kind == EdgeKind.HOST) & (steps.at_host_time(graph.time[graph.source]) != NONE))

    @cached_property
    def step_ns(self) -> float:
        """The mean. A host that is ahead at first hides its own work for a while, but not in the long run."""
        steps, (start, end) = self.scope.steps, self.step_ranges
        # Where it was slower than the steps even in the recording, only its change is known to matter.
        share = min(1, steps.duration.sum() / max(1, self.graph.lag_ns[self._host_work].sum()))
        return max(float((end - start).mean()), float(share * self.lag_ns[self._host_work].sum() / len(steps)))

    @property
    def outlasts_head_start(self) -> bool:
        """Whether the host's own work sets the step, once its head start is used up."""
        start, end = self.step_ranges
        return self.step_ns > float((end - start).mean()) + 1

    @cached_property
    def path(self) -> Ints:
        """The chain of edges that decides when the last step ends."""
        if self.outlasts_head_start:
            return self._host_work
        ends, _ = _step_ends(self.graph)
        node, path = int(ends[self.time[ends].argmax()]), []
        deciding, source = self.deciding.tolist(), self.graph.source.tolist()
        while (edge := deciding[node]) != NONE:
            path.append(edge)
            node = source[edge]
        return np.array(path[::-1], np.int64)

    @property
    def counted_path(self) -> Ints:
        """Those of its edges that ended in a step that counts."""
        return np.compress(self.scope.step_time.holds(self.graph.time[self.graph.target[self.path]] - 1), self.path)

    @property
    def unexplained_ns(self) -> float:
        """Per step: the long delays on the critical path."""
        lag_ns = self.lag_ns[self.counted_path[self.graph.kind[self.counted_path] > EdgeKind.DEVICE]]
        return float(lag_ns[lag_ns > _USUAL_LAG_NS].sum() / len(self.scope.steps))


def obstacle(scope: Scope) -> str | None:
    """Why these steps cannot be replayed."""
    scope = scope.in_steps()
    if scope.selection.has_window:
        return "a replay needs whole steps, and there are none from start_us to end_us"
    if (share := foreign_share(scope)) > _MOST_FOREIGN_SHARE:
        return f"these steps cannot be replayed: their threads did not launch {share:.0%} of the device's work"
    return None


@memoised
def replayed_steps(scope: Scope) -> Scope:
    """The whole steps or, of very many, the consecutive ones whose mean is nearest to that of all."""
    if reason := obstacle(scope):
        raise NotFoundError(reason)
    scope = scope.in_steps()
    steps = scope.steps
    count = max(1, len(steps) * _MOST_EVENTS // max(_MOST_EVENTS, int(scope.has_device.sum())))
    if count == len(steps):
        return scope
    count, before_ns = min(count, _MOST_TYPICAL_STEPS), running_sum(steps.duration)
    first = int(np.abs((before_ns[count:] - before_ns[:-count]) / count - steps.duration.mean()).argmin())
    selection = replace(scope.selection, first_step=steps.names[first], last_step=steps.names[first + count - 1])
    return replace(scope, selection=selection, steps=steps[np.arange(first, first + count)])


@memoised
def recorded_replay(scope: Scope) -> Replay:
    return replay(scope, ())


def replay(scope: Scope, changes: Sequence[Change]) -> Replay:
    scope = replayed_steps(scope)
    graph = graph_of(scope.unbroken())
    clock = HostClock(graph, changes)
    lag_ns = changed_lags(graph, changes, clock)
    found = Replay(scope, graph, clock, lag_ns, *_walk(graph, lag_ns, lead_ns=0))
    if not (graph.scope.steps.are_marked and any(isinstance(change, Unblock) for change in changes)):
        return found
    # A host that no longer waits would have been ahead at the start too, as it is at the end.
    lead_ns = found.step_ranges[1][-1] - found.time[graph.point(graph.scope.steps.host_end[-1])]
    return Replay(scope, graph, clock, lag_ns, *_walk(graph, lag_ns, lead_ns))


def doubts_of(recorded: Replay, changed: Replay) -> Iterator[str]:
    """Why the prediction is unsure. A change may bring delays onto the path that were hidden before."""
    scope = recorded.scope
    stalls_ns = (queued_work(scope, device).stalled_ns / len(scope.steps) for device in events_by_device(scope.trace))
    if (
        delay_ns := max([recorded.unexplained_ns, changed.unexplained_ns, *stalls_ns])
    ) >= UNSURE_SHARE * recorded.step_ns:
        yield (
            f"A step has {duration(delay_ns)} of delays that nothing in the trace explains, so predictions are unsure."
        )
    if (share := foreign_share(recorded.scope)) >= UNSURE_SHARE:
        yield f"The steps' own threads did not launch {share:.0%} of the device's work, so predictions are unsure."


def saving_ns(scope: Scope, changes: Sequence[Change]) -> float | None:
    """Per step. None if the replay cannot tell."""
    if obstacle(scope):
        return None
    typical = replayed_steps(scope)
    # The steps that are replayed may have more or less than their share of what only some steps do.
    in_typical_ns, in_all_ns = (_changed_host_ns(steps, changes) for steps in (typical.steps, scope.steps))
    if in_all_ns and not in_typical_ns:
        return None
    saved_ns = float(typical.steps.duration.mean()) - replay(scope, changes).step_ns
    return saved_ns * in_all_ns / in_typical_ns if in_all_ns else saved_ns


def _changed_host_ns(steps: Steps, changes: Sequence[Change]) -> float:
    times = (change.time for change in changes if isinstance(change, ScaleHost))
    return sum(float(time.within(steps.host_start, steps.host_end).mean()) for time in times)


def _walk(graph: Graph, lag_ns: Floats, lead_ns: float) -> tuple[Floats, Ints]:
    recorded = graph.time
    time = [float(recorded[0]), float(recorded[1] - lead_ns)] + [-math.inf] * (len(recorded) - 2)
    deciding = [NONE] * len(recorded)
    for edge, (source, target, lag) in enumerate(
        zip(graph.source.tolist(), graph.target.tolist(), lag_ns.tolist(), strict=True)
    ):
        if time[source] + lag > time[target]:
            time[target], deciding[target] = time[source] + lag, edge
    return np.array(time), np.array(deciding)


@memoised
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
