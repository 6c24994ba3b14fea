"""One rank's collectives: its `nccl:` and similar ranges, and communication kernels that lie in no such range."""

from dataclasses import dataclass

import numpy as np

from torch_tb_profiler.analysis.core.memo import memoised
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.core.steps import Steps
from torch_tb_profiler.arrays import NONE, Groups, Ints, Mask, lookup, take
from torch_tb_profiler.trace.arguments import Message
from torch_tb_profiler.trace.inputs import parse_inputs
from torch_tb_profiler.trace.meanings import CollectiveName, HostKind, Operation, Tag
from torch_tb_profiler.trace.model import DeviceRows, HostRows, Trace
from torch_tb_profiler.trace.trees import nearest, outermost


@dataclass(frozen=True)
class CollectiveKind:
    name: CollectiveName
    group: str
    """The process group's name, or empty if it is not recorded."""
    group_size: int | None
    first_rank: int | None
    """Tells apart the groups that a split leaves with one name."""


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
    host: HostRows
    kernel: DeviceRows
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
    return trace.tagged(Tag.COLLECTIVE | Tag.COLLECTIVE_WRAPPER)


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
    return Collectives(
        kinds=list(kinds),
        kind=kind_id,
        issued=issued,
        is_launched=(row != NONE) | (take(device.anchor, kernel) != NONE),
        start=start,
        end=end,
        host=row,
        kernel=kernel,
        input_bytes=input_bytes,
        message_bytes=message_bytes,
        sequence=sequence,
        step_number=_step_numbers(trace, issued),
    )


def _name(trace: Trace, host_name: int, kernel_name: int) -> CollectiveName:
    """A kernel outside any range goes by its operator's name if that says what it does, else by its own."""
    of_host = trace.collective_names.get(host_name)
    if of_host and (kernel_name == NONE or of_host.operation is not Operation.OTHER):
        return of_host
    return trace.collective_names[kernel_name]


def _kind(trace: Trace, name: CollectiveName, message: Message) -> CollectiveKind:
    ranks = message.group_ranks or trace.metadata.group_ranks.get(message.group, ())
    size = message.group_size or len(ranks) or trace.metadata.world_size
    return CollectiveKind(name, message.group, size, min(ranks, default=None))


def _sizes(kind: CollectiveKind, message: Message, shapes_bytes: int | None) -> tuple[int | None, int | None]:
    recorded_bytes = message.bytes_of(message.elements_in)
    input_bytes = shapes_bytes if recorded_bytes is None else recorded_bytes
    if kind.name.operation != Operation.ALL_GATHER or input_bytes is None:
        return input_bytes, input_bytes
    return input_bytes, message.bytes_of(message.elements_out) or input_bytes * (kind.group_size or 1)


def _step_numbers(trace: Trace, time: Ints) -> Ints:
    rows = np.flatnonzero(trace.host.kind == HostKind.STEP)
    rows = rows[np.argsort(trace.host.start[rows], kind="stable")]
    numbers = np.array([int(trace.bare_name(name)[-18:]) for name in trace.host.name[rows].tolist()], np.int64)
    return take(numbers, np.searchsorted(trace.host.start[rows], time, "right") - 1)
