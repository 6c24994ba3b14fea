"""Every data route: parameters in, a view's payload out. They are documented in docs/routes.md."""

from collections.abc import Callable

from torch_tb_profiler.analysis.operators import Grouping
from torch_tb_profiler.analysis.steps import find_steps
from torch_tb_profiler.findings.rules import findings
from torch_tb_profiler.runs.discovery import ALL_WORKERS, pick, spans_of
from torch_tb_profiler.views import health, kernels, operators, overview
from torch_tb_profiler.web.query import Query

Handler = Callable[[Query], object]
ROUTES: dict[str, Handler] = {}

# Long enough for a local folder, so that the page need not ask twice.
_FIRST_SCAN_S = 0.25


def route(path: str) -> Callable[[Handler], Handler]:
    return lambda handler: ROUTES.setdefault(path, handler)


@route("/runs")
def _runs(query: Query) -> object:
    query.library.catalog(_FIRST_SCAN_S)
    is_scanning, catalog = query.library.is_scanning, query.library.catalog(0)
    return {"runs": list(catalog.runs), "loading": is_scanning, "problems": catalog.problems}


@route("/views")
def _views(query: Query) -> object:
    return ["Overview", "Operator", "Kernel"]


@route("/workers")
def _workers(query: Query) -> object:
    run = query.run()
    return [ALL_WORKERS] if query.optional("view") == "Distributed" else list(run)


@route("/spans")
def _spans(query: Query) -> object:
    run, worker = query.run(), query.text("worker")
    return spans_of(run) if worker == ALL_WORKERS and worker not in run else list(pick(run, worker, "worker"))


@route("/profiles")
def _profiles(query: Query) -> object:
    return [
        {
            "worker": worker,
            "span": span,
            "file": file.name,
            "size_bytes": file.size_bytes,
            "version": file.version,
            "error": str(error) if (error := query.library.store.error(file)) else None,
        }
        for worker, spans in query.run().items()
        for span, file in spans.items()
    ]


@route("/progress")
def _progress(query: Query) -> object:
    return [{"label": task.label, "fraction": task.fraction} for task in query.library.store.progress.current()]


@route("/health")
def _health(query: Query) -> object:
    return {"file": query.file().name, "notes": health.health_notes(query.scope())}


@route("/steps")
def _steps(query: Query) -> object:
    return overview.steps_reply(find_steps(query.library.store.open(query.file()), query.optional("step_marker")))


@route("/overview")
def _overview(query: Query) -> object:
    scope, with_html = query.scope(), query.flag("html", True)
    return overview.overview_reply(scope, len(query.run()), findings(scope) if with_html else [], with_html=with_html)


@route("/findings")
def _findings(query: Query) -> object:
    return {"findings": findings(query.scope())}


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
