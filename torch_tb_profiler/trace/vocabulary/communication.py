"""What the names of collectives and of their kernels say."""

import re

from torch_tb_profiler.trace.meanings import CollectiveName, Operation

RANGE = r"(nccl|gloo|xccl|hccl|ucc|mpi):(?!:)"
WRAPPER = r"_?c10d(_functional)?::|record_param_comms"

_KERNEL = re.compile(
    r"nccl|rccl|msccl|oneccl|cross_device_reduce|multimem_all_|(one|two)_?shot_all_?reduce|deep_ep::|nvshmem",
    re.IGNORECASE,
)
# The first match wins.
_OPERATIONS = {
    operation: re.compile(pattern, re.IGNORECASE)
    for operation, pattern in {
        Operation.BARRIER: r"barrier",
        Operation.ALL_REDUCE: r"all_?reduce|cross_device_reduce",
        Operation.REDUCE_SCATTER: r"reduce_?scatter",
        Operation.ALL_GATHER: r"all_?gather",
        Operation.ALL_TO_ALL: r"all_?to_?all",
        Operation.BROADCAST: r"broadcast",
        Operation.SEND: r":send",
        Operation.RECV: r":recv",
    }.items()
}
_FUNCTION = re.compile(r"(?:void )?([\w:]+)")
_PEERS = re.compile(r"(\d{1,9}) ?(->|<-) ?(\d{1,9})")
_HOST_BACKENDS = ("gloo", "mpi", "ucc")


def is_communication_kernel(name: str) -> bool:
    return _KERNEL.search(name) is not None


def of_kernel(name: str) -> CollectiveName:
    """A kernel goes by its function, without its return type and arguments."""
    function = _FUNCTION.match(name)
    return of_call(function[1] if function else name)


def of_call(name: str) -> CollectiveName:
    prefix, colon, rest = name.partition(":")
    backend = prefix if colon and not rest.startswith(":") else ""
    return CollectiveName(
        text=name,
        operation=next((operation for operation, found in _OPERATIONS.items() if found.search(name)), Operation.OTHER),
        backend=backend,
        runs_on_host=backend in _HOST_BACKENDS,
        peers=_peers(name),
    )


def _peers(name: str) -> tuple[int, int] | None:
    if not (found := _PEERS.search(name)):
        return None
    left, right = int(found[1]), int(found[3])
    return (left, right) if found[2] == "->" else (right, left)
