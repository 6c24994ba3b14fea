"""Runs the rules, keeps one cause for each problem, ranks the causes, and puts them into words."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.core.variation import usual
from torch_tb_profiler.analysis.ranks.job import Job
from torch_tb_profiler.errors import ProfilerError
from torch_tb_profiler.findings.cause import Cause
from torch_tb_profiler.findings.finding import Finding
from torch_tb_profiler.findings.inspection import Inspection
from torch_tb_profiler.findings.registry import RULES, Rule
from torch_tb_profiler.findings.wording import Phrasing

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


def diagnose(scope: Scope, job: Job | None = None) -> Diagnosis:
    """`job` adds the rules that compare ranks. A rule that fails costs only its own finding."""
    all_steps = scope.in_steps()
    usual_steps = usual(all_steps)
    found: dict[Cause, tuple[Rule, Inspection]] = {}
    failed: list[FailedRule] = []
    for rule in RULES:
        seen = Inspection(scope, all_steps if rule.sees_slow_steps else usual_steps, job, earlier=tuple(found))
        with _noting_failure(rule, failed):
            if cause := rule.find(seen):
                found = {other: source for other, source in found.items() if other not in cause.replaces}
                found[cause] = rule, seen

    findings = []
    for cause, (rule, seen) in found.items():
        with _noting_failure(rule, failed):
            findings.append(_finding(rule, cause, seen))
    return Diagnosis(sorted(findings, key=lambda finding: -(finding.saving_us or 0)), failed)


def _finding(rule: Rule, cause: Cause, seen: Inspection) -> Finding:
    words = cause.wording(Phrasing(seen.step_ns, has_steps=seen.scope.steps.are_marked))
    saving_us = None if cause.saving_ns is None else round(min(cause.saving_ns, seen.step_ns)) / 1000
    return Finding(rule.id, words.title, words.detail, words.fix, saving_us, cause.evidence.page_state())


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
