"""What the rules look at, and the wording that they share."""

from dataclasses import dataclass
from functools import cached_property

from torch_tb_profiler.analysis.core.roles import Role, activity, time_of
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.gpu.idle import IdleCause, idle, idle_places
from torch_tb_profiler.analysis.gpu.utilization import events_by_device
from torch_tb_profiler.analysis.host.costs import CostKind, ExtraCost
from torch_tb_profiler.analysis.host.places import Place, place_of
from torch_tb_profiler.analysis.ranks.job import Job
from torch_tb_profiler.text import duration
from torch_tb_profiler.trace.meanings import HostKind
from torch_tb_profiler.trace.model import Trace

_LONGEST_NAME = 90


@dataclass(frozen=True, eq=False)
class Case:
    selected: Scope
    scope: Scope
    """The steps that a rule looks at."""
    job: Job | None

    @property
    def trace(self) -> Trace:
        return self.scope.trace

    @cached_property
    def step_ns(self) -> float:
        return max(self.per_step(self.scope.steps.duration.sum()), 1)

    @cached_property
    def device(self) -> int | None:
        """The busiest GPU. Another that only holds a few tensors is idle by design."""
        events = self.trace.device
        time_ns = {device: events.duration(rows).sum() for device, rows in events_by_device(self.trace).items()}
        return max(time_ns, key=time_ns.__getitem__, default=None)

    def per_step(self, total: float) -> float:
        return float(total) / self.scope.step_count

    def reaches(self, time_ns: float, share: float) -> bool:
        return time_ns >= share * self.step_ns

    def amount(self, time_ns: float) -> str:
        """A time per step, in words."""
        whole = "each step" if self.scope.steps.are_marked else "the recording"
        return f"{duration(time_ns)} ({time_ns / self.step_ns:.0%}) of {whole}"

    @property
    def a_step(self) -> str:
        return "a step" if self.scope.steps.are_marked else "in all"

    def saving_us(self, time_ns: float) -> float:
        return round(min(time_ns, self.step_ns)) / 1000

    def kernel_saving_us(self, time_ns: float) -> float:
        """Faster kernels save no more than the step has beyond the host's own work."""
        active = activity(self.trace)
        operators = time_of(self.trace.host, self.trace.host.kind == HostKind.OPERATOR)
        working = (operators | active[Role.DATA_LOADER]) - active[Role.RUNTIME]
        host_ns = self.per_step(working.within(self.scope.steps.host_start, self.scope.steps.host_end).sum())
        return self.saving_us(min(time_ns, max(0, self.step_ns - host_ns)))

    def gpu_page(self, section: str) -> dict[str, str]:
        return {"view": "GPU", "section": section, "device": str(self.device)}

    def where(self, row: int) -> str:
        """Where a host event is called, as the end of a sentence."""
        line, annotation = (place_of(self.trace, place, row) for place in (Place.SOURCE_LINE, Place.ANNOTATION))
        return f" at {code(line)}" if line else f" in {code(annotation)}" if annotation else ""

    def idle_in(self, *causes: IdleCause) -> str:
        """A sentence on the line or annotation that holds most of this idle time, if one holds a third."""
        assert self.device is not None
        is_wanted = [cause in causes for cause in idle(self.scope, self.device).by_cause]
        for place in (Place.SOURCE_LINE, Place.ANNOTATION):
            found = idle_places(self.scope, self.device, place)
            time_ns = found.time_ns[:, is_wanted].sum(axis=1)
            if 3 * time_ns[1:].max(initial=0) > time_ns.sum():
                worst = int(time_ns[1:].argmax()) + 1
                return f" {duration(self.per_step(time_ns[worst]))} of that is in {code(found.names[worst])}."
        return ""


def code(name: str) -> str:
    shown = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME // 2]}…{name[-_LONGEST_NAME // 2 :]}"
    return "`" + shown.replace("`", "'") + "`"


def extra_time(costs: list[ExtraCost], usual: str) -> str:
    """Sentences on where a slow rank or step spends its extra time."""
    if not costs:
        return " No one annotation or operator explains it."
    first, *others = costs
    places = [
        f"the kernels of {code(cost.name)}" if cost.kind is CostKind.KERNELS else code(cost.name) for cost in costs
    ]
    times = f"{duration(first.time_ns)} against {duration(first.usual_ns) if first.usual_ns else 'none'} {usual}"
    return f" The extra time is in {places[0]}: {times}." + (f" It also shows in {places[-1]}." if others else "")
