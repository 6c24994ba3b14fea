"""One rank's collectives: its `nccl:` and similar ranges, and communication kernels that lie in no such range."""

import re
from dataclasses import dataclass

import numpy as np

from torch_tb_profiler.analysis.core.memo import memoised
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.core.steps import Steps
from torch_tb_profiler.arrays import NONE, Groups, Ints, Mask, lookup, take
from torch_tb_profiler.trace.inputs import parse_inputs
from torch_tb_profiler.trace.model import HostKind, Message, Tag, Trace
from torch_tb_profiler.trace.trees import nearest, outermost

# The first match wins.
_OPERATIONS = {
    operation: re.compile(pattern, re.IGNORECASE)
    for operation, pattern in {
        "barrier": r"barrier",
        "all_reduce": r"all_?reduce|cross_device_reduce",
        "reduce_scatter": r"reduce_?scatter",
        "all_gather": r"all_?gather",
        "all_to_all": r"all_?to_?all",
        "broadcast": r"broadcast",
        "send": r":send",
        "recv": r":recv",
    }.items()
}
_WRAPPER = re.compile(r"_?c10d(_functional)?::|record_param_comms")
_KERNEL_NAME = re.compile(r"(?:void )?([\w:]+)")


@dataclass(frozen=True)
class CollectiveKind:
    name: str
    """Such as `nccl:all_reduce`."""
    group: str
    """The process group's name, or empty if it is not recorded."""
    group_size: int | None
    first_rank: int | None
    """Tells apart the groups that a split leaves with one name."""

    @property
    def operation(self) -> str:
        return next((operation for operation, pattern in _OPERATIONS.items() if pattern.search(self.name)), "")

    @property
    def backend(self) -> str:
        prefix, colon, rest = self.name.partition(":")
        return prefix if colon and not rest.startswith(":") else ""


@dataclass(frozen=True, eq=False)
class Collectives:
    """In the order in which they were issued. Unknown values are NONE."""

    kinds: list[CollectiveKind]
    kind: Ints
    issued: Ints
    is_launched: Mask
    """False for a kernel that was launched before the recording. It counts as issued when it starts."""
    start: Ints
    end: Ints
    """Those of its kernels or, without any, of its host range."""
    host: Ints
    kernel: Ints
    input_bytes: Ints
    message_bytes: Ints
    """As nccl-tests counts it: the output of an all-gather, and otherwise the input."""
    sequence: Ints
    step_number: Ints
    """That of the `ProfilerStep#` that had last begun."""

    def __len__(self) -> int:
        return len(self.start)

    @property
    def has_kernel(self) -> Mask:
        found: Mask = self.kernel != NONE
        return found

    def step(self, steps: Steps) -> Ints:
        """The step that issued each or, where that is not recorded, the one that it ran in."""
        return np.where(self.is_launched, steps.at_host_time(self.issued), steps.at_time(self.start))

    def is_in(self, scope: Scope) -> Mask:
        return np.where(self.is_launched, scope.holds(self.issued), take(scope.has_device, self.kernel, False))


def is_waiting(trace: Trace) -> Mask:
    """Per host event: whether it is a collective, or an operator that only issues one or waits for it."""
    is_wrapper = trace.by_name(trace.host.name, lambda name: _WRAPPER.match(name) is not None, np.bool_)
    found: Mask = is_wrapper | trace.tagged(Tag.COLLECTIVE)
    return found


@memoised
def collectives(trace: Trace) -> Collectives:
    host, device = trace.host, trace.device
    is_range = outermost(host, trace.tagged(Tag.COLLECTIVE))
    ranges, kernels = np.flatnonzero(is_range), np.flatnonzero(device.is_communication)
    # NCCL launches a group of operations after their ranges have closed, but inside the operator around them.
    owner = lookup(ranges, take(nearest(host.parent, is_range), device.anchor[kernels]))
    wrapper = np.where(take(host.message, host.parent[ranges], 0) > 0, host.parent[ranges], len(host))
    owner = np.where(owner == NONE, lookup(wrapper, device.operator[kernels]), owner)
    lone = kernels[owner == NONE]
    owner[owner == NONE] = len(ranges) + np.arange(len(lone))

    row = np.concatenate([ranges, device.operator[lone]])
    start, end = (np.append(column[ranges], np.zeros(len(lone), np.int64)) for column in (host.start, host.end))
    kernel, of_owner = np.full(len(row), NONE), Groups(owner)
    owners = owner[of_owner.first]
    kernel[owners] = kernels[of_owner.first]
    start[owners], end[owners] = of_owner.min(device.start[kernels]), of_owner.max(device.end[kernels])
    launched = take(host.start, np.concatenate([ranges, device.anchor[lone]]))
    issued = np.where(launched == NONE, start, launched)

    order = np.argsort(issued, kind="stable")
    return _described(trace, row[order], kernel[order], issued[order], start[order], end[order])


def _described(trace: Trace, row: Ints, kernel: Ints, issued: Ints, start: Ints, end: Ints) -> Collectives:
    host, device = trace.host, trace.device
    message = take(device.message, kernel, 0)
    for holder in (row, take(host.parent, row)):
        message = np.where(message > 0, message, take(host.message, holder, 0))
    name, inputs = take(host.name, row), take(host.inputs, row, 0)
    kernel_name = np.where(take(trace.tagged(Tag.COLLECTIVE), row, False), NONE, take(device.name, kernel))
    alike = Groups(name, kernel_name, message, inputs)
    kinds: dict[CollectiveKind, int] = {}
    described = []
    for first in alike.first.tolist():
        recorded = trace.messages[message[first]]
        kind = _kind(trace, _name(trace, name[first], kernel_name[first]), recorded)
        sizes = _sizes(kind, recorded, parse_inputs(trace.inputs[inputs[first]]).total_bytes())
        values = (kinds.setdefault(kind, len(kinds)), *sizes, recorded.sequence)
        described.append([NONE if value is None or value >= 2**62 else value for value in values])
    kind_id, input_bytes, message_bytes, sequence = np.array(described, np.int64).reshape(-1, 4)[alike.of_row].T.copy()
    numbers = _step_numbers(trace, issued)
    is_launched = (row != NONE) | (take(device.anchor, kernel) != NONE)
    return Collectives(
        list(kinds),
        kind_id,
        issued,
        is_launched,
        start,
        end,
        row,
        kernel,
        input_bytes,
        message_bytes,
        sequence,
        numbers,
    )


def _name(trace: Trace, host_name: int, kernel_name: int) -> str:
    """A kernel outside any range goes by its operator's name if that says what it does, else by its own."""
    name = trace.names[host_name] if host_name != NONE else ""
    if kernel_name == NONE or any(pattern.search(name) for pattern in _OPERATIONS.values()):
        return name
    found = _KERNEL_NAME.match(trace.names[kernel_name])
    return found[1] if found else trace.names[kernel_name]


def _kind(trace: Trace, name: str, message: Message) -> CollectiveKind:
    ranks = message.group_ranks or trace.metadata.group_ranks.get(message.group, ())
    size = message.group_size or len(ranks) or trace.metadata.world_size
    return CollectiveKind(name, message.group, size, min(ranks, default=None))


def _sizes(kind: CollectiveKind, message: Message, shapes_bytes: int | None) -> tuple[int | None, int | None]:
    input_bytes = shapes_bytes if message.bytes_in is None else message.bytes_in
    if kind.operation != "all_gather" or input_bytes is None:
        return input_bytes, input_bytes
    return input_bytes, message.bytes_out or input_bytes * (kind.group_size or 1)


def _step_numbers(trace: Trace, time: Ints) -> Ints:
    rows = np.flatnonzero(trace.host.kind == HostKind.STEP)
    rows = rows[np.argsort(trace.host.start[rows], kind="stable")]
    numbers = trace.by_name(trace.host.name[rows], lambda name: int(name.partition("#")[2][-18:]), np.int64)
    return take(numbers, np.searchsorted(trace.host.start[rows], time, "right") - 1)
