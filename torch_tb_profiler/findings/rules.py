from torch_tb_profiler.analysis.scope import Scope
from torch_tb_profiler.findings.finding import Finding


def findings(scope: Scope) -> list[Finding]:
    return []
