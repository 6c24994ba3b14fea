"""One trace in its run, as the routes, the Python API and the command line all address it."""

import os
from collections.abc import Callable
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
        ProfileAddress(directories, run_name, worker_name, span_name)
        for run_name, workers in runs.items()
        for worker_name, spans in workers.items()
        for span_name in spans
    ]
    found = _only(found, "run", run, lambda address: address.run)
    found = _only(found, "worker", worker, lambda address: address.worker)
    return _only(found, "span", span, lambda address: address.span)


def _only(
    found: list[ProfileAddress], parameter: str, wanted: str | None, name_of: Callable[[ProfileAddress], str]
) -> list[ProfileAddress]:
    if wanted is None:
        return found
    if not (matching := [address for address in found if name_of(address) == wanted]):
        names = list(dict.fromkeys(map(name_of, found)))
        raise NotFoundError(f"{parameter}: there is none named {wanted!r}, only {listed(names)}")
    return matching


def first_of_each_run(found: list[ProfileAddress]) -> list[ProfileAddress]:
    first: dict[str, ProfileAddress] = {}
    for address in found:
        first.setdefault(address.run, address)
    return list(first.values())
