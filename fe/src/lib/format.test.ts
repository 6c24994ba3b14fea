import { expect, test } from "vitest";
import { toCsv } from "./csv";
import { bandwidth, bytes, instant, signed, terse, time } from "./format";
import { shortName } from "./names";

test("numbers have three digits in the unit that fits", () => {
  expect([0, 0.5, 1240, 999.7, 86_400e6].map(time)).toEqual(["0", "500 ns", "1.24 ms", "1.00 ms", "86,400 s"]);
  expect([bytes(3.1 * 2 ** 30), bandwidth(1250), signed(time)(-20), terse(time)(20_000)]).toEqual([
    "3.10 GiB",
    "1.25 TB/s",
    "−20.0 µs",
    "20 ms",
  ]);
});

test("an instant has the digits that its resolution needs", () => {
  expect([instant(1_234_567, 1e5), instant(1_234_567, 10)]).toEqual(["1.2 s", "1,234.57 ms"]);
});

test("a generic kernel is known by its functor", () => {
  const kernel =
    "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>, Array<char*, 3> >(int)";
  expect([kernel, "aten::mm"].map(shortName)).toEqual(["vectorized_elementwise_kernel<CUDAFunctor_add>", "aten::mm"]);
});

test("a spreadsheet gets names as text and numbers as numbers", () => {
  expect(toCsv([['=HYPERLINK("x")', " @a", -5, null]])).toBe(`"'=HYPERLINK(""x"")","' @a",-5,\r\n`);
});
