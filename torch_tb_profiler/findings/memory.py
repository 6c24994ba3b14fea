"""Memory that is running out, or will."""

from torch_tb_profiler.analysis.core.variation import FEWEST_STEPS
from torch_tb_profiler.analysis.host.places import Place
from torch_tb_profiler.analysis.memory.allocations import growers, growth, holders_at, peak
from torch_tb_profiler.analysis.memory.blocks import capacity_bytes, device_name, failed_requests, memory_devices
from torch_tb_profiler.findings.case import Case, code
from torch_tb_profiler.findings.finding import Finding
from torch_tb_profiler.text import plural, size

_NEARLY_FULL = 0.9
_LEAST_GROWTH_BYTES = 256 * 1024
_STEADY_SHARE = 0.8


def memory_pressure(case: Case) -> Finding | None:
    """A job that runs out of memory dies in a step that never ends, so with no selection the whole trace counts."""
    trace = case.trace
    for device in memory_devices(trace):
        failed = failed_requests(trace, device)
        start, end = case.selected.host_window
        failed = failed[(start <= trace.memory.time[failed]) & (trace.memory.time[failed] < end)]
        capacity, top = capacity_bytes(trace, device), peak(trace, device, (start, end))
        is_full = capacity and top and top.allocated_bytes > _NEARLY_FULL * capacity
        if not (is_full or len(failed)):
            continue
        sentences = [f"A request for {size(trace.memory.size_bytes[row])} failed." for row in failed[:1]]
        if top:
            share = f", or {top.allocated_bytes / capacity:.0%} of its {size(capacity)}" if capacity else ""
            sentences.append(f"Tensors hold {size(top.allocated_bytes)} at the peak{share}.")
            holders = holders_at(trace, top, Place.OPERATOR)
            if holders.names and holders.names[0]:
                sentences.append(f"{size(holders.size_bytes[0])} of that comes from {code(holders.names[0])}.")
        return Finding(
            "memory-pressure",
            f"{device_name(device)} {'ran out of memory' if len(failed) else 'is nearly full'}",
            " ".join(sentences),
            "Checkpoint activations (`torch.utils.checkpoint`), use 16-bit floats, shard with FSDP, or use a smaller "
            "batch with gradient accumulation.",
            None,
            {"view": "Memory", "device": device_name(device)},
        )
    return None


def memory_growth(case: Case) -> Finding | None:
    if len(case.scope.steps) < FEWEST_STEPS:
        return None
    for device in memory_devices(case.trace):
        found = growth(case.scope, device)
        changes, per_step = found.changes_bytes, found.per_step_bytes or 0
        is_steady = (changes > per_step / 2).mean() >= _STEADY_SHARE and changes.sum() > per_step * len(changes) / 2
        if per_step < _LEAST_GROWTH_BYTES or not is_steady:
            continue
        holders = (
            growers(case.scope, device, place) for place in (Place.ANNOTATION, Place.SOURCE_LINE, Place.OPERATOR)
        )
        names = [code(h.names[0]) for h in holders if h.names and h.names[0] and 2 * h.size_bytes[0] > changes.sum()]
        origin = f" It comes from {' > '.join(names)}." if names else ""
        return Finding(
            "memory-growth",
            f"{device_name(device)} memory grows by {size(per_step)} a step",
            f"It rose by {size(changes.sum())} over {plural(len(changes), 'step')}, and was not released.{origin}",
            "Look for a list or a cache that keeps tensors. Store `.item()` or `.detach()` of a loss, since the tensor "
            "itself keeps its whole graph alive.",
            None,
            {"view": "Memory", "device": device_name(device)},
        )
    return None
