/** What lies under the pointer. */
import type { CounterTrackInfo, StepInfo } from "../../api/generated/replies";
import { pixelAt, type Slice, sliceAt } from "./lanes";
import type { Loader } from "./loader";
import { AXIS_PX } from "./paintRuler";
import { type Row, RULER_PX, type Screen } from "./rows";
import { isCounter } from "./trackKinds";

const REACH_PX = 3;

export type Hit =
  | { kind: "step"; step: StepInfo }
  | { kind: "slice"; row: Row; lane: number; slice: Slice; event: string }
  | { kind: "counter"; track: CounterTrackInfo; value: number }
  | { kind: "fold"; row: Row };

export function hitAt(
  screen: Screen,
  loader: Loader,
  steps: StepInfo[],
  ns: number,
  y: number,
  pixelNs: number,
): Hit | undefined {
  if (y < RULER_PX) {
    const step = y >= AXIS_PX && steps.find(({ start_ns, end_ns }) => start_ns <= ns && ns < end_ns);
    return step ? { kind: "step", step } : undefined;
  }
  const found = screen.at(y);
  if (!found) return;
  const { row, lane } = found;
  const { track, rank } = row;
  if (!track || !row.lanes) return { kind: "fold", row };
  const loaded = loader.lane({ rank, track: track.id, lane });
  if (!loaded) return;
  if (isCounter(track)) {
    const value = loaded.values[pixelAt(loaded, ns - rank.offset_ns)];
    return value === undefined ? undefined : { kind: "counter", track, value };
  }
  const slice = sliceAt(loaded, ns - rank.offset_ns, REACH_PX * pixelNs);
  return slice && { kind: "slice", row, lane, slice, event: `${track.kind}:${slice.row}` };
}
