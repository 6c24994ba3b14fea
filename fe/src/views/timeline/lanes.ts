/** One lane's share of a window: decoded, and searched for what lies under the pointer. */
import type { SliceLabel, WindowReply } from "../../api/generated/replies";
import { lengthOf, type Span } from "./span";

/** An event that is a pixel wide, or alone in its pixel. A crowd is the several events that start in one pixel. */
export interface Slice extends Span {
  /** For a crowd, these two are of its longest event. */
  row: number;
  label: SliceLabel;
  count: number;
  /** How much of its pixel the lane covers. Undefined for a slice that is drawn at its own width. */
  busyShare?: number;
}

/** Times are those of the lane's own rank. */
export interface Lane extends Span {
  pixels: number;
  slices: Slice[];
  values: number[];
  /** The lanes of the same reply, this one included. */
  batch: Lane[];
}

const UNNAMED: SliceLabel = { name: "", role: "" };

export function decodeLanes({ pixels, lanes, labels }: WindowReply, window: Span): Lane[] {
  const pixelNs = lengthOf(window) / pixels;
  const labelled = (id = 0) => labels[id] ?? UNNAMED;
  const batch: Lane[] = [];
  const decoded = lanes.map((lane): Lane => {
    if (lane.type === "counter") return { ...window, pixels, batch, slices: [], values: lane.values };
    const { slices, crowds } = lane;
    let [right, row, pixel] = [0, 0, 0];
    const alone = slices.duration_ns.map((durationNs, index): Slice => {
      const left = right + (slices.gap_ns[index] ?? 0);
      [right, row] = [left + durationNs, row + (slices.row_step[index] ?? 0)];
      const busyShare = durationNs < pixelNs ? durationNs / pixelNs : undefined;
      return { left, right, row, label: labelled(slices.label[index]), count: 1, busyShare };
    });
    row = 0;
    const crowded = crowds.count.map((count, index): Slice => {
      [pixel, row] = [pixel + (crowds.pixel_step[index] ?? 0), row + (crowds.row_step[index] ?? 0)];
      const left = window.left + pixel * pixelNs;
      const busyShare = (crowds.busy_percent[index] ?? 0) / 100;
      return { left, right: left + pixelNs, row, label: labelled(crowds.label[index]), count, busyShare };
    });
    return { ...window, pixels, batch, slices: alone.concat(crowded), values: [] };
  });
  batch.push(...decoded);
  return batch;
}

export const pixelAt = (lane: Lane, ns: number) => Math.floor(((ns - lane.left) / lengthOf(lane)) * lane.pixels);

/** The slice at a time or else the nearest within reach, so that a hairline can be hit. */
export function sliceAt(lane: Lane, ns: number, reachNs: number): Slice | undefined {
  let found: Slice | undefined;
  for (const slice of lane.slices) {
    const distanceNs = Math.max(slice.left - ns, ns - slice.right, 0);
    if (distanceNs < reachNs) [found, reachNs] = [slice, distanceNs];
  }
  return found;
}
