"""What a rule finds. It is data: other rules may read it, and it becomes prose only at the end."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from torch_tb_profiler.analysis.core.intervals import Intervals
from torch_tb_profiler.analysis.replay.changes import Change
from torch_tb_profiler.findings.wording import Phrasing, Wording
from torch_tb_profiler.trace.model import DeviceRows


@dataclass(frozen=True)
class Evidence:
    """The page that shows a cause. The names are those of the page's address."""

    view: str
    section: str | None = None
    device: str | None = None
    group_by: str | None = None
    op: str | None = None
    only: str | None = None
    """The name of the rows that the page's main table is limited to."""
    per_step: str | None = None
    event: str | None = None
    first_step: str | None = None
    last_step: str | None = None
    exp_step: str | None = None

    @classmethod
    def on_gpu(cls, device: int, section: str, only: str | None = None) -> "Evidence":
        return cls("GPU", section=section, device=str(device), only=only)

    @classmethod
    def annotation(cls, name: str) -> "Evidence":
        return cls("Operator", group_by="Annotation", op=name, only=name)

    @property
    def has_totals(self) -> bool:
        """Such a page opens with figures per step, as a finding gives them."""
        return self.view in ("Operator", "Kernel", "GPU", "Distributed")

    def page_state(self) -> dict[str, str]:
        return {key: value for key, value in asdict(self).items() if value is not None}


@dataclass(frozen=True, eq=False)
class Remedy:
    """A fix as an edit to the replay."""

    words: str
    """It completes "The step is replayed as if"."""
    changes: Sequence[Change]


@dataclass(frozen=True, kw_only=True, eq=False)
class Cause(ABC):
    estimate_ns: float | None
    """Its time per step, which is the saving where no replay gives one. None where time is not the point."""
    remedy: Remedy | None = None
    evidence: Evidence
    claims: tuple[str, ...] = ()
    """The names of the events that it blames. Names, unlike rows, can be compared with another rank's."""
    claimed_time: Intervals | None = None
    claimed_rows: DeviceRows | None = None
    """The host's time and the device events that it accounts for. Later rules leave them alone."""
    is_between_steps: bool = False
    """Then its fix shortens no step, but the time from one to the next."""
    may_overlap: bool = False
    """Its time may be that of any other cause. So unless it is replayed, its saving does not add to theirs."""
    is_always_shown: bool = False
    """It is worth knowing however little the replay saves."""
    replaces: tuple["Cause", ...] = ()
    """Causes that earlier rules found, and that this one explains better."""

    @abstractmethod
    def wording(self, say: Phrasing) -> Wording: ...
