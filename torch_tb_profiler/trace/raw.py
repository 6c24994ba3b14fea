"""The tables that a decoder sorts events into, before they are nested and linked."""

from enum import IntEnum, auto


class RawTable(IntEnum):
    IGNORED = 0
    CALL = auto()
    """Operators and annotations."""
    LAUNCH = auto()
    FRAME = auto()
    DEVICE = auto()
    MARK = auto()
    MEMORY = auto()
    FLOW = auto()
    """Both ends of each arrow from a forward operator to its backward node."""
    TRACK_NAME = auto()
    RANGE_END = auto()
    """The `E` of each pair of `B` and `E` events."""
