"""`/kernel/table` and `/kernel/tc_pie`."""

import numpy as np

from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.views.compat.shapes import Json, headers, renamed, tooltips, yes_no
from torch_tb_profiler.views.grid import Grid, Paging, TextColumn, Values
from torch_tb_profiler.views.kernels import KernelLaunchRow, KernelSummary, kernel_launch_table, kernel_table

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
_EXPLAINED = ("uses_tensor_cores", "operator_is_eligible", "blocks_per_sm", "occupancy_percent")
_NUMBERS_AS_TEXT = ("registers_per_thread", "shared_memory_bytes")


def table(scope: Scope, by_launch: bool, paging: Paging) -> Json:
    titles = _BY_LAUNCH if by_launch else _BY_NAME
    rows = renamed(_with_old_types(kernel_launch_table(scope) if by_launch else kernel_table(scope)), titles)
    page, total = rows.paged(paging)
    columns = headers(rows, tooltips(KernelLaunchRow, titles, _EXPLAINED))
    for column in columns:
        if column["name"] in map(_BY_LAUNCH.get, _NUMBERS_AS_TEXT):
            column["type"] = "number"
    return {
        "metadata": {"sort": _STATISTICS["total_us"]},
        "data": {"columns": columns, "rows": page.lists()},
        "total_rows": total,
    }


def _with_old_types(grid: Grid) -> Grid:
    columns: dict[str, Values] = {}
    for key, column in grid.columns.items():
        if isinstance(column, TextColumn):
            columns[key] = TextColumn(column.ids, column.texts, _NO_OPERATOR)
        elif key in _NUMBERS_AS_TEXT:
            columns[key] = TextColumn.of(["" if np.isnan(value) else str(int(value)) for value in column])
        elif column.dtype == bool:
            columns[key] = yes_no(column)
        elif not (len(column) and np.isnan(column).all()):
            columns[key] = column
    return Grid(columns)


def tensor_core_chart(summary: KernelSummary) -> Json:
    share = summary.tensor_core_us / (summary.ranking.total_us or 1)
    names = TextColumn.of(["Using Tensor Cores", "Not Using Tensor Cores"])
    grid = Grid({"name": names, "value": np.round([share, 1 - share], 6)})
    return {"total": {"columns": headers(grid, {}), "rows": grid.lists()}}
