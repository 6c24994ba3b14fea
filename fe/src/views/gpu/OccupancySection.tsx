import { useRoute } from "../../api/client";
import { Answer, Card, Notes } from "../../components/basics";
import { DEVICE_COLOR, PALETTE } from "../../lib/colors";
import { decimal, orAbsent, percent, plural } from "../../lib/format";
import {
  bytesColumn,
  type Column,
  countColumn,
  nameColumn,
  percentColumn,
  textColumn,
  timeColumn,
  timelineColumn,
} from "../../table/columns";
import { ServerTable } from "../../table/ServerTable";
import { type Gpu, GPU_HINTS } from "../overview/OverviewCards";
import { OverTime } from "./OverTime";

type Row = Record<string, string | number | null>;

const LINES = [
  { key: "utilization_percent", name: "Utilization", color: DEVICE_COLOR },
  { key: "sm_efficiency_percent", name: "SM efficiency", color: PALETTE.green },
  { key: "occupancy_percent", name: "Occupancy", color: PALETTE.orange },
];

const COLUMNS: Column<Row>[] = [
  nameColumn("name", "Kernel"),
  countColumn("calls", "Calls", "How often it ran with this launch configuration.", { width: 54 }),
  timeColumn("total_us", "Total", "The sum of its runs.", { bar: DEVICE_COLOR, width: 80 }),
  percentColumn(
    "theoretical_percent",
    "Theoretical",
    "The threads that fit on a multiprocessor, as a share of its limit.",
    { width: 88 },
  ),
  percentColumn(
    "achieved_percent",
    "Achieved",
    "The theoretical occupancy, lowered where the grid is too small to reach it. * marks a corrected false 0.",
    {
      width: 76,
      render: (row) => (
        <span>{(row.is_corrected ? "* " : "") + orAbsent(percent, row.achieved_percent as number | null)}</span>
      ),
    },
  ),
  textColumn("limiter", "Limited by", "What stops more threads from running at once.", 112),
  countColumn(
    "waves",
    "Waves",
    "How many times over the grid fills the GPU. Just above a whole number, the last wave is mostly empty.",
    { format: decimal, width: 62 },
  ),
  textColumn("grid", "Grid", "Blocks per dimension.", 104),
  textColumn("block", "Block", "Threads per block and dimension.", 92),
  countColumn("registers_per_thread", "Registers", "Registers per thread.", { width: 74 }),
  bytesColumn("shared_memory_bytes", "Shared memory", "Shared memory per block.", { width: 76 }),
  timelineColumn("event", "device"),
];

export function OccupancySection({ gpu }: { gpu: Gpu }) {
  const facts = useRoute<{ corrected_kernels: number; corrected_percent: number; has_limits: boolean }>(
    "gpu/occupancy",
    { device: gpu.id, limit: 0 },
  ).data;
  const notes = [
    ...(facts?.corrected_kernels
      ? [
          `The profiler recorded a false 0 for ${plural(facts.corrected_kernels, "kernel")}, with ${percent(facts.corrected_percent)} of the kernel time. Their occupancy is recomputed, here and in every view, and marked * below.`,
        ]
      : []),
    ...(facts?.has_limits === false
      ? [
          "This trace lacks the registers or the device's limits that occupancy is worked out from. Only NVIDIA traces have them.",
        ]
      : []),
  ];
  return (
    <>
      <Answer>
        Kernels run for <b title={GPU_HINTS.utilization}>{percent(gpu.utilization_percent)}</b> of the time
        {gpu.occupancy_percent !== null && (
          <>
            , at a mean occupancy of <b title={GPU_HINTS.occupancy}>{percent(gpu.occupancy_percent)}</b>
          </>
        )}
        .{" "}
        {gpu.occupancy_percent !== null && "Tensor Core kernels need little occupancy, so judge those by the roofline."}
      </Answer>
      <Notes notes={notes} />
      <Card
        title="Over time"
        hint="Means over short stretches. Idle time counts as 0."
        actions={<small>Drag to select a range.</small>}
      >
        <OverTime
          device={gpu.id}
          label="Utilization and occupancy over time"
          lines={LINES}
          format={percent}
          max={100}
        />
      </Card>
      <Card title="Occupancy by kernel" hint="One row per kernel and launch configuration.">
        <ServerTable
          name="occupancy"
          route="gpu/occupancy"
          params={{ device: gpu.id }}
          columns={COLUMNS}
          sortedBy="total_us"
        />
      </Card>
    </>
  );
}
