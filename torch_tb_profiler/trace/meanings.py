"""What events and their names mean. `vocabulary/` knows the spellings, and analyses see only these."""

from dataclasses import dataclass
from enum import Enum, IntEnum, IntFlag, auto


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
    COUNTERS = 5
    """A kernel's hardware counters. The kernel was replayed to collect them, so its time says nothing."""
    UNKNOWN_DEVICE_WORK = 6


class Tag(IntFlag):
    """What the name of a host event or of a Python frame says about it."""

    STEP = auto()
    SERVING_STEP = auto()
    LOADER = auto()
    LOADS_IN_PROCESS = auto()
    LOADS_IN_WORKERS = auto()
    OPTIMIZER = auto()
    COLLECTIVE = auto()
    COLLECTIVE_PART = auto()
    """One rank's share of an uneven collective, whose own range follows."""
    COLLECTIVE_WRAPPER = auto()
    """An operator that only issues a collective, or waits for one."""
    DATA_PARALLEL = auto()
    DISTRIBUTED_DATA_PARALLEL = auto()
    MODULE = auto()
    LIGHTNING_MODULE = auto()
    LIGHTNING_HOOK = auto()
    BACKWARD = auto()
    KERNEL_LAUNCH = auto()
    GRID_IN_THREADS = auto()
    """A launch whose `grid` counts threads, not blocks."""
    GRAPH_LAUNCH = auto()
    CAPTURE_BEGIN = auto()
    CAPTURE_END = auto()
    CAPTURE = auto()
    """A range that captures or instantiates a graph."""
    SYNC = auto()
    STREAM_WAIT = auto()
    """It makes a stream wait for another one, and does not block the host."""
    STREAM_SYNC = auto()
    DEVICE_SYNC = auto()
    """It waits for every stream of a device."""
    ALLOCATOR = auto()
    EXPANDABLE_SEGMENTS = auto()
    SETUP = auto()
    """A runtime call that is slow only while it starts the runtime or loads code."""
    COMPILE = auto()
    COMPILED_REGION = auto()
    FUSABLE_OPTIMIZER = auto()
    """One of torch's that takes `fused=True`."""
    FUSED_OPTIMIZER = auto()
    CHECKPOINTING = auto()
    FSDP = auto()
    USER_CODE = auto()
    """A Python frame outside PyTorch, Lightning, Triton and the standard library."""
    ATEN = auto()
    EMPTY_TENSOR = auto()
    TENSOR_CORE_OPERATOR = auto()
    """It has an implementation on Tensor Cores, whether or not that ran."""
    BACKEND_OPERATOR = auto()
    """One library's convolution or attention, which a general operator calls."""


class Doubt(IntEnum):
    """Why the device's record cannot be taken at face value for a stretch of time."""

    GRAPH_CAPTURE = auto()
    LOST_KERNELS = auto()
    IMPOSSIBLE_DURATION = auto()
    UNCOUNTED_WORK = auto()


class Accelerator(Enum):
    NONE = "none"
    NVIDIA = "nvidia"
    AMD = "amd"
    INTEL = "intel"
    OTHER = "other"


class KernelFamily(IntEnum):
    ATTENTION = auto()
    TRITON = auto()
    EMBEDDING = auto()
    CONVOLUTION = auto()
    GEMM = auto()
    REDUCTION = auto()
    ELEMENTWISE = auto()
    OTHER = auto()
    COMMUNICATION = auto()


class NamedPrecision(IntEnum):
    """As far as a kernel's name tells."""

    UNKNOWN = 0
    FP32 = 1
    NARROW = 2
    """16 bits or fewer."""


class CopyDirection(IntEnum):
    OTHER = 0
    HOST_TO_DEVICE = 1
    DEVICE_TO_HOST = 2
    DEVICE_TO_DEVICE = 3
    PEER_TO_PEER = 4


class HostMemory(IntEnum):
    UNKNOWN = 0
    """ROCm does not record it, and a copy within a device has none."""
    PAGEABLE = 1
    PINNED = 2


class Operation(IntEnum):
    """What a collective does."""

    OTHER = auto()
    BARRIER = auto()
    ALL_REDUCE = auto()
    REDUCE_SCATTER = auto()
    ALL_GATHER = auto()
    ALL_TO_ALL = auto()
    BROADCAST = auto()
    GATHER = auto()
    SCATTER = auto()
    REDUCE = auto()
    SEND = auto()
    RECV = auto()
    TRANSFERS = auto()
    """A batch of sends and receives, whose peers are not recorded."""

    @property
    def is_point_to_point(self) -> bool:
        return self in (Operation.SEND, Operation.RECV, Operation.TRANSFERS)

    @property
    def is_mutual(self) -> bool:
        """Whether no rank can finish before all have begun. If not, a sender may end before its receiver starts."""
        one_sided = (Operation.BROADCAST, Operation.GATHER, Operation.SCATTER, Operation.REDUCE)
        return not self.is_point_to_point and self not in one_sided


@dataclass(frozen=True)
class CollectiveName:
    text: str
    """Such as `nccl:all_reduce`."""
    operation: Operation
    backend: str
    """Such as `nccl`. Empty for a kernel or an operator."""
    runs_on_host: bool
    """Whether its host range lasts until it is done. Otherwise the range only enqueues a kernel."""
    peers: tuple[int, int] | None
    """The sender and the receiver of a transfer."""
    moves_tokens: bool
    """Whether it takes tokens to their experts, or brings them back."""

    @property
    def is_gloo(self) -> bool:
        return self.backend == "gloo"


class Formula(Enum):
    """How an operator's FLOPs follow from its inputs."""

    PRODUCT = "product"
    CONVOLUTION = "convolution"
    CONVOLUTION_BACKWARD = "convolution backward"
    ATTENTION = "attention"
    ATTENTION_BACKWARD = "attention backward"


@dataclass(frozen=True)
class Signature:
    """An operator's formula, and the positions of the arguments that it needs."""

    formula: Formula
    first: int = 0
    """The left matrix, or the query."""
    bias: int | None = None
    causal: int | None = None
    heads_first: bool = True
    """Whether attention's tensors are batch, heads, tokens, width. Otherwise tokens come before heads."""
