"""The idle time that no other rule speaks of."""

from dataclasses import dataclass

import numpy as np

from torch_tb_profiler.analysis.core.intervals import Intervals
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.core.setup import Setup
from torch_tb_profiler.analysis.gpu.idle import Idle, IdleCause, idle, idle_places
from torch_tb_profiler.analysis.gpu.utilization import counters
from torch_tb_profiler.analysis.host.places import Place
from torch_tb_profiler.analysis.replay.changes import DropDelays, ScaleHost
from torch_tb_profiler.analysis.replay.prediction import saving_ns
from torch_tb_profiler.analysis.replay.queued import QueuedWork, queued_work
from torch_tb_profiler.arrays import NONE
from torch_tb_profiler.findings.cause import Cause, Evidence, Remedy
from torch_tb_profiler.findings.inspection import Inspection
from torch_tb_profiler.findings.rules.launch_bound import DISPATCH_CAUSES, LaunchBound, between_launches
from torch_tb_profiler.findings.wording import Phrasing, Wording, code
from torch_tb_profiler.text import duration
from torch_tb_profiler.trace.meanings import Accelerator

_LEAST_SHARE = 0.25
_LOW_UTILIZATION = 0.5
_CAUSES = (
    *DISPATCH_CAUSES,
    IdleCause.CPU_OPERATORS,
    IdleCause.OTHER_GPU,
    IdleCause.ALLOCATOR,
    IdleCause.QUEUED,
    IdleCause.UNKNOWN,
)


@dataclass(frozen=True, kw_only=True)
class HeldWork:
    """The launched work that waits longest while the GPU is idle."""

    name: str
    stream: str
    time_ns: float
    other_name: str
    other_stream: str
    is_for_other_gpu: bool
    """Then it waits for the other event. Otherwise that is only the last one to end before the wait."""

    def sentences(self, say: Phrasing) -> str:
        waits = f" Once launched, {code(self.name)} on stream {self.stream} waits {duration(self.time_ns)} {say.a_step}"
        other = f"{code(self.other_name)} on stream {self.other_stream}"
        if self.is_for_other_gpu:
            return f"{waits} for {other} of another GPU."
        return f"{waits} while nothing recorded runs on any stream. The last to end before it is {other}."


@dataclass(frozen=True, kw_only=True, eq=False)
class LowUtilization(Cause):
    device: int
    utilization: float
    lost_ns: float
    main_cause: IdleCause
    place: str
    """The line or annotation that holds most of the main cause, or empty."""
    place_ns: float
    held: HeldWork | None
    is_single_step: bool

    def wording(self, say: Phrasing) -> Wording:
        share = f"only {self.utilization:.0%}" if self.utilization >= 0.01 else "under 1%"
        detail = (
            f"It idles for {say.amount(self.lost_ns)} that no other finding covers. The main cause is "
            f"“{self.main_cause.value}”."
        )
        if self.held:
            detail += self.held.sentences(say)
        elif self.place and self.main_cause is not IdleCause.QUEUED:
            detail += f" {duration(self.place_ns)} of that is in {code(self.place)}."
        fix = _fix(IdleCause.OTHER_GPU if self.held and self.held.is_for_other_gpu else self.main_cause, say.setup)
        if self.is_single_step:
            fix += " If this is the job's first step, warm up before recording."
        return Wording(f"GPU {self.device} runs kernels for {share} of the time", detail, fix)


def _fix(cause: IdleCause, setup: Setup) -> str:
    match cause:
        case IdleCause.ALLOCATOR if setup.accelerator is Accelerator.NVIDIA and not setup.has_expandable_segments:
            return "Avoid `empty_cache()`, and try `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`."
        case IdleCause.ALLOCATOR:
            return "Avoid `empty_cache()`, and keep shapes steady so that the allocator can reuse its blocks."
        case IdleCause.CPU_OPERATORS if setup.has_loader:
            return "Move that work to the GPU, or into the data loader's workers."
        case IdleCause.CPU_OPERATORS:
            return "Move that work to the GPU, or onto another thread."
        case IdleCause.QUEUED:
            return (
                "Check whether another process uses this GPU. If none does, the profiler has missed kernels, and a "
                "recording with Nsight Systems will show them."
            )
        case IdleCause.OTHER_GPU if setup.is_training and not setup.is_sharded:
            return "The GPUs take turns. Pipeline micro-batches through them, or shard the model with FSDP."
        case IdleCause.OTHER_GPU:
            return "The GPUs take turns. Pipeline micro-batches through them."
        case IdleCause.PYTHON:
            return "Move that code out of the step or onto another thread, or give the GPU more work per step."
        case IdleCause.UNKNOWN:
            return "To see what the host does then, record with `ProfilerActivity.CPU`, and keep all of its operators."
    return "Give the GPU more work per launch, with a larger batch."


def find(seen: Inspection) -> LowUtilization | None:
    if seen.device is None:
        return None
    found, steps = idle(seen.scope, seen.device), seen.scope.steps
    by_step = counters(seen.trace)[seen.device].utilization.mean(steps.start, steps.end)
    utilization = seen.per_step((by_step * steps.duration).sum()) / seen.step_ns
    time = found.time(*_CAUSES) - seen.claimed_time
    if seen.found(LaunchBound):
        time -= between_launches(seen.scope, seen.device)
    if utilization >= _LOW_UTILIZATION or not seen.reaches(lost_ns := seen.per_step(time.total), _LEAST_SHARE):
        return None
    main_cause, remedy = _main_cause(seen, found, time, seen.device)
    place, place_ns = _main_place(seen.scope, seen.device, main_cause)
    return LowUtilization(
        estimate_ns=lost_ns,
        remedy=remedy,
        evidence=Evidence.on_gpu(seen.device, "idle"),
        claims=(place,),
        device=seen.device,
        utilization=utilization,
        lost_ns=lost_ns,
        main_cause=main_cause,
        place=place,
        place_ns=seen.per_step(place_ns),
        held=_held(seen, queued_work(seen.scope, seen.device)) if main_cause is IdleCause.QUEUED else None,
        is_single_step=len(steps) == 1,
    )


def _main_cause(seen: Inspection, found: Idle, time: Intervals, device: int) -> tuple[IdleCause, Remedy]:
    """Held-back work is the cause only if the step waits for it. Otherwise it is the host."""
    causes = sorted(_CAUSES, key=lambda cause: -(found.time(cause) & time).total)
    released = [DropDelays(queued_work(seen.scope, device).stalled)]
    on_host = [ScaleHost(time - found.time(IdleCause.QUEUED), 0)]
    if causes[0] is IdleCause.QUEUED and (saving_ns(seen.scope, released) or 0) >= (
        saving_ns(seen.scope, on_host) or 0
    ):
        words = "those waits went away. If the profiler has only missed kernels, there is nothing to save"
        return IdleCause.QUEUED, Remedy(words, released)
    causes.remove(IdleCause.QUEUED)
    return causes[0], Remedy("what the host does in that idle time took none", on_host)


def _held(seen: Inspection, queued: QueuedWork) -> HeldWork | None:
    trace, events = seen.trace, seen.trace.device
    if not queued.idle_ns.any():
        return None
    event, awaited = queued.event[0], queued.awaited[0]
    other = awaited if awaited != NONE else np.where(events.end <= events.start[event], events.end, -1).argmax()
    if events.end[other] > events.start[event] and awaited == NONE:
        return None
    return HeldWork(
        name=trace.names[events.name[event]],
        stream=trace.tracks[events.track[event]].tid,
        time_ns=seen.per_step(queued.idle_ns[0]),
        other_name=trace.names[events.name[other]],
        other_stream=trace.tracks[events.track[other]].tid,
        is_for_other_gpu=awaited != NONE,
    )


def _main_place(scope: Scope, device: int, cause: IdleCause) -> tuple[str, int]:
    """The line, or else the annotation, that holds over a third of this idle time, and how much it holds."""
    column = list(idle(scope, device).by_cause).index(cause)
    for place in (Place.SOURCE_LINE, Place.ANNOTATION):
        found = idle_places(scope, device, place)
        time_ns = found.time_ns[:, column]
        if 3 * time_ns[1:].max(initial=0) > time_ns.sum():
            worst = int(time_ns[1:].argmax()) + 1
            return found.names[worst], int(time_ns[worst])
    return "", 0
