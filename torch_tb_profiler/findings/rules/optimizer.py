"""An optimizer that updates its tensors one at a time, or in many passes."""

from dataclasses import dataclass

import numpy as np

from torch_tb_profiler.analysis.core.roles import time_of
from torch_tb_profiler.analysis.host.operators import device_time
from torch_tb_profiler.analysis.host.phases import optimizer_time
from torch_tb_profiler.analysis.host.python import python_time
from torch_tb_profiler.analysis.replay.changes import ScaleDevice, ScaleHost
from torch_tb_profiler.analysis.replay.program import is_of_program
from torch_tb_profiler.arrays import rows_by
from torch_tb_profiler.findings.cause import Cause, Evidence, Remedy
from torch_tb_profiler.findings.inspection import Inspection
from torch_tb_profiler.findings.wording import Phrasing, Wording, code
from torch_tb_profiler.text import plural
from torch_tb_profiler.trace.meanings import DeviceKind, Tag
from torch_tb_profiler.trace.model import DeviceRows, HostRows, Trace

_LEAST_SHARE = 0.05
_FEWEST_CALLS = 20
# Unfused, Adam reads or writes a tensor of each parameter's size 20 times, and fused 7. SGD with momentum: 8 and 5.
_ADAPTIVE_SHARE_LEFT = 7 / 20
_MOMENTUM_SHARE_LEFT = 5 / 8
_DISPATCH_SHARE_LEFT = 0.1
"""The host still collects each parameter's state."""


@dataclass(frozen=True, kw_only=True, eq=False)
class UnfusedOptimizer(Cause):
    name: str
    name_tags: Tag
    is_loop: bool
    calls_per_step: float
    time_ns: float

    def wording(self, say: Phrasing) -> Wording:
        if Tag.FUSABLE_OPTIMIZER in self.name_tags:
            fix = (
                "Build it from `torch.optim` with `fused=True`. If your torch has no fused form of it for this "
                "device, pass `foreach=True`."
            )
        elif Tag.FOREACH_OPTIMIZER in self.name_tags:
            fix = "It has no fused form. Build it with `foreach=True`."
        else:
            fix = "Write its update with the `torch._foreach_*` operators, which take all the tensors at once."
        return Wording(
            "The optimizer updates one tensor at a time"
            if self.is_loop
            else "The optimizer passes over its tensors many times",
            f"{code(self.name)} calls {plural(self.calls_per_step, 'operator')} {say.a_step}, and takes "
            f"{say.amount(self.time_ns)}.",
            fix,
        )


def find(seen: Inspection) -> UnfusedOptimizer | None:
    trace, host = seen.trace, seen.trace.host
    ranges = np.flatnonzero(trace.tagged(Tag.OPTIMIZER_STEP) & seen.scope.has_host)
    if not len(ranges):
        return None
    rows = np.flatnonzero(trace.tagged(Tag.ATEN) & is_of_program(seen.scope, host))
    found = (_judged(seen, ranges[members], rows) for _, members in rows_by(host.name[ranges]))
    # A wrapper's range holds that of the optimizer inside it, which is the one to name.
    return max(
        filter(None, found), key=lambda cause: (Tag.FOREACH_OPTIMIZER in cause.name_tags, cause.time_ns), default=None
    )


def _judged(seen: Inspection, ranges: HostRows, operators: HostRows) -> UnfusedOptimizer | None:
    trace, host = seen.trace, seen.trace.host
    time = (time_of(host, ranges) & optimizer_time(trace)) - seen.claimed_time
    inside = operators[time.holds(host.start[operators])]
    calls = inside[~np.isin(host.parent[inside], inside)]
    tags, name_tags = trace.name_tags[host.name[calls]], Tag(int(trace.name_tags[host.name[ranges[0]]]))
    if (tags & int(Tag.FUSED_OPTIMIZER | Tag.TENSOR_CORE_OPERATOR | Tag.SPARSE)).any() or not len(calls):
        return None
    is_loop, is_fusable = not (tags & int(Tag.OVER_LISTS)).any(), Tag.FUSABLE_OPTIMIZER in name_tags
    is_adaptive = (tags & int(Tag.SQUARE_ROOT)).any()
    if not (is_loop and len(calls) >= _FEWEST_CALLS * len(ranges)) and not (is_fusable and is_adaptive):
        return None
    # Plain SGD has one operator for each parameter, so there is nothing to fuse.
    has_momentum = len(np.unique(host.name[calls])) > 1
    share_left = (
        (_ADAPTIVE_SHARE_LEFT if is_adaptive else _MOMENTUM_SHARE_LEFT if has_momentum else 1) if is_fusable else 1
    )
    launched = seen.launched_in(time)
    if is_loop and _launches_few(trace, calls, launched, len(ranges)):
        return None
    host_share_left = share_left if not len(launched) else _DISPATCH_SHARE_LEFT if is_loop else 1
    shrinking = time
    if not len(launched) and not is_fusable:  # On the CPU, operators over lists save only the Python between them.
        shrinking, host_share_left = time & python_time(seen.scope), _DISPATCH_SHARE_LEFT
    host_ns, device_ns = seen.per_step(time.total), seen.device_ns(launched)
    estimate_ns = max(seen.per_step(shrinking.total) * (1 - host_share_left), device_ns * (1 - share_left))
    if not seen.reaches(estimate_ns, _LEAST_SHARE):
        return None
    name = trace.names[host.name[ranges[0]]]
    words = f"the update moved {share_left:.0%} as many bytes" if share_left < 1 else "the update moved as many bytes"
    return UnfusedOptimizer(
        estimate_ns=estimate_ns,
        remedy=Remedy(
            words + (", with a tenth of the dispatching" if host_share_left == _DISPATCH_SHARE_LEFT else ""),
            [ScaleHost(shrinking, host_share_left), ScaleDevice(launched, share_left)],
        ),
        evidence=Evidence.annotation(name),
        claims=(name,),
        claimed_time=time,
        claimed_rows=launched,
        name=name,
        name_tags=name_tags,
        is_loop=is_loop,
        calls_per_step=seen.per_step(len(calls)),
        time_ns=max(host_ns, device_ns),
    )


def _launches_few(trace: Trace, calls: HostRows, launched: DeviceRows, updates: int) -> bool:
    """As apex's optimizers do: their own kernels take all tensors at once, and the operators only count the steps."""
    has_kernels = (trace.device.kind[launched] == DeviceKind.KERNEL).any()
    return bool(has_kernels and np.count_nonzero(device_time(trace).total_ns(calls)) < _FEWEST_CALLS * updates)
