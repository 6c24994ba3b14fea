import { useRoute } from "../api/client";
import type { KernelRow, KernelSummary, Ranking } from "../api/generated/replies";
import { Await } from "../components/Await";
import { Split } from "../components/Bars";
import { Answer, Card } from "../components/basics";
import { Segmented } from "../components/controls";
import { TopChart, TopCount, useTopCount } from "../components/TopChart";
import { DEVICE_COLOR, PALETTE } from "../lib/colors";
import { percent, time } from "../lib/format";
import { shortName } from "../lib/names";
import { update, useChoice, usePageState } from "../state/url";
import { columnsOf, nameOr, TERMS } from "../table/columns";
import { ServerTable } from "../table/ServerTable";

const GROUPINGS = { Kernel: "Kernel", KernelNameAndOpName: "Kernel, operator and launch" };

const STYLE = {
  calls: { width: 58 },
  total_us: { bar: DEVICE_COLOR },
  mean_us: { width: 74 },
  max_us: { width: 74 },
  min_us: { width: 74 },
  blocks_per_sm: { isOptional: true },
  occupancy_percent: { isOptional: true },
};

export const KERNEL_COLUMNS = columnsOf("KernelRow", { style: STYLE });

const LAUNCH_COLUMNS = columnsOf("KernelLaunchRow", {
  first: ["name", "operator", "calls", "total_us", "mean_us", "max_us", "min_us", "blocks_per_sm", "occupancy_percent"],
  style: {
    ...STYLE,
    operator: { grow: 2, render: ({ operator }) => nameOr(operator, "no operator") },
    grid: { width: 104 },
    block: { width: 92 },
  },
});

export function KernelView() {
  const [grouping, setGrouping] = useChoice("group_by", ["Kernel", "KernelNameAndOpName"]);
  const { search } = usePageState();
  const query = useRoute("ui/kernels/summary", { limit: useTopCount()[0] }, { keepPrevious: true });
  const regroup = (choice: typeof grouping) => {
    setGrouping(choice);
    update({ search: undefined });
  };
  const table = {
    name: "kernels",
    sortedBy: "total_us",
    initialSearch: search,
    actions: <Segmented label="Group by" choices={GROUPINGS} value={grouping} onChange={regroup} />,
  } as const;
  const openLaunches = ({ name }: KernelRow) => update({ group_by: "KernelNameAndOpName", search: name.slice(0, 400) });
  return (
    <Await query={query}>
      {(summary) => (
        <>
          <Leader ranking={summary.ranking} />
          <div className="wide-narrow">
            <Card title="Kernel time" hint="The sum of each kernel's runs, on all streams." actions={<TopCount />}>
              <TopChart ranking={summary.ranking} color={DEVICE_COLOR} hasShares />
            </Card>
            <TensorCoreCard summary={summary} />
          </div>
          <Card
            title="Kernels"
            actions={grouping === "Kernel" && <small>Click a row for its operators and launches.</small>}
          >
            {grouping === "Kernel" ? (
              <ServerTable
                key={`by name ${search}`}
                {...table}
                route="ui/tables/kernels"
                columns={KERNEL_COLUMNS}
                onOpen={openLaunches}
              />
            ) : (
              <ServerTable
                key={`by launch ${search}`}
                {...table}
                route="ui/tables/kernels-by-launch"
                columns={LAUNCH_COLUMNS}
              />
            )}
          </Card>
        </>
      )}
    </Await>
  );
}

function TensorCoreCard({ summary: { ranking, tensor_core_us } }: { summary: KernelSummary }) {
  const { hint } = TERMS.KernelRow.uses_tensor_cores;
  return (
    <Card title="Tensor Cores" hint="Kernel time, by whether the kernel uses Tensor Cores or AMD matrix cores.">
      <Split
        parts={[
          { name: "Using Tensor Cores", hint, valueUs: tensor_core_us, color: DEVICE_COLOR },
          { name: "Not using them", hint, valueUs: ranking.total_us - tensor_core_us, color: PALETTE.grey },
        ]}
      />
    </Card>
  );
}

function Leader({ ranking: { entries, total_us } }: { ranking: Ranking }) {
  const [first] = entries;
  if (!first) return <Answer>No kernel ran in this selection.</Answer>;
  return (
    <Answer>
      Kernels run for {time(total_us)} in all. <b title={first.name}>{shortName(first.name)}</b> takes the most:{" "}
      {time(first.time_us)}, or {percent((100 * first.time_us) / total_us)}.
    </Answer>
  );
}
