import type { Columnar } from "../../api/client";
import { Card } from "../../components/basics";
import { PALETTE } from "../../lib/colors";
import { bytes, instant, signed } from "../../lib/format";
import { bytesColumn, type Column, countColumn, nameColumn, timeColumn, timelineColumn } from "../../table/columns";
import { ServerTable } from "../../table/ServerTable";

type Row = Record<string, string | number | null>;

const SIZE = { bar: PALETTE.blue, width: 112 };
const CHANGE = { ...SIZE, format: signed(bytes) };
const MOMENT = { format: (us: number) => instant(us, 1), width: 120 };

const STATISTICS: Column<Row>[] = [
  nameColumn("Operator Name", "Operator"),
  countColumn("Calls", "Calls", "How often it was called in the selection."),
  bytesColumn("Self Size Increase (B)", "Self increase", "Its own allocations less its own releases.", CHANGE),
  bytesColumn(
    "Size Increase (B)",
    "Total increase",
    "Allocations less releases, with the operators inside it.",
    CHANGE,
  ),
  bytesColumn("Self Allocation Size (B)", "Self allocated", "The sum of its own allocations.", SIZE),
  bytesColumn(
    "Allocation Size (B)",
    "Total allocated",
    "The sum of its allocations, with the operators inside it.",
    SIZE,
  ),
  countColumn("Self Allocation Count", "Self allocations", "The number of its own allocations.", { width: 96 }),
  countColumn("Allocation Count", "Total allocations", "The number of allocations, with the operators inside it.", {
    width: 96,
  }),
];

const EVENTS: Column<Row>[] = [
  nameColumn("Operator", "Allocated by"),
  bytesColumn("Size (B)", "Size", "The block's size.", SIZE),
  timeColumn("Allocation Time (us)", "Allocated at", "Empty if it was before the recording.", MOMENT),
  timeColumn("Release Time (us)", "Released at", "Empty if it was not released in the recording.", MOMENT),
  timeColumn("Duration (us)", "Lifetime", "From its allocation to its release.", { bar: PALETTE.grey }),
  timelineColumn("Event", "host"),
];

/** These routes key their rows by device. */
function ofDevice(reply: unknown) {
  const { columns, rows, total_rows } = reply as {
    columns: Columnar["columns"];
    rows: Record<string, unknown[][]>;
    total_rows: number;
  };
  return { data: { columns, rows: Object.values(rows)[0] ?? [] }, total_rows };
}

function MemoryTable(props: { name: string; route: string; device: string; columns: Column<Row>[]; sort: string }) {
  const params = { device: props.device, memory_metric: "B", time_metric: "us", sort: props.sort };
  return <ServerTable<Row> {...props} params={params} toPage={ofDevice} sortedBy={props.sort} visibleRows={12} />;
}

export function StatisticsCard({ device }: { device: string }) {
  return (
    <Card title="Memory by operator">
      <MemoryTable
        name="memory by operator"
        route="memory"
        device={device}
        columns={STATISTICS}
        sort="Self Size Increase (B)"
      />
    </Card>
  );
}

export function EventsCard({ device }: { device: string }) {
  return (
    <Card title="Blocks" hint="The blocks that are allocated or released in the selection.">
      <MemoryTable name="memory blocks" route="memory_events" device={device} columns={EVENTS} sort="Size (B)" />
    </Card>
  );
}
