"""Call stacks: the recorded `Call stack`, or else the Python frames around an event. Innermost frame first."""

import re
from dataclasses import dataclass

import numpy as np

from torch_tb_profiler.analysis.core.memo import memoised
from torch_tb_profiler.analysis.core.paths import ROOT, path_ids
from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.host.operators import Grouping, OperatorStats, members, shapes, summed
from torch_tb_profiler.arrays import NONE, Groups, Ints, Mask, take
from torch_tb_profiler.trace.model import Tag, Trace
from torch_tb_profiler.trace.trees import nearest
from torch_tb_profiler.trace.vocabulary import MODULE_PREFIX

_SOURCE_LINE = re.compile(r".+\(\d+\): ")
_FRAMEWORK = re.compile(
    r"(.*[/\\])?(torch|lightning|pytorch_lightning|triton|python3[.\d]*(?![/\\]\w+-packages))[/\\]"
    r"|(contextlib|threading|functools|runpy|typing)\.py|<(string|frozen)"
)


def stack_of(trace: Trace, row: int) -> list[str]:
    if recorded := trace.call_stacks[trace.host.call_stack[row]]:
        return str.split(recorded, ";")
    frames, frame = [], trace.host.frame[row]
    while frame != NONE:
        frames.append(trace.names[trace.frames.name[frame]])
        frame = trace.frames.parent[frame]
    return frames


def _is_user_code(frame: str) -> bool:
    return _SOURCE_LINE.match(frame) is not None and _FRAMEWORK.match(frame) is None


def source_lines(trace: Trace, rows: Ints) -> tuple[list[str], Ints]:
    """For each host event, the innermost frame outside PyTorch, as an id into the texts. Id 0 is "unknown"."""
    texts = {"": 0}
    recorded, recorded_id = np.unique(take(trace.host.call_stack, rows, 0), return_inverse=True)
    lines = (next(filter(_is_user_code, trace.call_stacks[stack].split(";")), "") for stack in recorded.tolist())
    found = np.array([texts.setdefault(line, len(texts)) for line in lines], np.int64)[recorded_id]

    frame = take(_user_frames(trace), take(trace.host.frame, rows))
    has_frame = (frame != NONE) & (found == 0)
    names, name_id = np.unique(trace.frames.name[frame[has_frame]], return_inverse=True)
    ids = [texts.setdefault(trace.names[name], len(texts)) for name in names.tolist()]
    found[has_frame] = np.array(ids, np.int64)[name_id]
    return list(texts), found


@memoised
def is_user_frame(trace: Trace) -> Mask:
    return trace.by_name(trace.frames.name, _is_user_code, np.bool_)


@memoised
def _user_frames(trace: Trace) -> Ints:
    return nearest(trace.frames.parent, is_user_frame(trace))


@dataclass(frozen=True)
class StackStats:
    stats: OperatorStats
    stacks: list[list[str]]


@memoised
def stack_stats(scope: Scope, grouping: Grouping, name: str, shape: str | None) -> StackStats:
    """One operator's calls, split by call stack."""
    trace, host = scope.trace, scope.trace.host
    rows, _ = members(scope, Grouping.NAME if grouping is Grouping.NAME_AND_SHAPE else grouping)
    rows = rows[host.name[rows] == trace.name_id(name)]
    if shape is not None:
        texts, shape_id = shapes(trace)
        rows = rows[shape_id[host.inputs[rows]] == (texts.index(shape) if shape in texts else NONE)]
    recorded = host.call_stack[rows]
    frame = np.where(recorded > 0, NONE, host.frame[rows])
    has_stack = (recorded > 0) | (frame != NONE)
    path = take(_code_paths(trace), frame[has_stack], ROOT)
    stats = summed(trace, rows[has_stack], Groups(recorded[has_stack], path))
    stacks = (stack_of(trace, row) for row in stats.slowest.tolist())
    return StackStats(
        stats, [[line for line in stack if not line.startswith(MODULE_PREFIX)] or stack for stack in stacks]
    )


@memoised
def _code_paths(trace: Trace) -> Ints:
    """Modules are left out, or each of a model's layers would have a stack of its own."""
    return path_ids(trace.frames, (trace.name_tags & int(Tag.MODULE) == 0)[trace.frames.name])
