"""The Diff view."""

from collections.abc import Sequence

import numpy as np

from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.diff.alignment import Pair, Stretch, descend
from torch_tb_profiler.analysis.diff.changes import Subject, changes, step_change
from torch_tb_profiler.analysis.host.operators import device_time, is_operator, summed
from torch_tb_profiler.arrays import Groups
from torch_tb_profiler.trace.meanings import Tag
from torch_tb_profiler.views.table import Column, Json, Paging, Table, TextColumn, as_percent, names_of, us


def change_table(base: Scope, new: Scope, subject: Subject) -> Table:
    """Per step, the largest change first."""
    found = changes(base, new, subject)
    figures = {"calls": found.calls.round(2), "host_us": us(found.host_ns), "device_us": us(found.device_ns)}
    if subject is Subject.ROLE:
        figures = {"us": figures["host_us"]}
    elif subject is Subject.KERNEL:
        del figures["host_us"]
    elif not found.device_ns.any():
        del figures["device_us"]
    columns: dict[str, Column] = {
        "name": TextColumn.of(found.names),
        "status": TextColumn(found.is_present[1] + 2 * found.is_present[0] - 1, ["added", "removed", ""]),
        "change_us": us(found.change_ns),
    }
    columns |= {f"{side}_{key}": pair[at] for key, pair in figures.items() for at, side in enumerate(["base", "new"])}
    return Table(columns)[np.argsort(-np.abs(found.change_ns), kind="stable")]


def summary_reply(base: Scope, new: Scope, limit: int) -> Json:
    step = step_change(base, new)
    return {
        "step": {
            "base_us": us(step.base_ns),
            "new_us": us(step.new_ns),
            "change_us": us(step.change_ns),
            "change_percent": as_percent(step.share),
            "noise_us": None if step.noise_ns is None else us(step.noise_ns),
            "exceeds_noise": step.exceeds_noise,
            "base_steps": step.base_steps,
            "new_steps": step.new_steps,
            "base_median_step": _median_step(base),
            "new_median_step": _median_step(new),
        },
        "changes": {subject.value: change_table(base, new, subject).head(limit).records() for subject in Subject},
    }


def _median_step(scope: Scope) -> str | None:
    return scope.steps.names[scope.steps.median] if scope.steps.are_marked else None


def node_reply(base: Scope, new: Scope, path: Sequence[int], paging: Paging, *, with_aggs: bool) -> Json:
    """Without `with_aggs`, only the node itself lists its operators, and its children do not."""
    pair, children = descend(base, new, path)
    shown = list(enumerate(children))[paging.offset :][: paging.limit]
    nodes = [_node(child, [*path, index], with_aggs) for index, child in shown]
    return _node(pair, path, True) | {"children": nodes, "total_children": len(children)}


def _node(pair: Pair, path: Sequence[int], with_aggs: bool) -> Json:
    left, right = (_side(side) | ({"aggs": _operators(side)} if with_aggs else {}) for side in pair)
    return {"left": left, "right": right, "path": "-".join(map(str, [0, *path]))}


def _side(stretch: Stretch) -> Json:
    trace, rows = stretch.trace, stretch.rows
    host_ns, device_ns = trace.host.duration(rows), device_time(trace, False).total_ns(rows)
    name = "Blank" if not len(rows) else "CompositeNodes" if len(rows) > 1 else trace.names[trace.host.name[rows[0]]]
    return {
        "name": name,
        "duration": us(host_ns.sum()),
        "device_duration": us(device_ns.sum()),
        "total_duration": us(np.where(device_ns > 0, device_ns, host_ns).sum()),
        "label": _label(stretch) if len(rows) > 1 else name,
        "event": int(rows[host_ns.argmax()]) if len(rows) else None,
    }


def _label(stretch: Stretch) -> str:
    trace, host = stretch.trace, stretch.trace.host
    names, duration = host.name[stretch.rows], host.duration(stretch.rows)
    if 2 * duration[trace.name_tags[names] & Tag.BACKWARD != 0].sum() > duration.sum():
        return f"Backward pass ({len(stretch):,} calls)"
    return f"{trace.names[names[duration.argmax()]]} and {len(stretch) - 1:,} more"


def _operators(stretch: Stretch) -> list[Json]:
    trace, rows = stretch.trace, stretch.with_descendants()
    rows = rows[is_operator(trace)[rows]]
    stats = summed(trace, rows, Groups(trace.host.name[rows]))
    columns: dict[str, Column] = {
        "name": names_of(trace.names, trace.host.name, stats.slowest),
        "calls": stats.calls,
        "host_duration": us(stats.host_total_ns),
        "device_duration": us(stats.device_total_ns),
        "self_host_duration": us(stats.host_self_ns),
        "self_device_duration": us(stats.device_self_ns),
    }
    return Table(columns).records()
