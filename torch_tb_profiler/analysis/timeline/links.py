"""How one event relates to others: operator, launch and kernel; forward and backward; what lies around it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torch_tb_profiler.analysis.collectives import collectives
from torch_tb_profiler.analysis.matching import joined, match
from torch_tb_profiler.analysis.timeline.events import Event, Table
from torch_tb_profiler.analysis.timeline.tracks import layout
from torch_tb_profiler.arrays import NONE, Ints, take
from torch_tb_profiler.trace.model import HostKind, Trace, Tree

MAX_LINKS = 100
"""A step or a graph launch has thousands of kernels. Only the longest get an arrow."""


@dataclass(frozen=True)
class Link:
    relation: str
    event: Event
    is_cause: bool
    arrow: tuple[Event, Event]


def host_row(trace: Trace, event: Event) -> int:
    """The host event that says where this one comes from, or NONE."""
    if event.table is Table.DEVICE:
        return int(trace.device.anchor[event.row])
    return event.row if event.table is Table.HOST else NONE


def lineage(tree: Tree, row: int) -> Ints:
    """A row's ancestors, outermost first, and itself."""
    return np.flatnonzero(tree.stop[: row + 1] > row)


def device_work(trace: Trace, row: int) -> Ints:
    """The device events of a host event and of all inside it. A step has those of the autograd thread too."""
    host, device, stop = trace.host, trace.device, trace.host.stop[row]
    if host.kind[row] == HostKind.STEP:
        launched = take(host.start, device.anchor)
        return np.flatnonzero((host.start[row] <= launched) & (launched < host.end[row]))
    return np.flatnonzero(((row <= device.anchor) & (device.anchor < stop)) | (device.launch == row))


def links(trace: Trace, event: Event) -> list[Link]:
    """Causes first, and the nearest first on either side."""
    found = _causes(trace, event)
    if event.table is Table.HOST:
        found += _launched(trace, event)
    if (row := host_row(trace, event)) != NONE:
        found += _autograd(trace, row)
    return sorted(found, key=lambda link: not link.is_cause)


def _causes(trace: Trace, event: Event) -> list[Link]:
    if event.table is Table.DEVICE:
        rows = {"Launch": trace.device.launch[event.row], "Operator": trace.device.operator[event.row]}
    elif event.table is Table.HOST and trace.host.kind[event.row] == HostKind.LAUNCH:
        around = lineage(trace.host, event.row)
        rows = {"Operator": around[trace.host.kind[around] == HostKind.OPERATOR].max(initial=NONE)}
    else:
        return []
    found, effect = [], event
    for relation, row in rows.items():
        if row != NONE and (cause := Event(Table.HOST, int(row))) != effect:
            found.append(Link(relation, cause, True, (cause, effect)))
            effect = cause
    return found


def _launched(trace: Trace, event: Event) -> list[Link]:
    device, rows = trace.device, device_work(trace, event.row)
    rows = rows[np.argsort(-device.duration(rows), kind="stable")[:MAX_LINKS]]
    found = []
    for row in rows[np.argsort(device.start[rows], kind="stable")].tolist():
        launch = device.anchor[row] if device.launch[row] == NONE else device.launch[row]
        work = Event(Table.DEVICE, row)
        found.append(Link("GPU work", work, False, (Event(Table.HOST, int(launch)), work)))
    return found


def _autograd(trace: Trace, row: int) -> list[Link]:
    """The links of the event itself or, failing that, of the nearest one around it."""
    forward, around = trace.host.forward, lineage(trace.host, row)
    found = []
    for node in around[forward[around] != NONE][-1:].tolist():
        source = Event(Table.HOST, int(forward[node]))
        found.append(Link("Forward", source, True, (source, Event(Table.HOST, node))))
    nodes = np.flatnonzero(np.isin(forward, around))
    if not len(nodes) and trace.host.kind[row] == HostKind.OPERATOR:
        # aten::linear has no node of its own, but the operators inside it do.
        nodes = np.flatnonzero((row < forward) & (forward < trace.host.stop[row]))
    elif len(nodes):
        nodes = nodes[forward[nodes] == forward[nodes].max()]
    for node in nodes[:MAX_LINKS].tolist():
        target = Event(Table.HOST, node)
        found.append(Link("Backward", target, False, (Event(Table.HOST, int(forward[node])), target)))
    return found


def peers(traces: Sequence[Trace], event: Event) -> dict[int, Event]:
    """For a collective of the first trace, the same one in the others, by their position."""
    column = {Table.DEVICE: "kernel", Table.HOST: "host"}.get(event.table)
    ranks = [collectives(trace) for trace in traces]
    if not column or not len(own := np.flatnonzero(getattr(ranks[0], column) == event.row)):
        return {}
    matching, rows = match(ranks), joined(ranks, column)
    same = np.flatnonzero((matching.same.of_row == matching.same.of_row[own[0]]) & (matching.rank > 0) & (rows != NONE))
    return {int(matching.rank[index]): Event(event.table, int(rows[index])) for index in same}


def neighbours(trace: Trace, event: Event) -> dict[str, Event]:
    """The events to the left and right, above and below, as far as there are any."""
    _, track, number = layout(trace).place(event)
    rows = dict(zip(("left", "right"), track.lane(number).beside(event.row), strict=True))
    for side, other in {"up": number - 1, "down": number + 1}.items():
        if 0 <= other < track.lane_count:
            rows[side] = track.lane(other).first_within(int(track.start[event.row]), int(track.end[event.row]))
    return {side: Event(event.table, row) for side, row in rows.items() if row != NONE}
