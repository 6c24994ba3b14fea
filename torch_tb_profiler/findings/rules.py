"""Runs every rule, so that one cause gives one finding. docs/findings.md lists them with their thresholds."""

from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.core.variation import usual
from torch_tb_profiler.analysis.ranks.job import Job
from torch_tb_profiler.findings import communication, kernels, memory, outliers, starvation
from torch_tb_profiler.findings.case import Case
from torch_tb_profiler.findings.finding import Finding

_ON_ALL_STEPS = (
    starvation.input_pipeline,
    memory.memory_pressure,
    memory.memory_growth,
    outliers.recompilation,
)
_ON_USUAL_STEPS = (
    starvation.host_sync,
    starvation.pageable_copy,
    starvation.launch_bound,
    starvation.low_utilization,
    kernels.low_occupancy,
    kernels.mixed_precision,
    communication.exposed_communication,
    communication.gloo_on_gpu,
    communication.data_parallel,
)


def findings(scope: Scope, job: Job | None = None) -> list[Finding]:
    """The largest saving first, and those without one last. `job` adds the rules that compare ranks."""
    whole, typical = (Case(scope, steps, job) for steps in (scope.in_steps(), usual(scope.in_steps())))
    results = [*(rule(whole) for rule in _ON_ALL_STEPS), *(rule(typical) for rule in _ON_USUAL_STEPS)]
    found = communication.with_straggler(whole, list(filter(None, results)))
    found += filter(None, [outliers.slow_step(whole, found)])
    return sorted(found, key=lambda finding: -(finding.saving_us or 0))
