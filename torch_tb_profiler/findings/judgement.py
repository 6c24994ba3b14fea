"""Weighs a cause by replaying its fix, and puts it into words."""

import math
from dataclasses import dataclass, replace

from torch_tb_profiler.analysis.core.setup import setup_of
from torch_tb_profiler.analysis.replay.changes import Change, ScaleDevice
from torch_tb_profiler.analysis.replay.prediction import saving_ns
from torch_tb_profiler.findings.cause import Cause, Remedy
from torch_tb_profiler.findings.finding import Finding
from torch_tb_profiler.findings.inspection import Inspection
from torch_tb_profiler.findings.registry import Rule
from torch_tb_profiler.findings.wording import Phrasing

LEAST_SAVED_SHARE = 0.03
_LARGE_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Judgement:
    cause: Cause
    finding: Finding
    remedy: Remedy | None
    """None unless the saving comes from replaying it."""
    saving_ns: float | None
    step_ns: float

    @property
    def is_shown(self) -> bool:
        """A fix off the critical path saves nothing."""
        is_weighed = self.remedy is not None and not self.cause.is_always_shown
        return not is_weighed or (self.saving_ns or 0) >= LEAST_SAVED_SHARE * self.step_ns

    @property
    def falls_short(self) -> bool:
        """Whether it would take much work off the GPU, and saves less than half of that."""
        changes, estimate_ns = self.remedy.changes if self.remedy else (), self.cause.estimate_ns or 0
        is_on_device = any(isinstance(change, ScaleDevice) and len(change.rows) for change in changes)
        return (
            is_on_device
            and not self.cause.is_always_shown
            and estimate_ns >= max(_LARGE_SHARE * self.step_ns, 2 * (self.saving_ns or 0))
        )


def judge(rule: Rule, cause: Cause, seen: Inspection) -> Judgement:
    replayed_ns = saving_ns(seen.scope, cause.remedy.changes) if cause.remedy else None
    remedy, time_ns = (None, cause.estimate_ns) if replayed_ns is None else (cause.remedy, replayed_ns)
    has_steps, evidence = seen.scope.steps.are_marked, cause.evidence
    words = cause.wording(Phrasing(seen.step_ns, has_steps, seen.selected.selection.has_window, setup_of(seen.trace)))
    if has_steps and evidence.has_totals:
        evidence = replace(evidence, per_step=rule.sees.value)
    most_ns = math.inf if cause.is_between_steps else seen.step_ns
    finding = Finding(
        id=rule.id,
        title=words.title,
        detail=words.detail,
        fix=words.fix,
        saving_us=None if time_ns is None else round(min(max(time_ns, 0), most_ns)) / 1000,
        evidence=evidence.page_state(),
        edit=f"The step is replayed as if {remedy.words}." if remedy else "",
    )
    return Judgement(cause, finding, remedy, time_ns, seen.step_ns)


def changes_of_all(judged: list[Judgement]) -> list[Change]:
    """The fixes that show, together."""
    return [change for one in judged if one.is_shown and one.remedy for change in one.remedy.changes]
