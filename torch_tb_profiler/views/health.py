"""What was repaired, skipped, dropped or left unlinked in one trace."""

from msgspec import Struct

from torch_tb_profiler.analysis.core.scope import Scope
from torch_tb_profiler.analysis.core.steps import find_steps
from torch_tb_profiler.trace.health import ABOUT_THE_FILE, Note


class HealthNote(Struct):
    id: str
    count: int
    title: str
    label: str
    """The title with the count, where that says anything."""
    consequence: str
    affects_figures: bool

    @property
    def sentences(self) -> str:
        return f"{self.label}. {self.consequence}"


class HealthReply(Struct):
    file: str
    notes: list[HealthNote]


def health_notes(scope: Scope) -> list[HealthNote]:
    """Those that affect the figures come first."""
    dropped = find_steps(scope.trace, scope.selection.step_marker).dropped
    counts = scope.trace.notes | {Note.DROPPED_STEP.name: dropped}
    ordered = sorted(Note, key=lambda note: not note.affects_figures)
    return [_described(note, counts[note.name]) for note in ordered if counts.get(note.name)]


def _described(note: Note, count: int) -> HealthNote:
    return HealthNote(
        id=note.name.lower().replace("_", "-"),
        count=count,
        title=note.title,
        label=note.title if note in ABOUT_THE_FILE else f"{note.title}: {count:,}",
        consequence=note.consequence,
        affects_figures=note.affects_figures,
    )
