"""Parses the interned arguments, once per distinct value. A malformed value counts as not recorded."""

import json
import math
import re
from typing import Any

from torch_tb_profiler.arrays import NONE
from torch_tb_profiler.trace.inputs import format_inputs
from torch_tb_profiler.trace.model import LaunchConfig, Message
from torch_tb_profiler.trace.vocabulary import DTYPE_BYTES, plain_dtype


def _values(text: bytes, count: int) -> list[Any]:
    try:
        return json.loads(text.decode("utf-8", "replace")) or [None] * count
    except (ValueError, RecursionError):
        return [None] * count


def number(value: object) -> float | None:
    try:
        converted = float(value) if isinstance(value, int | float | str) else math.nan
    except (ValueError, OverflowError):
        return None
    return converted if 0 <= converted < 2**63 else None


def integer(value: object) -> int | None:
    if (converted := number(value)) is None:
        return None
    return int(value if isinstance(value, int) else converted)


def integers(value: object) -> tuple[int, ...]:
    """A list of integers, which some traces write as text. Empty if the writer cut it short."""
    text = str(value)
    return () if "..." in text else tuple(map(int, re.findall(r"[0-9]{1,12}", text)))


def string(value: object) -> str:
    return "" if value is None else str(value).encode("utf-8", "replace").decode()


def inputs(text: bytes) -> str:
    dims, legacy_dims, types, values, _ = _values(text, 5)
    return format_inputs(dims or legacy_dims, types, values)


def call_stack(text: bytes) -> str:
    stack = _values(text, 5)[4]
    return string(";".join(map(str, stack)) if isinstance(stack, list) else stack)


def launch_config(text: bytes) -> LaunchConfig:
    grid, block, registers, shared_memory, blocks_per_sm, occupancy = _values(text, 8)[:6]
    return LaunchConfig(
        integers(grid)[:3],
        integers(block)[:3],
        integer(registers),
        integer(shared_memory),
        number(blocks_per_sm),
        number(occupancy),
    )


def copied_bytes(text: bytes) -> int:
    return next((size for size in map(integer, _values(text, 8)[6:]) if size is not None), NONE)


def message(text: bytes) -> Message:
    collective, dtype, elements_in, elements_out, size, group, group_id, ranks, sequence = _values(text, 9)
    width = DTYPE_BYTES.get(plain_dtype(str(dtype)))
    bytes_in, bytes_out = (
        None if width is None or (count := integer(elements)) is None else integer(count * width)
        for elements in (elements_in, elements_out)
    )
    name = string(group_id if group is None else group)
    return Message(string(collective), bytes_in, bytes_out, name, integer(size), integers(ranks), integer(sequence))


def track_name(text: bytes) -> str:
    name: object = _values(text, 1)
    return string(name).strip() if isinstance(name, str) else ""
