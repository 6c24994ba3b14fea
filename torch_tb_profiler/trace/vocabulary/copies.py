"""What a copy's name says: where the bytes go, and whether the host's memory is pinned."""

import re

from torch_tb_profiler.trace.meanings import CopyDirection, HostMemory

_COPY_KERNEL = re.compile(r"__amd_rocclr_copy|MEMORY_COPY_")
_ENDS = re.compile(r"([HDP])(?:ost|evice|eer)?_?(?:to|To|TO_|2)([HDP])")
_DIRECTIONS = {
    "HD": CopyDirection.HOST_TO_DEVICE,
    "DH": CopyDirection.DEVICE_TO_HOST,
    "DD": CopyDirection.DEVICE_TO_DEVICE,
    "PP": CopyDirection.PEER_TO_PEER,
}


def is_copy_kernel(name: str) -> bool:
    """Older ROCm records its copies as kernels."""
    return _COPY_KERNEL.match(name) is not None


def direction_of(name: str) -> CopyDirection:
    ends = _ENDS.search(name)
    return _DIRECTIONS.get(ends[1] + ends[2], CopyDirection.OTHER) if ends else CopyDirection.OTHER


def host_memory_of(name: str) -> HostMemory:
    if "Pageable" in name:
        return HostMemory.PAGEABLE
    return HostMemory.PINNED if "Pinned" in name else HostMemory.UNKNOWN
