"""One rank that the others wait for."""

from dataclasses import dataclass

from torch_tb_profiler.analysis.host.costs import CostKind
from torch_tb_profiler.analysis.ranks.collectives import collectives
from torch_tb_profiler.analysis.ranks.job import Job
from torch_tb_profiler.analysis.ranks.stragglers import LateRank, lost_to_straggler_ns, straggler
from torch_tb_profiler.analysis.replay.changes import ScaleDevice, ScaleHost
from torch_tb_profiler.analysis.replay.communication import resized_collectives
from torch_tb_profiler.analysis.replay.edits import Edit, Target, edited_device_rows, edited_host_time
from torch_tb_profiler.findings.cause import Cause, Evidence, Remedy
from torch_tb_profiler.findings.inspection import Inspection
from torch_tb_profiler.findings.wording import Phrasing, Wording, extra_time
from torch_tb_profiler.text import duration, listed, plural


@dataclass(frozen=True, kw_only=True, eq=False)
class SlowRank(Cause):
    late: LateRank
    label: str
    as_late_labels: list[str]

    def wording(self, say: Phrasing) -> Wording:
        late = self.late
        title = f"The other ranks wait for {self.label}"
        detail = (
            f"In {late.late_steps} of {plural(late.steps, 'step')}, {self.label} reaches its collectives about "
            f"{duration(late.delay_ns)} after the others. {extra_time(late.causes, 'on the others')}"
        )
        if self.as_late_labels:
            title += f" and {len(self.as_late_labels)} more"
            detail += f" About as late, and in need of the same fix: {listed(self.as_late_labels)}."
        if late.late_start_ns:
            detail += f" But it already began the step about {duration(late.late_start_ns)} after them."
            return Wording(title, detail, late_start_advice(late.step_before))
        if self.replaces:
            return Wording(title, detail, self.replaces[0].wording(say).fix)
        return Wording(
            title,
            detail,
            "Spread that work evenly over the ranks, or take it out of the step. If they all do the same work, check "
            "that rank's host and GPU for throttling or other jobs.",
        )


def late_start_advice(step_before: str | None) -> str:
    if step_before:
        return f"What held it up is in step {step_before}. Select that step too, and open that rank's trace."
    return "The profiler may only have started later there. Record more steps, and see whether it stays late."


def find(seen: Inspection) -> SlowRank | None:
    if not seen.job or not (late := straggler(seen.job)):
        return None
    # On the straggler's own trace another rule may have found the same delay. That one then only lends its fix.
    is_own_trace = seen.trace.metadata.rank in (None, late.rank)
    return SlowRank(
        estimate_ns=late.gain_ns,
        remedy=_on_time(seen, seen.job, late, is_own_trace),
        may_overlap=True,
        is_always_shown=True,
        evidence=Evidence("Distributed"),
        replaces=tuple(other for other in seen.earlier if is_own_trace and _is_same_delay(other, late)),
        late=late,
        label=seen.job.label(late.worker),
        as_late_labels=[seen.job.label(worker) for worker in late.as_late],
    )


def _on_time(seen: Inspection, job: Job, late: LateRank, is_own_trace: bool) -> Remedy | None:
    """The others wait less. On the late rank itself, the work that makes it late shrinks."""
    words, found = f"{job.label(late.worker)} came no later than the next slowest rank", collectives(seen.trace)
    if not is_own_trace and (position := job.position_of(seen.trace)) is not None:
        lost_ns = lost_to_straggler_ns(job)[job.matching.rank == position]
        return Remedy(words, resized_collectives(seen.scope, found.end - found.start - lost_ns))
    if not (is_own_trace and late.causes):
        return None
    cost = late.causes[0]
    factor = max(0, 1 - late.gain_ns / cost.time_ns)
    if cost.kind is CostKind.KERNELS:
        return Remedy(
            words, [ScaleDevice(edited_device_rows(seen.scope, Edit(Target.OPERATOR, cost.name, factor)), factor)]
        )
    return Remedy(words, [ScaleHost(edited_host_time(seen.scope, Edit(Target.HOST, cost.name, factor)), factor)])


def _is_same_delay(other: Cause, late: LateRank) -> bool:
    is_about_as_long = abs((other.estimate_ns or 0) - late.delay_ns) < late.delay_ns / 2
    return is_about_as_long and any(cost.name in other.claims for cost in late.causes)
