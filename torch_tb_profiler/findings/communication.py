"""Time lost between GPUs and ranks."""

import numpy as np

from torch_tb_profiler.analysis import stragglers
from torch_tb_profiler.analysis.collectives import collectives
from torch_tb_profiler.analysis.distributed import mean_over_steps
from torch_tb_profiler.analysis.gpu import events_by_device
from torch_tb_profiler.analysis.rank import overlap
from torch_tb_profiler.arrays import sum_by
from torch_tb_profiler.findings.case import Case, code, extra_time
from torch_tb_profiler.findings.finding import Finding
from torch_tb_profiler.text import duration, plural, size
from torch_tb_profiler.trace.model import DeviceKind, Tag

_EXPOSED_SHARE = 0.1
# Below this a gloo collective carries a flag or a metric, not gradients.
_GRADIENT_BYTES = 100_000
_PAGE = {"view": "Distributed"}


def straggler(case: Case) -> Finding | None:
    if not case.job or not (found := stragglers.straggler(case.job)):
        return None
    return Finding(
        "straggler",
        f"The other ranks wait for {found.label}",
        f"In {found.late_steps} of {plural(found.steps, 'step')}, {found.label} reaches its collectives about "
        f"{duration(found.delay_ns)} after the others.{extra_time(found.causes, 'on the others')}",
        "Spread that work evenly over the ranks, or take it out of the step. If they all do the same work, check that "
        "rank's host and GPU for throttling or other jobs.",
        case.saving_us(found.delay_ns),
        _PAGE,
    )


def _exposed_ns(case: Case) -> float:
    """Without the wait for a straggler, which is that rule's."""
    exposed_ns = float(overlap(case.scope).communication_ns.mean())
    if case.job and (found := stragglers.straggler(case.job)):
        on_straggler = mean_over_steps(case.job.exposed_ns)[list(case.job.ranks).index(found.worker)]
        return min(exposed_ns, float(on_straggler))
    return exposed_ns


def exposed_communication(case: Case) -> Finding | None:
    found = collectives(case.trace)
    rows = np.flatnonzero(case.scope.holds(found.issued))
    if not len(rows) or gloo_on_gpu(case) or not case.reaches(lost_ns := _exposed_ns(case), _EXPOSED_SHARE):
        return None
    kind = int(sum_by(found.kind[rows], (found.end - found.start)[rows], len(found.kinds)).argmax())
    own = rows[found.kind[rows] == kind]
    size_bytes = case.per_step(found.input_bytes[own].clip(0).sum())
    is_compared = case.job is not None and case.job.matching.is_matched.any()
    if case.trace.tagged(Tag.DISTRIBUTED_DATA_PARALLEL).any() and found.kinds[kind].operation == "all_reduce":
        fix = (
            "Sync less often, by accumulating gradients under `no_sync()` or with a larger batch. Compress them with "
            "`bf16_compress_hook`, and tune `bucket_cap_mb` so that more of it overlaps the backward pass."
        )
    else:
        fix = "Overlap it with computation (`async_op=True`, prefetching), send 16-bit values, or use a larger batch."
    return Finding(
        "exposed-communication",
        "Communication is not hidden behind computation",
        f"For {case.amount(lost_ns)} a collective runs and nothing computes. The most time goes to "
        f"{code(found.kinds[kind].name)}: {plural(case.per_step(len(own)), 'call')}"
        f"{f' and {size(size_bytes)}' * bool(size_bytes)} {case.a_step}."
        + " That includes any wait for slower ranks, which only their traces can show."
        * (not is_compared),
        fix,
        case.saving_us(lost_ns),
        _PAGE,
    )


def gloo_on_gpu(case: Case) -> Finding | None:
    found = collectives(case.trace)
    is_gloo = np.array([kind.backend == "gloo" and kind.operation != "barrier" for kind in found.kinds], bool)
    rows = np.flatnonzero(is_gloo[found.kind] & case.scope.holds(found.issued))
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
