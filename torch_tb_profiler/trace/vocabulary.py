"""What Kineto's categories and PyTorch's names mean, from torch 1.8 on."""

import re
from enum import IntEnum, auto

from torch_tb_profiler.trace.model import DeviceKind, HostKind, MarkKind, Tag


class RawTable(IntEnum):
    """The table that an event's fields are collected into."""

    IGNORED = 0
    CALL = auto()
    LAUNCH = auto()
    FRAME = auto()
    DEVICE = auto()
    MARK = auto()
    MEMORY = auto()
    FLOW = auto()
    TRACK_NAME = auto()
    RANGE_END = auto()


Class = tuple[RawTable, int]

_CATEGORIES: dict[str, Class] = {
    name: meaning
    for names, meaning in {
        "cpu_op operator hpu_op": (RawTable.CALL, HostKind.OPERATOR),
        "user_annotation python": (RawTable.CALL, HostKind.ANNOTATION),
        "runtime": (RawTable.LAUNCH, HostKind.LAUNCH),
        "python_function": (RawTable.FRAME, 0),
        "kernel": (RawTable.DEVICE, DeviceKind.KERNEL),
        "gpu_memcpy memcpy": (RawTable.DEVICE, DeviceKind.COPY),
        "gpu_memset memset": (RawTable.DEVICE, DeviceKind.FILL),
        "cuda_sync xpu_sync": (RawTable.MARK, MarkKind.SYNC),
        "gpu_user_annotation user": (RawTable.MARK, MarkKind.DEVICE_ANNOTATION),
        "trace": (RawTable.MARK, MarkKind.RECORDING),
        "overhead cuda_profiler_range cuda_event collective_comm mtia_insight": (RawTable.MARK, MarkKind.OTHER),
    }.items()
    for name in names.split()
}
_MTIA_EVENTS: dict[str, Class] = {
    "pe_exe": (RawTable.DEVICE, DeviceKind.KERNEL),
    "dma_request": (RawTable.DEVICE, DeviceKind.COPY),
}
_MEMORY_EVENTS = {"[memory]": False, "[OutOfMemory]": True}
_LEGACY_PROCESSES = {"CPU functions": "cpu_op", "CUDA functions": "gpu_user_annotation"}

MODULE_PREFIX = "nn.Module: "
LIGHTNING_MODULE_PREFIX = "[pl][module]"
LIGHTNING_HOOK_PREFIX = "[pl][profile]"
BACKWARD_PREFIX = "autograd::engine::evaluate_function: "


def classify(phase: str, category: str, name: str, pid: int | str) -> Class:
    """An event's table, and its kind within that table."""
    category = category.lower() or _LEGACY_PROCESSES.get(str(pid), "")
    if name in _MEMORY_EVENTS and phase in ("i", "I", "X"):
        return RawTable.MEMORY, _MEMORY_EVENTS[name]
    if phase in ("s", "f") and category in ("fwdbwd", "forward_backward"):
        return RawTable.FLOW, phase == "f"
    if phase == "M" and name in ("process_name", "thread_name"):
        return RawTable.TRACK_NAME, name == "thread_name"
    if phase == "E":
        return RawTable.RANGE_END, 0
    if phase not in ("X", "B", ""):
        return RawTable.IGNORED, 0
    if category == "mtia_ccp_events":
        return _MTIA_EVENTS.get(name, (RawTable.MARK, MarkKind.SYNC))
    if category.endswith(("_runtime", "_driver")):
        category = "runtime"
    return _CATEGORIES.get(category, (RawTable.MARK, MarkKind.UNKNOWN))


_TAGS = {
    tag: re.compile(pattern, re.DOTALL)
    for tag, pattern in {
        Tag.STEP: r"ProfilerStep#[0-9]+\Z",
        Tag.SERVING_STEP: r"execute_(\d+_)?context_.*generation_|execute_new_\d+_cached_|step\[[A-Z_]+\b",
        Tag.LOADER: r"enumerate\(DataLoader\)#.*__next__\Z|enumerate\(DataPipe\)#|\[pl\].*_dataloader_next\Z"
        r"|## (next_batch|load_batch)( \d+)? ##|## load batch \d+ from dataloader",
        Tag.OPTIMIZER: r"Optimizer\.",
        Tag.COLLECTIVE: r"(nccl|gloo|xccl|hccl|ucc|mpi):(?!:)",
        Tag.DATA_PARALLEL: r"DataParallel\.forward\Z",
        Tag.DISTRIBUTED_DATA_PARALLEL: r"DistributedDataParallel\.forward\Z",
        Tag.MODULE: re.escape(MODULE_PREFIX),
        Tag.LIGHTNING_MODULE: re.escape(LIGHTNING_MODULE_PREFIX),
        Tag.LIGHTNING_HOOK: re.escape(LIGHTNING_HOOK_PREFIX),
        Tag.BACKWARD: re.escape(BACKWARD_PREFIX),
        Tag.GRAPH_LAUNCH: r"(cuda|cu|hip)GraphLaunch",
        Tag.SYNC: r"(cuda|cu|hip)(Device|Stream|Event|Ctx|Thread)Synchronize"
        r"|(cuda|hip)Memcpy(WithStream|DtoH|HtoD)?(_v\d+)?\Z|cuMemcpy(DtoH|HtoD)?(_v\d+)?\Z|ur(Event|Queue)(Wait|Finish)",
        Tag.ALLOCATOR: r"(cuda|hip)(Malloc|Free|HostAlloc|HostMalloc|HostFree|HostRegister)"
        r"|cuMem(Alloc|Free|Create|Map|Unmap|Release|SetAccess|HostAlloc)",
        Tag.COMPILE: r".*\(dynamo_timed\)\Z|entire_frame_compile|_compile\.compile_inner|backend_compile\Z",
        Tag.SCALAR_READ: r"aten::(item|_local_scalar_dense|is_nonzero)\Z",
    }.items()
}
_ANY_TAG = re.compile("|".join(pattern.pattern for pattern in _TAGS.values()), re.DOTALL)

NOT_OPERATORS = (
    Tag.LOADER
    | Tag.OPTIMIZER
    | Tag.DATA_PARALLEL
    | Tag.DISTRIBUTED_DATA_PARALLEL
    | Tag.LIGHTNING_HOOK
    | Tag.SERVING_STEP
)
"""Ranges that older traces file under operators."""


def tags_of(name: str) -> int:
    return sum(tag for tag, pattern in _TAGS.items() if pattern.match(name)) if _ANY_TAG.match(name) else 0


COMMUNICATION_KERNEL = re.compile(
    r"nccl|rccl|msccl|oneccl|cross_device_reduce|multimem_all_|(one|two)_?shot_all_?reduce|deep_ep::|nvshmem",
    re.IGNORECASE,
)

_OBJECT_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+>")


def plain_name(name: str) -> str:
    """Without the address in `<built-in method to of Tensor object at 0x7f...>`, equal calls have equal names."""
    return _OBJECT_ADDRESS.sub(">", name) if name.startswith("<") else name or "(unnamed)"


DTYPE_BYTES = {
    name: width
    for width, names in {
        16: "complexdouble complex<double>",
        8: "double long longint longlong int64 uint64 longunsignedint __int64 complexfloat complex<float>",
        4: "float int int32 uint32 unsignedint",
        2: "half bfloat16 short shortint uint16",
        1: "byte char bool unsignedchar signedchar int8 uint8 float8",
    }.items()
    for name in names.split()
}


def plain_dtype(spelling: str) -> str:
    """`c10::BFloat16` and `BFloat16` are `bfloat16`; every 8-bit float is `float8`."""
    name = spelling.lower().replace("c10::", "").replace("struct ", "").replace(" ", "")
    return "float8" if name.startswith("float8") else name
