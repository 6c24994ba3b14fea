import { useRoute } from "../api/client";
import { Await } from "../components/Await";
import { Split } from "../components/Bars";
import { Answer, Card, Name } from "../components/basics";
import { Segmented } from "../components/controls";
import { ranked, type Ranking, TopChart, TopCount, useTopCount } from "../components/TopChart";
import { DEVICE_COLOR, PALETTE } from "../lib/colors";
import { bytes, count, decimal, percent, time } from "../lib/format";
import { shortName } from "../lib/names";
import { update, useChoice, usePageState } from "../state/url";
import {
  type Column,
  countColumn,
  nameColumn,
  percentColumn,
  textColumn,
  timeColumn,
  timelineColumn,
} from "../table/columns";
import { ServerTable } from "../table/ServerTable";

export type KernelRow = Record<string, string | number | null>;

const GROUPINGS = { Kernel: "Kernel", KernelNameAndOpName: "Kernel, operator and launch" };
const TENSOR_CORES = "Whether the kernel's name shows that it runs on Tensor Cores or AMD matrix cores.";
const NARROW = { width: 74 };

const STATISTICS: Column<KernelRow>[] = [
  countColumn("Calls", "Calls", "How often it ran.", { width: 58 }),
  timeColumn("Total Duration (us)", "Total", "The sum of its runs.", { bar: DEVICE_COLOR, width: 84 }),
  timeColumn("Mean Duration (us)", "Mean", "Its mean run.", NARROW),
  timeColumn("Max Duration (us)", "Max", "Its longest run.", NARROW),
  timeColumn("Min Duration (us)", "Min", "Its shortest run.", NARROW),
  countColumn("Mean Blocks Per SM", "Blocks per SM", "Blocks in the grid per multiprocessor. Below 1, some sit idle.", {
    format: decimal,
    width: 64,
  }),
  percentColumn(
    "Mean Est. Achieved Occupancy (%)",
    "Occupancy",
    "Resident threads as a share of the most that fit, estimated from the launch.",
  ),
  timelineColumn("Slowest Event", "device"),
];

export const KERNEL_COLUMNS: Column<KernelRow>[] = [
  nameColumn("Name", "Name"),
  textColumn("Tensor Cores Used", "Tensor Cores", TENSOR_CORES, 64),
  ...STATISTICS,
];

const LAUNCH_COLUMNS: Column<KernelRow>[] = [
  nameColumn("Name", "Name"),
  {
    ...nameColumn<KernelRow>("Operator", "Operator", 2),
    render: ({ Operator }) =>
      Operator === "CallTreeRoot" ? <span className="muted">no operator</span> : <Name name={String(Operator)} />,
  },
  ...STATISTICS.slice(0, -1),
  textColumn("Grid", "Grid", "Blocks per dimension.", 104),
  textColumn("Block", "Block", "Threads per block and dimension.", 92),
  countColumn("Register Per Thread", "Registers", "Registers per thread.", { format: count, width: 76 }),
  countColumn("Shared Memory", "Shared memory", "Shared memory per block.", {
    format: bytes,
    unit: "bytes",
    width: 78,
  }),
  textColumn("Kernel Uses Tensor Cores", "Tensor Cores", TENSOR_CORES, 60),
  textColumn(
    "Op is Tensor Cores eligible",
    "Operator eligible",
    "Whether the operator has a Tensor Core implementation.",
    72,
  ),
  ...STATISTICS.slice(-1),
];

export function KernelView() {
  const [grouping, setGrouping] = useChoice("group_by", ["Kernel", "KernelNameAndOpName"]);
  const { search } = usePageState();
  const top = useRoute<{ total: Ranking }>("kernel", { limit: useTopCount()[0] }, { keepPrevious: true });
  const tensorCores = useRoute<{ total: Ranking }>("kernel/tc_pie", {}, { keepPrevious: true });
  return (
    <Await query={top}>
      {({ total }) => (
        <>
          <Leader total={total} />
          <div className="wide-narrow">
            <Card title="Kernel time" hint="The sum of each kernel's runs, on all streams." actions={<TopCount />}>
              <TopChart ranking={total} color={DEVICE_COLOR} hasShares />
            </Card>
            <Card title="Tensor Cores" hint="Kernel time, by whether the kernel uses Tensor Cores or AMD matrix cores.">
              <Await query={tensorCores}>
                {(shares) => (
                  <Split
                    parts={ranked(shares.total).map(({ name, value }, index) => ({
                      name: index ? "Not using them" : name,
                      hint: TENSOR_CORES,
                      valueUs: value * total.sum,
                      color: index ? PALETTE.grey : DEVICE_COLOR,
                    }))}
                  />
                )}
              </Await>
            </Card>
          </div>
          <Card
            title="Kernels"
            actions={grouping === "Kernel" && <small>Click a row for its operators and launches.</small>}
          >
            <ServerTable<KernelRow>
              key={`${grouping} ${search}`}
              name="kernels"
              route="kernel/table"
              params={{ group_by: grouping }}
              columns={grouping === "Kernel" ? KERNEL_COLUMNS : LAUNCH_COLUMNS}
              sortedBy="Total Duration (us)"
              initialSearch={search}
              actions={
                <Segmented
                  label="Group by"
                  choices={GROUPINGS}
                  value={grouping}
                  onChange={(choice) => (setGrouping(choice), update({ search: undefined }))}
                />
              }
              onOpen={
                grouping === "Kernel"
                  ? (row) => update({ group_by: "KernelNameAndOpName", search: String(row.Name).slice(0, 400) })
                  : undefined
              }
            />
          </Card>
        </>
      )}
    </Await>
  );
}

function Leader({ total }: { total: Ranking }) {
  const first = ranked(total)[0];
  if (!first) return <Answer>No kernel ran in this selection.</Answer>;
  return (
    <Answer>
      Kernels run for {time(total.sum)} in all. <b title={first.name}>{shortName(first.name)}</b> takes the most:{" "}
      {time(first.value)}, or {percent((100 * first.value) / total.sum)}.
    </Answer>
  );
}
