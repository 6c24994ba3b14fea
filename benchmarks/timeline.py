"""How fast the Trace view answers on a loaded trace, and what it costs the browser, if there is one."""

import json
import math
import os
import random
import shutil
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.server import Figures, Server, serving

# What the page asks for on a screen of 1920 by 1080: its width with the margins, and its most lanes a request.
SCREEN = {"width": 1920, "height": 1080}
PIXELS = 2060
LANES_ON_SCREEN = 52
LANES_A_REQUEST = 19
SHORTEST_WINDOW_NS = 10_000

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_RECORD_FRAMES = """() => {
    window.frameTimes = [];
    const record = (time) => { frameTimes.push(time); requestAnimationFrame(record); };
    requestAnimationFrame(record);
}"""


def measure(logdir: Path, windows: int = 300) -> Figures:
    with serving(logdir) as server:
        server.get("steps")
        started = time.perf_counter()
        layout = json.loads(body := server.body("timeline"))
        first_reply_s = time.perf_counter() - started
        tracks = [track for group in layout["groups"] for track in group["tracks"]]
        unfolded = _lanes([track for track in tracks if track["kind"] != "frames"])
        first_bytes = len(body) + _screenful(server, unfolded[:LANES_ON_SCREEN], 0, layout["end_ns"])
        figures: Figures = {
            "events": sum(track.get("events", 0) for track in tracks),
            "first_reply_s": first_reply_s,
            "first_picture_s": time.perf_counter() - started,
            "first_picture_mb": first_bytes / 1e6,
        }
        figures |= _random_windows(server, _lanes(tracks), layout["end_ns"], windows) | _browse(server.url)
    return {name: value and round(value, 3) for name, value in figures.items()}


def _lanes(tracks: list[Any]) -> list[str]:
    return [f"{track['id']}:{lane}" for track in tracks for lane in range(track["lanes"])]


def _random_windows(server: Server, lanes: list[str], end_ns: int, count: int) -> Figures:
    """Each is a full screen of lanes, Python frames included, at a zoom from 10 µs to the whole trace."""
    rng, times_ms = random.Random(0), []
    for _ in range(count):
        length_ns = math.exp(rng.uniform(math.log(SHORTEST_WINDOW_NS), math.log(max(end_ns, SHORTEST_WINDOW_NS))))
        left_ns, first = rng.uniform(0, end_ns - length_ns), rng.randint(0, max(0, len(lanes) - LANES_ON_SCREEN))
        started = time.perf_counter()
        _screenful(server, lanes[first : first + LANES_ON_SCREEN], left_ns, left_ns + length_ns)
        times_ms.append(1000 * (time.perf_counter() - started))
    _screenful(server, lanes, 0, end_ns)
    return _percentiles("window", times_ms) | {"largest_reply_mb": server.largest_bytes / 1e6}


def _percentiles(name: str, times_ms: Any) -> Figures:
    median, p95, most = np.percentile(times_ms, [50, 95, 100]).tolist()
    return {f"{name}_median_ms": median, f"{name}_p95_ms": p95, f"{name}_max_ms": most}


def _browse(url: str, rounds: int = 8) -> Figures:
    """Zooms in, pans and zooms out again, with Python frames unfolded. The heap includes TensorBoard's own page."""
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not (path and find_spec("playwright")):
        return dict.fromkeys(["frame_median_ms", "frame_p95_ms", "frame_max_ms", "peak_heap_mb"])
    from playwright.sync_api import sync_playwright

    rng, heap_bytes = random.Random(0), []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=_QUIET) as browser:
        page = browser.new_page(viewport=SCREEN)
        page.goto(f"{url}#pytorch_profiler&p.pytorch_profiler.view=Trace")
        tracks = page.frame_locator("iframe").first.locator(".tracks[aria-busy=false]")
        tracks.wait_for()
        for folded in tracks.get_by_role("button", name="Python frames", expanded=False).all()[:1]:
            folded.click()
        session = page.context.new_cdp_session(page)
        page.evaluate(_RECORD_FRAMES)
        for _ in range(rounds):
            page.mouse.move(rng.uniform(400, SCREEN["width"] - 50), SCREEN["height"] / 2)
            for key, hold_ms in [("w", rng.uniform(500, 2500)), (rng.choice("ad"), 1000), ("s", 2500)]:
                page.keyboard.down(key)
                for _ in range(5):
                    page.wait_for_timeout(hold_ms / 5)
                    heap_bytes.append(session.send("Runtime.getHeapUsage")["totalSize"])
                page.keyboard.up(key)
        frames_ms = np.diff(page.evaluate("frameTimes"))
    return _percentiles("frame", frames_ms) | {"peak_heap_mb": max(heap_bytes) / 1e6}


def _screenful(server: Server, lanes: list[str], left_ns: float, right_ns: float) -> int:
    """Fetches one picture, a request after the other, and returns its size in bytes."""
    window = {"left_us": left_ns / 1000, "right_us": right_ns / 1000, "pixels": PIXELS}
    batches = (lanes[first : first + LANES_A_REQUEST] for first in range(0, len(lanes), LANES_A_REQUEST))
    return sum(len(server.body("timeline/window", lanes=",".join(batch), **window)) for batch in batches)
