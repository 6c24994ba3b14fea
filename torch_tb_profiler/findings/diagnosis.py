"""Runs the rules, keeps one cause for each problem, ranks the causes, and puts them into words."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.core.soundness import sound
from torch_tb_profiler.analysis.ranks.job import Job
from torch_tb_profiler.analysis.replay.prediction import saving_ns
from torch_tb_profiler.errors import ProfilerError
from torch_tb_profiler.findings.bound import what_bounds
from torch_tb_profiler.findings.cause import Remedy
from torch_tb_profiler.findings.caveats import caveats
from torch_tb_profiler.findings.finding import Finding
from torch_tb_profiler.findings.inspection import Inspection
from torch_tb_profiler.findings.judgement import Judgement, changes_of_all, judge
from torch_tb_profiler.findings.registry import RULES, Rule

logger = logging.getLogger("torch_tb_profiler")


@dataclass(frozen=True)
class FailedRule:
    id: str
    message: str
    """A whole sentence, to show with the findings."""


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]
    """The largest saving first, and those without one last."""
    failed_rules: list[FailedRule]
    caveats: list[str]
    """What the rules could not look at. With any, no finding does not mean that all is well."""
    fixed_step_us: float | None
    """The mean step with all the findings fixed together. None if none saves time, or there is no replay."""
    bound: str
    """Where no finding saves time: what bounds the step, and how near its limit that is. Otherwise empty."""


def diagnose(scope: Scope, job: Job | None = None) -> Diagnosis:
    """`job` adds the rules that compare ranks. A rule that fails costs only its own finding."""
    job = _compared(scope, job)
    judged, failed = _inspect(scope, job)
    shown = sorted((one for one in judged if one.is_shown), key=lambda one: -(one.saving_ns or 0))
    return Diagnosis(
        findings=[judgement.finding for judgement in shown],
        failed_rules=failed,
        caveats=caveats(scope.in_steps(), job, judged),
        bound="" if any(one.saving_ns for one in shown) else what_bounds(scope.in_steps()),
        fixed_step_us=_fixed_step_us(scope.in_steps(), shown),
    )


def remedies(scope: Scope, job: Job | None) -> dict[str, Remedy]:
    """By the id of each finding whose saving comes from a replay."""
    judged, _ = _inspect(scope, _compared(scope, job))
    return {one.finding.id: one.remedy for one in judged if one.is_shown and one.remedy}


def _compared(scope: Scope, job: Job | None) -> Job | None:
    """Ranks are compared by whole steps."""
    return None if scope.steps.are_marked and not scope.in_steps().steps.are_marked else job


def _inspect(scope: Scope, job: Job | None) -> tuple[list[Judgement], list[FailedRule]]:
    judged: list[Judgement] = []
    failed: list[FailedRule] = []
    for rule in () if scope.is_past_the_end else RULES:
        if (steps := rule.sees.steps_of(scope)) is None:
            continue
        seen = Inspection(scope, steps, job, earlier=tuple(one.cause for one in judged if one.is_shown))
        with _noting_failure(rule, failed):
            if cause := rule.find(seen):
                judged.append(judgement := judge(rule, cause, seen))
                judged = [one for one in judged if not (judgement.is_shown and one.cause in cause.replaces)]
    return judged, failed


def _fixed_step_us(scope: Scope, shown: list[Judgement]) -> float | None:
    shown = [judgement for judgement in shown if not judgement.cause.is_between_steps]
    savings_ns = [judgement.saving_ns for judgement in shown if judgement.saving_ns]
    if not savings_ns or (replayed_ns := saving_ns(sound(scope) or scope, changes_of_all(shown))) is None:
        return None
    others_ns = sum(one.saving_ns or 0 for one in shown if not (one.remedy or one.cause.may_overlap))
    return max(0, round(float(scope.steps.duration.mean()) - max(replayed_ns + others_ns, *savings_ns))) / 1000


@contextmanager
def _noting_failure(rule: Rule, failed: list[FailedRule]) -> Iterator[None]:
    try:
        yield
    except ProfilerError as error:  # Such as a bad peaks file, which the user can mend.
        failed.append(FailedRule(rule.id, f"The rule {rule.id} could not run, so its finding may be missing. {error}"))
    except Exception as error:
        logger.exception("The rule %s failed", rule.id)
        reason = f"This is a fault of torch-tb-profiler ({type(error).__name__}: {error})."
        failed.append(FailedRule(rule.id, f"The rule {rule.id} failed, so its finding may be missing. {reason}"))
