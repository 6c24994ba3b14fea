import { expect, test } from "vitest";
import { binsOf, worstOf } from "./bins";

test("one slow rank among 1,024 shows in its column", () => {
  const values = Array.from({ length: 1024 }, (_, rank) => (rank === 777 ? 9 : rank % 2 ? null : 1));
  const bins = binsOf({ from: 0, to: 1024 }, 64);
  expect(bins).toHaveLength(64);
  expect(bins.map((bin) => worstOf(values, bin)).filter((rank) => values[rank] === 9)).toEqual([777]);
});

test("the last column may be narrower", () => {
  expect(binsOf({ from: 10, to: 15 }, 2)).toEqual([
    { from: 10, to: 13 },
    { from: 13, to: 15 },
  ]);
});
