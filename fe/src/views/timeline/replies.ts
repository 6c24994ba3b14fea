/** What the timeline's routes answer. Times are nanoseconds since the rank's first event. */

export type Table = "host" | "frames" | "device" | "marks";

export interface SliceTrack {
  id: number;
  name: string;
  kind: Table;
  lanes: number;
  events: number;
  is_secondary: boolean;
}

export interface CounterTrack {
  id: number;
  name: string;
  kind: "percent" | "bytes";
  lanes: number;
  hint: string;
  peak: number;
}

export type Track = SliceTrack | CounterTrack;

export const isCounter = (track: Track): track is CounterTrack => "peak" in track;

export interface Group {
  name: string;
  note: string;
  is_device: boolean;
  activity: CounterTrack | null;
  tracks: Track[];
}

export interface Step {
  name: string;
  start_ns: number;
  end_ns: number;
}

export interface Layout {
  end_ns: number;
  work_start_ns: number;
  work_end_ns: number;
  steps: Step[];
  groups: Group[];
}

export interface Alignment {
  worker: string;
  offset_ns: number;
  method: "clock" | "collectives";
  matched: number;
  skew_ns: number | null;
}

export interface Label {
  name: string;
  role: string;
}

export interface SampledSlices {
  slices: Record<"gap_ns" | "duration_ns" | "row_step" | "label", number[]>;
  crowds: Record<"pixel_step" | "count" | "busy_percent" | "row_step" | "label", number[]>;
}

export interface WindowReply {
  pixels: number;
  lanes: (SampledSlices | { values: number[] })[];
  labels: Label[];
}

export interface Position {
  track: number;
  lane: number;
  start_ns: number;
  end_ns: number;
}

export interface Placed extends Position {
  event: string;
  name: string;
  duration_ns: number;
}

export interface Link extends Placed {
  relation: string;
  is_cause: boolean;
}

/** The same collective on another rank. */
export interface Peer extends Placed {
  worker: string;
}

export type Side = "left" | "right" | "up" | "down";

export interface Details extends Placed {
  kind: string;
  role: string;
  step: string | null;
  modules: string[];
  stack: string[];
  is_origin_forward?: boolean;
  links: Link[];
  arrows: [Position, Position][];
  neighbours: Partial<Record<Side, string>>;
  inputs?: string[];
  self_ns?: number | null;
  device_events?: number;
  device_ns?: number;
  launch_delay_ns?: number | null;
  bytes?: number | null;
  grid?: number[];
  block?: number[];
  occupancy_percent?: number | null;
}

export interface Matches {
  total: number;
  before: number;
  density: number[];
}
