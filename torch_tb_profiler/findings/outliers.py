"""Steps that are slower than the others."""

import numpy as np

from torch_tb_profiler.analysis.core.roles import Role, breakdown, time_of
from torch_tb_profiler.analysis.core.steps import find_steps
from torch_tb_profiler.analysis.core.variation import slow_steps, usual
from torch_tb_profiler.analysis.host.costs import causes, step_costs
from torch_tb_profiler.analysis.ranks.stragglers import costs_of, lateness_ns
from torch_tb_profiler.arrays import Floats, Ints
from torch_tb_profiler.findings.case import Case, extra_time
from torch_tb_profiler.findings.finding import Finding
from torch_tb_profiler.text import duration, listed, plural
from torch_tb_profiler.trace.meanings import Tag

_WARM_UP_STEPS = 2


def _compiling_ns(case: Case) -> Ints:
    steps = case.scope.steps
    return time_of(case.trace.host, case.trace.tagged(Tag.COMPILE)).within(steps.host_start, steps.host_end)


def _listed(case: Case, steps: Ints) -> str:
    return f"step{'s' * (len(steps) > 1)} {listed(case.scope.steps[steps].names)}"


def recompilation(case: Case) -> Finding | None:
    """Compiling in the job's first steps is expected."""
    steps, compiling_ns = case.scope.steps, _compiling_ns(case)
    first = find_steps(case.trace, case.scope.selection.step_marker).names[0]
    is_late = [name != first or (name.isdecimal() and int(name[-9:]) >= _WARM_UP_STEPS) for name in steps.names]
    late = np.flatnonzero((compiling_ns > 0) & is_late)
    if not (len(late) and steps.are_marked):
        return None
    host = case.trace.host
    ranges = np.flatnonzero(case.trace.tagged(Tag.COMPILE) & (host.end > steps.host_start[late[0]]))
    lost_ns, median_ns = compiling_ns[late].sum(), np.median(steps.duration)
    return Finding(
        "recompilation",
        f"`torch.compile` compiles again in {_listed(case, late)}",
        f"That takes {duration(lost_ns)}, while the median step takes {duration(median_ns)}.",
        "Run with `TORCH_LOGS=recompiles` to see which guard failed. If a shape changes, pad it, or mark it with "
        "`torch._dynamo.mark_dynamic`.",
        case.saving_us(case.per_step(lost_ns)),
        {"view": "Trace", "event": f"host:{ranges[host.duration(ranges).argmax()]}"},
    )


def _unexplained(case: Case, others: list[Finding], extra_ns: Floats) -> Ints:
    """The slow steps that no other finding accounts for."""
    slow, left_ns = slow_steps(case.scope), extra_ns - _compiling_ns(case)
    if any(other.id == "input-pipeline" for other in others):
        loading_ns = breakdown(case.scope).role_ns[Role.DATA_LOADER]
        left_ns -= (loading_ns - np.median(loading_ns)).clip(0)
    slow = np.compress(2 * left_ns[slow] > extra_ns[slow], slow)
    # Steps that are often slow were part of what the other rules looked at.
    if usual(case.scope) is case.scope:
        excess_us = case.saving_us(case.per_step(extra_ns[slow].sum()))
        return slow[:0] if any(excess_us / 2 < (other.saving_us or 0) < 2 * excess_us for other in others) else slow
    return slow


def _explanation(case: Case, step: int, extra_ns: float) -> str:
    """By the rank that the others waited for in that step, if there is one."""
    job, name = case.job, case.scope.steps.names[step]
    if job and name in job.steps:
        late_ns = np.nan_to_num(lateness_ns(job)[:, column := job.steps.index(name)])
        if 2 * late_ns[rank := int(late_ns.argmax())] > extra_ns:
            found = causes(costs_of(job, rank, column), [costs_of(job, rank)], extra_ns)
            return f" The others wait for {job.label(list(job.ranks)[rank])}.{extra_time(found, 'in its median step')}"
    costs = step_costs(case.scope)
    found = causes(costs.median(np.array([step])), [costs.median(np.arange(len(case.scope.steps)))], extra_ns)
    return extra_time(found, "in the median step")


def slow_step(case: Case, others: list[Finding]) -> Finding | None:
    steps, median_ns = case.scope.steps, float(np.median(case.scope.steps.duration))
    extra_ns = steps.duration.astype(np.float64) - median_ns
    if not len(slow := _unexplained(case, others, extra_ns)):
        return None
    worst, median = int(slow[extra_ns[slow].argmax()]), steps.names[steps.median]
    roles = {role: time_ns[worst] - np.median(time_ns) for role, time_ns in breakdown(case.scope).role_ns.items()}
    role = max(roles, key=roles.__getitem__)
    more = f" In all, {plural(len(slow), 'step')} are slow: {_listed(case, slow)}." * (len(slow) > 1)
    return Finding(
        "slow-step",
        f"Step {steps.names[worst]} takes {steps.duration[worst] / median_ns:.1f} times as long as the median step",
        f"It takes {duration(steps.duration[worst])} against {duration(median_ns)}, and its {role.value} time is "
        f"{duration(roles[role])} longer.{_explanation(case, worst, extra_ns[worst])}{more}",
        "It is the first recorded step, so raise `warmup` in the profiler's schedule and see if it stays."
        if slow.tolist() == [0]
        else "Look for work that only some steps do, such as logging, checkpoints or garbage collection, and move it "
        "to the background.",
        case.saving_us(case.per_step(extra_ns[slow].sum())),
        {"view": "Diff", "first_step": median, "last_step": median, "exp_step": steps.names[worst]},
    )
