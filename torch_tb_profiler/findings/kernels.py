"""Kernels that use the GPU poorly."""

import numpy as np

from torch_tb_profiler.analysis.gpu.busy import busy, device_kernels
from torch_tb_profiler.analysis.gpu.launches import TINY_NS
from torch_tb_profiler.analysis.gpu.occupancy import kernel_occupancy
from torch_tb_profiler.analysis.gpu.peaks import peaks_of
from torch_tb_profiler.analysis.gpu.utilization import is_amd, properties
from torch_tb_profiler.arrays import Ints, Mask, take
from torch_tb_profiler.findings.case import Case, code
from torch_tb_profiler.findings.finding import Finding
from torch_tb_profiler.text import duration
from torch_tb_profiler.trace.inputs import Inputs, parse_inputs
from torch_tb_profiler.trace.meanings import NamedPrecision, Tag
from torch_tb_profiler.trace.model import Trace
from torch_tb_profiler.trace.occupancy import Occupancy

_WASTED_SHARE = 0.1
_FEW_BLOCKS_PER_SM = 0.5
_LOW_OCCUPANCY_PERCENT = 20
_FP32_SHARE = 0.1
_MOSTLY = 0.9
_FIRST_TENSOR_CORES = (7, 0)
_FIXES = {
    "grid": "Give it more parallel work: use a larger batch, or merge the small calls into one.",
    "registers": "If it is yours, cut its registers with `__launch_bounds__` or smaller tiles.",
    "shared memory": "If it is yours, use smaller tiles or fewer pipeline stages.",
    "block size": "If it is yours, launch blocks of 128 to 256 threads.",
}


def _unused_share(entry: Occupancy | None, blocks_per_sm: float, is_matrix_kernel: bool) -> float:
    """Tensor Core kernels hide latency with few threads by design, so only empty multiprocessors count for them."""
    if entry is None:
        return 0
    if blocks_per_sm < _FEW_BLOCKS_PER_SM:
        return 1 - blocks_per_sm
    is_low = entry.achieved_percent < _LOW_OCCUPANCY_PERCENT and not is_matrix_kernel
    return 1 - entry.achieved_percent / 100 if is_low else 0


def low_occupancy(case: Case) -> Finding | None:
    if case.device is None:
        return None
    trace, found = case.trace, kernel_occupancy(case.scope, case.device)
    stats, events = found.stats, trace.device
    is_matrix = trace.device.uses_tensor_cores[stats.slowest] | take(
        trace.tagged(Tag.TENSOR_CORE_OPERATOR), events.operator[stats.slowest], False
    )
    unused = np.array(list(map(_unused_share, found.computed, stats.blocks_per_sm.tolist(), is_matrix.tolist())))
    # Tiny kernels are bound by their launch, and collectives leave room for others on purpose.
    wasted_ns = stats.total_ns * unused * (stats.total_ns >= TINY_NS * stats.calls)
    wasted_ns[events.is_communication[stats.slowest]] = 0
    # Kernels that run side by side fill the device together.
    computing_ns = (busy(trace, case.device).computing & case.scope.step_time).total
    alone = min(1, computing_ns / max(stats.total_ns[~events.is_communication[stats.slowest]].sum(), 1))
    lost_ns = case.per_step(wasted_ns.sum() * alone)
    if not case.reaches(lost_ns, _WASTED_SHARE) or not (entry := found.computed[worst := int(wasted_ns.argmax())]):
        return None
    row = stats.slowest[worst]
    limit = "too small a grid" if entry.limiter == "grid" else f"its {entry.limiter}"
    running_ns = case.per_step(stats.total_ns[wasted_ns > 0].sum() * alone)
    worst_ns = case.per_step(stats.total_ns[worst])
    return Finding(
        "low-occupancy",
        "Kernels leave most of the GPU unused",
        f"Kernels with low occupancy run for {case.amount(running_ns)}. "
        f"The worst is {code(trace.names[events.name[row]])}{case.where(events.anchor[row])}: "
        f"{duration(worst_ns)} at {entry.achieved_percent:.0f}% occupancy, limited by {limit}.",
        _FIXES[entry.limiter],
        case.kernel_saving_us(lost_ns),
        case.gpu_page("occupancy"),
    )


def _tensor_dtype(inputs: Inputs) -> str:
    return next((inputs.dtype(index).name for index in range(len(inputs.dims)) if inputs.shape(index)), "")


def _is_fp32(trace: Trace, kernels: Ints) -> Mask:
    """By the operator's recorded type or, without one, by the kernel's name."""
    named = trace.device.named_precision[kernels]
    inputs, of_kernel = np.unique(trace.host.inputs[trace.device.operator[kernels]], return_inverse=True)
    dtype = np.array([_tensor_dtype(parse_inputs(trace.inputs[index])) for index in inputs.tolist()], str)[of_kernel]
    is_wide, is_narrow = named == NamedPrecision.FP32, named == NamedPrecision.NARROW
    found: Mask = np.where(dtype == "", is_wide, dtype == "float") & ~is_narrow
    return found


def _time_left(device_name: str, is_tf32: bool) -> float:
    """The 16-bit time as a share of the 32-bit time, by the device's peaks. For an unknown device it could be none."""
    tflops = peaks.tflops if (peaks := peaks_of(device_name)) else {}
    return min(1, tflops.get("tf32" if is_tf32 else "fp32", 0) / tflops.get("fp16", np.inf))


def mixed_precision(case: Case) -> Finding | None:
    if case.device is None or (properties(case.trace, case.device).capability or (0, 0)) < _FIRST_TENSOR_CORES:
        return None
    trace, kernels = case.trace, device_kernels(case.scope, case.device)
    rows = kernels[take(trace.tagged(Tag.TENSOR_CORE_OPERATOR), trace.device.operator[kernels], False)]
    time_ns, is_fp32 = trace.device.duration(rows), _is_fp32(trace, rows)
    fp32_ns = case.per_step(time_ns[is_fp32].sum())
    if time_ns[is_fp32].sum() < _MOSTLY * time_ns.sum() or not case.reaches(fp32_ns, _FP32_SHARE):
        return None
    device = properties(trace, case.device)
    computing_ns = case.per_step(trace.device.duration(kernels[~trace.device.is_communication[kernels]]).sum())
    on_matrix_units = 2 * time_ns[is_fp32 & trace.device.uses_tensor_cores[rows]].sum() > time_ns[is_fp32].sum()
    is_tf32, has_bf16 = on_matrix_units and not is_amd(device), (device.capability or (0, 0)) >= (8, 0)
    fix = 'Run the forward pass under `torch.autocast("cuda", dtype=torch.{})`{}.'
    return Finding(
        "mixed-precision",
        "Matrix products and convolutions run in 32-bit floats",
        f"They take {case.amount(fp32_ns)}"
        + (", at half the 16-bit rate or less." if on_matrix_units else ", mostly without Tensor Cores."),
        fix.format("bfloat16", "") if has_bf16 else fix.format("float16", ", with a `GradScaler`"),
        # The other kernels are bound by memory, and at best move half the bytes.
        case.kernel_saving_us(fp32_ns * (1 - _time_left(device.name, is_tf32)) + (computing_ns - fp32_ns) / 2),
        {"view": "Kernel"},
    )
