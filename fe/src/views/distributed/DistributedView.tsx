import { useMemo } from "react";
import { useRoute } from "../../api/client";
import { Await } from "../../components/Await";
import { Card, Notes } from "../../components/basics";
import { StackedBars } from "../../components/StackedBars";
import { PALETTE, roleColor } from "../../lib/colors";
import { ServerTable } from "../../table/ServerTable";
import { BANDWIDTH_COLUMNS, OPERATION_COLUMNS, RANK_COLUMNS } from "./columns";
import { HeatMapCard } from "./HeatMap";
import { DistributedAnswer, type JobSummary } from "./Summary";

export interface ByWorker {
  metadata: { legends: string[]; workers: string[] };
  data: { all: Record<string, number[]> };
}

// These replies are the same whichever worker the top bar names.
const JOB = { worker: undefined };
const OPTIONS = { allRanks: true, keepPrevious: true };

export function DistributedView() {
  const summary = useRoute<JobSummary>("distributed/summary", JOB, OPTIONS);
  return (
    <Await query={summary}>
      {(job) => (
        <>
          <DistributedAnswer job={job} hasLinks />
          <Notes notes={job.notes} />
          {job.ranks > 1 && <HeatMapCard isCompared={job.is_compared} />}
          <Panels isCompared={job.is_compared} />
          <Card title="Bandwidth" hint="By collective, process group and message size, as nccl-tests defines it.">
            <ServerTable
              name="bandwidth"
              route="distributed/bandwidth"
              params={JOB}
              allRanks
              columns={BANDWIDTH_COLUMNS}
              sortedBy="transfer_us"
              visibleRows={10}
            />
          </Card>
          <Card title="Collectives by worker">
            <ServerTable
              name="collectives"
              route="distributed/operations"
              params={JOB}
              allRanks
              columns={OPERATION_COLUMNS}
              visibleRows={10}
            />
          </Card>
          <Card title="Ranks and devices" hint="Times are means per step.">
            <ServerTable
              name="ranks"
              route="distributed/ranks"
              params={JOB}
              allRanks
              columns={RANK_COLUMNS}
              visibleRows={10}
            />
          </Card>
        </>
      )}
    </Await>
  );
}

function Panels({ isCompared }: { isCompared: boolean }) {
  const overlap = useRoute<ByWorker>("distributed/overlap", { ...JOB, steps: 0 }, OPTIONS);
  const wait = useRoute<ByWorker>("distributed/waittime", { ...JOB, steps: 0 }, { ...OPTIONS, enabled: isCompared });
  return (
    <div className={isCompared ? "halves" : undefined}>
      <Await query={overlap}>{(reply) => <OverlapCard reply={reply} />}</Await>
      {isCompared && <Await query={wait}>{(reply) => <WaitCard reply={reply} />}</Await>}
    </div>
  );
}

const OVERLAP_COLORS = [roleColor("Kernel"), PALETTE.indigo, roleColor("Communication"), PALETTE.grey];
const WAIT_COLORS = [roleColor("Communication"), PALETTE.orange];

export function OverlapCard({ reply }: { reply: ByWorker }) {
  return (
    <Card
      title="Computation and communication"
      hint="The mean step of each rank. Communication that overlaps computation costs no time."
    >
      <WorkerBars label="Computation and communication by rank" reply={reply} colors={OVERLAP_COLORS} />
    </Card>
  );
}

export function WaitCard({ reply }: { reply: ByWorker }) {
  return (
    <Card
      title="Transfer and waiting"
      hint="Per step. A collective's shortest time on any rank is transfer. The rest is waiting for the last rank to arrive."
    >
      <WorkerBars label="Transfer and waiting by rank" reply={reply} colors={WAIT_COLORS} />
    </Card>
  );
}

function WorkerBars({ label, reply, colors }: { label: string; reply: ByWorker; colors: string[] }) {
  const { workers, legends } = reply.metadata;
  const series = useMemo(
    () =>
      legends.map((name, part) => ({
        name,
        color: colors[part] ?? "",
        valuesUs: workers.map((worker) => reply.data.all[worker]?.[part] ?? 0),
      })),
    [reply, workers, legends, colors],
  );
  return <StackedBars label={label} categories={workers} series={series} height={220} />;
}
