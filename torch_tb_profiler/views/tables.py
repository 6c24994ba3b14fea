"""Every table by name, for the Python API and for export. Column names carry their units."""

from collections.abc import Callable, Collection

import numpy as np

from torch_tb_profiler.analysis.core.roles import Role
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.gpu.utilization import events_by_device
from torch_tb_profiler.analysis.host.modules import module_tag
from torch_tb_profiler.analysis.host.operators import Grouping
from torch_tb_profiler.analysis.host.places import Place
from torch_tb_profiler.analysis.memory.blocks import device_name, memory_devices
from torch_tb_profiler.analysis.ranks.collectives import collectives
from torch_tb_profiler.analysis.ranks.job import Job
from torch_tb_profiler.arrays import NONE
from torch_tb_profiler.views import distributed, gpu, memory
from torch_tb_profiler.views.kernels import kernel_table
from torch_tb_profiler.views.modules import module_table
from torch_tb_profiler.views.operators import operator_table
from torch_tb_profiler.views.overview import role_key, step_table
from torch_tb_profiler.views.table import Column, Table, TextColumn, stacked, us


def _per_device(
    table_of: Callable[[Scope, int], Table], devices_of: Callable[[Scope], Collection[int]]
) -> Callable[[Scope], Table]:
    def table(scope: Scope) -> Table:
        parts = [({"device": device_name(device)}, table_of(scope, device)) for device in devices_of(scope)]
        return stacked(parts or [({"device": ""}, table_of(scope, 0).head(0))])

    return table


def _per_gpu(table_of: Callable[[Scope, int], Table]) -> Callable[[Scope], Table]:
    return _per_device(table_of, lambda scope: events_by_device(scope.trace))


def _per_memory(table_of: Callable[[Scope, int], Table]) -> Callable[[Scope], Table]:
    return _per_device(table_of, lambda scope: memory_devices(scope.trace))


def _steps(scope: Scope) -> Table:
    """With every role, so that the columns are the same for any trace."""
    columns, zeros = step_table(scope).columns, np.zeros(len(scope.steps))
    roles = {role_key(role): columns.get(role_key(role), zeros) for role in Role}
    return Table({key: column for key, column in columns.items() if key not in roles} | roles)


def _operators(scope: Scope, grouping: Grouping) -> Table:
    table = operator_table(scope, grouping)
    return Table({**table.columns, "flops_per_s": table.columns.get("flops_per_s", np.full(len(table), np.nan))})


def _modules(scope: Scope) -> Table:
    table, paths = module_table(scope, module_tag(scope.trace)), list[str]()
    for name, parent in table.renamed({"name": "name", "parent": "parent"}).rows():
        paths.append(name if parent == NONE else f"{paths[parent]}/{name}")
    columns = table.without("parent", "own_host_us", "own_device_us").columns
    return Table({"name": columns["name"], "path": TextColumn.of(paths), **columns})


def _collectives(scope: Scope) -> Table:
    found = collectives(scope.trace)
    columns: dict[str, Column] = {
        "name": TextColumn(found.kind, [kind.name.text for kind in found.kinds]),
        "step": TextColumn(found.step(scope.steps), scope.steps.names),
        "group": TextColumn(found.kind, [kind.group for kind in found.kinds]),
        "group_size": np.array([kind.group_size for kind in found.kinds], np.float64)[found.kind],
        "start_us": us(found.start),
        "latency_us": us(found.end - found.start),
        "size_bytes": np.where(found.input_bytes == NONE, np.nan, found.input_bytes),
    }
    return Table(columns)[np.flatnonzero(found.is_in(scope))]


def _memory_blocks(scope: Scope, device: int) -> Table:
    table = memory.events_table(memory.Request(scope.trace, [device], scope.host_window, "B", "us"), device)
    times = {"allocated": "allocated_us", "released": "released_us", "duration": "lifetime_us"}
    return table.renamed({"operator": "operator", "size_bytes": "size_bytes"} | times)


PROFILE_TABLES: dict[str, Callable[[Scope], Table]] = {
    "steps": _steps,
    "operators": lambda scope: _operators(scope, Grouping.NAME),
    "operators-by-shape": lambda scope: _operators(scope, Grouping.NAME_AND_SHAPE),
    "annotations": lambda scope: _operators(scope, Grouping.ANNOTATION),
    "kernels": lambda scope: kernel_table(scope, False),
    "kernels-by-launch": lambda scope: kernel_table(scope, True),
    "modules": _modules,
    "memory": _per_memory(lambda scope, device: memory.statistics_table(scope.trace, device, scope.host_window)),
    "memory-blocks": _per_memory(_memory_blocks),
    "collectives": _collectives,
    "gpu-time": _per_gpu(gpu.step_table),
    "idle-by-line": _per_gpu(lambda scope, device: gpu.idle_table(scope, device, Place.SOURCE_LINE)),
    "idle-by-annotation": _per_gpu(lambda scope, device: gpu.idle_table(scope, device, Place.ANNOTATION)),
    "syncs": _per_gpu(gpu.sync_table),
    "copies": _per_gpu(gpu.copy_table),
    "occupancy": _per_gpu(gpu.occupancy_table),
    "roofline": _per_gpu(gpu.roofline_table),
}
JOB_TABLES: dict[str, Callable[[Job], Table]] = {
    "ranks": distributed.rank_table,
    "rank-collectives": distributed.operation_table,
    "bandwidth": distributed.bandwidth_table,
}


def profile_table(scope: Scope, name: str) -> Table:
    """Without the columns that only lead a page to another."""
    return PROFILE_TABLES[name](scope).without("event", "has_call_stack")
