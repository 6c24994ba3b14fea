export const PLACES = { operator: "Operator", module: "Module", annotation: "Annotation", source_line: "Line" };

export type Place = keyof typeof PLACES;
export type Holders = Record<Place, { name: string; size_bytes: number }[]>;

export interface MemorySummary {
  device: string;
  devices: string[];
  capacity_bytes: number | null;
  is_running_sum: boolean;
  has_addresses: boolean;
  start_us: number;
  end_us: number;
  out_of_memory: { time_us: number; size_bytes: number }[];
  peak: {
    time_us: number;
    allocated_bytes: number;
    earlier_bytes: number;
    event: number;
    operator: string;
    holders: Holders;
  } | null;
  growth: { per_step_bytes: number | null; holders: Holders };
}

export const isGrowing = ({ growth }: MemorySummary) => (growth.per_step_bytes ?? 0) > 0;
