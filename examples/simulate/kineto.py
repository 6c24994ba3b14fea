"""Streams events to a gzip file in Kineto's layout. Times come in as nanoseconds and go out as microseconds."""

import gzip
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

Args = dict[str, object]
Track = tuple[int | str, int | str]  # pid, tid


def microseconds(time_ns: int) -> str:
    return f"{time_ns // 1000}.{time_ns % 1000:03}"


class Trace:
    """Writes events to a file. Without one it drops them, as the profiler does while it warms up."""

    def __init__(self, file: TextIO | None = None) -> None:
        self._file = file
        self._separator = ""

    def span(self, category: str, name: str, track: Track, start_ns: int, end_ns: int, args: Args) -> None:
        if self._file:
            fields = f'"ph": "X",\n    "cat": "{category}",\n    "dur": {microseconds(end_ns - start_ns)}'
            self._write(fields, name, track, start_ns, args)

    def memory(self, track: Track, time_ns: int, args: Args) -> None:
        self._write('"ph": "i",\n    "cat": "cpu_instant_event",\n    "s": "t"', "[memory]", track, time_ns, args)

    def marker(self, name: str, track: Track, time_ns: int) -> None:
        self._write('"ph": "i",\n    "s": "g"', name, track, time_ns)

    def label(self, name: str, track: Track, time_ns: int, args: Args) -> None:
        self._write('"ph": "M"', name, track, time_ns, args)

    def flow_start(self, category: str, flow_id: int, track: Track, time_ns: int) -> None:
        self._write(f'"ph": "s",\n    "id": {flow_id},\n    "cat": "{category}"', category, track, time_ns)

    def flow_end(self, category: str, flow_id: int, track: Track, time_ns: int) -> None:
        fields = f'"ph": "f",\n    "id": {flow_id},\n    "cat": "{category}",\n    "bp": "e"'
        self._write(fields, category, track, time_ns)

    def _write(self, fields: str, name: str, track: Track, time_ns: int, args: Args | None = None) -> None:
        if not self._file:
            return
        pid, tid = (f'"{part}"' for part in track) if isinstance(track[0], str) else track
        tail = f',\n    "args": {{\n      {json.dumps(args)[1:-1]}\n    }}' if args else ""
        self._file.write(
            f'{self._separator}\n  {{\n    {fields},\n    "name": "{name}",\n    "pid": {pid},\n    "tid": {tid},\n'
            f'    "ts": {microseconds(time_ns)}{tail}\n  }}'
        )
        self._separator = ","


@contextmanager
def open_trace(path: Path, metadata: Args, gzip_level: int) -> Iterator[Trace]:
    with io.TextIOWrapper(gzip.GzipFile(path, "wb", gzip_level, mtime=0), encoding="ascii", newline="\n") as file:
        header = "".join(f'  "{key}": {json.dumps(value)},\n' for key, value in metadata.items())
        file.write(f'{{\n{header}  "traceEvents": [')
        yield Trace(file)
        file.write(f'\n  ],\n  "traceName": "{path.stem}"\n}}\n')
