import { describe, expect, it } from "vitest";
import { arrange, LANE_PX, RULER_PX, Screen, unfolding } from "./rows";

const slices = (id, name, kind, lanes, is_secondary = false) => ({ id, name, kind, lanes, is_secondary, events: 9 });
const counter = (id, name) => ({ id, name, type: "counter", kind: "percent", lanes: 1, peak: 100 });
const rankOf = (worker, depth = 3) => ({
  worker,
  groups: [
    {
      name: "GPU",
      is_device: true,
      activity: counter(0, "GPU busy"),
      tracks: [counter(1, "Utilization"), slices(2, "stream", "device", 1), slices(3, "annotations", "marks", 1, true)],
    },
    {
      name: "CPU",
      is_device: false,
      activity: counter(4, "CPU busy"),
      tracks: [slices(5, "thread", "host", depth), slices(6, "frames", "frames", 30, true)],
    },
  ],
});
const DEFAULTS = { folds: {}, pins: [], hasCounters: true, hasMarks: true };
const summary = (rows) =>
  rows.map((row) => `${row.rank.worker} ${row.isHeader ? row.group.name : row.track.name} ${row.lanes}`);

describe("arranging", () => {
  const [a, b] = [rankOf("a"), rankOf("b")];

  it("folds only the Python frames of one rank", () => {
    const expected = [
      "a GPU 0",
      "a Utilization 1",
      "a stream 1",
      "a annotations 1",
      "a CPU 0",
      "a thread 3",
      "a frames 0",
    ];
    expect(summary(arrange([a], DEFAULTS))).toEqual(expected);
  });

  it("puts several ranks' GPUs together, and folds their CPUs to a curve", () => {
    const rows = arrange([a, b], { ...DEFAULTS, hasCounters: false, hasMarks: false });
    expect(summary(rows)).toEqual(["a GPU 0", "a stream 1", "b GPU 0", "b stream 1", "a CPU 1", "b CPU 1"]);
  });

  it("can unfold any track that an event lies on", () => {
    const folds = { ...unfolding(b, 6), ...unfolding(a, 3) };
    expect(summary(arrange([a, b], { ...DEFAULTS, hasMarks: false, folds }))).toEqual(
      expect.arrayContaining(["b frames 30", "a annotations 1"]),
    );
  });

  it("keeps a pinned track on top even if its group is folded", () => {
    expect(summary(arrange([a, b], { ...DEFAULTS, pins: ["b/5"] }))[0]).toBe("b thread 3");
  });
});

describe("the screen", () => {
  const rank = rankOf("a", 100_000);
  const rows = arrange([rank], { ...DEFAULTS, pins: ["a/2"] });
  const screen = new Screen(rows, 50_000, 400);
  const thread = screen.rowOf(rank, 5);

  it("shows only the lanes in view of a very deep track, below the pinned one", () => {
    const [pinned, deep, ...rest] = screen.visible();
    expect([pinned.row.track.name, deep.row, rest]).toEqual(["stream", thread, []]);
    expect(screen.laneY(thread, deep.lanes[0])).toBeLessThanOrEqual(screen.ceiling);
    expect(screen.laneY(thread, deep.lanes.at(-1)) + LANE_PX).toBeGreaterThanOrEqual(400);
    expect(deep.lanes.length).toBeLessThan(24);
  });

  it("finds the lane at a height", () => {
    expect(screen.at(screen.laneY(thread, 2950) + 5)).toEqual({ row: thread, lane: 2950 });
    expect(screen.at(RULER_PX + 5).row.track.name).toBe("stream");
    expect(screen.at(RULER_PX - 5)).toBeUndefined();
  });

  it("scrolls only if a lane is out of view", () => {
    expect(screen.scrollTo(thread, 2950)).toBe(50_000);
    for (const lane of [10, 9000]) {
      const scrolled = new Screen(rows, screen.scrollTo(thread, lane), 400);
      expect(scrolled.at(scrolled.laneY(thread, lane))).toEqual({ row: thread, lane });
      expect(scrolled.laneY(thread, lane)).toBeLessThan(400 - LANE_PX);
    }
  });

  it("lets pinned tracks scroll if they would fill it", () => {
    expect(new Screen(arrange([rank], { ...DEFAULTS, pins: ["a/5"] }), 0, 400).ceiling).toBe(RULER_PX);
  });
});
