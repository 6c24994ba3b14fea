/** Stacks the ranks' groups and tracks into rows, and finds what lies at a height. */
import type { GroupInfo } from "../../api/generated/replies";
import type { Rank } from "./ranks";
import { clamp } from "./span";
import { isCounter, type Track } from "./trackKinds";

export const LANE_PX = 17;
export const RULER_PX = 40;
export const PADDING_PX = 2;
const HEADER_PX = 22;
const COUNTER_PX = 24;

export interface Row {
  key: string;
  rank: Rank;
  group: GroupInfo;
  isHeader: boolean;
  /** What is drawn in it. For a header, that is the activity of a folded group. */
  track?: Track;
  /** How many of the track's lanes show. */
  lanes: number;
  /** Undefined if there is nothing to fold. */
  isFolded?: boolean;
  isPinned: boolean;
  top: number;
  height: number;
}

export interface Choices {
  /** By key, the folds that differ from the default. */
  folds: Record<string, boolean>;
  pins: string[];
  hasCounters: boolean;
  /** The annotations and waits below a stream. */
  hasMarks: boolean;
}

export const trackKey = (rank: Rank, id: number) => `${rank.worker}/${id}`;
const groupKey = (rank: Rank, group: GroupInfo) => `${rank.worker}/group ${rank.groups.indexOf(group)}`;

export const isStreamMarks = (track: Track) => track.kind === "marks" && track.is_secondary;

/** All ranks' GPUs come first, so that their streams can be compared. Pinned tracks come before them. */
export function arrange(ranks: Rank[], { folds, pins, hasCounters, hasMarks }: Choices): Row[] {
  const groups = ranks.flatMap((rank) => rank.groups.map((group) => ({ rank, group })));
  const place = ({ group }: { group: GroupInfo }) => (group.is_device ? 0 : group.activity ? 1 : 2);
  const rows = groups
    .sort((a, b) => place(a) - place(b))
    .flatMap(({ rank, group }): Row[] => {
      const key = groupKey(rank, group);
      const yieldsToGpus = ranks.length > 1 && !group.is_device && rank.groups.some((other) => other.is_device);
      const isFolded = folds[key] ?? (yieldsToGpus || !group.activity);
      const track = (isFolded && group.activity) || undefined;
      const hasCalls = rank.groups.some(({ tracks }) => tracks.some(({ kind }) => kind === "host"));
      const common = { rank, group, top: 0, isPinned: false };
      const members = group.tracks.map((member): Row => {
        const own = trackKey(rank, member.id);
        const isPinned = pins.includes(own);
        return {
          ...common,
          ...sized(member, folds[own], hasCalls),
          key: own,
          isHeader: false,
          track: member,
          isPinned,
        };
      });
      const isHidden = ({ key, track }: Row) =>
        track && (isCounter(track) ? !hasCounters : !hasMarks && isStreamMarks(track) && folds[key] !== false);
      const isShown = (row: Row) => row.isPinned || !(isFolded || isHidden(row));
      const header = { ...common, key, isHeader: true, track, lanes: track ? 1 : 0, isFolded, height: HEADER_PX };
      return [header, ...members.filter(isShown)];
    })
    .sort((a, b) => Number(b.isPinned) - Number(a.isPinned));
  rows.reduce((top, row) => (row.top = top) + row.height, 0);
  return rows;
}

function sized(track: Track, fold: boolean | undefined, hasCalls: boolean): Pick<Row, "lanes" | "isFolded" | "height"> {
  if (isCounter(track)) return { lanes: 1, height: COUNTER_PX };
  const isPython = track.kind === "frames" && hasCalls;
  const isFolded = isPython || track.lanes > 1 ? (fold ?? isPython) : undefined;
  const lanes = isFolded ? Number(!isPython) : track.lanes;
  return { lanes, isFolded, height: Math.max(1, lanes) * LANE_PX + 2 * PADDING_PX };
}

/** The folds that must be open for a lane to show. */
export function unfolding(rank: Rank, id: number): Record<string, boolean> {
  const group = rank.groups.find(({ tracks }) => tracks.some((track) => track.id === id));
  return group ? { [groupKey(rank, group)]: false, [trackKey(rank, id)]: false } : {};
}

export const heightOf = (rows: Row[]) => rows.reduce((sum, row) => sum + row.height, 0);

/** The rows as a canvas of some height shows them, below the ruler. */
export class Screen {
  /** Where the rows that scroll begin. */
  readonly ceiling: number;
  private readonly holdsPins: boolean;

  constructor(
    readonly rows: Row[],
    readonly scrollTop: number,
    readonly height: number,
  ) {
    const pinnedPx = heightOf(rows.filter((row) => row.isPinned));
    // Pinned tracks that would fill the screen scroll like the rest.
    this.holdsPins = pinnedPx < 0.7 * (height - RULER_PX);
    this.ceiling = RULER_PX + (this.holdsPins ? pinnedPx : 0);
  }

  isFixed = (row: Row) => row.isPinned && this.holdsPins;

  y = (row: Row) => RULER_PX + row.top - (this.isFixed(row) ? 0 : this.scrollTop);

  /** A lane that is folded away lies on the last one that shows. */
  laneY = (row: Row, lane: number) => this.y(row) + PADDING_PX + LANE_PX * clamp(lane, 0, row.lanes - 1);

  /** The rows in view or within `marginPx` of it, each with the numbers of its lanes that are. */
  visible(marginPx = 0): { row: Row; lanes: number[] }[] {
    return this.rows.flatMap((row) => {
      const from = (this.isFixed(row) ? RULER_PX : this.ceiling) - marginPx - this.y(row);
      const to = this.height + marginPx - this.y(row);
      if (from >= row.height || to <= 0) return [];
      const first = clamp(Math.floor((from - PADDING_PX) / LANE_PX), 0, row.lanes - 1);
      const length = Math.min(row.lanes, Math.ceil(to / LANE_PX)) - first;
      return [{ row, lanes: Array.from({ length }, (_, index) => first + index) }];
    });
  }

  at(y: number): { row: Row; lane: number } | undefined {
    const row = this.rows.find((one) => this.isFixed(one) === y < this.ceiling && y < this.y(one) + one.height);
    if (!row || y < RULER_PX) return;
    return { row, lane: clamp(Math.floor((y - this.y(row) - PADDING_PX) / LANE_PX), 0, row.lanes - 1) };
  }

  /** The row that shows a track or, if its group is folded, stands for it. */
  rowOf(rank: Rank, id: number): Row | undefined {
    const key = trackKey(rank, id);
    const standsFor = (row: Row) => row.isHeader && row.rank === rank && row.group.tracks.some((one) => one.id === id);
    return this.rows.find((row) => row.key === key) ?? this.rows.find(standsFor);
  }

  /** The nearest scroll position at which a lane shows. */
  scrollTo(row: Row, lane: number): number {
    const y = this.laneY(row, lane);
    if (this.isFixed(row) || (y >= this.ceiling && y + LANE_PX <= this.height)) return this.scrollTop;
    return this.scrollTop + y - clamp(y, this.ceiling + 2 * LANE_PX, this.height - 3 * LANE_PX);
  }
}
