"""The Memory view."""

from torch_tb_profiler.views.memory.summary import CurveReply, MemorySummary, curve_reply, memory_summary
from torch_tb_profiler.web.query import Query
from torch_tb_profiler.web.routes.registry import route

_CURVE_POINTS = 6000


@route("/memory/summary")
def _summary(query: Query) -> MemorySummary:
    return memory_summary(*query.on_memory())


@route("/ui/memory/curve")
def _curve(query: Query) -> CurveReply:
    scope, device = query.on_memory()
    return curve_reply(scope.trace, device, scope.host_window, _CURVE_POINTS)
