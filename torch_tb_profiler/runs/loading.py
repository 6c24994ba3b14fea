"""What runs in a loading process or on a cluster. Large results travel through the cache, if there is one."""

from torch_tb_profiler.runs.cache import Cache
from torch_tb_profiler.runs.storage import File, blaming, reading
from torch_tb_profiler.runs.worker import report_progress
from torch_tb_profiler.trace import load
from torch_tb_profiler.trace.build.assemble import assemble
from torch_tb_profiler.trace.decode.contract import Fragment
from torch_tb_profiler.trace.model import Trace

TRACE = "trace"


def decode_share(file: File, share: int, shares: int, cache: Cache) -> None:
    cache.put(file, f"share {share}/{shares}", _read_share(file, share, shares))


def build(file: File, shares: int, cache: Cache | None) -> Trace | None:
    """Assembles the decoded shares, and decodes any that are missing. None means: see the cache."""
    trace = _assembled(file, shares, cache)
    return None if cache and cache.put(file, TRACE, trace) else trace


def _read_share(file: File, share: int, shares: int) -> Fragment:
    with reading(file, report_progress) as read:
        return load.read_share(read, share, shares, stored_bytes=file.size_bytes)


def _assembled(file: File, shares: int, cache: Cache | None) -> Trace:
    fragments = []
    for share in range(shares):
        part = f"share {share}/{shares}"
        fragments.append((cache and cache.get(file, part, Fragment, may_map=False)) or _read_share(file, share, shares))
        if cache:
            cache.discard(file, part)
    with blaming(file.location):
        return assemble(fragments)
