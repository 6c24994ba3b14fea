/** Keeps the lanes on screen loaded for the view. A lane stays, to be drawn scaled, until its next window is here. */
import { get, type Params } from "../../api/client";
import { decodeLanes, type Lane } from "./lanes";
import type { Rank } from "./ranks";
import { trackKey } from "./rows";
import { Signal } from "./signal";
import { lengthOf, padded, shifted, type Span } from "./span";

/** Loaded on either side, as a share of the view, so that panning finds something there. */
const MARGIN = 0.16;
/** These two bound the size of one reply, on any screen. */
const LANE_PIXELS_A_REQUEST = 40_000;
const LANES_A_REQUEST = 100;
const LANES_KEPT = 200;

export interface LaneId {
  rank: Rank;
  track: number;
  lane: number;
}

export interface Wanted {
  lanes: LaneId[];
  view: Span;
  width: number;
}

const keyOf = ({ rank, track, lane }: LaneId) => `${trackKey(rank, track)}:${lane}`;

/** Pixels lie on a grid from time 0, so that panning does not regroup the events in them. */
export function windowFor(view: Span, pixelNs: number): Span & { pixels: number } {
  const { left, right } = padded(view, MARGIN);
  const [first, last] = [Math.floor(left / pixelNs), Math.ceil(right / pixelNs)];
  return { left: Math.round(first * pixelNs), right: Math.round(last * pixelNs), pixels: last - first };
}

export class Loader extends Signal {
  isBusy = false;
  error?: Error;
  private wanted?: Wanted;
  private loaded = new Map<string, { lane: Lane; view: Span; pixelNs: number }>();

  constructor(private request = (params: Params) => get("timeline/window", params)) {
    super();
  }

  lane = (id: LaneId) => this.loaded.get(keyOf(id))?.lane;

  /** One round of requests runs at a time, and the next asks for the latest view. So none pile up. */
  async want(wanted = this.wanted) {
    this.wanted = wanted;
    if (this.isBusy) return;
    for (let round; (round = this.round()).length;) {
      this.isBusy = true;
      this.notify();
      const failure = (await Promise.allSettled(round)).find((result) => result.status === "rejected");
      [this.isBusy, this.error] = [false, failure?.reason as Error | undefined];
      this.evict();
      this.notify();
      if (failure) return;
    }
  }

  private round(): Promise<void>[] {
    if (!this.wanted?.width) return [];
    const { lanes, view, width } = this.wanted;
    const pixelNs = lengthOf(view) / width;
    const stale = lanes.filter((id) => !this.isFresh(id, view, pixelNs));
    return [...new Set(stale.map((id) => id.rank))].flatMap((rank) => {
      const window = windowFor(shifted(view, -rank.offset_ns), pixelNs);
      const own = stale.filter((id) => id.rank === rank);
      const size = Math.min(LANES_A_REQUEST, Math.floor(LANE_PIXELS_A_REQUEST / window.pixels) || 1);
      const batches = Array.from({ length: Math.ceil(own.length / size) }, (_, i) =>
        own.slice(i * size, (i + 1) * size),
      );
      return batches.map((batch) => this.load(rank, batch, window, { view, pixelNs }));
    });
  }

  private isFresh(id: LaneId, view: Span, pixelNs: number): boolean {
    const found = this.loaded.get(keyOf(id));
    const needed = shifted(padded(view, MARGIN / 2), -id.rank.offset_ns);
    if (!found || Math.abs(found.pixelNs / pixelNs - 1) > 1e-4) return false;
    return found.view === view || (found.lane.left <= needed.left && needed.right <= found.lane.right);
  }

  private async load(
    rank: Rank,
    ids: LaneId[],
    window: Span & { pixels: number },
    made: { view: Span; pixelNs: number },
  ) {
    const { left, right, pixels } = window;
    const lanes = ids.map(({ track, lane }) => `${track}:${lane}`).join();
    const reply = await this.request({ ...rank.params, left_us: left / 1000, right_us: right / 1000, pixels, lanes });
    const decoded = decodeLanes(reply, { left, right });
    ids.forEach((id, index) => {
      const lane = decoded[index];
      if (!lane) throw new Error("/timeline/window answered with too few lanes");
      this.loaded.set(keyOf(id), { lane, ...made });
    });
  }

  private evict() {
    const needed = new Set(this.wanted?.lanes.map(keyOf));
    for (const key of this.loaded.keys())
      if (this.loaded.size > LANES_KEPT && !needed.has(key)) this.loaded.delete(key);
  }
}
