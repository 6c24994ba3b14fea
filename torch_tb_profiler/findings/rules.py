"""Runs every rule. docs/findings.md lists them with their thresholds."""

from torch_tb_profiler.analysis.distributed import Job
from torch_tb_profiler.analysis.scope import Scope
from torch_tb_profiler.findings import communication, kernels, memory, outliers, starvation
from torch_tb_profiler.findings.case import Case
from torch_tb_profiler.findings.finding import Finding

_RULES = (
    starvation.input_pipeline,
    starvation.host_sync,
    starvation.pageable_copy,
    starvation.launch_bound,
    starvation.low_utilization,
    kernels.low_occupancy,
    kernels.mixed_precision,
    communication.straggler,
    communication.exposed_communication,
    communication.gloo_on_gpu,
    memory.memory_pressure,
    memory.memory_growth,
    communication.data_parallel,
    outliers.recompilation,
    outliers.slow_step,
)


def findings(scope: Scope, job: Job | None = None) -> list[Finding]:
    """The largest saving first, and those without one last. `job` adds the rules that compare ranks."""
    case = Case(scope, job)
    return sorted(filter(None, (rule(case) for rule in _RULES)), key=lambda finding: -(finding.saving_us or 0))
