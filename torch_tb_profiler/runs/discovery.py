"""Finds the runs below log directories. A run is a folder that directly holds traces."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TypeVar

from torch_tb_profiler import settings
from torch_tb_profiler.errors import ProfilerError, TraceError, UnavailableError
from torch_tb_profiler.runs.naming import is_trace_name
from torch_tb_profiler.runs.storage import File, file_at, is_url, json_files, normalised, reading
from torch_tb_profiler.runs.workers import RunFiles, grouped, pick, printable_name, spans_by_name
from torch_tb_profiler.text import natural_key
from torch_tb_profiler.trace.load import looks_like_trace

T = TypeVar("T")
_SNIFF_REQUEST_BYTES = 256 * 1024


@dataclass(frozen=True)
class Root:
    location: str
    name: str = ""
    """Prefixes the names of the runs below."""


def parse_logdir_spec(spec: str) -> list[Root]:
    """TensorBoard's syntax: `path` or `name:path`, separated by commas."""
    roots = []
    for entry in filter(None, spec.split(",")):
        is_named = ":" in entry and not (is_url(entry) or entry.startswith("/") or os.path.splitdrive(entry)[0])
        name, location = entry.split(":", 1) if is_named else ("", entry)
        roots.append(Root(normalised(location), name))
    return roots


@dataclass(frozen=True)
class Catalog:
    runs: dict[str, RunFiles] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def run(self, name: str, parameter: str = "run") -> RunFiles:
        return pick(self.runs, name, parameter)

    def file(self, run: str, worker: str, span: str, prefix: str = "") -> File:
        workers = self.run(run, f"{prefix}run")
        return pick(spans_by_name(workers, worker, f"{prefix}worker"), span, f"{prefix}span")

    def files(self) -> list[File]:
        return [file for run in self.runs.values() for spans in run.values() for file in spans.values()]


@dataclass(frozen=True)
class _Listing:
    runs: dict[str, RunFiles] = field(default_factory=dict)
    """By folder."""
    is_trace: dict[File, bool] = field(default_factory=dict)
    problem: str = ""


class Scanner:
    """Remembers what it saw, so that an unchanged file is never opened again. Roots may be refreshed at once."""

    def __init__(self, roots: Sequence[Root]) -> None:
        self._listings = dict.fromkeys(roots, _Listing())

    def refresh(self, root: Root) -> None:
        previous = self._listings[root]
        try:
            self._listings[root] = _list(root.location, previous.is_trace)
        except ProfilerError as error:
            # A store that fails once keeps its last listing.
            self._listings[root] = replace(previous if is_url(root.location) else _Listing(), problem=str(error))

    def catalog(self) -> Catalog:
        runs: dict[str, RunFiles] = {}
        for root, listing in self._listings.items():
            for folder, run in listing.runs.items():
                name = printable_name("/".join(filter(None, [root.name, folder])) or _base_name(root.location))
                runs[printable_name(f"{root.location}/{folder}").rstrip("/") if name in runs else name] = run
        return Catalog(_sorted(runs), [listing.problem for listing in self._listings.values() if listing.problem])


def _list(location: str, known: dict[File, bool]) -> _Listing:
    may_be_file = location.endswith((".json", ".gz")) or not is_url(location)
    if may_be_file and (single := file_at(location)):
        return _Listing({"": grouped([single])})
    found = list(islice(json_files(location), settings.MAX_FILES.get() + 1))
    if len(found) > settings.MAX_FILES.get():
        raise TraceError(f"{location}: {settings.MAX_FILES.refusal('it holds too many JSON files')}")
    folders, is_trace = defaultdict(list), {}
    for folder, file in found:
        with suppress(UnavailableError):  # The next scan tries again.
            is_trace[file] = known[file] if file in known else _is_trace(file)
        if is_trace.get(file):
            folders[folder].append(file)
    return _Listing({folder: grouped(files) for folder, files in folders.items()}, is_trace)


def _is_trace(file: File) -> bool:
    if file.name.startswith("._"):  # macOS leaves these beside the files that it copies.
        return False
    if is_trace_name(file.name):
        return True
    with reading(file, request_bytes=_SNIFF_REQUEST_BYTES) as read:
        return looks_like_trace(read)


def _sorted(items: dict[str, T]) -> dict[str, T]:
    return {name: items[name] for name in sorted(items, key=natural_key)}


def _base_name(location: str) -> str:
    return re.split(r"[/\\]", location)[-1] or location
