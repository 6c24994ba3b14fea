import errno
import os
import random
from dataclasses import replace
from importlib.machinery import EXTENSION_SUFFIXES

import numpy as np
import pytest
from builder import random_training
from fuzz import plain

from torch_tb_profiler.runs import codec
from torch_tb_profiler.runs.cache import Cache, code_digest
from torch_tb_profiler.runs.pool import ProcessPool
from torch_tb_profiler.runs.storage import File
from torch_tb_profiler.trace.model import Trace

FILE = File("/logs/a.json", 100, "1")


@pytest.fixture
def cache():
    return Cache.from_environment()


def test_a_trace_comes_back_equal_and_read_only(cache):
    trace = random_training(random.Random(0)).trace()
    assert cache.put(FILE, "trace", trace)
    cached = cache.get(FILE, "trace", Trace)
    assert plain(cached) == plain(trace)
    assert not cached.host.start.flags.writeable


def test_large_columns_are_mapped_and_outlive_their_entry(cache):
    cache.put(FILE, "large", np.arange(2**21))
    column = cache.get(FILE, "large", np.ndarray)
    cache.trim(0)
    assert isinstance(column.base.base, memoryview)
    assert (cache.entries(), column[-1]) == ([], 2**21 - 1)


@pytest.mark.parametrize("change", [{"location": "/logs/b.json"}, {"size_bytes": 101}, {"version": "2"}])
def test_another_file_or_version_is_another_entry(cache, change):
    cache.put(FILE, "number", 7)
    assert (cache.get(FILE, "number", int), cache.get(replace(FILE, **change), "number", int)) == (7, None)


def test_another_format_is_another_entry(cache, monkeypatch):
    cache.put(FILE, "number", 7)
    monkeypatch.setattr("torch_tb_profiler.runs.cache.FORMAT_VERSION", 0)
    assert cache.get(FILE, "number", int) is None


def test_any_cut_or_flipped_byte_discards_the_entry(cache):
    cache.put(FILE, "column", np.arange(8))
    [(path, _)] = cache.entries()
    sound = path.read_bytes()
    for at in range(len(sound)):
        for content in (sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]):
            path.write_bytes(content)
            assert (cache.get(FILE, "column", np.ndarray), path.exists()) == (None, False), at


def test_objects_are_never_pickled(cache):
    with pytest.raises(TypeError):
        cache.put(FILE, "objects", np.array([object()]))
    assert cache.entries() == []


def test_a_full_disk_leaves_the_old_entry_and_nothing_else(cache, monkeypatch):
    def fill_the_disk(value, stream):
        stream.write(b"half")
        stream.flush()
        assert cache.get(FILE, "number", int) == 7
        raise OSError(errno.ENOSPC, "No space left on device")

    cache.put(FILE, "number", 7)
    monkeypatch.setattr(codec, "dump", fill_the_disk)
    assert not cache.put(FILE, "number", 8)
    assert (cache.get(FILE, "number", int), len(cache.entries())) == (7, 1)


def test_the_least_recently_used_entry_goes_first(cache):
    cache = replace(cache, limit_bytes=2500)
    for part in "abc":
        cache.put(FILE, part, np.zeros(1000, np.uint8))
        for path, status in cache.entries():
            os.utime(path, (status.st_mtime - 10, status.st_mtime - 10))
    cache.get(FILE, "a", np.ndarray)
    cache.trim()
    assert [part for part in "abc" if cache.get(FILE, part, np.ndarray) is not None] == ["a", "c"]


def test_an_entry_above_the_limit_displaces_nothing(cache):
    cache = replace(cache, limit_bytes=500)
    assert cache.put(FILE, "small", 7)
    assert not cache.put(FILE, "large", np.zeros(1000, np.uint8))
    cache.trim()
    assert cache.get(FILE, "small", int) == 7


def test_trimming_removes_abandoned_writes_but_no_foreign_file(cache):
    cache.put(FILE, "number", 7)
    for name in ("abandoned.columns-partial", "current.columns-partial", "notes.txt"):
        (cache.folder / name).write_text("x")
    os.utime(cache.folder / "abandoned.columns-partial", (0, 0))
    cache.trim(1)
    assert sorted(path.name for path in cache.folder.iterdir()) == ["current.columns-partial", "notes.txt"]


def churn(cache, value):
    """Writes, reads and clears one entry. Returns what it saw there."""
    seen = set()
    for turn in range(300):
        cache.put(FILE, "shared", np.full(20_000, value))
        if (column := cache.get(FILE, "shared", np.ndarray)) is not None:
            seen.add((len(column), column.min(), column.max()))
        if turn % 10 == 0:
            cache.trim(1)
    return seen


def test_two_processes_see_only_whole_entries(cache):
    pool = ProcessPool(2)
    for job in [pool.submit(churn, cache, value) for value in (1, 2)]:
        assert set() < job.result() <= {(20_000, 1, 1), (20_000, 2, 2)}
    assert [path.suffix for path, _ in cache.entries()] in ([], [".columns"])


def test_a_cache_that_is_turned_off_neither_reads_nor_deletes(cache):
    cache.put(FILE, "number", 7)
    off = replace(cache, limit_bytes=0)
    off.trim()
    assert (off.get(FILE, "number", int), cache.get(FILE, "number", int)) == (None, 7)


def digest_of(package, files):
    for name, content in files.items():
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).write_text(content)
    return code_digest(package)


@pytest.mark.parametrize("module", ["text.py", "analysis/gpu/idle.py", f"trace/decode/native{EXTENSION_SUFFIXES[0]}"])
def test_the_code_digest_changes_with_any_module(tmp_path, module):
    original = digest_of(tmp_path / "original", {module: "one"})
    assert digest_of(tmp_path / "copied", {module: "one"}) == original
    assert digest_of(tmp_path / "edited", {module: "two"}) != original
    assert digest_of(tmp_path / "moved", {f"elsewhere/{module}": "one"}) != original


def test_the_code_digest_ignores_bytecode_caches_and_the_frontend(tmp_path):
    others = {"__pycache__/text.cpython-311.pyc": "bytecode", "web/static/index.js": "script"}
    assert digest_of(tmp_path / "used", {"text.py": "one"} | others) == digest_of(tmp_path / "new", {"text.py": "one"})
