"""One event in detail, and the search for events."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from torch_tb_profiler.analysis.core.steps import Steps
from torch_tb_profiler.analysis.host.stacks import stack_of
from torch_tb_profiler.analysis.timeline.events import ROLES, EventId, EventSource, kind_of, roles_of
from torch_tb_profiler.analysis.timeline.links import device_work, host_row, lineage, links, neighbours, peers
from torch_tb_profiler.analysis.timeline.search import search
from torch_tb_profiler.analysis.timeline.tracks import layout
from torch_tb_profiler.arrays import NONE
from torch_tb_profiler.errors import NotFoundError
from torch_tb_profiler.trace.inputs import parse_inputs
from torch_tb_profiler.trace.meanings import HostKind
from torch_tb_profiler.trace.model import Trace
from torch_tb_profiler.views.table import Json

_SEARCH_BINS = 500


def event_reply(trace: Trace, steps: Steps, event: EventId) -> Json:
    related = links(trace, event)
    reply = _placed(trace, event) | {
        "kind": kind_of(trace, event),
        "role": ROLES[roles_of(trace, event.source, np.array([event.row]))[0]].value,
        "step": _step(trace, steps, event),
        "modules": [],
        "stack": [],
        "links": [
            _placed(trace, link.event) | {"relation": link.relation, "is_cause": link.is_cause} for link in related
        ],
        "arrows": [[_position(trace, end) for end in link.arrow] for link in related],
        "neighbours": {side: str(other) for side, other in neighbours(trace, event).items()},
    }
    if (row := host_row(trace, event)) != NONE:
        reply |= _origin(trace, row)
    details = {EventSource.HOST: _host, EventSource.DEVICE: _device, EventSource.FRAMES: _frame}.get(event.source)
    return reply | (details(trace, event.row) if details else {})


def peers_reply(traces: Mapping[str, Trace], event: EventId) -> Json:
    workers, found = list(traces), peers(list(traces.values()), event).items()
    return {"peers": [{"worker": workers[rank]} | _placed(traces[workers[rank]], peer) for rank, peer in found]}


def _position(trace: Trace, event: EventId) -> Json:
    """Where it is drawn."""
    track_id, track, lane = layout(trace).place(event)
    return {
        "track": track_id,
        "lane": lane,
        "start_ns": int(track.start[event.row]),
        "end_ns": int(track.end[event.row]),
    }


def _placed(trace: Trace, event: EventId) -> Json:
    spans = event.source.of(trace)
    duration_ns = int(spans.end[event.row] - spans.start[event.row])
    described = {"event": str(event), "name": trace.names[spans.name[event.row]], "duration_ns": duration_ns}
    return described | _position(trace, event)


def _step(trace: Trace, steps: Steps, event: EventId) -> str | None:
    """Device work belongs to the step that launched it."""
    if (row := host_row(trace, event)) != NONE:
        [index] = steps.at_host_time(trace.host.nest_start[[row]])
    else:
        find = steps.at_host_time if event.source is EventSource.FRAMES else steps.at_time
        [index] = find(event.source.of(trace).start[[event.row]])
    return steps.names[int(index)] if steps.are_marked and index != NONE else None


def _origin(trace: Trace, row: int) -> Json:
    """The code behind a host event. Backward work has no module or stack of its own, so it shows its forward's."""
    host, around = trace.host, lineage(trace.host, row)
    forward = host.forward[around][host.forward[around] != NONE]
    is_borrowed = bool(len(forward)) and not (host.kind[around] == HostKind.MODULE).any()
    if is_borrowed:
        around = lineage(trace.host, int(forward[-1]))
    modules = [trace.bare_name(name) for name in host.name[around[host.kind[around] == HostKind.MODULE]].tolist()]
    # Old traces record a stack on operators, but not on their launches.
    recorded = around[host.call_stack[around] > 0]
    return {
        "modules": modules,
        "stack": stack_of(trace, int((recorded if len(recorded) else around)[-1])),
        "is_origin_forward": is_borrowed,
    }


def _host(trace: Trace, row: int) -> Json:
    host, work = trace.host, device_work(trace, row)
    return _inputs(trace, row) | {
        "self_ns": int(host.self_ns[row]) if host.kind[row] != HostKind.REDISPATCH else None,
        "device_events": len(work),
        "device_ns": int(trace.device.duration(work).sum()),
    }


def _inputs(trace: Trace, row: int) -> Json:
    inputs = parse_inputs(trace.inputs[trace.host.inputs[row]])
    tensors = [index for index, dims in enumerate(inputs.dims) if dims]
    return {"inputs": [f"{inputs.dtype(index).name}{json.dumps(inputs.dims[index])}" for index in tensors]}


def _device(trace: Trace, row: int) -> Json:
    device = trace.device
    config, launch, operator = trace.configs[device.config[row]], device.launch[row], device.operator[row]
    return (_inputs(trace, int(operator)) if operator != NONE else {}) | {
        "launch_delay_ns": int(device.start[row] - trace.host.start[launch]) if launch != NONE else None,
        "bytes": int(device.copied_bytes[row]) if device.copied_bytes[row] != NONE else None,
        "grid": config.grid,
        "block": config.block,
        "occupancy_percent": config.occupancy_percent,
    }


def _frame(trace: Trace, row: int) -> Json:
    frames = trace.frames
    around = lineage(frames, row)
    children = np.flatnonzero(frames.parent[row : frames.stop[row]] == row) + row
    return {
        "stack": [trace.names[name] for name in frames.name[around[::-1]].tolist()],
        "self_ns": int(frames.end[row] - frames.start[row] - frames.duration(children).sum()),
    }


def arguments_reply(arguments: dict[str, Any]) -> Json:
    """Values as text, because a browser would round a 64-bit number."""
    texts = (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in arguments.values())
    return {"arguments": list(zip(arguments, texts, strict=True))}


def search_reply(trace: Trace, text: str, index: int | None, from_ns: int) -> Json:
    matches = search(trace, text)
    if index is None:
        density = np.bincount((matches.start * (_SEARCH_BINS / (trace.end_ns + 1))).astype(int), minlength=_SEARCH_BINS)
        return {"total": len(matches), "before": matches.count_before(from_ns), "density": density.tolist()}
    if index >= len(matches):
        raise NotFoundError(f"index: there are only {len(matches)} matches")
    return {"total": len(matches), "event": str(matches.nth(index))}
