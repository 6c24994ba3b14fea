"""Turns decoded events into raw columns, a chunk at a time. No Python function is called per event."""

import struct
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import compress
from operator import attrgetter
from typing import Any, TypeVar

import msgspec
import numpy as np

from torch_tb_profiler.arrays import Array, Ints
from torch_tb_profiler.trace.chunks import Chunk
from torch_tb_profiler.trace.coerce import coerced_list
from torch_tb_profiler.trace.decode import Decoded, decode
from torch_tb_profiler.trace.health import Note
from torch_tb_profiler.trace.schema import (
    ABSENT,
    CallArgs,
    DeviceArgs,
    Event,
    ExactTime,
    MemoryArgs,
    MessageArgs,
    TrackArgs,
)
from torch_tb_profiler.trace.vocabulary import Family, classify

Key = tuple[str, str, str, int | str, int | str]
"""An event's phase, category, name, pid and tid. One lookup interns all five."""

NO_END = np.iinfo(np.int64).min
_MAX_TIME_US = 4e15
# Below this, float64 holds microseconds with three decimals exactly enough.
_EXACT_BELOW_US = 2**43

_encode = msgspec.json.Encoder().encode

_ARGUMENTS: dict[Family, type[msgspec.Struct]] = {
    Family.CALL: CallArgs,
    Family.LAUNCH: DeviceArgs,
    Family.DEVICE: DeviceArgs,
    Family.MEMORY: MemoryArgs,
    Family.TRACK_NAME: TrackArgs,
}
_LINKS = ("correlation", "external_id", "legacy_external_id")
_INTEGERS = {
    Family.CALL: ("external_id",),
    Family.LAUNCH: _LINKS,
    Family.DEVICE: (*_LINKS, "device"),
    Family.MEMORY: MemoryArgs.__struct_fields__,
}
# Arguments that repeat are interned together, as one JSON list.
_GEOMETRY = attrgetter(
    "grid", "block", "registers", "shared_memory", "blocks_per_sm", "occupancy", "copied_bytes", "hip_copied_bytes"
)
_DETAILS = {
    Family.CALL: attrgetter("input_dims", "legacy_input_dims", "input_types", "concrete_inputs", "call_stack"),
    Family.LAUNCH: _GEOMETRY,
    Family.DEVICE: _GEOMETRY,
    Family.TRACK_NAME: attrgetter("name"),
}
INTERNED_COLUMNS = ("detail", "message", "flow")
NARROW_COLUMNS = ("key", *INTERNED_COLUMNS)


@dataclass(frozen=True, eq=False)
class Fragment:
    """The raw columns of some of a file's chunks. Ids index this fragment's own `keys` and `texts`."""

    columns: dict[Family, dict[str, Ints]]
    keys: list[Key]
    texts: list[bytes]
    notes: dict[str, int]
    head: bytes = b""
    tail: bytes = b""


T = TypeVar("T", bound=Hashable)


class Interner(dict[T, int]):
    def __missing__(self, value: T) -> int:
        self[value] = len(self)
        return self[value]

    def ids(self, values: Iterable[T]) -> Ints:
        return np.fromiter(map(self.__getitem__, values), np.int32)


class _Keys(Interner[Key]):
    def __init__(self) -> None:
        self.families = bytearray()

    def __missing__(self, key: Key) -> int:
        self.families.append(classify(*key[:4])[0])
        return super().__missing__(key)


@dataclass
class Collector:
    notes: Counter[Note] = field(default_factory=Counter)
    _keys: _Keys = field(default_factory=_Keys)
    _texts: Interner[bytes] = field(default_factory=lambda: Interner({b"null": 0}))
    # A bytearray grows in place, so the columns are never held twice.
    _columns: dict[Family, dict[str, bytearray]] = field(
        default_factory=lambda: {family: defaultdict(bytearray) for family in Family if family}
    )
    _tail: bytes = b""

    def add(self, chunk: Chunk) -> None:
        decoded = decode(chunk, self.notes)
        self._tail += decoded.tail
        events, ids = decoded.events, self._keys
        keys = _packed("i", [ids[event.ph, event.cat, event.name, event.pid, event.tid] for event in events])
        families = np.frombuffer(self._keys.families, np.uint8)[keys]
        start, end, is_timed = _intervals_ns(decoded)
        is_lost = ~is_timed & (families != Family.IGNORED) & (families != Family.TRACK_NAME)
        self.notes[Note.NO_TIME] += int(is_lost.sum())
        families[is_lost] = Family.IGNORED
        common = {"key": keys, "start": start, "end": end, "position": np.arange(len(keys)) + (chunk.index << 32)}
        for family in map(Family, (np.flatnonzero(np.bincount(families)[1:]) + 1).tolist()):
            is_member = families == family
            columns = {name: column[is_member] for name, column in common.items()}
            if family is Family.FLOW or family in _ARGUMENTS:
                columns |= self._arguments(family, list(compress(events, is_member.tobytes())))
            for name, column in columns.items():
                self._columns[family][name] += column.tobytes()

    def fragment(self, head: bytes) -> Fragment:
        columns: dict[Family, dict[str, Ints]] = {}
        for family, buffers in self._columns.items():
            names = ("key", "start", "end", "position", *self._arguments(family, []))
            columns[family] = {
                name: np.frombuffer(buffers.pop(name, b""), np.int32 if name in NARROW_COLUMNS else np.int64)
                for name in names
            }
        notes = {note.name: count for note, count in self.notes.items()}
        keys: list[Key] = [(*key[:3], str(key[3]), str(key[4])) for key in self._keys]
        return Fragment(columns, keys, list(self._texts), notes, head, self._tail)

    def _arguments(self, family: Family, events: list[Event]) -> dict[str, Ints]:
        if family is Family.FLOW:
            return {"flow": self._texts.ids(str(event.id).encode() for event in events)}
        if family not in _ARGUMENTS:
            return {}
        args: list[Any] = coerced_list([event.args for event in events], _ARGUMENTS[family], self.notes)
        columns = {name: _integers(list(map(attrgetter(name), args))) for name in _INTEGERS.get(family, ())}
        if (legacy := columns.pop("legacy_external_id", None)) is not None:
            columns["external_id"] = np.where(legacy == ABSENT, columns["external_id"], legacy)
        if family in _DETAILS:
            columns["detail"] = self._texts.ids(map(_encode, map(_DETAILS[family], args)))
        if family in (Family.CALL, Family.DEVICE):
            columns["message"] = np.zeros(len(args), np.int32)
            if rows := [row for row, item in enumerate(args) if item.collective]:
                messages = coerced_list([events[row].args for row in rows], MessageArgs, self.notes)
                columns["message"][rows] = self._texts.ids(map(_encode, map(msgspec.structs.astuple, messages)))
        return columns


def _packed(code: str, values: list[Any]) -> Array:
    """Twice as fast as NumPy's own conversion of a list."""
    return np.frombuffer(struct.pack(f"{len(values)}{code}", *values), code)


def _integers(values: list[int]) -> Ints:
    try:
        return _packed("q", values)
    except struct.error:  # Pointers use all 64 bits.
        return _packed("Q", [value % 2**64 for value in values]).view(np.int64)


def _intervals_ns(decoded: Decoded) -> tuple[Ints, Ints, Array]:
    """Exact starts and ends, and which events have a usable start. The end is NO_END without a usable duration."""
    stamps = [event.ts for event in decoded.events]
    try:
        start_us = _packed("d", stamps)
    except struct.error:
        start_us = _packed("d", [stamp if abs(stamp) < _MAX_TIME_US else np.nan for stamp in stamps])
    is_timed = np.abs(start_us) < _MAX_TIME_US
    start = _nanoseconds(np.where(is_timed, start_us, 0))
    is_coarse = is_timed & (np.abs(start_us) >= _EXACT_BELOW_US)
    if is_coarse.any() and float in set(map(type, compress(stamps, is_coarse.tobytes()))):
        exact = compress(msgspec.json.decode(decoded.text, type=list[ExactTime]), is_coarse.tobytes())
        start[is_coarse] = [round(Decimal(str(event.ts, "ascii").strip('"')) * 1000) for event in exact]
    duration_us = _packed("d", [event.dur for event in decoded.events])
    has_end = (duration_us >= 0) & (duration_us < _EXACT_BELOW_US)
    return start, np.where(has_end, start + _nanoseconds(np.where(has_end, duration_us, 0)), NO_END), is_timed


def _nanoseconds(microseconds: Array) -> Ints:
    whole = np.floor(microseconds)
    nanoseconds: Ints = whole.astype(np.int64) * 1000 + np.rint((microseconds - whole) * 1000).astype(np.int64)
    return nanoseconds
