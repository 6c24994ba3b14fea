"""A request's parameters, checked. A bad one raises an error that names it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from torch_tb_profiler.analysis.core.scope import Scope, Selection, select
from torch_tb_profiler.analysis.ranks.job import Job
from torch_tb_profiler.errors import UsageError
from torch_tb_profiler.runs.address import ProfileAddress
from torch_tb_profiler.runs.directories import LogDirectories
from torch_tb_profiler.runs.discovery import RunFiles, ranks_of
from torch_tb_profiler.runs.storage import File
from torch_tb_profiler.views.table import Paging

T = TypeVar("T")

_MAX_NUMBER = 4e15


@dataclass(frozen=True)
class Query:
    directories: LogDirectories
    values: Mapping[str, str]

    def text(self, name: str) -> str:
        if name not in self.values:
            raise UsageError(f"{name}: this parameter is required")
        return self.values[name]

    def optional(self, name: str) -> str | None:
        return self.values.get(name) or None

    def number(self, name: str) -> float | None:
        if (text := self.optional(name)) is None:
            return None
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not abs(value) <= _MAX_NUMBER:
            raise UsageError(f"{name}: {text!r} is not a number in range")
        return value

    def count(self, name: str, most: float = _MAX_NUMBER) -> int | None:
        if (value := self.number(name)) is not None and not (0 <= value <= most and value.is_integer()):
            raise UsageError(f"{name}: expected a whole number from 0 to {most:.0f}")
        return None if value is None else int(value)

    def time_ns(self, name: str) -> int | None:
        """From a parameter in microseconds."""
        # The whole part on its own, since a float cannot hold the nanoseconds since 1970.
        return None if (value := self.number(name)) is None else int(value) * 1000 + round((value - int(value)) * 1000)

    def choice(self, name: str, choices: Mapping[str, T], default: str) -> T:
        if (text := self.optional(name) or default) not in choices:
            raise UsageError(f"{name}: expected one of {', '.join(choices)}, not {text!r}")
        return choices[text]

    def flag(self, name: str, default: bool = False) -> bool:
        return self.choice(name, {"0": False, "1": True, "false": False, "true": True}, str(int(default)))

    def paging(self) -> Paging:
        is_descending = self.choice("order", {"asc": False, "desc": True}, "desc")
        search, offset = self.optional("search") or "", self.count("offset") or 0
        return Paging(search, self.optional("sort"), is_descending, offset, self.count("limit"))

    def run(self) -> RunFiles:
        return self.directories.catalog().run(self.text("run"))

    def file(self, prefix: str = "") -> File:
        run, worker, span = (self.text(prefix + name) for name in ("run", "worker", "span"))
        return self.directories.catalog().file(run, worker, span, prefix)

    def selection(self, prefix: str = "") -> Selection:
        return Selection(
            self.optional(f"{prefix}first_step"),
            self.optional(f"{prefix}last_step"),
            self.time_ns(f"{prefix}start_us"),
            self.time_ns(f"{prefix}end_us"),
            self.optional("step_marker"),
        )

    def scope(self, prefix: str = "") -> Scope:
        """Waits for the trace to load."""
        selection = self.selection(prefix)
        return select(self.directories.store.open(self.file(prefix)), selection)

    def address(self) -> ProfileAddress:
        return ProfileAddress(
            self.directories, self.text("run"), self.text("worker"), self.text("span"), self.selection()
        )

    def job(self) -> Job:
        """Waits for every worker of the span."""
        return self.directories.summaries.job(ranks_of(self.run(), self.text("span")), self.selection())
