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
from torch_tb_profiler.trace.decode.chunks import Chunk
from torch_tb_profiler.trace.decode.coerce import coerced_list
from torch_tb_profiler.trace.decode.events import Decoded, decode
from torch_tb_profiler.trace.decode.schema import (
    ABSENT,
    CallArgs,
    DeviceArgs,
    ExactTime,
    JsonEvent,
    MemoryArgs,
    MessageArgs,
    TrackArgs,
)
from torch_tb_profiler.trace.health import Note
from torch_tb_profiler.trace.vocabulary import RawTable, classify

Key = tuple[str, str, str, int | str, int | str]
"""An event's phase, category, name, pid and tid. One lookup interns all five."""

NO_END = np.iinfo(np.int64).min
_MAX_TIME_US = 4e15
# Below this, float64 holds microseconds with three decimals exactly enough.
_EXACT_BELOW_US = 2**43

_encode = msgspec.json.Encoder().encode

_ARGUMENTS: dict[RawTable, type[msgspec.Struct]] = {
    RawTable.CALL: CallArgs,
    RawTable.LAUNCH: DeviceArgs,
    RawTable.DEVICE: DeviceArgs,
    RawTable.MEMORY: MemoryArgs,
    RawTable.TRACK_NAME: TrackArgs,
}
_LINKS = ("correlation", "external_id", "legacy_external_id")
_INTEGERS = {
    RawTable.CALL: ("external_id",),
    RawTable.LAUNCH: _LINKS,
    RawTable.DEVICE: (*_LINKS, "device"),
    RawTable.MEMORY: MemoryArgs.__struct_fields__,
}
# Arguments that repeat are interned together, as one JSON list.
_GEOMETRY = attrgetter(
    "grid", "block", "registers", "shared_memory", "blocks_per_sm", "occupancy", "copied_bytes", "hip_copied_bytes"
)
_DETAILS = {
    RawTable.CALL: attrgetter("input_dims", "legacy_input_dims", "input_types", "concrete_inputs", "call_stack"),
    RawTable.LAUNCH: _GEOMETRY,
    RawTable.DEVICE: _GEOMETRY,
    RawTable.TRACK_NAME: attrgetter("name"),
}
INTERNED_COLUMNS = ("detail", "message", "flow")
NARROW_COLUMNS = ("key", *INTERNED_COLUMNS)


@dataclass(frozen=True, eq=False)
class Fragment:
    """The raw columns of some of a file's chunks. Ids index this fragment's own `keys` and `texts`."""

    columns: dict[RawTable, dict[str, Ints]]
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
        self.tables = bytearray()

    def __missing__(self, key: Key) -> int:
        self.tables.append(classify(*key[:4])[0])
        return super().__missing__(key)


@dataclass
class Collector:
    notes: Counter[Note] = field(default_factory=Counter)
    _keys: _Keys = field(default_factory=_Keys)
    _texts: Interner[bytes] = field(default_factory=lambda: Interner({b"null": 0}))
    # A bytearray grows in place, so the columns are never held twice.
    _columns: dict[RawTable, dict[str, bytearray]] = field(
        default_factory=lambda: {table: defaultdict(bytearray) for table in RawTable if table}
    )
    _tail: bytes = b""

    def add(self, chunk: Chunk) -> None:
        decoded = decode(chunk, self.notes)
        self._tail += decoded.tail
        events, ids = decoded.events, self._keys
        keys = _packed("i", [ids[event.ph, event.cat, event.name, event.pid, event.tid] for event in events])
        tables = np.frombuffer(self._keys.tables, np.uint8)[keys]
        start, end, is_timed = _intervals_ns(decoded)
        is_lost = ~is_timed & (tables != RawTable.IGNORED) & (tables != RawTable.TRACK_NAME)
        self.notes[Note.NO_TIME] += int(is_lost.sum())
        tables[is_lost] = RawTable.IGNORED
        common = {"key": keys, "start": start, "end": end, "position": np.arange(len(keys)) + (chunk.index << 32)}
        for table in map(RawTable, (np.flatnonzero(np.bincount(tables)[1:]) + 1).tolist()):
            is_member = tables == table
            columns = {name: column[is_member] for name, column in common.items()}
            if table is RawTable.FLOW or table in _ARGUMENTS:
                columns |= self._arguments(table, list(compress(events, is_member.tobytes())))
            for name, column in columns.items():
                self._columns[table][name] += column.tobytes()

    def fragment(self, head: bytes) -> Fragment:
        columns: dict[RawTable, dict[str, Ints]] = {}
        for table, buffers in self._columns.items():
            names = ("key", "start", "end", "position", *self._arguments(table, []))
            columns[table] = {
                name: np.frombuffer(buffers.pop(name, b""), np.int32 if name in NARROW_COLUMNS else np.int64)
                for name in names
            }
        notes = {note.name: count for note, count in self.notes.items()}
        keys: list[Key] = [(*key[:3], str(key[3]), str(key[4])) for key in self._keys]
        return Fragment(columns, keys, list(self._texts), notes, head, self._tail)

    def _arguments(self, table: RawTable, events: list[JsonEvent]) -> dict[str, Ints]:
        if table is RawTable.FLOW:
            return {"flow": self._texts.ids(str(event.id).encode() for event in events)}
        if table not in _ARGUMENTS:
            return {}
        args: list[Any] = coerced_list([event.args for event in events], _ARGUMENTS[table], self.notes)
        columns = {name: _integers(list(map(attrgetter(name), args))) for name in _INTEGERS.get(table, ())}
        if (legacy := columns.pop("legacy_external_id", None)) is not None:
            columns["external_id"] = np.where(legacy == ABSENT, columns["external_id"], legacy)
        if table in _DETAILS:
            columns["detail"] = self._texts.ids(map(_encode, map(_DETAILS[table], args)))
        if table in (RawTable.CALL, RawTable.DEVICE):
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
