"""`/distributed/gpuinfo`, `/distributed/overlap`, `/distributed/waittime` and `/distributed/commops`."""

import re

import numpy as np

from torch_tb_profiler.analysis.ranks.job import Job, mean_over_steps
from torch_tb_profiler.arrays import Floats, runs
from torch_tb_profiler.views.compat.overview import device_facts
from torch_tb_profiler.views.compat.shapes import Json, headers, renamed
from torch_tb_profiler.views.distributed.tables import rank_collective_table
from torch_tb_profiler.views.grid import TextColumn
from torch_tb_profiler.views.overview import capability
from torch_tb_profiler.views.units import us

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


def devices(job: Job) -> Json:
    nodes: dict[str, Json] = {}
    for position, (worker, rank) in enumerate(job.ranks.items()):
        named = _NODE_AND_PROCESS.fullmatch(worker)
        node, process = named.groups() if named else (rank.host_name or worker, rank.process or position)
        processes = nodes.setdefault(node, {})
        title = f"Process {process}"
        if title in processes:
            title += f" ({worker})"
        processes[title] = {
            f"GPU{device.id}": device_facts(device.name, device.memory_bytes, capability(device))
            | {"Memory Raw": device.memory_bytes, "Worker": worker}
            for device in rank.devices
        }
    return {"metadata": {"title": "Device Information"}, "data": nodes}


def overlap_by_step(job: Job, with_steps: bool) -> Json:
    legends = ["Computation", "Overlapping", "Communication", "Other"]
    return _by_step(job, "Computation/Communication Overview", legends, job.overlap_ns, with_steps)


def wait_by_step(job: Job, with_steps: bool) -> Json:
    legends = ["Data Transfer Time", "Synchronizing Time"]
    return _by_step(job, "Synchronizing/Communication Overview", legends, job.waiting_ns, with_steps)


def _by_step(job: Job, title: str, legends: list[str], time_ns: Floats, with_steps: bool) -> Json:
    def of_workers(parts_ns: Floats) -> Json:
        parts = zip(job.ranks, us(parts_ns).tolist(), np.isnan(parts_ns[:, 0]), strict=True)
        return {worker: times_us for worker, times_us, is_missing in parts if not is_missing}

    steps = {step: of_workers(time_ns[:, index]) for index, step in enumerate(job.steps if with_steps else [])}
    metadata = {"title": title, "legends": legends, "units": "us", "workers": list(job.ranks)}
    return {"metadata": metadata, "data": {"all": of_workers(mean_over_steps(time_ns))} | steps}


def operations(job: Job) -> Json:
    table = rank_collective_table(job)
    sizes = {key: np.nan_to_num(table.numbers(key)).astype(np.int64) for key in ("total_bytes", "mean_bytes")}
    workers, shown = table.columns["worker"], renamed(table.with_columns(**sizes), _OPERATIONS)
    assert isinstance(workers, TextColumn)
    rows, of_worker = shown.lists(), dict(runs(workers.ids))
    data = {
        worker: {"columns": headers(shown, {}), "rows": rows[of_worker.get(position, slice(0))]}
        for position, worker in enumerate(job.ranks)
    }
    return {"metadata": {"title": "Communication Operations Stats"}, "data": data}
