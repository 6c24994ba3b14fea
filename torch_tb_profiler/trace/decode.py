"""Decodes a chunk into events: at once if it is valid, else event by event, repairing only those that fail."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from torch_tb_profiler.trace import repair
from torch_tb_profiler.trace.chunks import BOUNDARY, PHASE, Chunk
from torch_tb_profiler.trace.health import Note
from torch_tb_profiler.trace.schema import Args, Event

# ValueError covers msgspec's errors and invalid UTF-8.
REFUSED = (ValueError, msgspec.DecodeError, RecursionError)

_decode_events = msgspec.json.Decoder(list[Event]).decode
_decode_event = msgspec.json.Decoder(Event).decode
_FIELD_TYPES = {cls: {f.encode_name: f.type for f in msgspec.structs.fields(cls)} for cls in (Event, Args)}

_FILLER = re.compile(rb"[\s,\0]*")
_OBJECT_START = re.compile(rb'\{[\s,]*"\w+"\s*:')
_EVENT_START = re.compile(rb'[^\s:"]\s*(\{[\s,]*"(?:ph|cat|name|pid|tid|ts|dur|args|id|bp|s)"\s*:)')
_EVENTS_END = re.compile(rb"\}\s*\]")
_MAX_TRIES = 8


@dataclass(frozen=True)
class Decoded:
    events: list[Event]
    text: bytes
    """The same events as a valid JSON list."""
    tail: bytes = b""
    """What follows the list of events in the file."""


def decode(chunk: Chunk, notes: Counter[Note]) -> Decoded:
    for end in _possible_ends(chunk):
        text = b"".join([b"[", chunk.text[:end], b"]"])
        with suppress(*REFUSED):
            return Decoded(_decode_events(text), text, chunk.text[end + 1 :])
    salvage = _Salvage(chunk, notes)
    text = b"[" + b",".join(salvage.events()) + b"]"
    return Decoded(_decode_events(text), text, salvage.tail)


def _possible_ends(chunk: Chunk) -> list[int]:
    """Where the chunk's events may end. Only the right place gives valid JSON."""
    if not chunk.is_last:
        return [len(chunk.text)]
    ends = _EVENTS_END.finditer(chunk.text, max(0, chunk.text.rfind(b'"ph"')))
    return [end.end() - 1 for end, _ in zip(ends, range(_MAX_TRIES), strict=False)]


class _Salvage:
    """Walks a chunk that the fast path refused. Valid events come out as they went in."""

    def __init__(self, chunk: Chunk, notes: Counter[Note]) -> None:
        self.text = chunk.text
        self.is_last = chunk.is_last
        self.notes = notes
        self.tail = b""

    def events(self) -> Iterator[bytes]:
        text, position, last_phase = self.text, 0, self.text.rfind(b'"ph"')
        while (position := _skip(_FILLER, text, position)) < len(text):
            if text[position] == ord("{"):
                event, position = self._event(position)
                yield from [event] if event else []
            elif self.is_last and text[position] == ord("]") and position > last_phase:
                self.tail = text[position + 1 :]
                return
            else:
                end = self._junk_end(position)
                self.notes[Note.SKIPPED if PHASE.search(text, position, end) else Note.STRAY_TEXT] += 1
                position = end
        if self.is_last:
            self.notes[Note.TRUNCATED] = 1

    def _event(self, start: int) -> tuple[bytes | None, int]:
        boundary = BOUNDARY.search(self.text, start)
        if boundary and _is_event(piece := self.text[start : boundary.start() + 1]):
            return piece, boundary.end()
        limit = self._next_event(start)
        try:
            value, end = self._valid_json(start, limit) or self._repaired(start, limit)
            event = self.text[start:end] if value is None else msgspec.json.encode(_coerced(value, Event))
            _decode_event(event)
        except (repair.BeyondRepair, *REFUSED):
            end = limit if limit < len(self.text) else self._list_end(start)
            # An event that the end of the file cuts off is covered by the note on truncation.
            self.notes[Note.SKIPPED] += end < len(self.text) or not self.is_last
            return None, end
        return event, end

    def _valid_json(self, start: int, limit: int) -> tuple[Any, int] | None:
        """A valid object, whatever it nests. Its value is None if it also has the right types."""
        window = self.text[start : limit + 16_384].decode("latin-1")
        with suppress(*REFUSED):
            end = start + json.JSONDecoder().raw_decode(window)[1]
            if _is_event(self.text[start:end]):
                return None, end
            members = msgspec.json.decode(self.text[start:end], type=dict[str, msgspec.Raw])
            _decode_event(msgspec.json.encode(_coerced(members, Event)))
            self.notes[Note.REPAIRED] += 1
            return members, end
        return None

    def _repaired(self, start: int, limit: int) -> tuple[Any, int]:
        piece = self.text[start:limit]
        value, used = repair.parse(text := piece.decode("utf-8", "replace"), is_event=True)
        self.notes[Note.REPAIRED] += 1
        # Replaced bytes shift positions, but not the count of closing braces.
        after = piece.split(b"}", text.count("}", 0, used))[-1]
        return value, limit - len(after)

    def _next_event(self, start: int) -> int:
        """Where the next event starts, so that a broken one cannot swallow it."""
        searched = start
        for phase in PHASE.finditer(self.text, start):
            if starts := [found.start(1) for found in _EVENT_START.finditer(self.text, searched, phase.end())]:
                return starts[-1]
            searched = phase.end() - 1
        return len(self.text)

    def _junk_end(self, start: int) -> int:
        following = _OBJECT_START.search(self.text, start)
        return following.start() if following and PHASE.search(self.text, start) else self._list_end(start)

    def _list_end(self, start: int) -> int:
        found = _EVENTS_END.search(self.text, start) or re.compile(rb"\n\s*\]").search(self.text, start)
        return found.end() - 1 if found and self.is_last else len(self.text)


def _skip(pattern: re.Pattern[bytes], text: bytes, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position


def _is_event(text: bytes) -> bool:
    try:
        _decode_event(text)
    except REFUSED:
        return False
    return True


def _coerced(members: dict[str, Any], struct: type[Event | Args]) -> dict[str, Any]:
    """Converts the fields that we read to their types ("12" to 12), and drops those that cannot be."""
    kept = dict(members)
    for key, wanted in _FIELD_TYPES[struct].items():
        if key not in kept or wanted is msgspec.Raw or (wanted is str and isinstance(kept[key], str)):
            continue
        text = msgspec.json.encode(kept[key])
        try:
            if wanted is Args:
                kept[key] = _coerced(msgspec.json.decode(text, type=dict[str, msgspec.Raw]), Args)
            elif wanted is str and text[:1].isdigit():
                kept[key] = text.decode()
            else:
                kept[key] = _converted(text, wanted)
        except msgspec.ValidationError:
            del kept[key]
    return kept


def _converted(text: bytes, wanted: Any) -> Any:
    with suppress(msgspec.ValidationError):
        msgspec.json.decode(text, type=wanted)
        return msgspec.Raw(text)  # Keeps every digit of a timestamp.
    return msgspec.json.decode(text, type=wanted, strict=False)
