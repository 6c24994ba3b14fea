"""The host does not keep the work coming. Each instant of idle time has one cause, and so at most one finding."""

import numpy as np

from torch_tb_profiler.analysis.core.intervals import Intervals
from torch_tb_profiler.analysis.core.memo import memoised
from torch_tb_profiler.analysis.core.roles import Role, activity, breakdown, time_of
from torch_tb_profiler.analysis.gpu.busy import busy
from torch_tb_profiler.analysis.gpu.idle import SHORT_GAP_NS, IdleCause, idle, sync_sites
from torch_tb_profiler.analysis.gpu.launches import launches
from torch_tb_profiler.analysis.gpu.syncs import is_pageable_upload
from torch_tb_profiler.analysis.gpu.utilization import counters
from torch_tb_profiler.findings.case import Case, code
from torch_tb_profiler.findings.finding import Finding
from torch_tb_profiler.text import duration, plural, size
from torch_tb_profiler.trace.meanings import Tag

# Shares of the step from which a rule speaks.
_LOADER = 0.05
_QUICK_LOADER = 0.2
_SYNC = 0.05
_PAGEABLE = 0.03
_LAUNCH = 0.25
_UNEXPLAINED = 0.25
_LOW_UTILIZATION = 0.5
# Taking a batch from a worker process costs about this much itself, so a quicker loader must weigh more.
_HANDOVER_NS = 2_000_000
_FEWEST_KERNELS = 20
_DISPATCH = (IdleCause.LAUNCH, IdleCause.PYTHON)


def input_pipeline(case: Case) -> Finding | None:
    if case.device is None:
        lost_ns = case.per_step(breakdown(case.scope).role_ns[Role.DATA_LOADER].sum())
    else:
        lost_ns = case.per_step(idle(case.scope, case.device).total_ns(IdleCause.DATA_LOADING))
    if not case.reaches(lost_ns, _LOADER if lost_ns > _HANDOVER_NS else _QUICK_LOADER) or _loads_in_background(case):
        return None
    host = case.trace.host
    rows = np.flatnonzero(case.trace.tagged(Tag.LOADER) & case.scope.has_host)
    if not len(rows):
        return None
    name_id = np.bincount(host.name[rows], host.duration(rows)).argmax()
    name, tags = case.trace.names[name_id], case.trace.name_tags[name_id]
    if tags & Tag.LOADS_IN_PROCESS:
        fix = "It loads in the training process. Give the `DataLoader` `num_workers` of 4 or more"
        fix += ", with `pin_memory=True`." if case.device is not None else "."
    elif tags & Tag.LOADS_IN_WORKERS:
        fix = "Its workers do not keep up. Raise `num_workers` if cores are free, or do less work per sample."
    else:
        fix = "Fetch the next batch in the background while this one is computed, or do less work per batch."
    waits = "The GPU is idle" if case.device is not None else "Training waits"
    return Finding(
        "input-pipeline",
        "Data loading holds up the step",
        f"{waits} for {case.amount(lost_ns)}, in {code(name)}.",
        fix,
        case.saving_us(lost_ns),
        {"view": "Operator", "group_by": "Annotation", "op": name} if case.device is None else case.gpu_page("idle"),
    )


def _loads_in_background(case: Case) -> bool:
    """A thread that prefetches while the CPU computes costs the step nothing."""
    steps, host = case.scope.steps, case.trace.host
    is_loader = case.trace.tagged(Tag.LOADER)
    if case.device is not None or not steps.are_marked or np.isin(host.track[is_loader], host.track[steps.rows]).any():
        return False
    loading = activity(case.trace)[Role.DATA_LOADER] & case.scope.step_time
    computing = time_of(host, np.isin(host.parent, steps.rows))
    return not case.reaches(case.per_step((loading - computing).total), _LOADER)


def host_sync(case: Case) -> Finding | None:
    if case.device is None:
        return None
    sites = sync_sites(case.scope, case.device)
    reads = np.flatnonzero(~sites.is_upload)
    lost_ns = case.per_step(sites.idle_ns[reads].sum())
    if not case.reaches(lost_ns, _SYNC):
        return None
    worst, times = reads[0], plural(case.per_step(sites.calls[reads].sum()), "time")
    name = case.trace.names[case.trace.host.name[sites.event[worst]]]
    return Finding(
        "host-sync",
        "The host waits for the GPU, and then the GPU for the host",
        f"The host blocks {times} {case.a_step}, and the GPU then idles for {case.amount(lost_ns)}. The costliest is "
        f"{code(name)}{case.where(sites.event[worst])}, with {duration(case.per_step(sites.idle_ns[worst]))}.",
        "Keep values on the GPU and read them less often, say once per logging interval. Avoid `.item()`, `.cpu()`, "
        "`synchronize()`, boolean masks and `if tensor:` inside the step.",
        case.saving_us(lost_ns),
        case.gpu_page("syncs"),
    )


def pageable_copy(case: Case) -> Finding | None:
    if case.device is None:
        return None
    events, sites = case.trace.device, sync_sites(case.scope, case.device)
    rows = np.flatnonzero(is_pageable_upload(events) & case.scope.has_device & (events.device == case.device))
    exposed = (time_of(events, rows) & case.scope.step_time) - busy(case.trace, case.device).or_communicating
    lost_ns = case.per_step(exposed.total + sites.idle_ns[sites.is_upload].sum())
    if not len(rows) or not case.reaches(lost_ns, _PAGEABLE):
        return None
    size_bytes, longest = events.copied_bytes[rows].clip(0).sum(), rows[events.duration(rows).argmax()]
    where = case.where(events.anchor[longest])
    rate = f" at {size_bytes / max(events.duration(rows).sum(), 1):.3g} GB/s" * bool(size_bytes)
    return Finding(
        "pageable-copy",
        "Copies from pageable memory stall the GPU",
        f"Blocking copies move {size(case.per_step(size_bytes))} to the GPU {case.a_step}{rate}. With the idle time "
        f"after them they take {case.amount(lost_ns)}." + f" The longest is{where}." * bool(where),
        "Pin the source, as `DataLoader(pin_memory=True)` does, and copy with `.to(device, non_blocking=True)`. Create "
        "small tensors on the GPU directly.",
        case.saving_us(lost_ns),
        case.gpu_page("syncs"),
    )


@memoised
def _between_launches_ns(case: Case) -> float:
    """Idle time in short gaps. A long gap is some other work of the host's, which fewer launches would not mend."""
    if case.device is None or case.per_step(launches(case.scope, case.device).kernels) < _FEWEST_KERNELS:
        return 0
    found = idle(case.scope, case.device)
    is_short = found.gaps.end - found.gaps.start < SHORT_GAP_NS
    short = Intervals(found.gaps.start[is_short], found.gaps.end[is_short])
    lost_ns = case.per_step(sum((time & short).total for cause, time in found.by_cause.items() if cause in _DISPATCH))
    return lost_ns if case.reaches(lost_ns, _LAUNCH) else 0


def launch_bound(case: Case) -> Finding | None:
    if case.device is None or not (lost_ns := _between_launches_ns(case)):
        return None
    found = launches(case.scope, case.device)
    overhead = " Recording Python stacks slows the host, so confirm it without `with_stack`." * bool(case.trace.frames)
    return Finding(
        "launch-bound",
        "The host launches kernels more slowly than the GPU runs them",
        f"The GPU idles between launches for {case.amount(lost_ns)}. There are "
        f"{plural(case.per_step(found.kernels), 'kernel')} {case.a_step}, and the median one runs for "
        f"{duration(found.median_kernel_ns or 0)}.{overhead}",
        'Use `torch.compile(mode="reduce-overhead")` or CUDA graphs, a fused optimizer, or a larger batch.',
        case.saving_us(lost_ns),
        case.gpu_page("idle"),
    )


def low_utilization(case: Case) -> Finding | None:
    """Takes the idle time that no other rule speaks of."""
    if case.device is None:
        return None
    causes = (
        *_DISPATCH,
        IdleCause.CPU_OPERATORS,
        IdleCause.OTHER_GPU,
        IdleCause.ALLOCATOR,
        IdleCause.QUEUED,
        IdleCause.UNKNOWN,
    )
    found = idle(case.scope, case.device)
    steps = case.scope.steps
    by_step = counters(case.trace)[case.device].utilization.mean(steps.start, steps.end)
    utilization = case.per_step((by_step * steps.duration).sum()) / case.step_ns
    lost_ns = case.per_step(found.total_ns(*causes)) - _between_launches_ns(case)
    if utilization >= _LOW_UTILIZATION or not case.reaches(lost_ns, _UNEXPLAINED):
        return None
    main = max(causes, key=found.total_ns)
    share = f"only {utilization:.0%}" if utilization >= 0.01 else "under 1%"
    fixes = {
        IdleCause.ALLOCATOR: "Avoid `empty_cache()`, and try `expandable_segments:True`.",
        IdleCause.CPU_OPERATORS: "Move that work to the GPU, or into the data loader's workers.",
        IdleCause.QUEUED: "Launched work is held back. Look for waits between streams, or another process on the GPU.",
        IdleCause.OTHER_GPU: "The GPUs take turns. Pipeline micro-batches through them, or shard the model with FSDP.",
        IdleCause.PYTHON: "Move that code out of the step or onto another thread, or give the GPU more work per step.",
    }
    return Finding(
        "low-utilization",
        f"GPU {case.device} runs kernels for {share} of the time",
        f"It idles for {case.amount(lost_ns)} that no other finding covers. The largest cause is "
        f"“{main.value}”.{case.idle_in(main)}",
        fixes.get(main, "Give the GPU more work per launch, with a larger batch.")
        + " If this is the job's first step, warm up before recording." * (len(case.scope.steps) == 1),
        case.saving_us(lost_ns),
        case.gpu_page("idle"),
    )
