"""The GPU runs kernels faster than the host can launch them."""

from dataclasses import dataclass

from torch_tb_profiler.analysis.core.intervals import Intervals
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.core.setup import Setup
from torch_tb_profiler.analysis.gpu.idle import SHORT_GAP_NS, IdleCause, idle
from torch_tb_profiler.analysis.gpu.launches import launches
from torch_tb_profiler.findings.cause import Cause, Evidence
from torch_tb_profiler.findings.inspection import Inspection
from torch_tb_profiler.findings.wording import Phrasing, Wording, any_of
from torch_tb_profiler.text import duration, plural
from torch_tb_profiler.trace.meanings import Accelerator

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
        return Wording("The host launches kernels more slowly than the GPU runs them", detail, _fix(say.setup))


def _fix(setup: Setup) -> str:
    if setup.is_serving and setup.is_cuda:
        if setup.replays_graphs:
            return "These launches lie outside the server's graphs. Capture graphs for larger batch sizes too."
        return (
            "These steps replay no CUDA graph. If they decode, drop vLLM's `--enforce-eager` or SGLang's "
            "`--disable-cuda-graph`, and capture graphs up to this batch size. If they prefill, give each more tokens."
        )
    options = []
    if setup.replays_graphs:
        options.append("graphs for the launches that still lie outside one")
    elif setup.is_cuda and setup.is_compiled:
        options.append('`mode="reduce-overhead"` in `torch.compile`')
    elif setup.is_cuda:
        options += ['`torch.compile(mode="reduce-overhead")`', "CUDA graphs"]
    elif not setup.is_compiled:
        options.append("`torch.compile`")
    if setup.has_unfused_optimizer and setup.accelerator is not Accelerator.OTHER:
        options.append("a fused optimizer")
    return f"Use {any_of([*options, 'a larger batch'])}."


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
