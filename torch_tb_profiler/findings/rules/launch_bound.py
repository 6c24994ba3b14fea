"""The GPU runs kernels faster than the host can launch them."""

from dataclasses import dataclass

from torch_tb_profiler.analysis.core.intervals import Intervals
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.gpu.idle import SHORT_GAP_NS, IdleCause, idle
from torch_tb_profiler.analysis.gpu.launches import launches
from torch_tb_profiler.findings.cause import Cause, Evidence
from torch_tb_profiler.findings.inspection import Inspection
from torch_tb_profiler.findings.wording import Phrasing, Wording
from torch_tb_profiler.text import duration, plural

DISPATCH_CAUSES = (IdleCause.LAUNCH, IdleCause.PYTHON)
_LEAST_SHARE = 0.25
_FEWEST_KERNELS = 20


@dataclass(frozen=True, kw_only=True, eq=False)
class LaunchBound(Cause):
    lost_ns: float
    kernels_per_step: float
    median_kernel_ns: float
    has_python_frames: bool

    def wording(self, say: Phrasing) -> Wording:
        detail = (
            f"The GPU idles between launches for {say.amount(self.lost_ns)}. There are "
            f"{plural(self.kernels_per_step, 'kernel')} {say.a_step}, and the median one runs for "
            f"{duration(self.median_kernel_ns)}."
        )
        if self.has_python_frames:
            detail += " Recording Python stacks slows the host, so confirm it without `with_stack`."
        return Wording(
            "The host launches kernels more slowly than the GPU runs them",
            detail,
            'Use `torch.compile(mode="reduce-overhead")` or CUDA graphs, a fused optimizer, or a larger batch.',
        )


def find(seen: Inspection) -> LaunchBound | None:
    if seen.device is None:
        return None
    launched = launches(seen.scope, seen.device)
    lost_ns = seen.per_step(_between_launches_ns(seen.scope, seen.device))
    if seen.per_step(launched.kernels) < _FEWEST_KERNELS or not seen.reaches(lost_ns, _LEAST_SHARE):
        return None
    return LaunchBound(
        saving_ns=lost_ns,
        evidence=Evidence.on_gpu(seen.device, "idle"),
        lost_ns=lost_ns,
        kernels_per_step=seen.per_step(launched.kernels),
        median_kernel_ns=launched.median_kernel_ns or 0,
        has_python_frames=len(seen.trace.frames) > 0,
    )


def _between_launches_ns(scope: Scope, device: int) -> int:
    """Idle time in short gaps. A long gap is some other work of the host's, which fewer launches would not mend."""
    found = idle(scope, device)
    is_short = found.gaps.end - found.gaps.start < SHORT_GAP_NS
    short = Intervals(found.gaps.start[is_short], found.gaps.end[is_short])
    return sum((time & short).total for cause, time in found.by_cause.items() if cause in DISPATCH_CAUSES)
