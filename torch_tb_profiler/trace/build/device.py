"""Builds the device table, and links each device event to its launch and its operator."""

from collections import Counter
from dataclasses import replace

import numpy as np

from torch_tb_profiler.arrays import NONE, Groups, Ints, Mask, lookup, take
from torch_tb_profiler.trace.build import details
from torch_tb_profiler.trace.decode.collect import Interner
from torch_tb_profiler.trace.health import Note
from torch_tb_profiler.trace.build.merge import Columns, RawEvents, reorder
from torch_tb_profiler.trace.model import DeviceEvents, DeviceKind, HostEvents, HostKind, LaunchConfig, Metadata, Tag
from torch_tb_profiler.trace.trees import nearest
from torch_tb_profiler.trace.build.nest import outer_first
from torch_tb_profiler.trace.occupancy import occupancy
from torch_tb_profiler.trace.vocabulary import COMMUNICATION_KERNEL


def build_device(
    raw: RawEvents,
    rows: Columns,
    host: HostEvents,
    links: Columns,
    tags: Ints,
    metadata: Metadata,
    notes: Counter[Note],
) -> tuple[DeviceEvents, list[LaunchConfig]]:
    """`links` and `tags` are further columns of `host`."""
    reorder(rows, outer_first(rows["track"], rows["start"], rows["end"], rows["position"]))
    launch = _first_with(links["correlation"], host.kind == HostKind.LAUNCH, rows["correlation"])
    operator = _operators(rows, launch, host, links, tags)
    is_inside = (operator == NONE) | ((operator <= launch) & (launch < take(host.stop, operator)))
    anchor = np.where(is_inside, launch, operator)
    notes[Note.UNLINKED] += int((anchor == NONE).sum())

    pids = np.array([details.integer(track.pid) or 0 for track in raw.tracks], np.int64)
    device = np.where(rows["device"] >= 0, rows["device"], pids[rows["track"]]).clip(max=2**31 - 1).astype(np.int32)
    # ROCm records geometry and sizes on the launch.
    launch_detail = take(links["launch_detail"], launch, 0)
    own_bytes, launched_bytes = (
        np.take(*raw.parsed(ids, details.copied_bytes)) for ids in (rows["detail"], launch_detail)
    )
    configs, config = _configs(raw, rows["detail"], launch_detail, device, metadata, notes)

    in_collective = take(nearest(host.parent, tags & int(Tag.COLLECTIVE) != 0), anchor) >= 0
    is_named = np.zeros(len(raw.names), bool)
    for name in np.flatnonzero(np.bincount(rows["name"])).tolist():
        is_named[name] = COMMUNICATION_KERNEL.search(raw.names[name]) is not None
    is_communication = is_named[rows["name"]] | (rows["message"] > 0) | in_collective
    events = DeviceEvents(
        **{column: rows[column] for column in ("track", "start", "end", "name", "kind")},
        address=rows["position"],
        device=device,
        config=config,
        copied_bytes=np.where(own_bytes == NONE, launched_bytes, own_bytes),
        message=rows["message"],
        is_communication=is_communication & (rows["kind"] == DeviceKind.KERNEL),
        launch=launch,
        operator=operator,
        anchor=anchor,
    )
    return events, configs


def _first_with(ids: Ints, is_candidate: Mask, wanted: Ints) -> Ints:
    candidates = np.flatnonzero(is_candidate & (ids >= 0)).astype(np.int32)
    return take(candidates, lookup(ids[candidates], wanted))


def _operators(rows: Columns, launch: Ints, host: HostEvents, links: Columns, tags: Ints) -> Ints:
    around = nearest(host.parent, host.kind == HostKind.OPERATOR)
    operator = take(around, launch)
    is_graph = take(tags, launch, 0) & int(Tag.GRAPH_LAUNCH) != 0
    operator = np.where((operator == NONE) & is_graph, launch, operator)
    # Traces of 2023 repeat the correlation as the external id, which then names an unrelated operator.
    external_id = np.where(rows["external_id"] > 0, rows["external_id"], take(links["external_id"], launch))
    lost = np.flatnonzero((operator == NONE) & (external_id > 0) & (external_id != rows["correlation"]))
    is_call = (host.kind == HostKind.OPERATOR) | (host.kind == HostKind.REDISPATCH)
    operator[lost] = take(around, _first_with(links["external_id"], is_call, external_id[lost]))
    return operator


def _configs(
    raw: RawEvents, detail: Ints, launch_detail: Ints, device: Ints, metadata: Metadata, notes: Counter[Note]
) -> tuple[list[LaunchConfig], Ints]:
    own, own_id = raw.parsed(detail, details.launch_config)
    launched, launched_id = raw.parsed(launch_detail, details.launch_config)
    groups = Groups(own_id, launched_id, device)
    configs = []
    for row, count in zip(groups.first.tolist(), groups.size.tolist(), strict=True):
        config = own[own_id[row]]
        if not config.grid and (call := launched[launched_id[row]]).grid:
            config = replace(config, grid=call.grid, block=call.block, shared_memory_bytes=call.shared_memory_bytes)
        if config.occupancy_percent == 0:
            config = _without_false_zero(config, metadata, int(device[row]))
            notes[Note.OCCUPANCY] += count * config.is_recomputed
        configs.append(config)
    interned = Interner({LaunchConfig(): 0})
    ids = interned.ids(configs)[groups.of_row]
    return list(interned), ids


def _without_false_zero(config: LaunchConfig, metadata: Metadata, device: int) -> LaunchConfig:
    """Kineto records 0 for kernels that opt in to more than 48 KiB of shared memory. Tiny grids round to a true 0."""
    computed = occupancy(config, metadata.devices.get(device))
    if computed and computed.achieved_percent >= 1:
        return replace(config, occupancy_percent=computed.achieved_percent, is_recomputed=True)
    is_false = computed is None and (config.shared_memory_bytes or 0) > 48 * 1024
    return replace(config, occupancy_percent=None) if is_false else config
