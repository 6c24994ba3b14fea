"""The records that `Profile.events()` gives. Times are microseconds since the trace's first event."""

from dataclasses import dataclass

__all__ = [
    "Annotation",
    "Collective",
    "Copy",
    "Event",
    "Fill",
    "Kernel",
    "Launch",
    "MemoryEvent",
    "Module",
    "Operator",
    "Step",
]


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    name: str
    start_us: float
    duration_us: float


@dataclass(frozen=True, slots=True, kw_only=True)
class _HostEvent(Event):
    thread: str
    depth: int
    self_us: float
    device_us: float
    """The time of the device work that it, or anything inside it, launched."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Step(_HostEvent):
    """A `ProfilerStep#N` range, as the host recorded it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Annotation(_HostEvent):
    """A `record_function` range."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Module(_HostEvent):
    """A call of an `nn.Module`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Operator(_HostEvent):
    input_shapes: str
    """As the Operator view shows them, such as `[[64, 128], [128]]`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Launch(_HostEvent):
    """A call of the CUDA or HIP runtime or driver."""


@dataclass(frozen=True, slots=True, kw_only=True)
class _DeviceEvent(Event):
    device: int
    stream: str
    operator: str | None
    """The operator that launched it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Kernel(_DeviceEvent):
    grid: tuple[int, ...]
    block: tuple[int, ...]
    is_communication: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Copy(_DeviceEvent):
    size_bytes: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Fill(_DeviceEvent):
    size_bytes: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Collective(Event):
    """Its time is that of its kernels or, without any, of its host range. Those also come as events of their own."""

    group: str
    group_size: int | None
    size_bytes: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class MemoryEvent(Event):
    """Its name is `allocation`, `release` or `out of memory`, and it takes no time."""

    device: str
    size_bytes: int
    """Negative for a release."""
    allocated_bytes: int | None
    reserved_bytes: int | None
