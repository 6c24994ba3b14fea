"""What changed per step between two profiles, and what explains it."""

from dataclasses import dataclass

import numpy as np

from torch_tb_profiler.analysis.core.batches import phases_among
from torch_tb_profiler.analysis.core.roles import Role
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.core.setup import setup_of
from torch_tb_profiler.analysis.core.variation import FEWEST_STEPS, step_noise_ns, usual
from torch_tb_profiler.analysis.diff.per_step import Subject, named_times
from torch_tb_profiler.analysis.serving.gaps import DecodeGaps, decode_gaps
from torch_tb_profiler.arrays import NONE, Floats, Ints, Mask
from torch_tb_profiler.errors import UsageError
from torch_tb_profiler.trace.meanings import ServingPhase

_EXPLAINS = 0.25
"""The share of the step's change from which a name is part of the answer."""
_FINER = {Subject.FAMILY: Subject.KERNEL, Subject.MODULE_CLASS: Subject.MODULE}


@dataclass(frozen=True)
class Changes:
    """One entry per name. Each figure is per step, and has a row for the base and one for the new profile."""

    names: list[str]
    is_present: Mask
    calls: Floats
    host_ns: Floats
    device_ns: Floats

    slowest: Ints

    @property
    def host_change_ns(self) -> Floats:
        return np.diff(self.host_ns, axis=0).ravel()

    @property
    def device_change_ns(self) -> Floats:
        return np.diff(self.device_ns, axis=0).ravel()

    @property
    def is_on_device(self) -> Mask:
        return np.abs(self.device_change_ns) > np.abs(self.host_change_ns)

    @property
    def change_ns(self) -> Floats:
        """On the host or on the device, whichever is the greater."""
        return np.where(self.is_on_device, self.device_change_ns, self.host_change_ns)


def is_of_ranges(base: Scope, new: Scope) -> bool:
    """Whether a side is a range without a whole step. Its length is then only what the user chose."""
    return any(scope.in_steps().selection.has_window for scope in (base, new))


def compared(base: Scope, new: Scope) -> list[Scope]:
    """Whole steps are compared with whole steps, and a range with a range."""
    if is_of_ranges(base, new):
        return [scope.as_one_piece() for scope in (base, new)]
    sides = [scope.in_steps() for scope in (base, new)]
    phases = shared_phases(base, new)
    return [scope.in_phase(phases[0]) for scope in sides] if phases else sides


def shared_phases(base: Scope, new: Scope) -> list[ServingPhase]:
    """Of two servers, which compare only phase by phase. The one whose change weighs most comes first."""
    if is_of_ranges(base, new):
        return []
    base, new = base.in_steps(), new.in_steps()
    shared = [phase for phase in phases_among(base.trace, base.steps) if phase in phases_among(new.trace, new.steps)]

    def weight(phase: ServingPhase) -> tuple[float, int]:
        change = step_change(base.in_phase(phase), new.in_phase(phase))
        changed_ns = abs(change.change_ns) * change.base_steps if change.exceeds_noise else 0
        return changed_ns, int(base.in_phase(phase).steps.duration.sum())

    return sorted(shared, key=weight, reverse=True) if len(shared) > 1 else shared


def have_other_phases(base: Scope, new: Scope) -> bool:
    """Whether they are two servers with no phase in common."""
    sides = [set(phases_among(scope.trace, scope.in_steps().steps)) for scope in (base, new)]
    return all(sides) and sides[0].isdisjoint(sides[1])


def compared_gaps(base: Scope, new: Scope) -> list[DecodeGaps]:
    """Of both sides, if decode steps are compared and there are enough."""
    if shared_phases(base, new)[:1] != [ServingPhase.DECODE]:
        return []
    gaps = [decode_gaps(scope) for scope in compared(base, new)]
    return gaps if min(map(len, gaps)) >= FEWEST_STEPS else []


def changes(base: Scope, new: Scope, subject: Subject) -> Changes:
    scopes = [usual(scope) for scope in compared(base, new)]
    sides = [named_times(scope, subject) for scope in scopes]
    names = sorted({*sides[0].names, *sides[1].names})
    position = {name: index for index, name in enumerate(names)}
    calls, host_ns, device_ns = np.zeros((3, 2, len(names)))
    is_present, slowest = np.zeros((2, len(names)), bool), np.full((2, len(names)), NONE)
    for side, (scope, times) in enumerate(zip(scopes, sides, strict=True)):
        at = side, np.array([position[name] for name in times.names], int)
        calls[at], host_ns[at], device_ns[at] = np.array([times.calls, times.host_ns, times.device_ns]) / len(
            scope.steps
        )
        is_present[at], slowest[at] = True, times.slowest
    return Changes(names, is_present, calls, host_ns, device_ns, slowest)


@dataclass(frozen=True)
class Explanation:
    subject: Subject
    name: str
    change_ns: float
    is_on_device: bool


def explanations(base: Scope, new: Scope) -> list[Explanation]:
    """The role that accounts for most of the step's change and, for each other subject, the name that does.

    Host time explains nothing while the step waits for the device, and the other way round. So the role picks the side.
    """
    step_ns, roles = step_change(base, new).change_ns, changes(base, new, Subject.ROLE)
    leader = int((roles.host_change_ns * np.sign(step_ns)).argmax())
    role, role_ns = Role(roles.names[leader]), float(roles.host_change_ns[leader])
    if role_ns * step_ns <= 0 or is_of_ranges(base, new):
        return []
    if compared_gaps(base, new) and role_ns / step_ns < _EXPLAINS:  # The change lies between the steps.
        return []
    has_device_work = len(base.trace.device) > 0
    is_on_device = has_device_work and role in (Role.KERNEL, Role.MEMCPY, Role.MEMSET, Role.COMMUNICATION)
    found: list[Explanation] = []
    are_operators_alike = setup_of(base.trace).is_compiled == setup_of(new.trace).is_compiled
    for subject in Subject:
        if subject is Subject.OPERATOR and not are_operators_alike:
            continue
        # A coarser subject speaks only where the finer one explains nothing.
        if _FINER.get(subject) in [explanation.subject for explanation in found] or subject is Subject.SHAPE:
            continue
        if subject is not Subject.ROLE and (of_subject := changes(base, new, subject)).names:
            change_ns = of_subject.device_change_ns if is_on_device else of_subject.host_change_ns
            share = _without_renamed(change_ns / step_ns, of_subject.is_present)
            if share[best := int(share.argmax())] >= _EXPLAINS:
                found.append(Explanation(subject, of_subject.names[best], float(change_ns[best]), is_on_device))
    found.sort(key=lambda explanation: -abs(explanation.change_ns))
    return [Explanation(Subject.ROLE, role.value, role_ns, is_on_device), *found]


def _without_renamed(share: Floats, is_present: Mask) -> Floats:
    """A name that only one side has explains nothing if those that only the other has take half as long."""
    is_one_sided = is_present[0] != is_present[1]
    return np.where(is_one_sided & (share < -2 * share[is_one_sided].clip(max=0).sum()), 0, share)


@dataclass(frozen=True)
class StepChange:
    """The median step of both profiles."""

    base_ns: float
    new_ns: float
    base_steps: int
    new_steps: int
    noise_ns: float | None
    """The step-to-step noise of the noisier side. None if a side has too few steps to tell."""

    @property
    def change_ns(self) -> float:
        return self.new_ns - self.base_ns

    @property
    def share(self) -> float:
        return self.change_ns / max(self.base_ns, 1)

    @property
    def exceeds_noise(self) -> bool | None:
        return None if self.noise_ns is None else abs(self.change_ns) > self.noise_ns

    def is_regression(self, above_share: float) -> bool:
        return bool(self.exceeds_noise) and self.share > max(above_share, 0)


def phase_changes(base: Scope, new: Scope) -> dict[ServingPhase, StepChange]:
    return {phase: step_change(base.in_phase(phase), new.in_phase(phase)) for phase in shared_phases(base, new)}


def is_regression(base: Scope, new: Scope, above_share: float) -> bool:
    """For a server, in any phase."""
    if have_other_phases(base, new):
        raise UsageError("the two servers' steps have no phase in common, so their times do not compare")
    return any(
        change.is_regression(above_share) for change in [step_change(base, new), *phase_changes(base, new).values()]
    )


def step_change(base: Scope, new: Scope) -> StepChange:
    """A decode step counts with the gap after it."""
    sides: list[Ints] = [gaps.before.duration + gaps.duration for gaps in compared_gaps(base, new)]
    sides = sides or [scope.steps.duration for scope in compared(base, new)]
    base_ns, new_ns = (float(np.median(side)) for side in sides)
    noise_ns = max(map(step_noise_ns, sides)) if min(map(len, sides)) >= FEWEST_STEPS else None
    return StepChange(base_ns, new_ns, len(sides[0]), len(sides[1]), noise_ns)
