import { expect, test } from "vitest";
import { parseHash, withState } from "./hash";

test("any text survives the address bar, and TensorBoard's own keys stay", () => {
  const state = { run: "a&b=c #d/é+%", view: "Kernel" };
  const hash = withState("#scalars&_smoothing=0.6&p.pytorch_profiler.old=1", { ...state, unset: undefined });
  expect(parseHash(hash)).toEqual(state);
  expect(hash).toMatch(/^#pytorch_profiler&_smoothing=0.6&/);
});
