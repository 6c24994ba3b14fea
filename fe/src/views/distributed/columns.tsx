import { Link } from "../../components/basics";
import { PALETTE, roleColor } from "../../lib/colors";
import {
  bytesColumn,
  type Column,
  countColumn,
  nameColumn,
  rateColumn,
  textColumn,
  timeColumn,
} from "../../table/columns";

type Row = Record<string, string | number | null>;

const COMMUNICATION = { bar: roleColor("Communication") };
const WAITING = { bar: PALETTE.orange };
const TRANSFER = "The part of the latency that every rank has: that of the last rank to arrive.";

const WORKER: Column<Row> = {
  key: "worker",
  title: "Worker",
  grow: 2,
  render: ({ worker }) => (
    <span>
      <Link to={{ view: "Overview", worker: String(worker) }}>{worker}</Link>
    </span>
  ),
};

export const BANDWIDTH_COLUMNS: Column<Row>[] = [
  nameColumn("name", "Collective"),
  textColumn("group", "Group", "The process group's name, where the trace records it.", 70),
  countColumn("group_size", "Ranks", "The size of the process group."),
  bytesColumn("message_bytes", "Message size", "The output of an all-gather, and otherwise the input."),
  countColumn("calls", "Calls", "A collective counts once, however many ranks take part."),
  timeColumn("transfer_us", "Transfer", TRANSFER, COMMUNICATION),
  timeColumn("mean_transfer_us", "Mean transfer", "The transfer time per call."),
  timeColumn("mean_wait_us", "Mean wait", "How long a rank waits in it for the last one to arrive.", WAITING),
  rateColumn("algorithm_gb_per_s", "Algorithm bandwidth", "The message size over the transfer time."),
  rateColumn("bus_gb_per_s", "Bus bandwidth", "The algorithm bandwidth, scaled to compare with the speed of a link."),
];

export const OPERATION_COLUMNS: Column<Row>[] = [
  WORKER,
  nameColumn("name", "Collective"),
  countColumn("calls", "Calls", "How often this worker called it."),
  bytesColumn("total_bytes", "Total size", "The sum of its inputs. Gloo needs record_shapes=True for it."),
  bytesColumn("mean_bytes", "Mean size", "The size of its input per call."),
  timeColumn("latency_us", "Latency", "The time in which any of its kernels, or without them its calls, ran.", WAITING),
  timeColumn("mean_latency_us", "Mean latency", "The latency per call."),
  timeColumn("transfer_us", "Transfer", TRANSFER, COMMUNICATION),
  timeColumn("mean_transfer_us", "Mean transfer", "The transfer time per call."),
];

export const RANK_COLUMNS: Column<Row>[] = [
  WORKER,
  countColumn("rank", "Rank", "From the trace, or else from its file's name.", { width: 58 }),
  textColumn("host", "Node", "The host's name, where the trace records it."),
  textColumn("process", "Process", "The process id.", 80),
  { ...textColumn<Row>("devices", "Devices", "The GPUs that ran its work."), grow: 3 },
  timeColumn("step_us", "Step", "Its mean step."),
  timeColumn("computation_us", "Computation only", "Computation with no collective running.", {
    bar: roleColor("Kernel"),
    width: 100,
  }),
  timeColumn("communication_us", "Exposed communication", "Collectives with no computation running.", {
    ...COMMUNICATION,
    width: 116,
  }),
  timeColumn("wait_us", "Wait", "Time in collectives, waiting for the last rank to arrive.", WAITING),
];
