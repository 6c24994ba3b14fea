"""What there is to draw, and what a window of it holds."""

from collections.abc import Sequence

import numpy as np

from torch_tb_profiler.analysis.core.steps import Steps
from torch_tb_profiler.analysis.timeline.curves import ByteLevels
from torch_tb_profiler.analysis.timeline.events import ROLES, roles_of
from torch_tb_profiler.analysis.timeline.lanes import Bins
from torch_tb_profiler.analysis.timeline.tracks import AnyTrack, CounterTrack, SliceTrack, layout
from torch_tb_profiler.arrays import Ints
from torch_tb_profiler.errors import NotFoundError
from torch_tb_profiler.trace.model import Trace
from torch_tb_profiler.views.table import Json


def layout_reply(trace: Trace, steps: Steps) -> Json:
    arranged = layout(trace)
    described = {track: _track(track_id, track) for track_id, track in enumerate(arranged.tracks)}
    # The profiler's own range can be far longer than the work in it.
    work = [table for table in (trace.host, trace.frames, trace.device) if len(table)]
    marked = zip(steps.names, steps.start.tolist(), steps.end.tolist(), strict=True) if steps.are_marked else ()
    return {
        "end_ns": trace.end_ns,
        "work_start_ns": min((int(table.start.min()) for table in work), default=0),
        "work_end_ns": max((int(table.end.max()) for table in work), default=trace.end_ns),
        "steps": [{"name": name, "start_ns": start, "end_ns": end} for name, start, end in marked],
        "groups": [
            {
                "name": group.name,
                "note": group.note,
                "is_device": group.is_device,
                "activity": described[group.activity] if group.activity else None,
                "tracks": [described[track] for track in group.tracks],
            }
            for group in arranged.groups
        ],
    }


def _track(track_id: int, track: AnyTrack) -> Json:
    common = {"id": track_id, "name": track.name, "lanes": track.lane_count}
    if isinstance(track, SliceTrack):
        return common | {"kind": track.source.value, "events": len(track.rows), "is_secondary": track.is_secondary}
    if isinstance(track.curve, ByteLevels):
        return common | {"kind": "bytes", "hint": track.hint, "peak": track.curve.peak_bytes}
    return common | {"kind": "percent", "hint": track.hint, "peak": 100}


def window_reply(trace: Trace, lanes: Sequence[tuple[int, int]], left_ns: int, right_ns: int, pixels: int) -> Json:
    """`lanes` are pairs of a track's id and a lane's number."""
    pixels = min(pixels, right_ns - left_ns)
    edges = np.array([left_ns + (right_ns - left_ns) * pixel // pixels for pixel in range(pixels + 1)])
    tracks, labels = layout(trace).tracks, _Labels(trace)
    sampled = []
    for track_id, number in lanes:
        if track_id >= len(tracks) or number >= (track := tracks[track_id]).lane_count:
            raise NotFoundError(f"lanes: there is no lane {track_id}:{number}")
        if isinstance(track, CounterTrack):
            values = track.curve.sample(edges)
            sampled.append(
                {"values": (values if isinstance(track.curve, ByteLevels) else (100 * values).round(1)).tolist()}
            )
        else:
            bins = track.lane(number).sample(edges)
            sampled.append(_lane(bins, labels.ids(track, bins.longest)))
    return {"pixels": pixels, "lanes": sampled, "labels": labels.records()}


def _lane(bins: Bins, label: Ints) -> Json:
    """Columns that ascend are sent as steps from the entry before, which halves the reply."""

    def steps(values: Ints) -> object:
        return np.diff(values, prepend=0).tolist()

    is_alone = bins.count == 1
    start, duration_ns = bins.start[is_alone], bins.duration_ns[is_alone]
    return {
        "slices": {
            "gap_ns": (start - np.append(0, (start + duration_ns)[:-1])[: len(start)]).tolist(),
            "duration_ns": duration_ns.tolist(),
            "row_step": steps(bins.longest[is_alone]),
            "label": label[is_alone].tolist(),
        },
        "crowds": {
            "pixel_step": steps(bins.pixel[~is_alone]),
            "count": bins.count[~is_alone].tolist(),
            "busy_percent": np.rint(100 * bins.busy_share[~is_alone]).astype(int).tolist(),
            "row_step": steps(bins.longest[~is_alone]),
            "label": label[~is_alone].tolist(),
        },
    }


class _Labels:
    """Numbers the pairs of a name and a role that one reply needs."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._ids: dict[int, int] = {}

    def ids(self, track: SliceTrack, rows: Ints) -> Ints:
        names = track.source.of(self._trace).name[rows].astype(np.int64)
        pairs, of_row = np.unique(names * len(ROLES) + roles_of(self._trace, track.source, rows), return_inverse=True)
        return np.array([self._ids.setdefault(pair, len(self._ids)) for pair in pairs.tolist()], np.int64)[of_row]

    def records(self) -> list[Json]:
        pairs = (divmod(pair, len(ROLES)) for pair in self._ids)
        return [{"name": self._trace.names[name], "role": ROLES[role].value} for name, role in pairs]
