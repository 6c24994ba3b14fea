"""What the rules could not look at, and what makes their savings unsure."""

from collections.abc import Iterator

import numpy as np

from torch_tb_profiler.analysis.core.batches import phases_among
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.core.soundness import sound
from torch_tb_profiler.analysis.host.stacks import has_stacks
from torch_tb_profiler.analysis.ranks.collectives import collectives
from torch_tb_profiler.analysis.ranks.job import Job
from torch_tb_profiler.analysis.replay.communication import transfers_ns
from torch_tb_profiler.analysis.replay.critical_path import PathKind, critical_path
from torch_tb_profiler.analysis.replay.prediction import (
    UNSURE_SHARE,
    Replay,
    doubts_of,
    obstacle,
    recorded_replay,
    replay,
)
from torch_tb_profiler.analysis.serving.bandwidth import achieved_bandwidth
from torch_tb_profiler.findings.judgement import LEAST_SAVED_SHARE, Judgement, changes_of_all
from torch_tb_profiler.text import duration, listed
from torch_tb_profiler.trace.meanings import ServingPhase


def caveats(scope: Scope, job: Job | None, judged: list[Judgement]) -> list[str]:
    return [*_about_the_recording(scope, job), *_about_the_replay(scope, job, judged)]


def _about_the_replay(scope: Scope, job: Job | None, judged: list[Judgement]) -> Iterator[str]:
    if (reason := obstacle(scope)) and any(judgement.saving_ns for judgement in judged):
        reason = "the range holds no whole step" if scope.selection.has_window else reason
        yield f"Each saving is an upper bound, and not a prediction, because {reason}."
    if not any(judgement.remedy for judgement in judged):
        return
    scope = sound(scope) or scope
    fixed = replay(scope, changes_of_all(judged))
    if job:
        yield from _about_kept_waits(fixed, job)
    doubts = list(doubts_of(recorded_replay(scope), fixed))
    yield from doubts
    yield from _about_hidden_savings(scope, judged, has_doubts=bool(doubts))


def _about_hidden_savings(scope: Scope, judged: list[Judgement], *, has_doubts: bool) -> Iterator[str]:
    later_ns = {
        f"“{one.finding.title}”": _saving_after_the_others_ns(scope, one, judged) for one in judged if one.falls_short
    }
    # Only the first, since findings that do not show may blame the same kernels.
    for title, time_ns in [(title, time_ns) for title, time_ns in later_ns.items() if time_ns][:1]:
        yield f"Once the other findings are fixed, this would save about {duration(time_ns)}: {title}."
    titles = "; ".join(title for title, time_ns in later_ns.items() if not time_ns)
    if titles and has_stacks(scope.trace):
        yield (
            "Recording Python stacks slows the host, which limits what faster GPU work saves here. Without with_stack, "
            f"this may save more: {titles}."
        )
    elif titles and has_doubts:
        yield f"This may save more than the replay says: {titles}."


def _saving_after_the_others_ns(scope: Scope, one: Judgement, judged: list[Judgement]) -> float | None:
    """None unless that is at least twice its saving now, and enough to show."""
    if not (one.remedy and (others := changes_of_all([other for other in judged if other is not one]))):
        return None
    later_ns = replay(scope, others).step_ns - replay(scope, [*others, *one.remedy.changes]).step_ns
    return later_ns if later_ns >= max(2 * (one.saving_ns or 0), LEAST_SAVED_SHARE * one.step_ns) else None


def _about_the_recording(scope: Scope, job: Job | None) -> Iterator[str]:
    if scope.is_past_the_end:
        yield "The selected range lies past the end of this trace."
    elif (sound_steps := sound(scope)) is None:
        yield "No step is a whole record of the device's usual work, so most rules had nothing to judge."
    elif sound_steps is not scope:
        names = listed(scope.steps[np.flatnonzero(~np.isin(scope.steps.rows, sound_steps.steps.rows))].names)
        yield f"The rules leave out the steps that are no whole record of the device's usual work: {names}."
    yield from _about_the_capture(scope)
    if job and (workers := [*job.failures, *job.damaged_workers]):
        yield (f"Findings that compare ranks may be wrong or missing. Damaged or unreadable traces: {listed(workers)}.")


def _about_the_capture(scope: Scope) -> Iterator[str]:
    """CUDA's launches name no kernel, so a capture of the same layers in other sizes pairs up too."""
    if not scope.trace.host.is_captured.any():
        return
    is_serving = ServingPhase.DECODE in phases_among(scope.trace, scope.steps)
    found = achieved_bandwidth(scope.in_phase(ServingPhase.DECODE) if is_serving else scope)
    if found and not found.is_possible:
        yield (
            f"By the capture's shapes, the kernels would reach {found.peak_share:.0%} of the peak bandwidth. The "
            "capture is probably of another model, so do not trust the shapes, the roofline or the findings that use "
            "them."
        )


def _about_kept_waits(fixed: Replay, job: Job) -> Iterator[str]:
    """The other ranks are not replayed, so this one waits for them as long as it did."""
    trace = fixed.scope.trace
    on_path_ns = sum(entry.time_ns for entry in critical_path(fixed) if entry.kind is PathKind.COLLECTIVE)
    transfer_ns = transfers_ns(trace, job)[collectives(trace).is_in(fixed.scope)].sum()
    if (wait_ns := on_path_ns - transfer_ns / len(fixed.scope.steps)) >= UNSURE_SHARE * fixed.step_ns:
        yield (
            f"The predicted step keeps {duration(wait_ns)} of this rank's recorded waits for other ranks. If the fixes "
            "shorten those too, they save more."
        )
