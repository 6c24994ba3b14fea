import { Link } from "../../components/basics";
import { PALETTE, roleColor } from "../../lib/colors";
import { columnsOf } from "../../table/columns";

const COMMUNICATION = { bar: roleColor("Communication") };
const WAITING = { bar: PALETTE.orange };

const WORKER = {
  render: ({ worker }: { worker: string }) => (
    <span>
      <Link to={{ view: "Overview", worker }}>{worker}</Link>
    </span>
  ),
};

export const BANDWIDTH_COLUMNS = columnsOf("BandwidthRow", {
  style: { group: { width: 70 }, transfer_us: COMMUNICATION, mean_wait_us: WAITING },
});

export const OPERATION_COLUMNS = columnsOf("RankCollectiveRow", {
  style: { worker: WORKER, latency_us: WAITING, transfer_us: COMMUNICATION },
});

export const RANK_COLUMNS = columnsOf("RankRow", {
  hide: ["overlap_us", "other_us", "transfer_us"],
  style: {
    worker: WORKER,
    process: { width: 80 },
    devices: { grow: 3 },
    computation_us: { bar: roleColor("Kernel") },
    communication_us: COMMUNICATION,
    wait_us: WAITING,
  },
});
