"""The GPU view. `device` is an id, and the first device is the default."""

from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.gpu.utilization import events_by_device
from torch_tb_profiler.analysis.host.places import Place
from torch_tb_profiler.errors import NotFoundError
from torch_tb_profiler.runs.discovery import pick
from torch_tb_profiler.views import gpu
from torch_tb_profiler.web.query import Query
from torch_tb_profiler.web.routes.registry import route


def _on_device(query: Query) -> tuple[Scope, int]:
    scope = query.scope()
    if not (devices := {str(device): device for device in events_by_device(scope.trace)}):
        raise NotFoundError("device: the trace has no GPU work; record it with ProfilerActivity.CUDA")
    return scope, pick(devices, query.optional("device") or next(iter(devices)), "device")


@route("/gpu/time")
def _time(query: Query) -> object:
    return gpu.time_reply(*_on_device(query))


@route("/gpu/counters")
def _counters(query: Query) -> object:
    return gpu.counters_reply(*_on_device(query))


@route("/gpu/occupancy")
def _occupancy(query: Query) -> object:
    return gpu.occupancy_reply(*_on_device(query), query.paging())


@route("/gpu/idle")
def _idle(query: Query) -> object:
    return gpu.idle_reply(*_on_device(query))


@route("/gpu/idle/places")
def _idle_places(query: Query) -> object:
    place = query.choice("by", {place.value: place for place in (Place.ANNOTATION, Place.SOURCE_LINE)}, "annotation")
    return gpu.idle_table(*_on_device(query), place).reply(query.paging())


@route("/gpu/syncs")
def _syncs(query: Query) -> object:
    return gpu.sync_table(*_on_device(query)).reply(query.paging())


@route("/gpu/launches")
def _launches(query: Query) -> object:
    return gpu.launches_reply(*_on_device(query))


@route("/gpu/roofline")
def _roofline(query: Query) -> object:
    return gpu.roofline_reply(*_on_device(query), query.paging())
