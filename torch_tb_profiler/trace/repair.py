"""A forgiving JSON parser, for text that the strict one has refused.

It mends raw backslashes, quotes and control characters in strings, invalid UTF-8, bare words, missing values and
stray or missing commas. Numbers keep their digits.
"""

import json
import re
from typing import Any

from msgspec import Raw

_MAX_LEVELS = 200
_FILLER = re.compile(r"[\s,\0]*")
_SPACE = re.compile(r"\s*")
_KEY = re.compile(r'"([^\n]*?)"\s*:\s*')
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_BARE = re.compile(r'[^,\]}\n"]*')
_WORDS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None, "": None}
_SURROGATE = re.compile("[\ud800-\udfff]")

# A quote closes its string only if what follows could follow a value in that place.
_EVENT_KEYS = "ph|cat|name|pid|tid|ts|dur|args|id|bp|s"
_ENDS_EVENT_VALUE = re.compile(rf'"(?=[\s,]*(?:"(?:{_EVENT_KEYS})"\s*:|\}}[\s,]*(?:\]|\Z)))')
_ENDS_MEMBER = re.compile(r'"(?=\s*,[\s,]*"[^"\n]*"\s*:|\s+"[^"\n]*"\s*:|[\s,]*\}\s*(?:[,\]}]|\Z))')
_ENDS_ITEM = re.compile(r'"(?=\s*,[\s,]*["\[{]|\s*,\s*-?\d+\s*[,\]]|[\s,]*\]\s*(?:[,\]}]|\Z))')
_PLAIN_STRING = re.compile(r'"([^"\\{]*)"(?=\s*(?:,\s*"[\w ]+"\s*:|\}\s*[,}]|\]\s*[,\]}]))')


class BeyondRepair(Exception):
    """The text ends before its value does, or is no value at all."""


def parse(text: str, *, is_event: bool = False) -> tuple[Any, int]:
    """The value at the start of `text`, and the position after it."""
    parser = _Parser(text, is_event)
    return parser.value(0, _ENDS_MEMBER), parser.position


class _Parser:
    def __init__(self, text: str, is_event: bool) -> None:
        self.text = text
        self.is_event = is_event
        self.position = 0

    def value(self, level: int, closing_quote: re.Pattern[str]) -> Any:
        if level > _MAX_LEVELS:
            raise BeyondRepair
        match self._next(_SPACE):
            case "{":
                return self._object(level)
            case "[":
                return self._list(level)
            case '"':
                return self._string(closing_quote)
        word = self._read(_BARE)[0].strip()
        return Raw(word.encode()) if _NUMBER.fullmatch(word) else _WORDS.get(word, word)

    def _object(self, level: int) -> dict[str, Any]:
        closing_quote = _ENDS_EVENT_VALUE if self.is_event and level == 0 else _ENDS_MEMBER
        members = {}
        self.position += 1
        while self._next(_FILLER) != "}":
            key = self._read(_KEY)[1]
            members[key] = self.value(level + 1, closing_quote)
        self.position += 1
        return members

    def _list(self, level: int) -> list[Any]:
        items = []
        self.position += 1
        while (character := self._next(_FILLER)) != "]":
            if character == "}":
                raise BeyondRepair
            items.append(self.value(level + 1, _ENDS_ITEM))
        self.position += 1
        return items

    def _string(self, closing_quote: re.Pattern[str]) -> str:
        if plain := _PLAIN_STRING.match(self.text, self.position):
            self.position = plain.end()
            return plain[1]
        start = self.position + 1
        end = self._string_end(start, closing_quote)
        self.position = end + 1
        content = self.text[start:end]
        try:
            return _SURROGATE.sub("\ufffd", json.loads(f'"{content}"', strict=False))
        except ValueError:
            # One bad escape shows that the writer escaped nothing, so the \n of C:\new is a backslash too.
            return content

    def _string_end(self, start: int, closing_quote: re.Pattern[str]) -> int:
        """The first plausible closing quote outside any JSON that the string itself holds."""
        first, position, open_braces = None, start, 0
        for quote in closing_quote.finditer(self.text, start):
            first = quote.start() if first is None else first
            open_braces += self.text.count('{"', position, quote.end()) - self.text.count("}", position, quote.end())
            if open_braces <= 0:
                return quote.start()
            position = quote.end()
        if first is None:
            raise BeyondRepair
        return first

    def _next(self, skipped: re.Pattern[str]) -> str:
        self._read(skipped)
        if self.position == len(self.text):
            raise BeyondRepair
        return self.text[self.position]

    def _read(self, pattern: re.Pattern[str]) -> re.Match[str]:
        if not (found := pattern.match(self.text, self.position)):
            raise BeyondRepair
        self.position = found.end()
        return found
