"""Turns tables into DataFrames, and arguments into selections."""

from dataclasses import replace

import pandas as pd

from torch_tb_profiler.analysis.core.scope import Selection
from torch_tb_profiler.errors import UsageError
from torch_tb_profiler.views.table import Table, TextColumn

StepChoice = int | str | tuple[int | str, int | str]


def frame(table: Table) -> pd.DataFrame:
    def values(key: str) -> object:
        if isinstance(column := table.columns[key], TextColumn):
            return pd.Series(column.tolist(), dtype=None if len(column) else object)
        return pd.array(column, dtype="Int64") if table.counts(key) else column

    return pd.DataFrame({key: values(key) for key in table.columns}, copy=True)


def with_steps(selection: Selection, steps: StepChoice | None) -> Selection:
    if steps is None:
        return selection
    ends = (steps, steps) if isinstance(steps, int | str) or not hasattr(steps, "__len__") else tuple(steps)
    if len(ends) != 2 or isinstance(steps, range):
        raise UsageError(f"steps: expected one step or (first, last), not {steps!r}")
    return replace(selection, first_step=str(ends[0]), last_step=str(ends[1]))
