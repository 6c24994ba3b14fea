"""Time lost between GPUs and ranks."""

import numpy as np

from torch_tb_profiler.analysis.gpu.utilization import events_by_device
from torch_tb_profiler.analysis.ranks import stragglers
from torch_tb_profiler.analysis.ranks.collectives import collectives
from torch_tb_profiler.analysis.ranks.summary import overlap
from torch_tb_profiler.arrays import sum_by
from torch_tb_profiler.findings.case import Case, code, extra_time
from torch_tb_profiler.findings.finding import Finding
from torch_tb_profiler.text import duration, listed, plural, size
from torch_tb_profiler.trace.meanings import DeviceKind, Operation, Tag

_EXPOSED_SHARE = 0.1
# Below this a gloo collective carries a flag or a metric, not gradients.
_GRADIENT_BYTES = 100_000
_PAGE = {"view": "Distributed"}


def with_straggler(case: Case, others: list[Finding]) -> list[Finding]:
    """On the straggler's own trace another rule may have found the same delay. That one then only lends its fix."""
    if not case.job or not (found := stragglers.straggler(case.job)):
        return others
    same = [
        other
        for other in others
        if case.trace.metadata.rank in (None, found.rank)
        and abs(1000 * (other.saving_us or 0) - found.delay_ns) < found.delay_ns / 2
        and any(code(cause.name) in other.detail for cause in found.causes)
    ]
    label, as_late = case.job.label(found.worker), [case.job.label(worker) for worker in found.as_late]
    finding = Finding(
        "straggler",
        f"The other ranks wait for {label}" + f" and {len(as_late)} more" * bool(as_late),
        f"In {found.late_steps} of {plural(found.steps, 'step')}, {label} reaches its collectives about "
        f"{duration(found.delay_ns)} after the others.{extra_time(found.causes, 'on the others')}"
        + f" About as late, and in need of the same fix: {listed(as_late)}."
        * bool(as_late),
        same[0].fix
        if same
        else "Spread that work evenly over the ranks, or take it out of the step. If they all do the same work, check "
        "that rank's host and GPU for throttling or other jobs.",
        case.saving_us(found.delay_ns),
        _PAGE,
    )
    return [finding, *(other for other in others if other not in same)]


def _exposed_ns(case: Case) -> float:
    """Without the wait for a straggler, which is that rule's."""
    exposed_ns = case.per_step(overlap(case.scope).communication_ns.sum())
    return min(exposed_ns, _unavoidable_ns(case)) if case.job and stragglers.straggler(case.job) else exposed_ns


def _unavoidable_ns(case: Case) -> float:
    """What is exposed even on the rank that waits least in each step."""
    if not case.job or not case.job.matching.is_matched.any():
        return np.inf
    is_communicating = ~np.isnan(case.job.waiting_ns[..., 0])
    least_ns = np.where(is_communicating, case.job.exposed_ns, np.inf).min(axis=0)
    counted_ns = least_ns[np.isin(case.job.steps, case.scope.steps.names) & np.isfinite(least_ns)]
    return float(counted_ns.mean()) if len(counted_ns) else np.inf


def exposed_communication(case: Case) -> Finding | None:
    found = collectives(case.trace)
    rows = np.flatnonzero(found.is_in(case.scope))
    if not len(rows) or gloo_on_gpu(case) or not case.reaches(lost_ns := _exposed_ns(case), _EXPOSED_SHARE):
        return None
    kind = int(sum_by(found.kind[rows], (found.end - found.start)[rows], len(found.kinds)).argmax())
    own = rows[found.kind[rows] == kind]
    size_bytes = case.per_step(found.input_bytes[own].clip(0).sum())
    wait_ns, waiting = lost_ns - _unavoidable_ns(case), ""
    if not np.isfinite(wait_ns):
        waiting = " That includes any wait for slower ranks, which only their traces can show."
    if 2 * wait_ns > lost_ns:
        waiting = f" Of that time, {duration(wait_ns)} is waiting for other ranks, and no one rank is steadily last."
        fix = "Even out the ranks' work in each step, for example by batching samples of similar length."
    elif (
        case.trace.tagged(Tag.DISTRIBUTED_DATA_PARALLEL).any()
        and found.kinds[kind].name.operation == Operation.ALL_REDUCE
    ):
        fix = (
            "Sync less often, by accumulating gradients under `no_sync()` or with a larger batch. Tune `bucket_cap_mb` "
            "so that more of it overlaps the backward pass. If the gradients are fp32, use `bf16_compress_hook`."
        )
    else:
        fix = "Overlap it with computation (`async_op=True`, prefetching), or send fewer and larger messages."
    return Finding(
        "exposed-communication",
        "Communication is not hidden behind computation",
        f"For {case.amount(lost_ns)} a collective runs and nothing computes. The most time goes to "
        f"{code(found.kinds[kind].name.text)}: {plural(case.per_step(len(own)), 'call')}"
        f"{f' and {size(size_bytes)}' * bool(size_bytes)} {case.a_step}.{waiting}",
        fix,
        case.saving_us(lost_ns),
        _PAGE,
    )


def gloo_on_gpu(case: Case) -> Finding | None:
    found = collectives(case.trace)
    is_gloo = np.array(
        [kind.name.backend == "gloo" and kind.name.operation != Operation.BARRIER for kind in found.kinds], bool
    )
    rows = np.flatnonzero(is_gloo[found.kind] & found.is_in(case.scope))
    is_ddp = case.trace.tagged(Tag.DISTRIBUTED_DATA_PARALLEL).any()
    carries_tensors = is_ddp or (found.input_bytes[rows] >= _GRADIENT_BYTES).any()
    has_kernels = (case.trace.device.kind == DeviceKind.KERNEL).any()
    if not (len(rows) and has_kernels and carries_tensors) or found.has_kernel.any():
        return None
    lost_ns = _exposed_ns(case)
    return Finding(
        "gloo-on-gpu",
        "A GPU job communicates through gloo",
        f"Gloo sends tensors by way of the CPU. Nothing computes behind it for {case.amount(lost_ns)}.",
        'Call `init_process_group("nccl")`, which also covers AMD GPUs.',
        case.saving_us(lost_ns),
        _PAGE,
    )


def data_parallel(case: Case) -> Finding | None:
    devices = len(events_by_device(case.trace))
    if devices < 2 or not (case.trace.tagged(Tag.DATA_PARALLEL) & case.scope.has_host).any():
        return None
    return Finding(
        "data-parallel",
        "`DataParallel` drives several GPUs from one process",
        f"It copies the model to {plural(devices, 'GPU')} in every step, and their threads share one interpreter lock.",
        "Use `DistributedDataParallel`, with one process per GPU, started by `torchrun`.",
        None,
        {"view": "Operator", "group_by": "Annotation", "op": "DataParallel.forward"},
    )
