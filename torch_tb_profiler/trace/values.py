"""Reads the values of arguments, whatever type the trace gives them. A malformed one counts as not recorded."""

import math
import re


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


def dimensions(value: object) -> tuple[int, ...]:
    return integers(value)[:3]


def items(value: object) -> tuple[object, ...]:
    return tuple(value) if isinstance(value, list) else ()


def frames(value: object) -> tuple[str, ...]:
    """A call stack, as a list or as text with semicolons."""
    text = string(";".join(map(str, value)) if isinstance(value, list) else value)
    return tuple(text.split(";")) if text else ()
