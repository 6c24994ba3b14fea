"""The fields that are read from an event. Its arguments stay text until its raw table is known."""

import math

from msgspec import Raw, Struct

NULL = Raw(b"null")


class JsonEvent(Struct, gc=False):
    ph: str = ""
    cat: str = ""
    name: str = ""
    pid: int | str = ""
    tid: int | str = ""
    ts: int | float = math.nan
    dur: float = math.nan
    args: Raw = Raw(b"{}")
    id: int | str = -1


class ExactTime(Struct, gc=False):
    ts: Raw = NULL
