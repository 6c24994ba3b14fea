"""Finds events by name. The matches count in order of time, but are never sorted or kept: there can be millions."""

from dataclasses import dataclass

import numpy as np

from torch_tb_profiler.analysis.memo import memoised
from torch_tb_profiler.analysis.timeline.events import Event, Table
from torch_tb_profiler.arrays import Ints, Mask
from torch_tb_profiler.trace.model import Tag, Trace


@dataclass(frozen=True)
class Matches:
    rows: dict[Table, Ints]
    start: Ints
    """Of all of `rows`, table after table."""

    def __len__(self) -> int:
        return len(self.start)

    def count_before(self, time: int) -> int:
        return int(np.count_nonzero(self.start < time))

    def nth(self, index: int) -> Event:
        time = np.partition(self.start, index)[index]
        position = int(np.flatnonzero(self.start == time)[index - self.count_before(time)])
        for table, rows in self.rows.items():
            if position < len(rows):
                return Event(table, int(rows[position]))
            position -= len(rows)
        raise IndexError(index)


def search(trace: Trace, text: str) -> Matches:
    """The events whose name holds every word of `text`, in any case."""
    is_match = _matching_names(trace, text)
    # A module call is both a frame and a host event.
    wanted = dict.fromkeys(Table, is_match) | {Table.FRAMES: is_match & (trace.name_tags & int(Tag.MODULE) == 0)}
    rows: dict[Table, Ints] = {table: np.flatnonzero(wanted[table][table.of(trace).name]) for table in Table}
    return Matches(rows, np.concatenate([table.of(trace).start[found] for table, found in rows.items()]))


@memoised
def _matching_names(trace: Trace, text: str) -> Mask:
    words = text.lower().split()
    return np.array([all(word in name for word in words) for name in map(str.lower, trace.names)], bool)
