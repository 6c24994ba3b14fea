"""The fields that we read from an event. `Raw` fields stay text until their distinct values are known.

Arguments are decoded by the event's table, and not at all for most events. Fields are in Kineto's order, which
the decoder tries first.
"""

import math

from msgspec import Raw, Struct, field

NULL = Raw(b"null")
ABSENT = -1


class JsonEvent(Struct, gc=False):
    ph: str = ""
    cat: str = ""
    name: str = ""
    pid: int | str = ""
    tid: int | str = ""
    ts: int | float = math.nan
    dur: float = math.nan
    args: Raw = Raw(b"{}")
    id: int | str = ABSENT


class CallArgs(Struct, gc=False):
    external_id: int = field(name="External id", default=ABSENT)
    concrete_inputs: Raw = field(name="Concrete Inputs", default=NULL)
    input_types: Raw = field(name="Input type", default=NULL)
    input_dims: Raw = field(name="Input Dims", default=NULL)
    call_stack: Raw = field(name="Call stack", default=NULL)
    legacy_input_dims: Raw = field(name="Input dims", default=NULL)
    collective: str = field(name="Collective name", default="")


class DeviceArgs(Struct, gc=False):
    """Of a device event or of its launch."""

    external_id: int = field(name="External id", default=ABSENT)
    device: int = ABSENT
    correlation: int = ABSENT
    registers: Raw = field(name="registers per thread", default=NULL)
    shared_memory: Raw = field(name="shared memory", default=NULL)
    blocks_per_sm: Raw = field(name="blocks per SM", default=NULL)
    grid: Raw = NULL
    block: Raw = NULL
    occupancy: Raw = field(name="est. achieved occupancy %", default=NULL)
    copied_bytes: Raw = field(name="bytes", default=NULL)
    hip_copied_bytes: Raw = field(name="size", default=NULL)
    legacy_external_id: int = field(name="external id", default=ABSENT)
    collective: str = field(name="Collective name", default="")


class MemoryArgs(Struct, gc=False):
    total_reserved: int = field(name="Total Reserved", default=ABSENT)
    total_allocated: int = field(name="Total Allocated", default=ABSENT)
    allocated_bytes: int = field(name="Bytes", default=0)
    address: int = field(name="Addr", default=0)
    device_id: int = field(name="Device Id", default=ABSENT)
    device_type: int = field(name="Device Type", default=0)


class MessageArgs(Struct, gc=False):
    collective: str = field(name="Collective name", default="")
    dtype: Raw = NULL
    elements_in: Raw = field(name="In msg nelems", default=NULL)
    elements_out: Raw = field(name="Out msg nelems", default=NULL)
    group_size: Raw = field(name="Group size", default=NULL)
    group: Raw = field(name="Process Group Name", default=NULL)
    group_id: Raw = field(name="Process Group ID", default=NULL)
    group_ranks: Raw = field(name="Process Group Ranks", default=NULL)
    sequence: Raw = field(name="Seq", default=NULL)


class TrackArgs(Struct, gc=False):
    name: Raw = NULL


class ExactTime(Struct, gc=False):
    ts: Raw = NULL
