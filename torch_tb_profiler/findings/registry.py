"""Every rule. docs/findings.md lists them with their thresholds."""

from collections.abc import Callable
from dataclasses import dataclass

from torch_tb_profiler.findings.cause import Cause
from torch_tb_profiler.findings.inspection import Inspection
from torch_tb_profiler.findings.rules import (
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
    sees_slow_steps: bool = False
    """Otherwise rare slow steps are left out, so that they do not skew the means."""


# They run in this order, and each sees the causes that those before it found.
RULES = [
    Rule("input-pipeline", input_pipeline.find, sees_slow_steps=True),
    Rule("memory-pressure", memory_pressure.find, sees_slow_steps=True),
    Rule("memory-growth", memory_growth.find, sees_slow_steps=True),
    Rule("recompilation", recompilation.find, sees_slow_steps=True),
    Rule("host-sync", host_sync.find),
    Rule("pageable-copy", pageable_copy.find),
    Rule("launch-bound", launch_bound.find),
    Rule("low-utilization", low_utilization.find),
    Rule("low-occupancy", low_occupancy.find),
    Rule("mixed-precision", mixed_precision.find),
    Rule("exposed-communication", exposed_communication.find),
    Rule("gloo-on-gpu", gloo_on_gpu.find),
    Rule("data-parallel", data_parallel.find),
    Rule("straggler", straggler.find, sees_slow_steps=True),
    Rule("slow-step", slow_step.find, sees_slow_steps=True),
]
