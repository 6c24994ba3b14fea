"""One trace in its run, as the routes, the Python API and the command line all address it."""

import os
from concurrent.futures import Executor
from dataclasses import dataclass, field

from torch_tb_profiler.analysis.core.scope import Scope, Selection, select
from torch_tb_profiler.analysis.ranks.collectives import collectives
from torch_tb_profiler.analysis.ranks.job import Job
from torch_tb_profiler.errors import NotFoundError, TraceError
from torch_tb_profiler.runs.directories import LogDirectories
from torch_tb_profiler.runs.discovery import Root, ranks_of
from torch_tb_profiler.runs.storage import File, normalised
from torch_tb_profiler.text import listed


@dataclass(frozen=True)
class ProfileAddress:
    directories: LogDirectories
    run: str
    worker: str
    span: str
    selection: Selection = field(default_factory=Selection)

    @property
    def file(self) -> File:
        return self.directories.catalog().file(self.run, self.worker, self.span)

    @property
    def ranks(self) -> dict[str, File]:
        return ranks_of(self.directories.catalog().run(self.run), self.span)

    def scope(self) -> Scope:
        """Waits for the trace to load."""
        return select(self.directories.store.open(self.file), self.selection)

    def job(self) -> Job:
        """Waits for every worker of the span."""
        return self.directories.summaries.job(self.ranks, self.selection)

    def compared_job(self) -> Job | None:
        """None where there is nothing to compare, so that unrelated traces in one folder are not all loaded."""
        return self.job() if len(self.ranks) > 1 and len(collectives(self.scope().trace)) else None


def directories_at(path: str | os.PathLike[str], executor: Executor | str | None = None) -> LogDirectories:
    """A file, a run or a log directory, listed once."""
    directories = LogDirectories([Root(location := normalised(path))], executor)
    directories.rescan()
    if problems := directories.catalog().problems:
        raise TraceError(problems[0])
    if not directories.catalog().runs:
        raise TraceError(f"{location}: it holds no PyTorch Profiler traces")
    return directories


def addresses(
    directories: LogDirectories, run: str | None, worker: str | None, span: str | None
) -> list[ProfileAddress]:
    """Every trace that has the given names, in natural order."""
    runs = directories.catalog().runs
    found = [
        ProfileAddress(directories, name, w, s) for name, workers in runs.items() for w in workers for s in workers[w]
    ]
    for parameter, wanted in {"run": run, "worker": worker, "span": span}.items():
        names = list(dict.fromkeys(getattr(address, parameter) for address in found))
        if wanted is not None and wanted not in names:
            raise NotFoundError(f"{parameter}: there is none named {wanted!r}, only {listed(names)}")
        found = [address for address in found if wanted in (None, getattr(address, parameter))]
    return found


def first_of_each_run(found: list[ProfileAddress]) -> list[ProfileAddress]:
    first: dict[str, ProfileAddress] = {}
    for address in found:
        first.setdefault(address.run, address)
    return list(first.values())
