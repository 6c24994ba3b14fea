import { describe, expect, it } from "vitest";
import {
  blended,
  confined,
  fitted,
  formatSpan,
  lengthOf,
  magnifying,
  parseSpan,
  revealing,
  ticks,
  timeAt,
  zoomed,
} from "./span";

const span = (left, right) => ({ left, right });
const view = span(1e6, 2e6);

describe("zooming", () => {
  it("keeps the time under the pointer in place", () => {
    expect(zoomed(view, 0.5, 0.2)).toEqual(span(1.1e6, 1.6e6));
  });

  it("stops at its limit without drifting", () => {
    const closest = zoomed(view, 1e-9, 0.2);
    expect(lengthOf(closest)).toBe(100);
    expect(zoomed(closest, 0.5, 0.9)).toEqual(closest);
  });

  it("stays within the trace", () => {
    expect(confined(span(-500, 500), span(0, 5000))).toEqual(span(0, 1000));
    expect(confined(span(4500, 5500), span(0, 5000))).toEqual(span(4000, 5000));
    expect(confined(span(-1e9, 1e9), span(0, 5000))).toEqual(span(0, 5000));
  });

  it("glides around the point that both views share", () => {
    const target = zoomed(view, 0.01, 0.3);
    expect(lengthOf(blended(view, target, 0.5))).toBeCloseTo(1e5);
    expect(timeAt(blended(view, target, 0.5), 0.3)).toBeCloseTo(1.3e6);
    expect(blended(view, span(3e6, 4e6), 0.5)).toEqual(span(2e6, 3e6));
  });

  it("gives an event without a duration some room", () => {
    expect(fitted(span(5000, 5000))).toEqual(span(4500, 5500));
  });
});

describe("revealing", () => {
  it.each([
    ["leaves the view if the event shows", span(1.2e6, 1.3e6), view],
    ["leaves it if the event fills it", span(0, 9e6), view],
    ["pans to one outside", span(5e6, 5.2e6), span(4.6e6, 5.6e6)],
    ["keeps the zoom for a hairline", span(1.5e6, 1.501e6), view],
    ["zooms out for a long one outside", span(4e6, 6e6), span(3e6, 7e6)],
  ])("%s", (_, target, expected) => expect(revealing(view, target)).toEqual(expected));
});

it("magnifies only a hairline", () => {
  expect(magnifying(view, span(1.5e6, 1.501e6))).toEqual(span(1_485_500, 1_515_500));
  expect(magnifying(view, span(1.2e6, 1.3e6))).toEqual(view);
});

it("puts ticks on round times", () => {
  expect(ticks(span(-150, 1020), 6)).toEqual({ stepNs: 200, times: [0, 200, 400, 600, 800, 1000] });
  expect(ticks(span(10.5, 13.5), 10)).toEqual({ stepNs: 1, times: [11, 12, 13] });
});

it("keeps nanoseconds in the address bar, and refuses nonsense", () => {
  expect(formatSpan(span(-1500, 86_400_000_000_001))).toBe("-1.5_86400000000.001");
  expect(parseSpan("-1.5_2.25")).toEqual(span(-1500, 2250));
  for (const text of [undefined, "", "1", "2_1", "a_b", "0_Infinity"]) expect(parseSpan(text)).toBeUndefined();
});
