"""Turns decoded events into raw columns, a chunk at a time. Every per-event step is a C loop."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import compress
from operator import attrgetter
from typing import Any, TypeVar

import msgspec
import numpy as np

from torch_tb_profiler.arrays import Array, Ints
from torch_tb_profiler.trace.chunks import Chunk
from torch_tb_profiler.trace.decode import Decoded, decode
from torch_tb_profiler.trace.health import Note
from torch_tb_profiler.trace.schema import ABSENT, Args, Event
from torch_tb_profiler.trace.vocabulary import Family, classify

Key = tuple[str, str, str, int | str, int | str]
"""An event's phase, category, name, pid and tid. One lookup interns all five."""

NO_END = np.iinfo(np.int64).min
_MAX_TIME_US = 4e15
# Below this, float64 holds microseconds with three decimals exactly enough.
_EXACT_BELOW_US = 2**43

_key_of = attrgetter("ph", "cat", "name", "pid", "tid")
_encode = msgspec.json.Encoder().encode

_LINKS = ("correlation", "external_id", "legacy_external_id")
_INTEGERS = {
    Family.CALL: ("external_id",),
    Family.LAUNCH: _LINKS,
    Family.DEVICE: (*_LINKS, "device"),
    Family.MEMORY: ("allocated_bytes", "address", "total_allocated", "total_reserved", "device_id", "device_type"),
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
_MESSAGE = attrgetter(
    "collective", "dtype", "elements_in", "elements_out", "group_size", "group", "group_id", "group_ranks", "sequence"
)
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


class _ExactTime(msgspec.Struct, gc=False):
    ts: Decimal = Decimal(0)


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
        events = decoded.events
        keys = self._keys.ids(map(_key_of, events))
        families = np.frombuffer(self._keys.families, np.uint8)[keys]
        start, end, is_timed = _intervals_ns(decoded)
        is_lost = ~is_timed & (families != Family.IGNORED) & (families != Family.TRACK_NAME)
        self.notes[Note.NO_TIME] += int(is_lost.sum())
        families[is_lost] = Family.IGNORED
        common = {"key": keys, "start": start, "end": end, "position": np.arange(len(keys)) + (chunk.index << 32)}
        for family in map(Family, (np.flatnonzero(np.bincount(families)[1:]) + 1).tolist()):
            is_member = families == family
            columns = {name: column[is_member] for name, column in common.items()}
            if family not in (Family.FRAME, Family.MARK, Family.RANGE_END):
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
        args: list[Args] = list(map(attrgetter("args"), events))
        columns = {name: _integers(args, attrgetter(name)) for name in _INTEGERS.get(family, ())}
        if (legacy := columns.pop("legacy_external_id", None)) is not None:
            columns["external_id"] = np.where(legacy == ABSENT, columns["external_id"], legacy)
        if family in _DETAILS:
            columns["detail"] = self._texts.ids(map(_encode, map(_DETAILS[family], args)))
        if family in (Family.CALL, Family.DEVICE):
            rows = list(compress(range(len(args)), map(attrgetter("collective"), args)))
            columns["message"] = np.zeros(len(args), np.int32)
            columns["message"][rows] = self._texts.ids(_encode(_MESSAGE(args[row])) for row in rows)
        return columns


def _integers(args: list[Args], get: Callable[[Args], int]) -> Ints:
    try:
        return np.fromiter(map(get, args), np.int64, len(args))
    except OverflowError:  # Pointers use all 64 bits.
        return np.array([get(item) % 2**64 for item in args], np.uint64).view(np.int64)


def _intervals_ns(decoded: Decoded) -> tuple[Ints, Ints, Array]:
    """Exact starts and ends, and which events have a usable start. The end is NO_END without a usable duration."""
    stamps: list[Any] = list(map(attrgetter("ts"), decoded.events))
    try:
        start_us = np.fromiter(stamps, np.float64, len(stamps))
    except OverflowError:
        start_us = np.array([stamp if abs(stamp) < _MAX_TIME_US else np.nan for stamp in stamps], np.float64)
    is_timed = np.abs(start_us) < _MAX_TIME_US
    start = _nanoseconds(np.where(is_timed, start_us, 0))
    is_coarse = is_timed & (np.abs(start_us) >= _EXACT_BELOW_US)
    if is_coarse.any() and float in set(map(type, compress(stamps, is_coarse.tobytes()))):
        exact = msgspec.json.decode(decoded.text, type=list[_ExactTime])
        start[is_coarse] = [round(event.ts * 1000) for event in compress(exact, is_coarse.tobytes())]
    duration_us = np.fromiter(map(attrgetter("dur"), decoded.events), np.float64, len(stamps))
    has_end = (duration_us >= 0) & (duration_us < _EXACT_BELOW_US)
    return start, np.where(has_end, start + _nanoseconds(np.where(has_end, duration_us, 0)), NO_END), is_timed


def _nanoseconds(microseconds: Array) -> Ints:
    whole = np.floor(microseconds)
    nanoseconds: Ints = whole.astype(np.int64) * 1000 + np.rint((microseconds - whole) * 1000).astype(np.int64)
    return nanoseconds
