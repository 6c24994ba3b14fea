"""Python that holds up the step, and is not the dispatch of operators."""

from dataclasses import dataclass

import numpy as np

from torch_tb_profiler.analysis.core.intervals import Intervals
from torch_tb_profiler.analysis.core.roles import time_of
from torch_tb_profiler.analysis.host.phases import optimizer_time
from torch_tb_profiler.analysis.host.places import is_annotated_place
from torch_tb_profiler.analysis.host.python import function_times, main_thread, python_time, while_devices_idle
from torch_tb_profiler.analysis.host.stacks import is_user_frame
from torch_tb_profiler.analysis.replay.changes import ScaleHost
from torch_tb_profiler.analysis.replay.communication import waits_for_collectives
from torch_tb_profiler.analysis.replay.program import is_of_program
from torch_tb_profiler.arrays import NONE, Ints, Mask
from torch_tb_profiler.findings.cause import Cause, Evidence, Remedy
from torch_tb_profiler.findings.culprits import place_phrase
from torch_tb_profiler.findings.inspection import Inspection
from torch_tb_profiler.findings.wording import Phrasing, Recurrence, Wording, code
from torch_tb_profiler.text import duration, plural
from torch_tb_profiler.trace.meanings import DeviceKind, HostKind, Tag
from torch_tb_profiler.trace.trees import nearest, outermost

_LEAST_SHARE = 0.1
_LEAST_SHARE_WITHOUT_STACKS = 0.2
_LONG_NS = 1_000_000
"""Dispatching one operator never takes this long."""
_TINY_OPERATOR_NS = 50_000
_MOSTLY = 0.8
_MANY_CALLS = 2000
_MODEL_WORK = (
    Tag.MODULE
    | Tag.LIGHTNING_MODULE
    | Tag.BACKWARD
    | Tag.OPTIMIZER
    | Tag.COLLECTIVE
    | Tag.COMPILED_REGION
    | Tag.BACKWARD_NODE
    | Tag.TENSOR_CORE_OPERATOR
)


@dataclass(frozen=True, kw_only=True, eq=False)
class PythonHotspot(Cause):
    steps: Recurrence
    function: str
    is_whole_function: bool
    hottest: str
    hottest_ns: float
    calls_per_step: float

    def wording(self, say: Phrasing) -> Wording:
        subject = code(self.function) if self.is_whole_function else f"The Python in {code(self.function)}"
        detail = f"{subject} {self.steps.phrase(say)}."
        if self.hottest != self.function:
            detail += f" The hottest function inside is {code(self.hottest)}, with {duration(self.hottest_ns)}."
        if self.calls_per_step >= _MANY_CALLS:
            detail += (
                f" Recording its {plural(round(self.calls_per_step), 'call')} slows it, so the saving is smaller "
                "without `with_stack`."
            )
        names = [name.rpartition(": ")[2] for name in (self.function, self.hottest)]
        background = "the data loader's workers" if say.setup.has_loader else "another process"
        return Wording(
            f"Python in {code(next((name for name in names if name.isidentifier()), names[0]))} holds up the step",
            detail,
            f"Replace its loops with tensor operations, run it less often, or move it to {background} so that it "
            "overlaps the step. If it waits for a file or the network, fetch ahead on a thread.",
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class UnseenPython(Cause):
    steps: Recurrence
    annotation: str
    last_operator: str

    def wording(self, say: Phrasing) -> Wording:
        place = place_phrase([self.annotation] if self.annotation else [])
        after = f", after {code(self.last_operator)}" if self.last_operator else ""
        where = f" The longest stretch is{place}{after if place else after[1:]}." if place or after else ""
        return Wording(
            "Python outside the model holds up the step",
            f"In stretches of 1 ms or more, it {self.steps.phrase(say)}.{where}",
            "Record with `with_stack=True` to see which function it is, and whether it works or waits.",
        )


def find(seen: Inspection) -> PythonHotspot | UnseenPython | None:
    trace = seen.trace
    if not trace.has_operators:
        return None
    others = seen.claimed_time | seen.time_tagged(Tag.LOADER | Tag.COMPILE | Tag.COMPILED_GRAPH)
    python = _apart_from(python_time(seen.scope), waits_for_collectives(seen.scope)) - others
    if not seen.reaches(seen.per_step(while_devices_idle(trace, python).total), _LEAST_SHARE / 2):
        return None
    barriers = _model_work(seen)
    light = python | ((_tiny_operators(seen, barriers) & seen.host_time) - others - optimizer_time(trace))
    if main_thread(seen.scope) == NONE:
        return _unseen(seen, light.at_least(_LONG_NS) - seen.time_tagged(Tag.DYNAMO_REGION))
    return _hotspot(seen, light, outermost(trace.frames, _does_only_python(seen, light, barriers)), others)


def _model_work(seen: Inspection) -> Ints:
    """When each piece of the model's work begins, in order."""
    trace, host, device = seen.trace, seen.trace.host, seen.trace.device
    is_model = trace.tagged(_MODEL_WORK)
    is_model[device.anchor[(device.kind == DeviceKind.KERNEL) & (device.anchor != NONE)]] = True
    is_model[host.forward[host.forward != NONE]] = True
    return np.sort(host.start[is_model & is_of_program(seen.scope, host)])


def _tiny_operators(seen: Inspection, barriers: Ints) -> Intervals:
    """Such as those of a loop over a tensor's elements."""
    host = seen.trace.host
    calls = time_of(host, (host.kind >= HostKind.OPERATOR) & is_of_program(seen.scope, host))
    is_tiny = calls.end - calls.start < _TINY_OPERATOR_NS
    is_tiny &= np.searchsorted(barriers, calls.start) == np.searchsorted(barriers, calls.end)
    return Intervals(calls.start[is_tiny], calls.end[is_tiny])


def _apart_from(time: Intervals, waits: Intervals) -> Intervals:
    """A stretch that touches a wait for a collective is part of that wait."""
    is_apart = waits.within(time.start - 1, time.end + 1) == 0
    return Intervals(time.start[is_apart], time.end[is_apart])


def _hotspot(seen: Inspection, light: Intervals, is_whole: Mask, others: Intervals) -> PythonHotspot | None:
    """The outermost function that does nothing else or, failing that, the innermost one around long stretches."""
    trace, frames, scope = seen.trace, seen.trace.frames, seen.scope
    wholes = time_of(frames, is_whole) - others - optimizer_time(trace)
    stretches = light.at_least(_LONG_NS) - wholes
    # A stretch in torch's own Python is a stall of the process, and nothing that the user wrote.
    is_code = is_user_frame(trace) | trace.names_tagged(Tag.TORCH_CODE)[frames.name]
    candidates = []
    for time, is_function in ((wholes, is_whole), (stretches, is_code)):
        times = function_times(scope, while_devices_idle(trace, time), is_function)
        for index in np.flatnonzero(is_user_frame(trace)[times.longest])[:1].tolist():
            candidates.append((times.time_ns[index], int(times.longest[index]), time, is_function))
    if not candidates:
        return None
    idle_ns, longest, time, is_function = max(candidates, key=lambda candidate: candidate[0])
    if not seen.reaches(seen.per_step(idle_ns), _LEAST_SHARE):
        return None
    is_own = is_function & (frames.name == frames.name[longest]) & (frames.track == frames.track[longest])
    is_inside = nearest(frames.parent, is_own) != NONE
    time &= time_of(frames, is_own) - time_of(frames, is_inside & is_function & ~is_own)
    inner, name = function_times(scope, time, is_inside), trace.names[frames.name[longest]]
    return PythonHotspot(
        estimate_ns=seen.per_step(idle_ns),
        remedy=Remedy("that code took no time", [ScaleHost(time, 0)]),
        evidence=Evidence("Trace", event=f"frames:{longest}"),
        claims=(name, *_annotations_in(seen, time)),
        claimed_time=time,
        steps=Recurrence.of(scope.steps, time),
        function=name,
        is_whole_function=bool(is_whole[longest]),
        hottest=trace.names[frames.name[inner.longest[0]]],
        hottest_ns=seen.per_step(inner.time_ns[0]),
        calls_per_step=seen.per_step(time.holds(frames.start[is_inside]).sum()),
    )


def _does_only_python(seen: Inspection, light: Intervals, barriers: Ints) -> Mask:
    """Per frame: whether it is the user's, runs no part of the model, and is mostly Python and tiny operators."""
    trace, frames, barriers = seen.trace, seen.trace.frames, np.union1d(barriers, seen.scope.steps.host_start)
    rows = np.flatnonzero(is_user_frame(trace) & (frames.track == main_thread(seen.scope)))
    start, end = frames.start[rows], frames.end[rows]
    is_clear = np.searchsorted(barriers, start, "right") >= np.searchsorted(barriers, end)
    found = np.zeros(len(frames), bool)
    found[rows] = is_clear & (light.within(start, end) >= _MOSTLY * (end - start)) & seen.host_time.holds(start)
    return found


def _unseen(seen: Inspection, time: Intervals) -> UnseenPython | None:
    trace, host = seen.trace, seen.trace.host
    idle = while_devices_idle(trace, time)
    if not seen.reaches(lost_ns := seen.per_step(idle.total), _LEAST_SHARE_WITHOUT_STACKS):
        return None
    start = time.start[idle.within(time.start, time.end).argmax()]
    before = np.flatnonzero(
        outermost(host, host.kind == HostKind.OPERATOR) & is_of_program(seen.scope, host) & (host.end <= start)
    )
    last, annotations = before[host.end[before].argmax()] if len(before) else NONE, _annotations_in(seen, time)
    return UnseenPython(
        estimate_ns=lost_ns,
        remedy=Remedy("that code took no time", [ScaleHost(time, 0)]),
        evidence=Evidence("Critical path"),
        claims=tuple(annotations),
        claimed_time=time,
        steps=Recurrence.of(seen.scope.steps, time),
        annotation=annotations[-1] if annotations else "",
        last_operator="" if last == NONE else trace.names[host.name[last]],
    )


def _annotations_in(seen: Inspection, time: Intervals) -> list[str]:
    """Those around the middle of its longest stretch, the outermost first."""
    trace, host, longest = seen.trace, seen.trace.host, (time.end - time.start).argmax()
    middle = (time.start[longest] + time.end[longest]) // 2
    is_around = (
        is_annotated_place(trace) & is_of_program(seen.scope, host) & (host.start <= middle) & (middle < host.end)
    )
    is_around[seen.scope.steps.rows[seen.scope.steps.rows != NONE]] = False
    return [trace.names[name] for name in host.name[is_around].tolist()]
