"""The Kernel view."""

import numpy as np

from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.gpu.kernels import kernel_stats
from torch_tb_profiler.arrays import take
from torch_tb_profiler.trace.meanings import Tag
from torch_tb_profiler.views.table import Column, Json, Paging, Table, TextColumn, headers, names_of, pie, us

_NO_OPERATOR = "CallTreeRoot"
_STATISTICS = {
    "calls": "Calls",
    "total_us": "Total Duration (us)",
    "mean_us": "Mean Duration (us)",
    "max_us": "Max Duration (us)",
    "min_us": "Min Duration (us)",
    "blocks_per_sm": "Mean Blocks Per SM",
    "occupancy_percent": "Mean Est. Achieved Occupancy (%)",
    "event": "Slowest Event",
}
_BY_NAME = {"name": "Name", "uses_tensor_cores": "Tensor Cores Used", **_STATISTICS}
_BY_LAUNCH = {
    "name": "Name",
    "operator": "Operator",
    "grid": "Grid",
    "block": "Block",
    "registers_per_thread": "Register Per Thread",
    "shared_memory_bytes": "Shared Memory",
    "uses_tensor_cores": "Kernel Uses Tensor Cores",
    "operator_is_eligible": "Op is Tensor Cores eligible",
    **_STATISTICS,
}
_USES_TENSOR_CORES = "Whether the kernel's name shows that it runs on Tensor Cores or matrix cores."
_TOOLTIPS = {
    "Tensor Cores Used": _USES_TENSOR_CORES,
    "Kernel Uses Tensor Cores": _USES_TENSOR_CORES,
    "Op is Tensor Cores eligible": "Whether the operator that launched it has a Tensor Core implementation.",
    "Mean Blocks Per SM": "Blocks in the grid per multiprocessor, weighted by duration. Below 1, some sit idle.",
    "Mean Est. Achieved Occupancy (%)": "Resident threads as a share of the most that fit, weighted by duration.",
}
_NUMBERS_AS_TEXT = ("registers_per_thread", "shared_memory_bytes")


def kernel_table(scope: Scope, by_launch: bool) -> Table:
    trace, stats = scope.trace, kernel_stats(scope, by_launch)
    columns: dict[str, Column] = {"name": names_of(trace.names, trace.device.name, stats.slowest)}
    if by_launch:
        operator = trace.device.operator[stats.slowest]
        configs = [trace.configs[config] for config in trace.device.config[stats.slowest].tolist()]
        columns |= {
            "operator": names_of(trace.names, trace.host.name, operator),
            "grid": TextColumn.of([str(list(config.grid)) if config.grid else "" for config in configs]),
            "block": TextColumn.of([str(list(config.block)) if config.block else "" for config in configs]),
            "registers_per_thread": np.array([config.registers for config in configs], np.float64),
            "shared_memory_bytes": np.array([config.shared_memory_bytes for config in configs], np.float64),
            "operator_is_eligible": take(trace.tagged(Tag.TENSOR_CORE_OPERATOR), operator, False),
        }
    columns |= {
        "uses_tensor_cores": trace.device.uses_tensor_cores[stats.slowest],
        "calls": stats.calls,
        "total_us": us(stats.total_ns),
        "mean_us": us(stats.total_ns / stats.calls),
        "max_us": us(stats.max_ns),
        "min_us": us(stats.min_ns),
        "blocks_per_sm": stats.blocks_per_sm.round(2),
        "occupancy_percent": stats.occupancy_percent.round(2),
        "event": stats.slowest,
    }
    return Table(columns).sorted_by("total_us")


def table_reply(scope: Scope, by_launch: bool, paging: Paging) -> Json:
    table = _as_the_original(kernel_table(scope, by_launch)).renamed(_BY_LAUNCH if by_launch else _BY_NAME)
    page, total = table.page(paging)
    columns = headers(table, _TOOLTIPS)
    for column in columns:
        if column["name"] in map(_BY_LAUNCH.get, _NUMBERS_AS_TEXT):
            column["type"] = "number"
    return {
        "metadata": {"sort": _STATISTICS["total_us"]},
        "data": {"columns": columns, "rows": page.rows()},
        "total_rows": total,
    }


def _as_the_original(table: Table) -> Table:
    columns: dict[str, Column] = {}
    for key, column in table.columns.items():
        if isinstance(column, TextColumn):
            columns[key] = TextColumn(column.ids, column.texts, _NO_OPERATOR)
        elif key in _NUMBERS_AS_TEXT:
            columns[key] = TextColumn.of(["" if np.isnan(value) else str(int(value)) for value in column])
        elif column.dtype == bool:
            columns[key] = TextColumn.yes_no(column)
        elif not (len(column) and np.isnan(column).all()):
            columns[key] = column
    return Table(columns)


def chart_reply(scope: Scope, limit: int | None) -> Json:
    return {"total": pie(kernel_table(scope, False), "total_us", limit)}


def tensor_core_reply(scope: Scope) -> Json:
    duration = scope.trace.device.duration(scope.kernels)
    share = float(duration[scope.trace.device.uses_tensor_cores[scope.kernels]].sum() / max(duration.sum(), 1))
    names = TextColumn.of(["Using Tensor Cores", "Not Using Tensor Cores"])
    table = Table({"name": names, "value": np.round([share, 1 - share], 6)})
    return {"total": {"columns": headers(table, {}), "rows": table.rows()}}
