"""One trace in its run, as the routes, the Python API and the command line all address it."""

import os
from concurrent.futures import Executor
from dataclasses import dataclass, field

from torch_tb_profiler.analysis.collectives import collectives
from torch_tb_profiler.analysis.distributed import Job
from torch_tb_profiler.analysis.scope import Scope, Selection, select
from torch_tb_profiler.errors import NotFoundError, TraceError
from torch_tb_profiler.runs.discovery import Root, ranks_of
from torch_tb_profiler.runs.library import Library
from torch_tb_profiler.runs.storage import File, normalised
from torch_tb_profiler.text import listed


@dataclass(frozen=True)
class Handle:
    library: Library
    run: str
    worker: str
    span: str
    selection: Selection = field(default_factory=Selection)

    @property
    def file(self) -> File:
        return self.library.catalog().file(self.run, self.worker, self.span)

    @property
    def ranks(self) -> dict[str, File]:
        return ranks_of(self.library.catalog().run(self.run), self.span)

    def scope(self) -> Scope:
        """Waits for the trace to load."""
        return select(self.library.store.open(self.file), self.selection)

    def job(self) -> Job:
        """Waits for every worker of the span."""
        return self.library.summaries.job(self.ranks, self.selection)

    def compared_job(self) -> Job | None:
        """None where there is nothing to compare, so that unrelated traces in one folder are not all loaded."""
        return self.job() if len(self.ranks) > 1 and len(collectives(self.scope().trace)) else None


def library_at(path: str | os.PathLike[str], executor: Executor | str | None = None) -> Library:
    """A file, a run or a log directory, listed once."""
    library = Library([Root(location := normalised(path))], executor)
    library.rescan()
    if problems := library.catalog().problems:
        raise TraceError(problems[0])
    if not library.catalog().runs:
        raise TraceError(f"{location}: it holds no PyTorch Profiler traces")
    return library


def handles(library: Library, run: str | None, worker: str | None, span: str | None) -> list[Handle]:
    """Every trace that has the given names, in natural order."""
    runs = library.catalog().runs
    found = [Handle(library, name, w, s) for name, workers in runs.items() for w in workers for s in workers[w]]
    for parameter, wanted in {"run": run, "worker": worker, "span": span}.items():
        names = list(dict.fromkeys(getattr(handle, parameter) for handle in found))
        if wanted is not None and wanted not in names:
            raise NotFoundError(f"{parameter}: there is none named {wanted!r}, only {listed(names)}")
        found = [handle for handle in found if wanted in (None, getattr(handle, parameter))]
    return found


def first_of_each_run(found: list[Handle]) -> list[Handle]:
    first: dict[str, Handle] = {}
    for handle in found:
        first.setdefault(handle.run, handle)
    return list(first.values())
