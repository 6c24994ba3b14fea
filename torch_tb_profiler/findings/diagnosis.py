"""Runs the rules, keeps one cause for each problem, ranks the causes, and puts them into words."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.core.setup import setup_of
from torch_tb_profiler.analysis.core.soundness import sound
from torch_tb_profiler.analysis.ranks.job import Job
from torch_tb_profiler.errors import ProfilerError
from torch_tb_profiler.findings.cause import Cause
from torch_tb_profiler.findings.finding import Finding
from torch_tb_profiler.findings.inspection import Inspection
from torch_tb_profiler.findings.registry import RULES, Rule
from torch_tb_profiler.findings.wording import Phrasing
from torch_tb_profiler.text import listed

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


def diagnose(scope: Scope, job: Job | None = None) -> Diagnosis:
    """`job` adds the rules that compare ranks. A rule that fails costs only its own finding."""
    if scope.steps.are_marked and not scope.in_steps().steps.are_marked:  # Ranks are compared by whole steps.
        job = None
    found: dict[Cause, Finding] = {}
    failed: list[FailedRule] = []
    for rule in RULES:
        if (steps := rule.sees.steps_of(scope)) is None:
            continue
        seen = Inspection(scope, steps, job, earlier=tuple(found))
        with _noting_failure(rule, failed):
            if cause := rule.find(seen):
                found[cause] = _finding(rule, cause, seen)
                found = {other: finding for other, finding in found.items() if other not in cause.replaces}
    findings = sorted(found.values(), key=lambda finding: -(finding.saving_us or 0))
    return Diagnosis(findings, failed, list(_caveats(scope.in_steps(), job)))


def _caveats(scope: Scope, job: Job | None) -> Iterator[str]:
    if scope.is_past_the_end:
        yield "The selected range lies past the end of this trace."
    elif (sound_steps := sound(scope)) is None:
        yield "This recording does not show the device at its usual work, so most rules had nothing to judge."
    elif sound_steps.left_out:
        names = listed(sound_steps.left_out.names)
        yield f"The rules leave out the steps that do not show the device's usual work: {names}."
    if job and (workers := [*job.failures, *job.damaged_workers]):
        yield (f"Findings that compare ranks may be wrong or missing. Damaged or unreadable traces: {listed(workers)}.")


def _finding(rule: Rule, cause: Cause, seen: Inspection) -> Finding:
    has_steps, evidence = seen.scope.steps.are_marked, cause.evidence
    words = cause.wording(Phrasing(seen.step_ns, has_steps, seen.selected.selection.has_window, setup_of(seen.trace)))
    if has_steps and evidence.has_totals:
        evidence = replace(evidence, per_step=rule.sees.value)
    saving_us = None if cause.saving_ns is None else round(min(cause.saving_ns, seen.step_ns)) / 1000
    return Finding(rule.id, words.title, words.detail, words.fix, saving_us, evidence.page_state())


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
