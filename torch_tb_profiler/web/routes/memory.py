"""The Memory view."""

from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.memory.blocks import device_name, memory_devices
from torch_tb_profiler.errors import NotFoundError
from torch_tb_profiler.runs.discovery import pick
from torch_tb_profiler.views import memory
from torch_tb_profiler.web.query import Query
from torch_tb_profiler.web.routes.registry import route

_CURVE_POINTS = 10_240


def _devices(query: Query, scope: Scope) -> list[int]:
    devices = {device_name(device): device for device in memory_devices(scope.trace)}
    return [pick(devices, name, "device")] if (name := query.optional("device")) else list(devices.values())


def _request(query: Query, size_unit: str) -> memory.Request:
    scope = query.scope()
    start, end = scope.host_window
    # The original's window is on the file's own clock, and includes both ends.
    if (start_ts := query.time_ns("start_ts")) is not None:
        start = max(start, start_ts - scope.trace.origin_ns)
    if (end_ts := query.time_ns("end_ts")) is not None:
        end = min(end, max(0, end_ts - scope.trace.origin_ns + 1))
    return memory.Request(
        scope.trace,
        _devices(query, scope),
        (min(start, end), end),
        query.choice("memory_metric", {unit: unit for unit in memory.SIZE_UNITS}, size_unit),
        query.choice("time_metric", {unit: unit for unit in memory.TIME_UNITS}, "ms"),
    )


@route("/memory")
def _statistics(query: Query) -> object:
    return memory.statistics_reply(_request(query, "KB"), query.paging())


@route("/memory_events")
def _events(query: Query) -> object:
    return memory.events_reply(_request(query, "KB"), query.paging())


@route("/memory_curve")
def _curve(query: Query) -> object:
    return memory.curve_reply(_request(query, "MB"), query.count("points") or _CURVE_POINTS)


@route("/memory/summary")
def _summary(query: Query) -> object:
    if not (devices := _devices(query, scope := query.scope())):
        raise NotFoundError("device: the trace has no memory events; record it with profile_memory=True")
    return memory.summary_reply(scope, devices[0])
