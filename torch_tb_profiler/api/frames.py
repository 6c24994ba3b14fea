"""Turns results into what the API gives, and its arguments into selections."""

import warnings
from dataclasses import replace
from typing import Any

import pandas as pd

from torch_tb_profiler.analysis.core.scope import Selection
from torch_tb_profiler.errors import UsageError
from torch_tb_profiler.findings.diagnosis import Diagnosis
from torch_tb_profiler.findings.finding import Finding
from torch_tb_profiler.views.grid import TextColumn
from torch_tb_profiler.views.table import Table

StepChoice = int | str | tuple[int | str, int | str]


def frame(table: Table[Any]) -> pd.DataFrame:
    def values(key: str) -> object:
        if isinstance(column := table.columns[key], TextColumn):
            return pd.Series(column.tolist(), dtype=None if len(column) else object)
        return pd.array(column, dtype="Int64") if table.holds_whole_numbers(key) else column

    return pd.DataFrame({key: values(key) for key in table.columns}, copy=True)


def with_steps(selection: Selection, steps: StepChoice | None) -> Selection:
    if steps is None:
        return selection
    ends = (steps, steps) if isinstance(steps, int | str) or not hasattr(steps, "__len__") else tuple(steps)
    if len(ends) != 2 or isinstance(steps, range):
        raise UsageError(f"steps: expected one step or (first, last), not {steps!r}")
    return replace(selection, first_step=str(ends[0]), last_step=str(ends[1]))


def findings_of(diagnosis: Diagnosis) -> list[Finding]:
    for failed in diagnosis.failed_rules:
        warnings.warn(failed.message, RuntimeWarning, stacklevel=3)
    return diagnosis.findings
