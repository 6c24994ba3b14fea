"""Steps that are slower than the others."""

import numpy as np

from torch_tb_profiler.analysis.changes import step_noise_ns
from torch_tb_profiler.analysis.costs import causes, step_costs
from torch_tb_profiler.analysis.roles import Role, breakdown, time_of
from torch_tb_profiler.analysis.steps import find_steps
from torch_tb_profiler.arrays import Ints
from torch_tb_profiler.findings.case import Case, extra_time
from torch_tb_profiler.findings.finding import Finding
from torch_tb_profiler.findings.starvation import input_pipeline
from torch_tb_profiler.text import duration, plural
from torch_tb_profiler.trace.model import Tag

_FEWEST_STEPS = 4
_SLOWER = 1.5
_DEVIATIONS = 5
_LEAST_EXTRA_NS = 1_000_000
_WARM_UP_STEPS = 2
_LISTED = 4


def _compiling_ns(case: Case) -> Ints:
    steps = case.scope.steps
    return time_of(case.trace.host, case.trace.tagged(Tag.COMPILE)).within(steps.host_start, steps.host_end)


def _listed(case: Case, steps: Ints) -> str:
    names = [case.scope.steps.names[step] for step in steps[:_LISTED].tolist()]
    return f"step{'s' * (len(steps) > 1)} {', '.join(names)}" + f" and {len(steps) - _LISTED} more" * (
        len(steps) > _LISTED
    )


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


def slow_step(case: Case) -> Finding | None:
    steps = case.scope.steps
    # A server's steps differ by design, and the steps at a window's edges are cut.
    is_serving = steps.are_marked and case.trace.tagged(Tag.SERVING_STEP)[steps.rows].any()
    if len(steps) < _FEWEST_STEPS or is_serving or case.scope.selection.has_window:
        return None
    median_ns = float(np.median(steps.duration))
    extra_ns = steps.duration - median_ns
    # What another finding already covers does not make a step an outlier.
    unexplained_ns = extra_ns - _compiling_ns(case)
    if input_pipeline(case):
        loading_ns = breakdown(case.scope).role_ns[Role.DATA_LOADER]
        unexplained_ns -= (loading_ns - np.median(loading_ns)).clip(0)
    least_ns = max((_SLOWER - 1) * median_ns, _DEVIATIONS * step_noise_ns(steps.duration), _LEAST_EXTRA_NS)
    if not len(slow := np.flatnonzero((unexplained_ns > least_ns) & (2 * unexplained_ns > extra_ns))):
        return None
    worst, costs = slow[extra_ns[slow].argmax()], step_costs(case.scope)
    found = causes(costs.median(np.array([worst])), [costs.median(np.arange(len(steps)))], extra_ns[worst])
    roles = {role: time_ns[worst] - np.median(time_ns) for role, time_ns in breakdown(case.scope).role_ns.items()}
    role, usual = max(roles, key=roles.__getitem__), steps.names[steps.median]
    others = f" In all, {plural(len(slow), 'step')} are slow: {_listed(case, slow)}." * (len(slow) > 1)
    return Finding(
        "slow-step",
        f"Step {steps.names[worst]} takes {steps.duration[worst] / median_ns:.1f} times as long as the median step",
        f"It takes {duration(steps.duration[worst])} against {duration(median_ns)}, and its {role.value} time is "
        f"{duration(roles[role])} longer.{extra_time(found, 'in the median step')}{others}",
        "It is the first recorded step, so raise `warmup` in the profiler's schedule and see if it stays."
        if slow.tolist() == [0]
        else "Look for work that only some steps do, such as logging, checkpoints or garbage collection, and move it "
        "to the background.",
        case.saving_us(case.per_step(extra_ns[slow].sum())),
        {"view": "Diff", "first_step": usual, "last_step": usual, "exp_step": steps.names[worst]},
    )
