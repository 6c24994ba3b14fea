"""Finds the runs, workers and spans below log directories. A run is a folder that directly holds traces."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TypeVar

from torch_tb_profiler import settings
from torch_tb_profiler.errors import NotFoundError, ProfilerError, TraceError, UnavailableError
from torch_tb_profiler.runs.naming import is_trace_name, parse_name
from torch_tb_profiler.runs.storage import File, file_at, is_url, json_files, normalised, reading
from torch_tb_profiler.text import natural_key
from torch_tb_profiler.trace.load import looks_like_trace

T = TypeVar("T")
RunFiles = dict[str, dict[str, File]]
"""Files by worker and span."""

ALL_WORKERS = "All"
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
        return pick(pick(self.run(run, f"{prefix}run"), worker, f"{prefix}worker"), span, f"{prefix}span")

    def files(self) -> list[File]:
        return [file for run in self.runs.values() for spans in run.values() for file in spans.values()]


def pick(choices: Mapping[str, T], name: str, parameter: str) -> T:
    if name not in choices:
        raise NotFoundError(f"{parameter}: there is none named {name!r}")
    return choices[name]


def spans_of(run: RunFiles) -> list[str]:
    return sorted({span for spans in run.values() for span in spans}, key=natural_key)


def ranks_of(run: RunFiles, span: str) -> dict[str, File]:
    """Every worker's file of one span."""
    pick(dict.fromkeys(spans_of(run)), span, "span")
    return {worker: spans[span] for worker, spans in run.items() if span in spans}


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
                name = _printable("/".join(filter(None, [root.name, folder])) or _base_name(root.location))
                runs[_printable(f"{root.location}/{folder}").rstrip("/") if name in runs else name] = run
        return Catalog(_sorted(runs), [listing.problem for listing in self._listings.values() if listing.problem])


def _list(location: str, known: dict[File, bool]) -> _Listing:
    may_be_file = location.endswith((".json", ".gz")) or not is_url(location)
    if may_be_file and (single := file_at(location)):
        return _Listing({"": _grouped([single])})
    found = list(islice(json_files(location), settings.MAX_FILES.get() + 1))
    if len(found) > settings.MAX_FILES.get():
        raise TraceError(f"{location}: {settings.MAX_FILES.refusal('it holds too many JSON files')}")
    folders, is_trace = defaultdict(list), {}
    for folder, file in found:
        with suppress(UnavailableError):  # The next scan tries again.
            is_trace[file] = known[file] if file in known else _is_trace(file)
        if is_trace.get(file):
            folders[folder].append(file)
    return _Listing({folder: _grouped(files) for folder, files in folders.items()}, is_trace)


def _is_trace(file: File) -> bool:
    if file.name.startswith("._"):  # macOS leaves these beside the files that it copies.
        return False
    if is_trace_name(file.name):
        return True
    with reading(file, request_bytes=_SNIFF_REQUEST_BYTES) as read:
        return looks_like_trace(read)


def _grouped(files: list[File]) -> RunFiles:
    """A worker's spans are numbered in order. A capture has the same number on every worker."""
    named = [(parse_name(_printable(file.name)), file) for file in files]
    named.sort(key=lambda pair: (natural_key(pair[0].order), pair[1].name))
    numbers: dict[str | None, dict[str, int]] = defaultdict(dict)
    run: RunFiles = defaultdict(dict)
    for name, file in named:
        orders = numbers[None if name.is_order_shared else name.worker]
        span = first_choice = str(orders.setdefault(name.order, len(orders) + 1)) if name.order else "default"
        # An unpacked copy beside its original must not shift the later spans against the other ranks'.
        copy = 1
        while span in run[name.worker]:
            span = f"{first_choice} ({(copy := copy + 1)})"
        run[name.worker][span] = file
    return _sorted({worker: _sorted(spans) for worker, spans in run.items()})


def _sorted(items: dict[str, T]) -> dict[str, T]:
    return {name: items[name] for name in sorted(items, key=natural_key)}


def _base_name(location: str) -> str:
    return re.split(r"[/\\]", location)[-1] or location


def _printable(name: str) -> str:
    """File names need not be valid UTF-8, but replies must be."""
    return name.encode("utf-8", "backslashreplace").decode()
