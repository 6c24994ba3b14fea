"""What was repaired, skipped, dropped or left unlinked in one trace."""

from collections.abc import Mapping

from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.core.steps import find_steps
from torch_tb_profiler.trace.health import ABOUT_THE_FILE, Note
from torch_tb_profiler.views.table import Json


def note_records(counts: Mapping[str, int]) -> list[Json]:
    """Those that affect the figures come first."""
    return [
        {
            "id": note.name.lower().replace("_", "-"),
            "count": counts[note.name],
            "title": note.title,
            "label": note.title if note in ABOUT_THE_FILE else f"{note.title}: {counts[note.name]:,}",
            "consequence": note.consequence,
            "affects_figures": note.affects_figures,
        }
        for note in sorted(Note, key=lambda note: not note.affects_figures)
        if counts.get(note.name)
    ]


def health_notes(scope: Scope) -> list[Json]:
    dropped = find_steps(scope.trace, scope.selection.step_marker).dropped
    return note_records(scope.trace.notes | {Note.DROPPED_STEP.name: dropped})
