"""What bounds a step in which there is nothing to fix."""

import numpy as np

from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.core.soundness import sound
from torch_tb_profiler.analysis.gpu.busy import busy
from torch_tb_profiler.analysis.gpu.peaks import known_peaks
from torch_tb_profiler.analysis.gpu.roofline import utilization
from torch_tb_profiler.analysis.gpu.utilization import busiest_device, properties
from torch_tb_profiler.analysis.host.python import python_time
from torch_tb_profiler.analysis.replay.graph import EdgeKind
from torch_tb_profiler.analysis.replay.prediction import obstacle, recorded_replay


def what_bounds(scope: Scope) -> str:
    """Empty if the steps cannot be replayed, or do not show the device's usual work."""
    if not (steps := sound(scope)) or obstacle(steps):
        return ""
    found = recorded_replay(steps)
    graph, path, events = found.graph, found.counted_path, steps.trace.device
    kind, lag_ns = graph.kind[path], found.lag_ns[path].clip(0)
    is_collective = np.zeros(len(path), bool)
    on_device, on_host = kind == EdgeKind.DEVICE, kind == EdgeKind.HOST
    is_collective[on_device] = events.is_communication[graph.event_ending_at(graph.target[path[on_device]])]
    kernels, communication, host = (
        lag_ns[is_own].sum() / max(1, lag_ns.sum())
        for is_own in (on_device & ~is_collective, on_device & is_collective, on_host)
    )
    if (device := busiest_device(steps.trace)) is None:
        share = 1 - python_time(steps).total / max(1, steps.step_time.total)
        return f"The CPU bounds the step, and spends {share:.0%} of it in operators." if share >= 0.5 else ""
    if host > max(kernels, communication):
        share = (busy(steps.trace, device).at_all & steps.step_time).total / max(1, steps.step_time.total)
        return f"The host bounds the step, with {host:.0%} of the critical path. The GPU is busy for {share:.0%} of it."
    if communication > kernels:
        return f"Communication bounds the step, with {communication:.0%} of the critical path."
    return f"The GPU's kernels bound the step, with {kernels:.0%} of the critical path.{_nearness(steps, device)}"


def _nearness(scope: Scope, device: int) -> str:
    found = utilization(scope, device, known_peaks(properties(scope.trace, device)))
    if found.roof_share is None or found.covered < 0.5:
        return ""
    return (
        f" Those with a known roof take {found.covered:.0%} of their time, and run at {found.roof_share:.0%} of what "
        "the GPU's peaks allow."
    )
