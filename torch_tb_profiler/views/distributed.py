"""The Distributed view."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from torch_tb_profiler.analysis.core.memo import memoised
from torch_tb_profiler.analysis.ranks.bandwidth import bandwidths
from torch_tb_profiler.analysis.ranks.job import Job, mean_over_steps
from torch_tb_profiler.analysis.ranks.stragglers import LateRank, lateness_ns, straggler
from torch_tb_profiler.arrays import NONE, Floats, Groups, runs
from torch_tb_profiler.text import plural
from torch_tb_profiler.views.overview import device_facts
from torch_tb_profiler.views.table import Column, Json, Table, TextColumn, cells, headers, us

_OPERATIONS = {
    "name": "Name",
    "calls": "Calls",
    "total_bytes": "Total Size (bytes)",
    "mean_bytes": "Avg Size (bytes)",
    "latency_us": "Total Latency (us)",
    "mean_latency_us": "Avg Latency (us)",
    "transfer_us": "Data Transfer Time (us)",
    "mean_transfer_us": "Avg Data Transfer Time (us)",
}
_NODE_AND_PROCESS = re.compile(r"(.*)_([0-9]+)")
_HEAT_MAP_ROWS = 40
_LISTED = 5


def devices_reply(job: Job) -> Json:
    nodes: dict[str, Json] = {}
    for position, (worker, rank) in enumerate(job.ranks.items()):
        named = _NODE_AND_PROCESS.fullmatch(worker)
        node, process = named.groups() if named else (rank.host_name or worker, rank.process or position)
        processes = nodes.setdefault(node, {})
        title = f"Process {process}" + (f" ({worker})" if f"Process {process}" in processes else "")
        processes[title] = {
            f"GPU{device.id}": device_facts(device) | {"Memory Raw": device.memory_bytes, "Worker": worker}
            for device in rank.devices
        }
    return {"metadata": {"title": "Device Information"}, "data": nodes}


def overlap_reply(job: Job, with_steps: bool) -> Json:
    legends = ["Computation", "Overlapping", "Communication", "Other"]
    return _by_step(job, "Computation/Communication Overview", legends, job.overlap_ns, with_steps)


def wait_reply(job: Job, with_steps: bool) -> Json:
    legends = ["Data Transfer Time", "Synchronizing Time"]
    return _by_step(job, "Synchronizing/Communication Overview", legends, job.waiting_ns, with_steps)


def _by_step(job: Job, title: str, legends: list[str], time_ns: Floats, with_steps: bool) -> Json:
    def of_workers(parts_ns: Floats) -> Json:
        parts = zip(job.ranks, us(parts_ns).tolist(), np.isnan(parts_ns[:, 0]), strict=True)
        return {worker: times_us for worker, times_us, is_missing in parts if not is_missing}

    steps = {step: of_workers(time_ns[:, index]) for index, step in enumerate(job.steps if with_steps else [])}
    metadata = {"title": title, "legends": legends, "units": "us", "workers": list(job.ranks)}
    return {"metadata": metadata, "data": {"all": of_workers(mean_over_steps(time_ns))} | steps}


@memoised
def operation_table(job: Job) -> Table:
    """Per worker and collective, in the order of their first call."""
    ids: dict[str, int] = {}
    names = [ids.setdefault(kind.name.text, len(ids)) for rank in job.ranks.values() for kind in rank.collectives.kinds]
    rows = np.flatnonzero(job.is_selected)
    rank, name = job.matching.rank[rows], np.array(names, int)[job.kind[rows]]
    groups = Groups(rank, name)
    sizes = job.column("input_bytes")[rows]
    size_bytes = np.where(groups.any(sizes != NONE), groups.sum(sizes.clip(0)), np.nan)
    latency_ns, transfer_ns = job.covered_ns(rows, groups)
    columns: dict[str, Column] = {
        "worker": TextColumn(rank[groups.first], list(job.ranks)),
        "name": TextColumn(name[groups.first], list(ids)),
        "calls": groups.size,
        "total_bytes": size_bytes,
        "mean_bytes": np.round(size_bytes / groups.size),
        "latency_us": us(latency_ns),
        "mean_latency_us": us(latency_ns / groups.size),
        "transfer_us": us(transfer_ns),
        "mean_transfer_us": us(transfer_ns / groups.size),
    }
    return Table(columns)[np.argsort(groups.first)]


def operations_reply(job: Job) -> Json:
    table = operation_table(job)
    sizes = {key: np.nan_to_num(table.numbers(key)).astype(np.int64) for key in ("total_bytes", "mean_bytes")}
    workers, shown = table.columns["worker"], Table({**table.columns, **sizes}).renamed(_OPERATIONS)
    assert isinstance(workers, TextColumn)
    rows, of_worker = shown.rows(), dict(runs(workers.ids))
    data = {
        worker: {"columns": headers(shown, {}), "rows": rows[of_worker.get(position, slice(0))]}
        for position, worker in enumerate(job.ranks)
    }
    return {"metadata": {"title": "Communication Operations Stats"}, "data": data}


def bandwidth_table(job: Job) -> Table:
    found = bandwidths(job)
    columns: dict[str, Column] = {
        "name": TextColumn.of([kind.name.text for kind in found.kinds]),
        "group": TextColumn.of([kind.group for kind in found.kinds]),
        "group_size": np.array([kind.group_size for kind in found.kinds], np.float64),
        "message_bytes": found.message_bytes,
        "calls": found.calls,
        "transfer_us": us(found.transfer_ns),
        "mean_transfer_us": us(found.transfer_ns / found.calls),
        "mean_wait_us": us(found.wait_ns / found.calls),
        "algorithm_gb_per_s": found.algorithm_gb_per_s.round(6),
        "bus_gb_per_s": found.bus_gb_per_s.round(6),
    }
    return Table(columns).sorted_by("transfer_us")


def rank_table(job: Job) -> Table:
    """Means per step. A rank that shares no collective with another has no known wait."""
    ranks, overlap_us, waiting_us = (
        job.ranks.values(),
        us(mean_over_steps(job.overlap_ns)),
        us(mean_over_steps(job.waiting_ns)),
    )
    waiting_us[np.bincount(job.matching.rank, job.matching.is_matched, len(ranks)) == 0] = np.nan
    columns: dict[str, Column] = {
        "worker": TextColumn.of(list(job.ranks)),
        "rank": np.array([rank.rank for rank in ranks], np.float64),
        "host": TextColumn.of([rank.host_name for rank in ranks]),
        "process": TextColumn.of([rank.process for rank in ranks]),
        "devices": TextColumn.of([", ".join(f"GPU{d.id} {d.name}".strip() for d in rank.devices) for rank in ranks]),
        "step_us": us(mean_over_steps(job.overlap_ns.sum(axis=2))),
    }
    columns |= dict(zip(["computation_us", "overlap_us", "communication_us", "other_us"], overlap_us.T, strict=True))
    return Table(columns | dict(zip(["transfer_us", "wait_us"], waiting_us.T, strict=True)))


HEAT_MAP_METRICS: dict[str, Callable[[Job], Floats]] = {
    "lateness": lateness_ns,
    "wait": lambda job: job.waiting_ns[..., 1],
    "step": lambda job: job.overlap_ns.sum(axis=2),
    "computation": lambda job: job.overlap_ns[..., :2].sum(axis=2),
}


def heat_map_reply(job: Job, time_ns: Floats) -> Json:
    """A row per step. Many steps share a row, which shows each rank's greatest value among them."""
    bins = np.array_split(np.arange(len(job.steps)), max(1, min(len(job.steps), _HEAT_MAP_ROWS)))
    rows = [
        {
            "first_step": job.steps[steps[0]],
            "last_step": job.steps[steps[-1]],
            "values_us": cells(np.round(np.fmax.reduce(time_ns[:, steps], axis=1) / 1000, 1)),
        }
        for steps in bins
        if len(steps)
    ]
    return {"workers": list(job.ranks), "ranks": [rank.rank for rank in job.ranks.values()], "rows": rows}


def straggler_record(found: LateRank) -> Json:
    causes = [
        {"kind": cause.kind.value, "name": cause.name, "time_us": us(cause.time_ns), "usual_us": us(cause.usual_ns)}
        for cause in found.causes
    ]
    times = {"delay_us": us(found.delay_ns), "step_us": us(found.step_ns)}
    counts = {"late_steps": found.late_steps, "steps": found.steps}
    return (
        {"worker": found.worker, "rank": found.rank, "peer": found.peer, "as_late": found.as_late}
        | times
        | counts
        | {"causes": causes}
    )


def summary_reply(job: Job) -> Json:
    table, found = rank_table(job).without("transfer_us", "wait_us"), straggler(job)
    means = {key: round(float(table.numbers(key).mean()), 3) for key in table.columns if key.endswith("_us")}
    return {
        "ranks": len(job.ranks),
        "is_compared": bool(job.matching.is_matched.any()),
        "straggler": found and straggler_record(found),
        "notes": list(notes(job)),
    } | means


def notes(job: Job) -> Iterator[str]:
    """What limits the comparison."""
    ranks = job.ranks.values()
    yield from (f"{worker} is left out: {cause}" for worker, cause in list(job.failures.items())[:_LISTED])
    if len(job.failures) > _LISTED:
        yield f"So are {plural(len(job.failures) - _LISTED, 'more worker')}."
    world_size = max(rank.world_size or 0 for rank in ranks)
    if len(ranks) == 1:
        yield (
            "Only one rank's trace is here, so waiting cannot be told from transfer, and bandwidths are lower bounds. "
            "Record every rank into one folder to compare them."
        )
    elif len(ranks) < world_size:
        present = {rank.rank for rank in ranks}
        absent = [str(rank) for rank in range(min(world_size, len(ranks) + _LISTED + 1)) if rank not in present]
        listed = ", ".join(absent[:_LISTED]) + ", …" * (len(absent) > _LISTED)
        yield (
            f"{len(ranks):,} of {world_size:,} ranks are here (missing: {listed}). Waiting for a missing rank counts "
            "as transfer, and the straggler may be among those."
        )
    if silent := [worker for worker, rank in job.ranks.items() if not len(rank.collectives)]:
        yield f"No collectives were recorded on {plural(len(silent), 'worker')}, such as {silent[0]}."
    if incomplete := int((job.matching.is_incomplete & job.is_selected)[job.matching.same.first].sum()):
        yield (
            f"Of the collectives, {incomplete:,} could not be found on every rank: counts, steps or sizes differ. "
            "Their waits are measured among the ranks that have them."
        )
    if len(backends := sorted({kind.name.backend for rank in ranks for kind in rank.collectives.kinds} - {""})) > 1:
        yield f"The job mixes {' and '.join(backends)}. Each backend's collectives are matched on their own."
    if job.selection.has_window:
        yield "A time range is on one rank's clock, so it does not apply here. Choose steps instead."
