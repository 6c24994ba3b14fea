"""One profile in brief, for the summary on a terminal and for the report."""

from torch_tb_profiler.analysis.core.roles import breakdown
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.gpu.utilization import events_by_device, gpu_summaries
from torch_tb_profiler.analysis.host.operators import Grouping
from torch_tb_profiler.analysis.memory.blocks import memory_devices
from torch_tb_profiler.analysis.ranks.job import Job
from torch_tb_profiler.analysis.ranks.stragglers import lateness_ns
from torch_tb_profiler.findings.rules import findings
from torch_tb_profiler.views import distributed, gpu, kernels, memory, operators, overview
from torch_tb_profiler.views.health import health_notes
from torch_tb_profiler.views.table import Json, Paging, as_percent, us
from torch_tb_profiler.views.tables import profile_table

_REPORT_ROWS = Paging(limit=50)
_REPORT_CURVE_POINTS = 3000


def summary(scope: Scope, job: Job | None, top: int) -> Json:
    parts = breakdown(scope)
    return {
        "step_time": overview.step_time(scope.steps) | {"are_marked": scope.steps.are_marked},
        "roles": [
            {"name": role.value, "mean_us": us(parts.mean_ns(role)), "percent": as_percent(parts.share(role))}
            for role in parts.role_ns
        ],
        "gpus": [overview.gpu_record(found) for found in gpu_summaries(scope)],
        "findings": [vars(finding) for finding in findings(scope, job)],
        "operators": profile_table(scope, "operators").head(top).records(),
        "kernels": profile_table(scope, "kernels").head(top).records(),
        "distributed": job and distributed.summary_reply(job),
        "health": health_notes(scope),
    }


def report(scope: Scope, job: Job | None, workers: int) -> Json:
    """The replies of the routes that the report's components read."""
    trace = scope.trace
    return {
        "overview": overview.overview_reply(scope, workers, [], with_html=False),
        "findings": findings(scope, job),
        "health": health_notes(scope),
        "operators": operators.table_reply(scope, Grouping.NAME, _REPORT_ROWS),
        "annotations": operators.table_reply(scope, Grouping.ANNOTATION, _REPORT_ROWS),
        "kernels": kernels.table_reply(scope, False, _REPORT_ROWS),
        "gpus": [gpu.time_reply(scope, device) for device in events_by_device(trace)],
        "memory": [_memory(scope, device) for device in list(memory_devices(trace))[:1]],
        "steps": overview.steps_reply(scope.steps),
        "distributed": job
        and {
            "summary": distributed.summary_reply(job),
            "heat": distributed.heat_map_reply(job, lateness_ns(job)),
            "overlap": distributed.overlap_reply(job, False),
            "wait": distributed.wait_reply(job, False),
        },
    }


def _memory(scope: Scope, device: int) -> Json:
    curve = memory.curve_reply(
        memory.Request(scope.trace, [device], scope.host_window, "B", "us"), _REPORT_CURVE_POINTS
    )
    return {"summary": memory.summary_reply(scope, device), "points": next(iter(curve["rows"].values()))}
