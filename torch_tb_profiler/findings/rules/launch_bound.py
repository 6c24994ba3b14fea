"""The GPU runs kernels faster than the host can launch them."""

from dataclasses import dataclass, replace

from torch_tb_profiler.analysis.core.batches import phases_among
from torch_tb_profiler.analysis.core.intervals import Intervals
from torch_tb_profiler.analysis.core.roles import time_of
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.core.setup import Setup
from torch_tb_profiler.analysis.gpu.idle import SHORT_GAP_NS, IdleCause, idle
from torch_tb_profiler.analysis.gpu.launches import launches
from torch_tb_profiler.analysis.host.stacks import has_stacks
from torch_tb_profiler.analysis.replay.changes import ScaleHost
from torch_tb_profiler.analysis.replay.program import is_of_program
from torch_tb_profiler.arrays import NONE
from torch_tb_profiler.findings.cause import Cause, Evidence, Remedy
from torch_tb_profiler.findings.inspection import Inspection
from torch_tb_profiler.findings.rules.optimizer import UnfusedOptimizer
from torch_tb_profiler.findings.wording import Phrasing, Wording, any_of
from torch_tb_profiler.text import duration, plural
from torch_tb_profiler.trace.meanings import Accelerator, ServingPhase, Tag

DISPATCH_CAUSES = (IdleCause.LAUNCH, IdleCause.PYTHON)
_LEAST_SHARE = 0.25
_FEWEST_KERNELS = 20


@dataclass(frozen=True, kw_only=True, eq=False)
class LaunchBound(Cause):
    lost_ns: float
    dispatching_ns: float
    kernels_per_step: float
    median_kernel_ns: float
    is_prefill: bool
    has_python_frames: bool
    has_optimizer_finding: bool

    def wording(self, say: Phrasing) -> Wording:
        detail = (
            f"The GPU idles between launches for {say.amount(self.lost_ns)}. There are "
            f"{plural(self.kernels_per_step, 'kernel')} {say.a_step}, and the median one runs for "
            f"{duration(self.median_kernel_ns)}."
        )
        if self.dispatching_ns > self.lost_ns:  # The saving may then exceed the idle time.
            detail += f" Launching takes the host {duration(self.dispatching_ns)}, partly while the GPU works."
        if self.has_python_frames:
            detail += " Recording Python stacks slows the host, so confirm it without `with_stack`."
        setup = replace(say.setup, has_unfused_optimizer=False) if self.has_optimizer_finding else say.setup
        fix = _fix(setup, is_prefill=self.is_prefill)
        return Wording("The host launches kernels more slowly than the GPU runs them", detail, fix)


def _fix(setup: Setup, *, is_prefill: bool) -> str:
    if setup.is_serving and setup.is_cuda:
        if setup.replays_graphs:
            return "These launches lie outside the server's graphs. Capture graphs for larger batch sizes too."
        if is_prefill:
            return (
                "These prefill steps replay no CUDA graph. In vLLM, leave eager mode: drop `--enforce-eager`, and "
                "capture graphs up to this many tokens. Or give each step more tokens."
            )
        return (
            "These steps replay no CUDA graph. Leave eager mode: drop vLLM's `--enforce-eager`, or SGLang's "
            "`--disable-decode-cuda-graph` (`--disable-cuda-graph` before 1.0), and capture graphs up to this batch "
            "size."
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
    lost_ns = seen.per_step((between_launches(seen.scope, seen.device) - seen.claimed_time).total)
    if seen.per_step(launched.kernels) < _FEWEST_KERNELS or not seen.reaches(lost_ns, _LEAST_SHARE):
        return None
    dispatching = _dispatching(seen.scope) - seen.claimed_time
    return LaunchBound(
        estimate_ns=lost_ns,
        remedy=Remedy("launching took the host no time, as in a graph", [ScaleHost(dispatching, 0)]),
        evidence=Evidence.on_gpu(seen.device, "idle"),
        lost_ns=lost_ns,
        dispatching_ns=seen.per_step((dispatching & seen.scope.step_time).total),
        kernels_per_step=seen.per_step(launched.kernels),
        median_kernel_ns=launched.median_kernel_ns or 0,
        is_prefill=phases_among(seen.trace, seen.scope.steps) == [ServingPhase.PREFILL],
        has_python_frames=has_stacks(seen.trace),
        has_optimizer_finding=seen.found(UnfusedOptimizer) is not None,
    )


def _dispatching(scope: Scope) -> Intervals:
    """The host's time from one launch to the next, where that follows soon."""
    host, launch = scope.trace.host, scope.trace.device.launch
    loading = time_of(host, scope.trace.tagged(Tag.LOADER) & is_of_program(scope, host))
    calls = time_of(host, launch[launch != NONE])
    gaps = Intervals(calls.end[:-1], calls.start[1:])
    return (calls | (gaps - gaps.at_least(SHORT_GAP_NS))) - loading


def between_launches(scope: Scope, device: int) -> Intervals:
    """Idle time in short gaps. A long gap is some other work of the host's, which fewer launches would not mend."""
    found = idle(scope, device)
    return found.time(*DISPATCH_CAUSES) - found.gaps.at_least(SHORT_GAP_NS)
