"""`torch.compile` at work after the job's first steps."""

from dataclasses import dataclass

import numpy as np

from torch_tb_profiler.analysis.core.roles import time_of
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.core.steps import find_steps
from torch_tb_profiler.arrays import Ints
from torch_tb_profiler.findings.cause import Cause, Evidence
from torch_tb_profiler.findings.inspection import Inspection
from torch_tb_profiler.findings.wording import Phrasing, Wording, steps_named
from torch_tb_profiler.text import duration
from torch_tb_profiler.trace.meanings import Tag

_WARM_UP_STEPS = 2


@dataclass(frozen=True, kw_only=True, eq=False)
class Recompilation(Cause):
    steps: list[str]
    total_ns: int
    median_step_ns: float

    def wording(self, say: Phrasing) -> Wording:
        return Wording(
            f"`torch.compile` compiles again in {steps_named(self.steps)}",
            f"That takes {duration(self.total_ns)}, while the median step takes {duration(self.median_step_ns)}.",
            "Run with `TORCH_LOGS=recompiles` to see which guard failed. If a shape changes, pad it, or mark it with "
            "`torch._dynamo.mark_dynamic`.",
        )


def compiling_ns(scope: Scope) -> Ints:
    """Per step."""
    compiling = time_of(scope.trace.host, scope.trace.tagged(Tag.COMPILE))
    return compiling.within(scope.steps.host_start, scope.steps.host_end)


def find(seen: Inspection) -> Recompilation | None:
    steps, host, time_ns = seen.scope.steps, seen.trace.host, compiling_ns(seen.scope)
    first = find_steps(seen.trace, seen.scope.selection.step_marker).names[0]
    late = np.flatnonzero((time_ns > 0) & [name != first or _is_after_warm_up(name) for name in steps.names])
    if not (len(late) and steps.are_marked):
        return None
    ranges = np.flatnonzero(seen.trace.tagged(Tag.COMPILE) & (host.end > steps.host_start[late[0]]))
    return Recompilation(
        saving_ns=seen.per_step(time_ns[late].sum()),
        evidence=Evidence("Trace", event=f"host:{ranges[host.duration(ranges).argmax()]}"),
        steps=steps[late].names,
        total_ns=int(time_ns[late].sum()),
        median_step_ns=float(np.median(steps.duration)),
    )


def _is_after_warm_up(step_name: str) -> bool:
    return step_name.isdecimal() and int(step_name[-9:]) >= _WARM_UP_STEPS
