import { useRoute } from "../../api/client";
import { Await } from "../../components/Await";
import { Card, Notes } from "../../components/basics";
import { ServerTable } from "../../table/ServerTable";
import { BANDWIDTH_COLUMNS, OPERATION_COLUMNS, RANK_COLUMNS } from "./columns";
import { HeatMapCard } from "./HeatMap";
import { RankCharts } from "./RankCharts";
import { DistributedAnswer } from "./Summary";

// These replies are the same whichever worker the top bar names.
const JOB = { worker: undefined };
const OPTIONS = { allRanks: true, keepPrevious: true };

export function DistributedView() {
  const summary = useRoute("distributed/summary", JOB, OPTIONS);
  const ranks = useRoute("ui/tables/ranks", JOB, OPTIONS);
  return (
    <Await query={summary}>
      {(job) => (
        <>
          <DistributedAnswer job={job} hasLinks />
          <Notes notes={job.notes} />
          {job.ranks > 1 && <HeatMapCard isCompared={job.is_compared} />}
          <Await query={ranks}>{({ data }) => <RankCharts ranks={data} isCompared={job.is_compared} />}</Await>
          <Card title="Bandwidth" hint="By collective, process group and message size, as nccl-tests defines it.">
            <ServerTable
              name="bandwidth"
              route="ui/tables/bandwidth"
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
              route="ui/tables/rank-collectives"
              params={JOB}
              allRanks
              columns={OPERATION_COLUMNS}
              visibleRows={10}
            />
          </Card>
          <Card title="Ranks and devices" hint="Times are means per step.">
            <ServerTable
              name="ranks"
              route="ui/tables/ranks"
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
