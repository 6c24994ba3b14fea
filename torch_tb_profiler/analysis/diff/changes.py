"""What changed per step between two profiles, by role, module, operator or kernel."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from torch_tb_profiler.analysis.core.roles import breakdown
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.core.variation import FEWEST_STEPS, step_noise_ns, usual
from torch_tb_profiler.analysis.gpu.kernels import kernel_stats
from torch_tb_profiler.analysis.host.modules import module_tag, module_tree
from torch_tb_profiler.analysis.host.operators import Grouping, operator_stats
from torch_tb_profiler.arrays import Array, Floats, Groups, Mask


class Subject(Enum):
    ROLE = "role"
    MODULE = "module"
    OPERATOR = "operator"
    KERNEL = "kernel"


@dataclass(frozen=True)
class Changes:
    """One entry per name. Each figure is per step, and has a row for the base and one for the new profile."""

    names: list[str]
    is_present: Mask
    calls: Floats
    host_ns: Floats
    device_ns: Floats

    @property
    def change_ns(self) -> Floats:
        """On the host or on the device, whichever is the greater."""
        host_ns, device_ns = self.host_ns[1] - self.host_ns[0], self.device_ns[1] - self.device_ns[0]
        change_ns: Floats = np.where(np.abs(device_ns) > np.abs(host_ns), device_ns, host_ns)
        return change_ns


def changes(base: Scope, new: Scope, subject: Subject) -> Changes:
    sides = [_per_step(usual(scope.in_steps()), subject) for scope in (base, new)]
    names = sorted(sides[0].keys() | sides[1].keys())
    figures = np.array([[side.get(name, [0, 0, 0]) for name in names] for side in sides], float).reshape(2, -1, 3)
    is_present = np.array([[name in side for name in names] for side in sides], bool)
    return Changes(names, is_present, figures[..., 0], figures[..., 1], figures[..., 2])


def _per_step(scope: Scope, subject: Subject) -> dict[str, list[float]]:
    """Calls, host time and device time. Times are self times, so that the one that changed stands out."""
    trace = scope.trace
    figures: list[Array]
    if subject is Subject.ROLE:
        return {
            role.value: [0, time_ns.sum() / scope.step_count, 0] for role, time_ns in breakdown(scope).role_ns.items()
        }
    if subject is Subject.KERNEL:
        kernels = kernel_stats(scope, by_launch=False)
        names, figures = trace.device.name[kernels.slowest], [kernels.calls, 0 * kernels.calls, kernels.total_ns]
    elif subject is Subject.OPERATOR:
        stats = operator_stats(scope, Grouping.NAME)
        names, figures = trace.host.name[stats.slowest], [stats.calls, stats.host_self_ns, stats.device_self_ns]
    else:
        tree = module_tree(scope, module_tag(trace))
        by_name = Groups(trace.host.name[tree.first])
        host_ns, device_ns = (
            tree.host_own_ns + tree.backward_host_own_ns,
            tree.device_own_ns + tree.backward_device_own_ns,
        )
        names = trace.host.name[tree.first[by_name.first]]
        figures = [by_name.sum(values) for values in (tree.calls, host_ns, device_ns)]
    texts = (trace.bare_name(name) for name in names.tolist())
    return dict(zip(texts, (np.column_stack(figures) / scope.step_count).tolist(), strict=True))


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


def step_change(base: Scope, new: Scope) -> StepChange:
    sides = [scope.steps.duration for scope in (base, new)]
    base_ns, new_ns = (float(np.median(side)) for side in sides)
    noise_ns = max(map(step_noise_ns, sides)) if min(map(len, sides)) >= FEWEST_STEPS else None
    return StepChange(base_ns, new_ns, len(base.steps), len(new.steps), noise_ns)
