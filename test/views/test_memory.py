import random

import pytest
from builder import TraceBuilder

IN_BYTES = {"memory_metric": "B", "time_metric": "us"}


@pytest.fixture
def routes(serve):
    trace = TraceBuilder()
    trace.annotation("forward", 0, 50)
    trace.module("Linear_0", 1, 40)
    trace.op("aten::linear", 2, 39)
    trace.op("aten::empty", 10, 12)
    trace.memory(11, 1000, address=1, device=0)
    trace.memory(20, 400, address=2, device=0)
    trace.memory(21, 64, address=2)
    trace.memory(30, -400, address=2, device=0)
    trace.op("aten::relu", 60, 70)
    trace.memory(61, 100, address=2, device=0)
    trace.memory(80, -1000, address=1, device=0)
    trace.memory(90, 5000, address=0, device=0, name="[OutOfMemory]")
    return serve(trace)


def test_statistics_with_and_without_the_operators_inside(routes):
    assert routes.get("memory", **IN_BYTES)["rows"] == {
        "GPU0": [
            ["aten::empty", 1, 1000, 1000, 1, 1, 1000, 1000],
            ["aten::linear", 1, 1000, 0, 2, 1, 1400, 400],
            ["aten::relu", 1, 100, 100, 1, 1, 100, 100],
        ],
        "CPU": [["aten::linear", 1, 64, 64, 1, 1, 64, 64]],
    }


def test_blocks_pair_by_device_and_address(routes):
    rows = routes.get("memory_events", **IN_BYTES)["rows"]
    assert [row[:5] for row in rows["GPU0"]] == [
        ["aten::linear (aten::empty)", 1000, 11, 80, 69],
        ["aten::linear", 400, 20, 30, 10],
        ["aten::relu", 100, 61, None, None],
    ]
    assert [row[:5] for row in rows["CPU"]] == [["aten::linear", 64, 21, None, None]]


@pytest.mark.parametrize("window", [{"start_us": 55, "end_us": 62}, {"start_ts": 1_000_055, "end_ts": 1_000_061}])
def test_a_window_filters_both_tables(routes, window):
    for route in ("memory", "memory_events"):
        assert [row[0] for row in routes.get(route, device="GPU0", **window)["rows"]["GPU0"]] == ["aten::relu"]


def test_the_curve_steps_and_knows_the_capacity(routes):
    reply = routes.get("memory_curve", **IN_BYTES)
    assert [point[:2] for point in reply["rows"]["GPU0"][:5]] == [
        [11, 1000],
        [20, 1000],
        [20, 1400],
        [30, 1400],
        [30, 1000],
    ]
    assert reply["metadata"]["totals"] == {"GPU0": 40 * 2**30}


def test_what_is_live_at_the_peak(routes):
    summary = routes.get("memory/summary")
    peak = summary["peak"]
    assert (peak["time_us"], peak["allocated_bytes"], peak["earlier_bytes"]) == (20, 1400, 0)
    assert {place: [(h["name"], h["size_bytes"]) for h in holders] for place, holders in peak["holders"].items()} == {
        "operator": [("aten::linear", 1400)],
        "module": [("Linear_0", 1400)],
        "annotation": [("forward", 1400)],
        "source_line": [("", 1400)],
    }
    assert summary["out_of_memory"] == [{"time_us": 90, "size_bytes": 5000}]


def test_growth_leaves_out_the_first_step_and_what_is_replaced(serve):
    trace = TraceBuilder()
    trace.memory(1, 9000, address=999)
    for step in range(4):
        at = 100 * step
        trace.step(step, at, at + 100)
        trace.annotation("gradients", at + 10, at + 20)
        if step:
            trace.memory(at + 5, -500, address=1)
        trace.memory(at + 15, 500, address=1)
        trace.annotation("history", at + 30, at + 40)
        trace.memory(at + 35, 70, address=10 + step)

    growth = serve(trace).get("memory/summary")["growth"]

    assert growth["per_step_bytes"] == 70
    assert growth["holders"]["annotation"] == [{"name": "history", "size_bytes": 70, "blocks": 1}]


def test_old_traces_without_totals_get_a_running_sum(serve):
    trace = TraceBuilder()
    trace.op("aten::mm", 0, 10)
    for time, size in [(1, -30), (2, 100), (3, -20)]:
        event = trace.memory(time, size, address=0)
        event["args"] = {key: event["args"][key] for key in ("Bytes", "Device Id", "Device Type")}
    routes = serve(trace)

    assert [point[1] for point in routes.get("memory_curve", **IN_BYTES)["rows"]["CPU"][::2]] == [0, 100, 80]
    assert routes.get("memory/summary")["is_running_sum"]


@pytest.mark.parametrize("seed", range(3))
def test_thinning_keeps_the_peak(serve, seed):
    trace, rng = TraceBuilder(), random.Random(seed)
    trace.op("aten::mm", 0, 5000)
    sizes = [rng.randint(1, 10**6) for _ in range(2000)]
    for index, size in enumerate(sizes):
        trace.memory(2 * index, size, address=1)
        trace.memory(2 * index + 1, -size, address=1)

    points = serve(trace).get("memory_curve", points=100, **IN_BYTES)["rows"]["CPU"]

    assert len(points) <= 100
    assert max(point[1] for point in points) == max(sizes)


def test_without_addresses_a_release_pairs_with_the_latest_allocation_of_its_size(serve):
    trace = TraceBuilder()
    trace.op("aten::mm", 0, 10)
    for time, size in enumerate([-7, 100, 100, 30, -100, 500, -30, -100], 1):
        trace.memory(time, size, address=0)["args"].pop("Total Allocated")
    routes = serve(trace)

    blocks = [row[1:4] for row in routes.get("memory_events", **IN_BYTES)["rows"]["CPU"]]
    assert blocks == [[7, None, 1], [100, 2, 8], [100, 3, 5], [30, 4, 7], [500, 6, None]]
    peak = routes.get("memory/summary")["peak"]
    assert peak["allocated_bytes"] == peak["holders"]["operator"][0]["size_bytes"] == 630
