"""Where each of several ranks lies on the common time axis."""

from collections.abc import Mapping

from torch_tb_profiler.analysis.timeline.clocks import ClockMethod, align
from torch_tb_profiler.trace.model import Trace
from torch_tb_profiler.views.table import Json


def ranks_reply(traces: Mapping[str, Trace], errors: Mapping[str, str], method: ClockMethod | None) -> Json:
    aligned = zip(traces, align(list(traces.values()), method), strict=True)
    return {
        "ranks": [{"worker": worker} | vars(alignment) for worker, alignment in aligned],
        "failed": [{"worker": worker, "error": error} for worker, error in errors.items()],
    }
