"""How fast the Trace view answers on a loaded trace, and what it costs the browser.

    python benchmarks/timeline.py TRACE_FILE

The browser's figures need Playwright and Chromium, and are None without them.
"""

import argparse
import gzip
import json
import math
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np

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

Figures = dict[str, float | None]


@dataclass
class Client:
    url: str
    profile: dict[str, str]
    largest_bytes: int = 0
    """Of any reply so far, unzipped."""

    def body(self, route: str, **params: object) -> bytes:
        url = f"{self.url}data/plugin/pytorch_profiler/{route}?{urlencode(self.profile | params)}"
        with build_opener(ProxyHandler({})).open(Request(url, headers={"Accept-Encoding": "gzip"})) as reply:
            body = gzip.decompress(reply.read()) if reply.headers["Content-Encoding"] else reply.read()
        self.largest_bytes = max(self.largest_bytes, len(body))
        return body

    def get(self, route: str, **params: object) -> Any:
        return json.loads(self.body(route, **params))

    def screenful(self, lanes: list[str], left_ns: float, right_ns: float) -> int:
        """Fetches one picture, a request after the other, and returns its size in bytes."""
        window = {"left_us": left_ns / 1000, "right_us": right_ns / 1000, "pixels": PIXELS}
        batches = (lanes[first : first + LANES_A_REQUEST] for first in range(0, len(lanes), LANES_A_REQUEST))
        return sum(len(self.body("timeline/window", lanes=",".join(batch), **window)) for batch in batches)


def measure(trace_file: str | os.PathLike[str], windows: int = 300) -> Figures:
    with _tensorboard(Path(trace_file)) as url:
        client = _loaded(url)
        started = time.perf_counter()
        layout = json.loads(body := client.body("timeline"))
        first_reply_s = time.perf_counter() - started
        tracks = [track for group in layout["groups"] for track in group["tracks"]]
        unfolded = _lanes([track for track in tracks if track["kind"] != "frames"])
        first_bytes = len(body) + client.screenful(unfolded[:LANES_ON_SCREEN], 0, layout["end_ns"])
        figures: Figures = {
            "events": sum(track.get("events", 0) for track in tracks),
            "first_reply_s": first_reply_s,
            "first_picture_s": time.perf_counter() - started,
            "first_picture_mb": first_bytes / 1e6,
        }
        figures |= _random_windows(client, _lanes(tracks), layout["end_ns"], windows) | _browse(url)
    return {name: value and round(value, 3) for name, value in figures.items()}


def _lanes(tracks: list[Any]) -> list[str]:
    return [f"{track['id']}:{lane}" for track in tracks for lane in range(track["lanes"])]


def _random_windows(client: Client, lanes: list[str], end_ns: int, count: int) -> Figures:
    """Each is a full screen of lanes, Python frames included, at a zoom from 10 µs to the whole trace."""
    rng, times_ms = random.Random(0), []
    for _ in range(count):
        length_ns = math.exp(rng.uniform(math.log(SHORTEST_WINDOW_NS), math.log(max(end_ns, SHORTEST_WINDOW_NS))))
        left_ns, first = rng.uniform(0, end_ns - length_ns), rng.randint(0, max(0, len(lanes) - LANES_ON_SCREEN))
        started = time.perf_counter()
        client.screenful(lanes[first : first + LANES_ON_SCREEN], left_ns, left_ns + length_ns)
        times_ms.append(1000 * (time.perf_counter() - started))
    client.screenful(lanes, 0, end_ns)
    return _percentiles("window", times_ms) | {"largest_reply_mb": client.largest_bytes / 1e6}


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


def _loaded(url: str) -> Client:
    client = Client(url, {})
    while (listing := client.get("runs"))["loading"]:
        time.sleep(0.1)
    [run] = listing["runs"]
    [entry] = client.get("profiles", run=run)
    client.profile = {"run": run, "worker": entry["worker"], "span": entry["span"]}
    client.get("steps")
    return client


@contextmanager
def _tensorboard(trace_file: Path) -> Iterator[str]:
    """Serves only this file, with an empty cache, and yields the URL."""
    flags = [f"--logdir={trace_file.resolve(strict=True)}", "--host=127.0.0.1", "--port=0", "--load_fast=false"]
    with tempfile.TemporaryDirectory() as scratch, (log := Path(scratch, "log")).open("wb") as output:
        env = os.environ | {"TORCH_PROFILER_CACHE_DIR": str(Path(scratch, "cache"))}
        command = [sys.executable, "-m", "tensorboard.main", *flags]
        with subprocess.Popen(command, env=env, stdout=output, stderr=output) as process:
            try:
                while not (found := re.search(r"(http://127\.0\.0\.1:\d+/)\s", log.read_text())):
                    if process.poll() is not None:
                        raise RuntimeError(log.read_text())
                    time.sleep(0.1)
                yield found[1]
            finally:
                process.kill()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trace_file", type=Path)
    print(json.dumps(measure(parser.parse_args().trace_file), indent=2))
