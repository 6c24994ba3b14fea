"""Every rule. docs/findings.md lists them with their thresholds."""

from collections.abc import Callable
from dataclasses import dataclass

from torch_tb_profiler.analysis.core.soundness import Sees
from torch_tb_profiler.findings.cause import Cause
from torch_tb_profiler.findings.inspection import Inspection
from torch_tb_profiler.findings.rules import (
    cold_start,
    data_parallel,
    exposed_communication,
    gloo_on_gpu,
    host_sync,
    input_pipeline,
    launch_bound,
    low_occupancy,
    low_utilization,
    memory_growth,
    memory_pressure,
    mixed_precision,
    pageable_copy,
    recompilation,
    slow_step,
    straggler,
)


@dataclass(frozen=True)
class Rule:
    id: str
    find: Callable[[Inspection], Cause | None]
    sees: Sees = Sees.USUAL


# They run in this order, and each sees the causes that those before it found.
RULES = [
    Rule("cold-start", cold_start.find, Sees.SOUND),
    Rule("input-pipeline", input_pipeline.find, Sees.SOUND),
    Rule("memory-pressure", memory_pressure.find, Sees.ALL),
    Rule("memory-growth", memory_growth.find, Sees.ALL),
    Rule("recompilation", recompilation.find, Sees.ALL),
    Rule("host-sync", host_sync.find),
    Rule("pageable-copy", pageable_copy.find),
    Rule("launch-bound", launch_bound.find),
    Rule("low-utilization", low_utilization.find),
    Rule("low-occupancy", low_occupancy.find),
    Rule("mixed-precision", mixed_precision.find),
    Rule("exposed-communication", exposed_communication.find),
    Rule("gloo-on-gpu", gloo_on_gpu.find),
    Rule("data-parallel", data_parallel.find, Sees.ALL),
    Rule("straggler", straggler.find, Sees.SOUND),
    Rule("slow-step", slow_step.find, Sees.SOUND),
]
