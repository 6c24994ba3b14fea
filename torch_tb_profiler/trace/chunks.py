"""Cuts a stream of Chrome-trace JSON into chunks of whole events, in any layout, without parsing it.

The cuts depend on the content alone. So several processes can read one file, each decoding its share of the chunks.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from torch_tb_profiler import settings
from torch_tb_profiler.errors import TraceError

_EVENTS_START = re.compile(rb'\A\s*\[|"traceEvents"\s*:\s*\[')
# In valid JSON this lies between two objects of a list, and never inside a string.
BOUNDARY = re.compile(rb'\}[\s,]*(?=\{\s*"\w+"\s*:)')
PHASE = re.compile(rb'"ph"\s*:')
_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]'))
_LOOKAHEAD_BYTES = 2048


@dataclass(frozen=True)
class Chunk:
    """Events without the list's opening bracket. The last chunk runs on to the end of the file."""

    index: int
    text: bytes
    is_last: bool


def split(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[Chunk]]:
    """The text up to and including the bracket that opens the events, and the chunks after it."""
    buffer = bytearray()
    for block in blocks:
        searched = max(0, len(buffer) - 256)
        buffer += block
        if found := _EVENTS_START.search(buffer, searched if buffer[:searched].strip() else 0):
            return bytes(buffer[: found.end()]), _chunks(buffer[found.end() :], blocks)
        _check_size(buffer, "no traceEvents list in its first megabytes")
    raise TraceError("it has no traceEvents list" if buffer.strip() else "it is empty")


def _chunks(buffer: bytearray, blocks: Iterator[bytes]) -> Iterator[Chunk]:
    index = 0
    for block in blocks:
        if cut := _find_cut(buffer):
            text = bytes(memoryview(buffer)[: cut[0]])
            del buffer[: cut[1]]
            yield Chunk(index, text, is_last=False)
            index += 1
        _check_size(buffer, "one event takes too many megabytes")
        buffer += block
    yield Chunk(index, bytes(buffer), is_last=True)


def _check_size(buffer: bytearray, complaint: str) -> None:
    if len(buffer) > settings.MAX_EVENT_MB.get() * settings.MB:
        raise TraceError(settings.MAX_EVENT_MB.refusal(complaint))


def _find_cut(buffer: bytearray) -> tuple[int, int] | None:
    """A gap between two events, near the end if the events are small."""
    for reach_bytes in (3 * _LOOKAHEAD_BYTES, 2**20):
        position = max(0, len(buffer) - reach_bytes)
        while boundary := BOUNDARY.search(buffer, position):
            if not (phase := PHASE.search(buffer, boundary.end() + _LOOKAHEAD_BYTES)):
                break
            # A list inside an event's arguments closes before the next event. The list of events does not.
            if not _closes_list(bytes(buffer[boundary.end() : phase.start()])):
                return boundary.start() + 1, boundary.end()
            position = max(boundary.end(), phase.start() - 2 * _LOOKAHEAD_BYTES)
    return None


def _closes_list(text: bytes) -> bool:
    outside_strings = _ESCAPE.sub(b"", text).translate(None, _NOT_STRUCTURE).split(b'"')[::2]
    return -1 in accumulate(1 if bracket == ord("[") else -1 for bracket in b"".join(outside_strings))
