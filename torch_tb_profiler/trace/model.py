"""A loaded trace: immutable tables of NumPy columns.

Times are int64 nanoseconds since the trace's first event. Text is interned, and an id sorts as its text does.
A column that points into a table holds row indices, or NONE.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, fields
from enum import IntEnum, IntFlag, auto
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from torch_tb_profiler.arrays import NONE, Array, Ints, Mask

Scalar = TypeVar("Scalar", bound=np.generic)


class HostKind(IntEnum):
    """Of two ranges with equal intervals, the lower kind is the outer one, up to OPERATOR."""

    STEP = 0
    MODULE = 1
    ANNOTATION = 2
    OPERATOR = 3
    REDISPATCH = 4
    """An operator that is the only child of one with the same name. It counts as part of that one."""
    LAUNCH = 5
    """Any runtime or driver call."""


class DeviceKind(IntEnum):
    KERNEL = 0
    COPY = 1
    FILL = 2


class MarkKind(IntEnum):
    SYNC = 0
    DEVICE_ANNOTATION = 1
    RECORDING = 2
    OTHER = 3
    UNKNOWN = 4


class Tag(IntFlag):
    """What a host event's name says about it."""

    STEP = auto()
    SERVING_STEP = auto()
    LOADER = auto()
    OPTIMIZER = auto()
    COLLECTIVE = auto()
    DATA_PARALLEL = auto()
    DISTRIBUTED_DATA_PARALLEL = auto()
    MODULE = auto()
    LIGHTNING_MODULE = auto()
    LIGHTNING_HOOK = auto()
    BACKWARD = auto()
    GRAPH_LAUNCH = auto()
    SYNC = auto()
    ALLOCATOR = auto()
    COMPILE = auto()
    SCALAR_READ = auto()


@dataclass(frozen=True, eq=False)
class TimedEvents:
    """Events with a duration, sorted by track and then by time."""

    track: Ints
    start: Ints
    end: Ints
    name: Ints
    address: Ints
    """Where the event stands in the file: chunk << 32 | position in the chunk."""

    def __len__(self) -> int:
        return len(self.start)

    def duration(self, rows: Array | slice = slice(None)) -> Ints:
        return self.end[rows] - self.start[rows]


@dataclass(frozen=True, eq=False)
class Tree(TimedEvents):
    """Nested spans in preorder: the descendants of row i are the rows from i + 1 up to stop[i]."""

    parent: Ints
    depth: Ints
    stop: Ints


@dataclass(frozen=True, eq=False)
class HostEvents(Tree):
    """Steps, modules, annotations, operators and launches. `start` and `end` are as recorded."""

    kind: Ints
    nest_start: Ints
    nest_end: Ints
    """The interval clipped so that it nests."""
    self_ns: Ints
    inputs: Ints
    call_stack: Ints
    message: Ints
    frame: Ints
    """The innermost Python frame around the event."""
    forward: Ints
    """For backward work, the forward operator that it differentiates."""


@dataclass(frozen=True, eq=False)
class DeviceEvents(TimedEvents):
    """Kernels, copies and fills."""

    kind: Ints
    device: Ints
    config: Ints
    copied_bytes: Ints
    message: Ints
    is_communication: Mask
    launch: Ints
    operator: Ints
    """The host event whose device self time this is: an operator, or a graph launch outside any."""
    anchor: Ints
    """The host event that this counts under in totals: its launch or, if that is not inside it, its operator."""


@dataclass(frozen=True, eq=False)
class Marks(TimedEvents):
    """TimedEvents that count towards no figure: device-side syncs and annotations, profiler overhead."""

    kind: Ints


@dataclass(frozen=True, eq=False)
class MemoryEvents:
    """Allocations, releases and failed requests, in time order. Totals are NONE where they were not recorded."""

    time: Ints
    device: Ints
    """An accelerator's id, or CPU."""
    size_bytes: Ints
    pointer: Ints
    allocated_bytes: Ints
    reserved_bytes: Ints
    is_out_of_memory: Mask
    host: Ints
    """The innermost host event at that time on that thread."""

    def __len__(self) -> int:
        return len(self.time)


CPU = -1


@dataclass(frozen=True)
class Track:
    """A host thread or a device stream."""

    pid: str
    tid: str
    process_name: str
    name: str


@dataclass(frozen=True)
class LaunchConfig:
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    registers: int | None = None
    shared_memory_bytes: int | None = None
    blocks_per_sm: float | None = None
    occupancy_percent: float | None = None
    is_recomputed: bool = False
    """Whether the occupancy replaces a false 0."""


@dataclass(frozen=True)
class Message:
    """What NCCL and its relatives record about a collective."""

    collective: str = ""
    bytes_in: int | None = None
    bytes_out: int | None = None
    group: str = ""
    group_size: int | None = None
    group_ranks: tuple[int, ...] = ()
    sequence: int | None = None


@dataclass(frozen=True)
class DeviceProperties:
    id: int
    name: str = ""
    memory_bytes: int | None = None
    capability: tuple[int, int] | None = None
    sm_count: int | None = None
    threads_per_sm: int | None = None
    registers_per_sm: int | None = None
    shared_memory_per_sm_bytes: int | None = None
    warp_size: int | None = None


@dataclass(frozen=True)
class Metadata:
    devices: dict[int, DeviceProperties]
    base_time_ns: int
    host_name: str
    backend: str
    rank: int | None
    world_size: int | None
    group_ranks: dict[str, tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class Trace:
    host: HostEvents
    frames: Tree
    """Python frames, modules included. They straddle annotations, so they have a tree of their own."""
    device: DeviceEvents
    marks: Marks
    memory: MemoryEvents

    names: list[str]
    name_tags: Ints
    tracks: list[Track]
    # Id 0 of each of these four stands for "not recorded".
    inputs: list[str]
    """JSON; see `inputs.parse_inputs`."""
    call_stacks: list[str]
    configs: list[LaunchConfig]
    messages: list[Message]

    metadata: Metadata
    origin_ns: int
    """The file's own timestamp of time 0."""
    end_ns: int
    notes: dict[str, int]
    """Counts by the name of a `health.Note`."""

    def tagged(self, tags: Tag) -> Mask:
        """The host events whose name has any of `tags`."""
        found: Mask = (self.name_tags & int(tags) != 0)[self.host.name]
        return found

    def by_name(self, names: Ints, describe: Callable[[str], object], dtype: type[Scalar]) -> NDArray[Scalar]:
        """`describe` of each of the name ids, called once per distinct name."""
        described = np.zeros(len(self.names), dtype)
        for name in np.flatnonzero(np.bincount(names)).tolist():
            described[name] = describe(self.names[name])
        return described[names]

    def name_id(self, name: str) -> int:
        index = bisect_left(self.names, name)
        return index if self.names[index : index + 1] == [name] else NONE

    @cached_property
    def nbytes(self) -> int:
        tables = (self.host, self.frames, self.device, self.marks, self.memory)
        text_bytes = sum(len(text) + 60 for texts in (self.names, self.inputs, self.call_stacks) for text in texts)
        return text_bytes + sum(np.asarray(getattr(t, f.name)).nbytes for t in tables for f in fields(t))
