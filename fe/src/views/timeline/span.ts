/** Stretches of the time axis, in nanoseconds. */
import { time } from "../../lib/format";

export interface Span {
  left: number;
  right: number;
}

const MIN_LENGTH_NS = 100;

export const lengthOf = (span: Span) => span.right - span.left;

export const clamp = (value: number, low: number, high: number) => Math.max(low, Math.min(high, value));

export const between = (a: number, b: number): Span => ({ left: Math.min(a, b), right: Math.max(a, b) });

export const shifted = (span: Span, byNs: number): Span => ({ left: span.left + byNs, right: span.right + byNs });

export const spanOf = (item: { start_ns: number; end_ns: number }, offsetNs = 0): Span => ({
  left: item.start_ns + offsetNs,
  right: item.end_ns + offsetNs,
});

export const hull = (spans: Span[]): Span => ({
  left: Math.min(...spans.map((span) => span.left)),
  right: Math.max(...spans.map((span) => span.right)),
});

/** With `share` of its length added on either side. */
export const padded = (span: Span, share: number): Span => ({
  left: span.left - share * lengthOf(span),
  right: span.right + share * lengthOf(span),
});

export const timeAt = (view: Span, share: number) => view.left + share * lengthOf(view);

export const shareOf = (view: Span, ns: number) => (ns - view.left) / lengthOf(view);

export const centred = (ns: number, lengthNs: number): Span => ({ left: ns - lengthNs / 2, right: ns + lengthNs / 2 });

/** Moved, and if need be resized, to lie within `bounds`. */
export function confined(view: Span, bounds: Span): Span {
  const length = Math.max(MIN_LENGTH_NS, Math.min(lengthOf(view), lengthOf(bounds)));
  const left = clamp(view.left + (lengthOf(view) - length) / 2, bounds.left, bounds.right - length);
  return { left, right: left + length };
}

/** The time at `share` of the width stays in place. A factor below 1 zooms in. */
export function zoomed(view: Span, factor: number, share: number): Span {
  const length = Math.max(MIN_LENGTH_NS, lengthOf(view) * factor);
  const left = timeAt(view, share) - share * length;
  return { left, right: left + length };
}

export const fitted = (target: Span) => centred(timeAt(target, 0.5), Math.max(2 * lengthOf(target), 1000));

/** The smallest change of view that shows `target`. */
export function revealing(view: Span, target: Span): Span {
  const inner = padded(view, -0.02);
  if (target.right > inner.left && target.left < inner.right) return view;
  return lengthOf(target) > lengthOf(view) ? fitted(target) : centred(timeAt(target, 0.5), lengthOf(view));
}

/** Likewise, but it zooms in on a hairline. */
export function magnifying(view: Span, target: Span): Span {
  const length = Math.max(30 * lengthOf(target), 10_000);
  return 5 * length < lengthOf(view) ? centred(timeAt(target, 0.5), length) : revealing(view, target);
}

/** How the view follows a newly selected event. */
export type Framing = (view: Span, target: Span) => Span;

export const staying: Framing = (view) => view;

/** Part of the way from one view to another, at a steady rate of zoom. */
export function blended(from: Span, to: Span, progress: number): Span {
  const [before, after] = [lengthOf(from), lengthOf(to)];
  const length = before * (after / before) ** progress;
  // Moving in step with the length keeps one point of the picture still.
  const moved = Math.abs(after / before - 1) > 0.01 ? (length - before) / (after - before) : progress;
  return centred(timeAt(from, 0.5) + moved * (timeAt(to, 0.5) - timeAt(from, 0.5)), length);
}

/** Round times, at most `most` of them. */
export function ticks(view: Span, most: number): { stepNs: number; times: number[] } {
  const least = Math.max(1, lengthOf(view) / Math.max(1, most));
  const power = 10 ** Math.floor(Math.log10(least));
  const stepNs = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const first = Math.ceil(view.left / stepNs);
  const count = Math.floor(view.right / stepNs) - first + 1;
  return { stepNs, times: Array.from({ length: count }, (_, index) => (first + index) * stepNs) };
}

/** As the address bar holds it: two times in microseconds. */
export const formatSpan = (span: Span) => [span.left, span.right].map((ns) => Math.round(ns) / 1000).join("_");

export function parseSpan(text: string | undefined): Span | undefined {
  const [left = NaN, right = NaN] = text?.split("_").map((us) => 1000 * parseFloat(us)) ?? [];
  return left < right && Number.isFinite(right - left) ? { left, right } : undefined;
}

export const duration = (ns: number) => time(ns / 1000);
