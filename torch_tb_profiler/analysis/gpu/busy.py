"""Where one GPU's time goes. Each instant is compute, else communication, else a copy, else idle."""

import re
from dataclasses import dataclass

import numpy as np

from torch_tb_profiler.analysis.core.intervals import Intervals
from torch_tb_profiler.analysis.core.memo import memoised
from torch_tb_profiler.analysis.core.roles import time_of
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.gpu.utilization import events_of
from torch_tb_profiler.arrays import Groups, Ints, Mask, take
from torch_tb_profiler.trace.model import DeviceKind, Trace

# The first match wins: attention and convolution kernels often have "gemm" in their names.
_FAMILIES = {
    family: re.compile(pattern, re.IGNORECASE)
    for family, pattern in {
        "Attention": r"^(?!triton_(poi|red|per))(.*(flash|fmha|attention|attn|sdpa|BatchPrefill|BatchDecode|mla_))",
        "Triton": r"^triton_",
        "Embedding": r"embedding",
        "Convolution": r"conv(?!ert)|[wd]grad|fprop|winograd|igemm_|implicit_gemm|scudnn|im2col|col2im|miopenSp3",
        "GEMM": r"(?<!fb)gemm|gemv|nvjet|Cijk_|matmul|marlin|splitKreduce|fused_moe|^bmm_|wvSplitK",
        "Reduction": r"reduce|softmax|norm|bn_[fb]w|pool|nll_loss|scan|topk|sort|RowwiseMoments",
        "Elementwise": r"elementwise|multi_tensor_apply|CatArray|fill|act_and_mul|dropout|TensorOp|SubTensorOp",
    }.items()
}
COMMUNICATION = "Communication"
FAMILIES = [*_FAMILIES, "Other", COMMUNICATION]
_COPY_KERNEL = re.compile(r"__amd_rocclr_copy|MEMORY_COPY_")


@dataclass(frozen=True)
class Busy:
    """Each holds the one before it."""

    computing: Intervals
    or_communicating: Intervals
    at_all: Intervals

    def parts(self, start: Ints, end: Ints) -> Ints:
        """Per window: compute, exposed communication, exposed copies and idle time."""
        covered = [time.within(start, end) for time in (self.computing, self.or_communicating, self.at_all)]
        return np.diff(np.column_stack([*covered, end - start]), prepend=0)


@memoised
def is_copy(trace: Trace) -> Mask:
    """Older ROCm runs its copies as kernels."""
    is_named = trace.by_name(trace.device.name, lambda name: _COPY_KERNEL.match(name) is not None, np.bool_)
    found: Mask = (trace.device.kind == DeviceKind.COPY) | is_named
    return found


@memoised
def busy(trace: Trace, device: int) -> Busy:
    rows = events_of(trace, device)
    works = rows[~is_copy(trace)[rows]]
    computes = works[~trace.device.is_communication[works]]
    return Busy(*(time_of(trace.device, events) for events in (computes, works, rows)))


def active_span(scope: Scope, device: int) -> tuple[int, int]:
    """The selected steps or, with nothing selected, from the device's first event to its last."""
    if scope.selection.has_steps or scope.selection.has_window:
        return scope.start, scope.end
    rows, events = events_of(scope.trace, device), scope.trace.device
    return int(events.start[rows].min()), int(events.end[rows].max())


def device_kernels(scope: Scope, device: int) -> Ints:
    return np.compress(scope.trace.device.device[scope.kernels] == device, scope.kernels)


def _family(name: str) -> int:
    return next((index for index, pattern in enumerate(_FAMILIES.values()) if pattern.search(name)), len(_FAMILIES))


@memoised
def families(trace: Trace) -> Ints:
    """Per device event, an index into FAMILIES. It goes by the kernel's name, then by its operator's."""
    device = trace.device
    family = trace.by_name(device.name, _family, np.int64)
    unknown = np.flatnonzero((family == len(_FAMILIES)) & (device.operator >= 0))
    family[unknown] = trace.by_name(take(trace.host.name, device.operator[unknown]), _family, np.int64)
    family[device.is_communication] = FAMILIES.index(COMMUNICATION)
    return family


def family_times(scope: Scope, device: int) -> tuple[Ints, Ints, Ints]:
    """The families that occur, with their calls and time."""
    rows = device_kernels(scope, device)
    groups = Groups(family := families(scope.trace)[rows])
    return family[groups.first], groups.size, groups.sum(scope.trace.device.duration(rows))
