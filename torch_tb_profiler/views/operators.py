"""The Operator view."""

import numpy as np

from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.gpu.roofline import flop_rates
from torch_tb_profiler.analysis.host.operators import Grouping, OperatorStats, operator_stats, shapes
from torch_tb_profiler.analysis.host.stacks import stack_stats
from torch_tb_profiler.errors import NotFoundError
from torch_tb_profiler.trace.model import Trace
from torch_tb_profiler.views.table import Column, Json, Paging, Table, TextColumn, names_of, percent, pie, us

_ROUTE_KEYS = {
    "name": "name",
    "input_shape": "input_shape",
    "calls": "calls",
    "device_self_us": "device_self_duration",
    "device_total_us": "device_total_duration",
    "host_self_us": "host_self_duration",
    "host_total_us": "host_total_duration",
    "tensor_core_eligible": "tc_eligible",
    "tensor_core_self_percent": "tc_self_ratio",
    "tensor_core_total_percent": "tc_total_ratio",
    "flops_per_s": "flops_per_s",
    "has_call_stack": "has_call_stack",
    "call_stack": "call_stack",
    "event": "event",
}
_TOOLTIPS = {
    "tc_eligible": "Whether this operator, or one that it calls, can run on Tensor Cores.",
    "tc_self_ratio": "The share of its device self time that is spent in Tensor Core kernels.",
    "tc_total_ratio": "The share of its device total time that is spent in Tensor Core kernels.",
}
_CHARTS = ("device_total", "device_self", "host_total", "host_self")


def operator_table(scope: Scope, grouping: Grouping) -> Table:
    rates = np.round(flop_rates(scope, grouping))
    more: dict[str, Column] = {} if np.isnan(rates).all() else {"flops_per_s": rates}
    return _table(scope.trace, operator_stats(scope, grouping), grouping, more)


def _table(trace: Trace, stats: OperatorStats, grouping: Grouping, more: dict[str, Column]) -> Table:
    columns: dict[str, Column] = {"name": names_of(trace.names, trace.host.name, stats.slowest)}
    if grouping is Grouping.NAME_AND_SHAPE:
        texts, shape_id = shapes(trace)
        columns["input_shape"] = TextColumn(shape_id[trace.host.inputs[stats.slowest]], texts)
    columns |= {
        "calls": stats.calls,
        "host_self_us": us(stats.host_self_ns),
        "host_total_us": us(stats.host_total_ns),
        "device_self_us": us(stats.device_self_ns),
        "device_total_us": us(stats.device_total_ns),
        "tensor_core_eligible": stats.is_eligible,
        "tensor_core_self_percent": percent(stats.tensor_core_self_ns, stats.device_self_ns, 0),
        "tensor_core_total_percent": percent(stats.tensor_core_total_ns, stats.device_total_ns, 0),
        "has_call_stack": stats.has_stack,
        "event": stats.slowest,
    }
    return Table(columns | more).sorted_by("host_self_us").sorted_by(_sort_key(trace, grouping))


def _sort_key(trace: Trace, grouping: Grouping) -> str:
    # An annotation's self time is only what its operators leave over.
    return f"{'device' if len(trace.device) else 'host'}_{'total' if grouping is Grouping.ANNOTATION else 'self'}_us"


def _reply(trace: Trace, table: Table, grouping: Grouping, paging: Paging) -> Json:
    table = Table({**table.columns, "tensor_core_eligible": TextColumn.yes_no(table.numbers("tensor_core_eligible"))})
    keys = {key: name for key, name in _ROUTE_KEYS.items() if len(trace.device) or not key.startswith("device_")}
    metadata = {"sort": _ROUTE_KEYS[_sort_key(trace, grouping)], "tooltips": _TOOLTIPS}
    return {"metadata": metadata} | table.renamed(keys).reply(paging)


def table_reply(scope: Scope, grouping: Grouping, paging: Paging) -> Json:
    return _reply(scope.trace, operator_table(scope, grouping), grouping, paging)


def stack_reply(scope: Scope, grouping: Grouping, name: str, shape: str | None, paging: Paging) -> Json:
    if scope.trace.name_id(name) < 0:
        raise NotFoundError(f"op_name: there is no operator named {name!r}")
    found = stack_stats(scope, grouping, name, shape)
    stacks = TextColumn.of([";".join(stack) for stack in found.stacks])
    return _reply(scope.trace, _table(scope.trace, found.stats, grouping, {"call_stack": stacks}), grouping, paging)


def charts_reply(scope: Scope, grouping: Grouping, limit: int | None) -> Json:
    table = operator_table(scope, grouping)
    return {
        f"{chart}_time": {"title": f"{chart.replace('_', ' ').title()} Time (us)"}
        | pie(table, f"{chart}_us", limit, "input_shape")
        if len(scope.trace.device) or chart.startswith("host")
        else None
        for chart in _CHARTS
    }
