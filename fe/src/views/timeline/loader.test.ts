import { expect, it, vi } from "vitest";
import { Loader, windowFor } from "./loader";

const rankOf = (worker, offset_ns = 0) => ({ worker, offset_ns, params: { worker } });
const lanesOf = (rank, count) => Array.from({ length: count }, (_, lane) => ({ rank, track: 1, lane }));
const answer = async ({ pixels, lanes }) => ({
  pixels,
  labels: [],
  lanes: lanes.split(",").map(() => ({ type: "counter", values: [] })),
});
const rank = rankOf("a");
const at = (left, right, lanes = lanesOf(rank, 2)) => ({ lanes, view: { left, right }, width: 1000 });

it("keeps its pixels on one grid while panning", () => {
  for (const left of [0, 1234, 99_999]) {
    const window = windowFor({ left, right: left + 50_000 }, 50);
    expect(Math.abs(window.left % 50)).toBe(0);
    expect(window.right - window.left).toBe(50 * window.pixels);
  }
});

it("asks again only for a new zoom, a pan near the margin or a new lane", async () => {
  const request = vi.fn(answer);
  const loader = new Loader(request);
  const asked = async (wanted) => (
    request.mockClear(),
    await loader.want(wanted),
    request.mock.calls.map(([one]) => one.lanes)
  );
  expect(await asked(at(0, 1e6))).toEqual(["1:0,1:1"]);
  expect(await asked(at(5e4, 1.05e6))).toEqual([]);
  expect(await asked(at(5e4, 1.05e6, lanesOf(rank, 3)))).toEqual(["1:2"]);
  expect(await asked(at(1.2e5, 1.12e6))).toEqual(["1:0,1:1"]);
  expect(await asked(at(3e5, 9e5))).toEqual(["1:0,1:1"]);
});

it("skips the views that came and went during a request", async () => {
  const request = vi.fn(answer);
  const loader = new Loader(request);
  await Promise.all([1e6, 2e6, 3e6, 4e6].map((right) => loader.want(at(0, right))));
  expect(request.mock.calls.map(([one]) => one.right_us)).toEqual([1160, 4640]);
});

it("asks each rank in its own time, in requests of bounded size", async () => {
  const request = vi.fn(answer);
  await new Loader(request).want(at(0, 1e6, [...lanesOf(rank, 50), ...lanesOf(rankOf("b", 5e5), 1)]));
  expect(request.mock.calls.map(([one]) => [one.worker, one.left_us, one.lanes.split(",").length])).toEqual([
    ["a", -160, 30],
    ["a", -160, 20],
    ["b", -660, 1],
  ]);
});

it.each([
  [0, 100],
  [123.4, 223.4],
  [3e18, 3e18 + 4096],
  [-4e12, 7e12],
])("settles on the view from %d to %d with one request", async (left, right) => {
  const request = vi.fn().mockImplementationOnce(answer).mockRejectedValueOnce(new Error("again"));
  await new Loader(request).want(at(left, right));
  expect(request).toHaveBeenCalledTimes(1);
});

it("keeps the last picture through a failure, and recovers", async () => {
  const request = vi.fn(answer);
  const loader = new Loader(request);
  const [id] = lanesOf(rank, 1);
  await loader.want(at(0, 1e6));
  request.mockRejectedValueOnce(new Error("gone"));
  await loader.want(at(0, 2e6));
  expect([loader.error.message, loader.lane(id).right]).toEqual(["gone", 1.16e6]);
  await loader.want();
  expect([loader.error, loader.lane(id).right]).toEqual([undefined, 2.32e6]);
});

it("forgets lanes that have scrolled far away", async () => {
  const loader = new Loader(answer);
  const all = lanesOf(rank, 1000);
  for (let first = 0; first < 1000; first += 50) await loader.want(at(0, 1e6, all.slice(first, first + 50)));
  expect(all.filter(loader.lane)).toEqual(all.slice(-200));
});
