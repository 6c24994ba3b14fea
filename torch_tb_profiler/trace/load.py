"""Reads a trace: in one go, or as shares that several processes decode and one assembles."""

import re
from collections import Counter
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from torch_tb_profiler.errors import TraceError, UnavailableError
from torch_tb_profiler.trace.build import details
from torch_tb_profiler.trace.build.device import build_device
from torch_tb_profiler.trace.build.host import build_frames, build_host, host_rows
from torch_tb_profiler.trace.build.merge import Columns, RawEvents, reorder
from torch_tb_profiler.trace.build.metadata import read_metadata
from torch_tb_profiler.trace.build.nest import enclosing, outer_first
from torch_tb_profiler.trace.decode import chunks
from torch_tb_profiler.trace.decode.coerce import REFUSED
from torch_tb_profiler.trace.decode.collect import Collector, Fragment
from torch_tb_profiler.trace.decode.events import decode
from torch_tb_profiler.trace.decode.source import BLOCK_BYTES, Read, text_blocks
from torch_tb_profiler.trace.health import Note
from torch_tb_profiler.trace.model import CPU, HostEvents, MarkKind, Marks, MemoryEvents, Trace
from torch_tb_profiler.trace.vocabulary import RawTable, tags_of

_SNIFF_BYTES = 2 * 2**20
_BARE_EVENTS = re.compile(rb'\s*\[\s*\{.*?"ph"\s*:\s*"[A-Za-z]"', re.DOTALL)


def read_trace(read: Read, block_bytes: int = BLOCK_BYTES) -> Trace:
    return assemble([read_share(read, 0, 1, block_bytes)])


def read_share(read: Read, share: int, shares: int, block_bytes: int = BLOCK_BYTES, stored_bytes: int = 0) -> Fragment:
    """Decodes every `shares`-th chunk. Decompressing all of them costs a small part of that."""
    collector = Collector()
    notes = collector.notes if share == 0 else Counter[Note]()
    head, stream = chunks.split(text_blocks(read, notes, block_bytes, stored_bytes))
    for chunk in islice(stream, share, None, shares):
        collector.add(chunk)
    return collector.fragment(head)


def assemble(fragments: list[Fragment]) -> Trace:
    """Builds the tables. It empties the fragments as it goes."""
    notes = sum((Counter({Note[name]: n for name, n in part.notes.items()}) for part in fragments), Counter[Note]())
    metadata = read_metadata(fragments[0].head, b"".join(part.tail for part in fragments), notes)
    raw = RawEvents(fragments, notes)
    name_tags = np.array([tags_of(name) for name in raw.names], np.int32)

    frames = build_frames(raw.pop(RawTable.FRAME))
    rows = host_rows(raw.pop(RawTable.CALL), raw.pop(RawTable.LAUNCH), frames, name_tags)
    device_rows = raw.pop(RawTable.DEVICE)
    inputs, rows["inputs"] = raw.parsed(rows["call_detail"], details.inputs)
    call_stacks, rows["call_stack"] = raw.parsed(rows.pop("call_detail"), details.call_stack)
    messages, ids = raw.parsed(np.concatenate([rows["message"], device_rows["message"]]), details.message)
    rows["message"], device_rows["message"] = np.split(ids, [len(rows["start"])])
    host = build_host(rows, frames, raw.pop(RawTable.FLOW), name_tags, notes)
    device, configs = build_device(raw, device_rows, host, rows, name_tags[host.name], metadata, notes)
    marks = _build_marks(raw.pop(RawTable.MARK), notes)
    memory = _build_memory(raw.pop(RawTable.MEMORY), host)
    if not (len(host) or len(frames) or len(device) or len(memory)):
        is_cut = notes[Note.TRUNCATED]
        raise TraceError("it ends before its first event" if is_cut else "it holds no PyTorch Profiler events")
    return Trace(
        host=host,
        frames=frames,
        device=device,
        marks=marks,
        memory=memory,
        names=raw.names,
        name_tags=name_tags,
        tracks=raw.tracks,
        inputs=inputs,
        call_stacks=call_stacks,
        configs=configs,
        messages=messages,
        metadata=metadata,
        origin_ns=raw.origin_ns,
        end_ns=raw.end_ns,
        notes={note.name: int(notes[note]) for note in Note if notes[note]},
    )


def _build_marks(rows: Columns, notes: Counter[Note]) -> Marks:
    notes[Note.UNKNOWN_CATEGORY] += int((rows["kind"] == MarkKind.UNKNOWN).sum())
    reorder(rows, outer_first(rows["track"], rows["start"], rows["end"], rows["position"]))
    return Marks(*(rows[column] for column in ("track", "start", "end", "name", "position", "kind")))


def _build_memory(rows: Columns, host: HostEvents) -> MemoryEvents:
    reorder(rows, np.lexsort([rows["position"], rows["start"]]))
    return MemoryEvents(
        time=rows["start"],
        device=np.where(rows["device_type"] == 0, CPU, rows["device_id"].clip(0, 2**31 - 1)).astype(np.int32),
        size_bytes=rows["allocated_bytes"],
        pointer=rows["address"],
        allocated_bytes=rows["total_allocated"],
        reserved_bytes=rows["total_reserved"],
        is_out_of_memory=rows["kind"] == 1,
        host=enclosing(host, host.nest_start, host.nest_end, rows["track"], rows["start"], rows["start"]),
    )


def looks_like_trace(read: Read) -> bool:
    """Whether a file's first bytes are those of a Chrome trace, as against other JSON."""
    text = b""
    try:
        for block in text_blocks(read, Counter(), 16 * 1024):
            searched, text = max(0, len(text) - 16), text + block
            if b'"traceEvents"' in text[searched:]:
                return True
            if text[:256].lstrip().startswith(b"[") or len(text) > _SNIFF_BYTES:
                break
    except UnavailableError:
        raise
    except TraceError:
        return False
    return _BARE_EVENTS.match(text) is not None


def read_arguments(read: Read, address: int) -> dict[str, Any]:
    """All arguments of the event at `address`. The tables hold only those that analyses need."""
    _, stream = chunks.split(text_blocks(read, Counter()))
    try:
        event = decode(next(islice(stream, address >> 32, None)), Counter()).events[address & 0xFFFFFFFF]
        arguments = msgspec.json.decode(bytes(event.args).decode("utf-8", "replace"))
    except (StopIteration, IndexError, *REFUSED):
        raise TraceError("the event's arguments cannot be read back from it") from None
    return arguments if isinstance(arguments, dict) else {}
