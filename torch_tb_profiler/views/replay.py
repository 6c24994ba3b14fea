"""The critical path, and predictions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.core.soundness import sound
from torch_tb_profiler.analysis.ranks.collectives import collectives
from torch_tb_profiler.analysis.replay.critical_path import critical_path
from torch_tb_profiler.analysis.replay.prediction import Edit, Prediction, predict, replayed_steps
from torch_tb_profiler.analysis.replay.waits import foreign_share
from torch_tb_profiler.text import duration
from torch_tb_profiler.trace.meanings import Tag
from torch_tb_profiler.views.columns import Column, Row, Unit
from torch_tb_profiler.views.grid import TextColumn
from torch_tb_profiler.views.health import warnings_about
from torch_tb_profiler.views.table import Table, table_of
from torch_tb_profiler.views.units import us

_UNSURE_SHARE = 0.1


class CriticalPathRow(Row):
    kind: Annotated[
        str,
        Column(
            Unit.TEXT,
            "Kind",
            "`kernel`, `collective`, `copy`, `operator`, `host` for other host code, or `delay` between them.",
        ),
    ]
    name: Annotated[str, Column(Unit.NAME, "Name", "The device event, outermost operator, annotation or delay.")]
    time_us: Annotated[float, Column(Unit.US, "Time", "How long the mean step waits for it. The rows sum to the step.")]


@dataclass(frozen=True, kw_only=True)
class WhatIf:
    """What a step would take after some edits. Times are means over the steps that were replayed."""

    recorded_step_us: float
    predicted_step_us: float
    steps: int
    inferred_waits: int
    """How many waits between streams the replay assumes."""
    caveats: list[str]
    """Why this prediction is less sure than usual."""


def critical_path_table(scope: Scope) -> Table[CriticalPathRow]:
    entries = critical_path(scope)
    return table_of(
        CriticalPathRow,
        kind=TextColumn.of([entry.kind.value for entry in entries]),
        name=TextColumn.of([entry.name for entry in entries]),
        time_us=us(np.array([entry.time_ns for entry in entries])),
    )


def what_if(scope: Scope, edits: Sequence[Edit]) -> WhatIf:
    found = predict(scope, edits)
    return WhatIf(
        recorded_step_us=us(found.recorded_ns),
        predicted_step_us=us(found.predicted_ns),
        steps=found.steps,
        inferred_waits=found.inferred_waits,
        caveats=list(_caveats(replayed_steps(scope), found)),
    )


def _caveats(scope: Scope, found: Prediction) -> Iterator[str]:
    trace = scope.trace
    yield from warnings_about("this trace", trace)
    if sound(scope) is not scope:
        yield "Some of these steps do not show the device's usual work. Select the others."
    if found.unexplained_ns >= _UNSURE_SHARE * found.recorded_ns:
        yield (
            f"Each step waits for {duration(found.unexplained_ns)} that nothing in the trace explains. The replay "
            "keeps those delays as they are, so the prediction is unsure."
        )
    if (share := foreign_share(scope)) >= _UNSURE_SHARE:
        yield f"The steps' own threads did not launch {share:.0%} of the device's work, so the prediction is unsure."
    if len(collectives(trace)):
        yield "This is one rank alone. Its collectives keep their recorded waits for the other ranks."
    if trace.tagged(Tag.LOADS_IN_WORKERS).any() and found.predicted_ns < (1 - _UNSURE_SHARE) * found.recorded_ns:
        yield "This assumes that the data loader's workers keep up with the shorter step."
    if len(trace.frames) and len(trace.device):
        yield "Recording Python stacks slows the host. Without them, faster kernels may gain more."
