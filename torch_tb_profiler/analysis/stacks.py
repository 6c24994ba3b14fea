"""Call stacks: the recorded `Call stack`, or else the Python frames around an event. Innermost frame first."""

import re
from dataclasses import dataclass

import numpy as np

from torch_tb_profiler.analysis.memo import memoised
from torch_tb_profiler.analysis.operators import Grouping, OperatorStats, members, shapes, summed
from torch_tb_profiler.analysis.scope import Scope
from torch_tb_profiler.arrays import NONE, Array, Groups, Ints, take
from torch_tb_profiler.trace.model import Trace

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

    frame = take(trace.host.frame, rows)
    climbing, is_user_code = np.flatnonzero(frame != NONE), _user_code_names(trace)
    while len(climbing := climbing[~is_user_code[trace.frames.name[frame[climbing]]]]):
        frame[climbing] = trace.frames.parent[frame[climbing]]
        climbing = climbing[frame[climbing] != NONE]
    has_frame = (frame != NONE) & (found == 0)
    names, name_id = np.unique(trace.frames.name[frame[has_frame]], return_inverse=True)
    found[has_frame] = np.array([texts.setdefault(trace.names[n], len(texts)) for n in names.tolist()], np.int64)[
        name_id
    ]
    return list(texts), found


@memoised
def _user_code_names(trace: Trace) -> Array:
    return np.array([_is_user_code(name) for name in trace.names], bool)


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
    stats = summed(trace, rows[has_stack], Groups(recorded[has_stack], _path_ids(trace, frame[has_stack])))
    return StackStats(stats, [stack_of(trace, row) for row in stats.slowest.tolist()])


def _path_ids(trace: Trace, frame: Ints) -> Ints:
    """Ids that are equal where the names from a frame up to the root are."""
    frame, of_row = np.unique(frame, return_inverse=True)
    path: Ints = np.zeros(len(frame), np.int64)
    while (frame != NONE).any():
        path = Groups(path, take(trace.frames.name, frame)).of_row
        frame = take(trace.frames.parent, frame)
    return path[of_row]
