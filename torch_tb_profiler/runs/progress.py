"""What is being loaded right now, for progress bars."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any


@dataclass(eq=False)
class Task:
    label: str
    expected_calls: int
    calls: list[Future[Any]] = field(default_factory=list)

    @property
    def fraction(self) -> float:
        done = sum(1.0 if call.done() else getattr(call, "progress", 0.0) for call in list(self.calls))
        return min(1.0, done / max(self.expected_calls, 1))


class Progress:
    def __init__(self) -> None:
        self._tasks: list[Task] = []

    @contextmanager
    def task(self, label: str, expected_calls: int) -> Iterator[Task]:
        self._tasks.append(task := Task(label, expected_calls))
        try:
            yield task
        finally:
            self._tasks.remove(task)

    def current(self) -> list[Task]:
        return list(self._tasks)
