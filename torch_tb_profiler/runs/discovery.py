"""Finds the runs, workers and spans below log directories. A run is a folder that directly holds traces."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from torch_tb_profiler import settings
from torch_tb_profiler.errors import NotFoundError, ProfilerError, TraceError
from torch_tb_profiler.runs.naming import is_trace_name, parse_name
from torch_tb_profiler.runs.storage import File, file_at, is_url, json_files, normalised, reading
from torch_tb_profiler.text import natural_key
from torch_tb_profiler.trace.load import looks_like_trace

T = TypeVar("T")
Run = dict[str, dict[str, File]]
"""Files by worker and span."""

ALL_WORKERS = "All"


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
    runs: dict[str, Run] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def run(self, name: str, parameter: str = "run") -> Run:
        return pick(self.runs, name, parameter)

    def file(self, run: str, worker: str, span: str, prefix: str = "") -> File:
        return pick(pick(self.run(run, f"{prefix}run"), worker, f"{prefix}worker"), span, f"{prefix}span")

    def files(self) -> list[File]:
        return [file for run in self.runs.values() for spans in run.values() for file in spans.values()]


def pick(choices: Mapping[str, T], name: str, parameter: str) -> T:
    if name not in choices:
        raise NotFoundError(f"{parameter}: there is none named {name!r}")
    return choices[name]


def spans_of(run: Run) -> list[str]:
    return sorted({span for spans in run.values() for span in spans}, key=natural_key)


def ranks_of(run: Run, span: str) -> dict[str, File]:
    """Every worker's file of one span."""
    pick(dict.fromkeys(spans_of(run)), span, "span")
    return {worker: spans[span] for worker, spans in run.items() if span in spans}


class Scanner:
    """Remembers what it saw, so that an unchanged file is never opened again."""

    def __init__(self, roots: Sequence[Root]) -> None:
        self._roots = roots
        self._is_trace: dict[File, bool] = {}
        self._folders: dict[Root, dict[str, list[File]]] = {}

    def scan(self) -> Catalog:
        runs: dict[str, Run] = {}
        problems, known, self._is_trace = [], self._is_trace, {}
        for root in self._roots:
            try:
                self._folders[root] = self._list(root, known)
            except ProfilerError as error:
                problems.append(str(error))
                if not is_url(root.location):  # A store that fails once keeps its last listing.
                    self._folders[root] = {}
            for folder, files in self._folders.get(root, {}).items():
                name = _printable("/".join(filter(None, [root.name, folder])) or _base_name(root.location))
                runs[_printable(f"{root.location}/{folder}").rstrip("/") if name in runs else name] = _grouped(files)
        return Catalog(_sorted(runs), problems)

    def _list(self, root: Root, known: dict[File, bool]) -> dict[str, list[File]]:
        may_be_file = root.location.endswith((".json", ".gz")) or not is_url(root.location)
        if may_be_file and (single := file_at(root.location)):
            return {"": [single]}
        folders, limit = defaultdict(list), settings.MAX_FILES.get()
        for count, (folder, file) in enumerate(json_files(root.location)):
            if count >= limit:
                raise TraceError(f"{root.location}: {settings.MAX_FILES.refusal('it holds too many JSON files')}")
            if is_trace_name(file.name) or self._sniff(file, known):
                folders[folder].append(file)
        return folders

    def _sniff(self, file: File, known: dict[File, bool]) -> bool:
        if file in known:
            self._is_trace[file] = known[file]
        else:
            with suppress(TraceError), reading(file) as read:
                self._is_trace[file] = looks_like_trace(read)
        return self._is_trace.get(file, False)


def _grouped(files: list[File]) -> Run:
    named = [(parse_name(_printable(file.name)), file) for file in files]
    named.sort(key=lambda pair: (natural_key(pair[0].order), pair[1].name))
    captures = {order: i + 1 for i, order in enumerate(dict.fromkeys(n.order for n, _ in named if n.is_order_shared))}
    run: Run = defaultdict(dict)
    for name, file in named:
        spans = run[name.worker]
        number = captures[name.order] if name.is_order_shared else len(spans.keys() - {"default"}) + 1
        while str(number) in spans:
            number += 1
        spans[str(number) if name.order or "default" in spans else "default"] = file
    return _sorted({worker: _sorted(spans) for worker, spans in run.items()})


def _sorted(items: dict[str, T]) -> dict[str, T]:
    return {name: items[name] for name in sorted(items, key=natural_key)}


def _base_name(location: str) -> str:
    return re.split(r"[/\\]", location)[-1] or location


def _printable(name: str) -> str:
    """File names need not be valid UTF-8, but replies must be."""
    return name.encode("utf-8", "backslashreplace").decode()
