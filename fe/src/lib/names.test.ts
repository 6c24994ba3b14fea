import { expect, test } from "vitest";
import { differences, shortName, workerLabel } from "./names";

test("names that are shortened alike show the words that differ", () => {
  const kernel = (type: string) => `void at::native::unrolled_elementwise_kernel<Add, ${type}, 4>(int, ${type}*)`;
  const found = differences([kernel("float"), kernel("double"), kernel("float"), "gemm"]);
  expect([...found.values()].map(({ words }) => words)).toEqual(["float", "double"]);
});

test("shapes lose their brackets and empty arguments", () => {
  expect(shortName("[[32, 4096], [], [4096]]")).toBe("32×4096, 4096");
});

test("workers keep what tells them apart", () => {
  const workers = ["host_48210", "host_48213"];
  expect(workers.map((worker) => workerLabel(worker, workers))).toEqual(["…48210", "…48213"]);
  expect(workerLabel("rank0", ["rank0", "rank1"])).toBe("rank0");
  expect(workerLabel("rank0_of_a_long_job", ["rank0_of_a_long_job", "rank1_of_a_long_job"])).toBe("rank0…");
});
