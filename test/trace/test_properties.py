"""The fuzzer's properties, on fixed seeds."""

import gzip
import random

import fuzz
import pytest

from torch_tb_profiler.errors import TraceError


@pytest.mark.parametrize("holds", fuzz.PROPERTIES)
def test_property(holds):
    for seed in range(120):
        holds(random.Random(seed))


def test_every_layout_chunk_size_and_share_count_gives_one_result():
    rng = random.Random(1)
    texts = fuzz.layouts(fuzz.with_odd_text(fuzz.sample(rng), rng))
    expected = fuzz.plain(fuzz.read(texts["kineto"]))
    assert len(expected["host"]["start"]) > 10
    for layout, text in texts.items():
        for block_bytes, shares in [(1, 1), (97, 2), (4096, 5)]:
            assert fuzz.plain(fuzz.read(text, block_bytes, shares)) == expected, (layout, block_bytes)


@pytest.mark.parametrize("layout", ["kineto", "one line", "indented"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_at_every_byte_gives_a_growing_prefix(layout, pack):
    builder = fuzz.sample(random.Random(0))
    builder.events = builder.events[-9:]
    content, most = pack(fuzz.layouts(builder)[layout]), 0
    for cut in range(len(content) + 1):
        try:
            events, _ = fuzz.decoded_events(content[:cut])
        except TraceError:
            events = []
        assert events == builder.events[: len(events)]
        assert len(events) >= most
        most = len(events)
    assert most == 9


def test_routes_answer_for_odd_traces(tmp_path, serve):
    server = serve(*[fuzz.sample(random.Random(0))] * 2)
    contents = [fuzz.odd_values_are_survived(random.Random(seed)) for seed in range(20)]
    assert sum(map(bool, contents)) > 10
    for content in filter(None, contents):
        fuzz.check_routes(server, tmp_path / "run" / "rank0.1.pt.trace.json", content)
