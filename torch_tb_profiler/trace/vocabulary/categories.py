"""What Kineto's categories mean, from torch 1.8 on."""

import re

from torch_tb_profiler.trace.meanings import DeviceKind, HostKind, MarkKind
from torch_tb_profiler.trace.raw import RawTable

Destination = tuple[RawTable, int]
"""An event's raw table, and its kind within that table."""

_CATEGORIES: dict[str, Destination] = {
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
        "cuda_profiler_range": (RawTable.MARK, MarkKind.COUNTERS),
        "overhead cuda_event collective_comm mtia_insight": (RawTable.MARK, MarkKind.OTHER),
    }.items()
    for name in names.split()
}
_MTIA_EVENTS: dict[str, Destination] = {
    "event_wait": (RawTable.MARK, MarkKind.SYNC),
    "event_record": (RawTable.MARK, MarkKind.SYNC),
    "dma_request": (RawTable.DEVICE, DeviceKind.COPY),
}
_DEVICE_WORDS = re.compile(r"(?<![a-z])(kernel|memcpy|device|hardware|[gnhtxi]pu|mlu|neuron)(?![a-z])", re.IGNORECASE)
_MEMORY_EVENTS = {"[memory]": False, "[OutOfMemory]": True}
_LEGACY_PROCESSES = {"CPU functions": "cpu_op", "CUDA functions": "gpu_user_annotation"}


def destination(phase: str, category: str, name: str, pid: int | str) -> Destination:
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
        return _MTIA_EVENTS.get(name, (RawTable.DEVICE, DeviceKind.KERNEL))
    if category.endswith(("_runtime", "_driver")):
        category = "runtime"
    if category in _CATEGORIES:
        return _CATEGORIES[category]
    return RawTable.MARK, MarkKind.UNKNOWN_DEVICE_WORK if names_a_device(category) else MarkKind.UNKNOWN


def names_a_device(text: str) -> bool:
    """Whether a category that we do not know, or the name of its process, speaks of an accelerator."""
    return _DEVICE_WORDS.search(text) is not None
