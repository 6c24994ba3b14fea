import { expect, it } from "vitest";
import { caption } from "./caption";
import { decodeLanes, sliceAt } from "./lanes";

const labels = [{ name: "wide" }, { name: "thin" }, { name: "longest" }];
const slices = { gap_ns: [950, 25], duration_ns: [100, 2], row_step: [7, 3], label: [0, 1] };
const crowds = { pixel_step: [5, 4], count: [3, 8], busy_percent: [40, 90], row_step: [8, 12], label: [2, 2] };
const [lane] = decodeLanes({ pixels: 10, lanes: [{ slices, crowds }], labels }, { left: 1000, right: 1100 });

it("decodes steps into times and rows", () => {
  expect(lane.slices.map(({ left, right, row, count, busyShare }) => [left, right, row, count, busyShare])).toEqual([
    [950, 1050, 7, 1, undefined],
    [1075, 1077, 10, 1, 0.2],
    [1050, 1060, 8, 3, 0.4],
    [1090, 1100, 20, 8, 0.9],
  ]);
});

it("hits the slice under the pointer, or else the nearest within reach", () => {
  expect([1049, 1055, 1072, 1066].map((ns) => sliceAt(lane, ns, 5)?.row)).toEqual([7, 8, 10, undefined]);
});

it.each([
  ["torch/nn/modules/module.py(1743): _call_impl", "_call_impl  module.py:1743"],
  ["nn.Module: Linear_0", "Linear_0"],
  ["[pl][profile]run_training_batch", "run_training_batch"],
  ["autograd::engine::evaluate_function: MmBackward0", "MmBackward0 (autograd)"],
  ["aten::mm", "aten::mm"],
])("captions %s", (name, expected) => expect(caption(name)).toBe(expected));
