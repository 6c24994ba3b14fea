"""The Overview, Operator and Kernel views."""

from torch_tb_profiler.analysis.core.steps import find_steps
from torch_tb_profiler.analysis.host.operators import Grouping
from torch_tb_profiler.findings.finding import Finding
from torch_tb_profiler.findings.rules import findings
from torch_tb_profiler.views import health, kernels, operators, overview
from torch_tb_profiler.web.query import Query
from torch_tb_profiler.web.routes.registry import route


@route("/health")
def _health(query: Query) -> object:
    return {"file": query.file().name, "notes": health.health_notes(query.scope())}


@route("/steps")
def _steps(query: Query) -> object:
    return overview.steps_reply(find_steps(query.directories.store.open(query.file()), query.optional("step_marker")))


@route("/overview")
def _overview(query: Query) -> object:
    scope, with_html = query.scope(), query.flag("html", True)
    return overview.overview_reply(scope, len(query.run()), _found(query) if with_html else [], with_html=with_html)


def _found(query: Query) -> list[Finding]:
    address = query.address()
    return findings(address.scope(), address.compared_job() if query.flag("across_ranks", True) else None)


@route("/findings")
def _findings(query: Query) -> object:
    return {"findings": _found(query)}


def _grouping(query: Query) -> Grouping:
    return query.choice("group_by", {grouping.value: grouping for grouping in Grouping}, Grouping.NAME.value)


@route("/operation")
def _operation(query: Query) -> object:
    return operators.charts_reply(query.scope(), _grouping(query), query.count("limit"))


@route("/operation/table")
def _operation_table(query: Query) -> object:
    return operators.table_reply(query.scope(), _grouping(query), query.paging())


@route("/operation/stack")
def _operation_stack(query: Query) -> object:
    grouping = _grouping(query)
    shape = query.text("input_shape") if grouping is Grouping.NAME_AND_SHAPE else None
    return operators.stack_reply(query.scope(), grouping, query.text("op_name"), shape, query.paging())


@route("/kernel")
def _kernel(query: Query) -> object:
    return kernels.chart_reply(query.scope(), query.count("limit"))


@route("/kernel/table")
def _kernel_table(query: Query) -> object:
    return kernels.table_reply(query.scope(), query.optional("group_by") != "Kernel", query.paging())


@route("/kernel/tc_pie")
def _tensor_cores(query: Query) -> object:
    return kernels.tensor_core_reply(query.scope())
