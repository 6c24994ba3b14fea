"""A table of columns that is searched, sorted and paged before any row becomes Python objects."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from torch_tb_profiler.arrays import Array, Floats, Ints, ratio, take
from torch_tb_profiler.errors import UsageError
from torch_tb_profiler.text import natural_key

Json = dict[str, Any]

_COUNTS = re.compile(r"rank|group_size|registers_per_thread|\w+_bytes")


def us(nanoseconds: Any) -> Any:
    return np.round(nanoseconds) / 1000 if isinstance(nanoseconds, np.ndarray) else round(float(nanoseconds)) / 1000


def percent(part: Array, whole: Array, default: float = np.nan) -> Floats:
    return np.round(100 * ratio(part, whole, default), 2)


def as_percent(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 2)


@dataclass(frozen=True)
class TextColumn:
    """A column of interned text. The id NONE shows as `absent`."""

    ids: Ints
    texts: Sequence[str]
    absent: str | None = None

    @classmethod
    def of(cls, texts: Sequence[str]) -> "TextColumn":
        return cls(np.arange(len(texts)), texts)

    @classmethod
    def yes_no(cls, flags: Array) -> "TextColumn":
        return cls(flags.astype(np.int8), ["No", "Yes"])

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Ints) -> "TextColumn":
        return TextColumn(self.ids[rows], self.texts, self.absent)

    def tolist(self) -> list[str | None]:
        return [self.texts[index] if index >= 0 else self.absent for index in self.ids.tolist()]

    def distinct(self) -> tuple[list[str], Ints]:
        ids, of_row = np.unique(self.ids, return_inverse=True)
        return [text or "" for text in TextColumn(ids, self.texts, self.absent).tolist()], of_row


Column = Array | TextColumn


@dataclass(frozen=True)
class Paging:
    search: str = ""
    sort: str | None = None
    is_descending: bool = True
    offset: int = 0
    limit: int | None = None


@dataclass(frozen=True)
class Table:
    columns: Mapping[str, Column]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, rows: Ints) -> "Table":
        return Table({key: column[rows] for key, column in self.columns.items()})

    def numbers(self, key: str) -> Array:
        column = self.columns[key]
        assert not isinstance(column, TextColumn)
        return column

    def renamed(self, keys: Mapping[str, str]) -> "Table":
        """The columns that `keys` maps to new names, in that order."""
        return Table({new: self.columns[old] for old, new in keys.items() if old in self.columns})

    def without(self, *keys: str) -> "Table":
        return Table({key: column for key, column in self.columns.items() if key not in keys})

    def sorted_by(self, key: str, is_descending: bool = True) -> "Table":
        """Ties keep their order, and missing values go last."""
        if key not in self.columns:
            raise UsageError(f"sort: there is no column {key!r}")
        column = self.columns[key]
        if isinstance(column, TextColumn):
            texts, of_row = column.distinct()
            column = np.argsort(sorted(range(len(texts)), key=lambda index: natural_key(texts[index])))[of_row]
        return self[np.argsort(column * (-1.0 if is_descending else 1.0), kind="stable")]

    def matching(self, search: str) -> "Table":
        """The rows that hold every word of `search` in some text column, in any case."""
        labels = [column.distinct() for column in self.columns.values() if isinstance(column, TextColumn)]
        is_match = np.ones(len(self), bool)
        for word in search.lower().split():
            found = [np.array([word in text.lower() for text in texts], bool)[of_row] for texts, of_row in labels]
            is_match &= np.logical_or.reduce(found)
        return self[np.flatnonzero(is_match)]

    def page(self, paging: Paging) -> tuple["Table", int]:
        """One page, and the number of rows on all pages."""
        table = self.matching(paging.search) if paging.search else self
        table = table.sorted_by(paging.sort, paging.is_descending) if paging.sort else table
        return table[np.arange(len(table))[paging.offset :][: paging.limit]], len(table)

    def head(self, count: int) -> "Table":
        return self.page(Paging(limit=count))[0]

    def rows(self) -> list[list[Any]]:
        columns = (cells(column, int if self.counts(key) else float) for key, column in self.columns.items())
        return [list(row) for row in zip(*columns, strict=True)]

    def counts(self, key: str) -> bool:
        """Whether a column holds whole numbers, which are floats only so that they can be missing."""
        column = self.columns[key]
        is_float = isinstance(column, np.ndarray) and column.dtype.kind == "f"
        return is_float and _COUNTS.fullmatch(key) is not None and not (np.abs(self.numbers(key)) >= 2**63).any()

    def records(self) -> list[Json]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows()]

    def reply(self, paging: Paging) -> Json:
        """The shape of every table that the original did not have."""
        page, total = self.page(paging)
        return {"data": page.records(), "total_rows": total}


def stacked(parts: Sequence[tuple[Mapping[str, str], Table]]) -> Table:
    """Tables with the same columns as one, after columns that say which part each row is from."""
    part = np.repeat(np.arange(len(parts)), [len(table) for _, table in parts])
    columns: dict[str, Column] = {key: TextColumn(part, [origin[key] for origin, _ in parts]) for key in parts[0][0]}
    for key, first in parts[0][1].columns.items():
        if isinstance(first, TextColumn):
            texts = [text for _, table in parts for text in cells(table.columns[key])]
            columns[key] = TextColumn.of(texts)
        else:
            columns[key] = np.concatenate([table.numbers(key) for _, table in parts])
    return Table(columns)


def cells(column: Column, number: type = float) -> list[Any]:
    """NaN becomes None."""
    if isinstance(column, TextColumn) or column.dtype.kind != "f":
        return list(column.tolist())
    return [number(value) if value == value else None for value in column.tolist()]


def names_of(texts: Sequence[str], name_column: Ints, rows: Ints, absent: str | None = None) -> TextColumn:
    return TextColumn(take(name_column, rows), texts, absent)


def headers(table: Table, tooltips: Mapping[str, str]) -> list[Json]:
    """The original's column descriptions."""
    return [
        {"type": "string" if isinstance(column, TextColumn) else "number", "name": name}
        | ({"tooltip": tooltips[name]} if name in tooltips else {})
        for name, column in table.columns.items()
    ]


def pie(table: Table, key: str, limit: int | None, *more: str) -> Json:
    """The original's chart data: names with positive values, largest first."""
    ordered = table[np.flatnonzero(table.numbers(key) > 0)].sorted_by(key)
    shown = ordered.renamed({"name": "name", key: "value"} | {extra: extra for extra in more})
    return {
        "columns": headers(shown, {}),
        "rows": shown.page(Paging(limit=limit))[0].rows(),
        "sum": round(float(ordered.numbers(key).sum()), 3),
    }
