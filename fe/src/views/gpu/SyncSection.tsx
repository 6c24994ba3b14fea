import { useRoute } from "../../api/client";
import { Await } from "../../components/Await";
import { Answer, Card, Stat } from "../../components/basics";
import { PALETTE, roleColor } from "../../lib/colors";
import { count, decimal, orAbsent, percent, plural, time } from "../../lib/format";
import {
  bytesColumn,
  type Column,
  countColumn,
  nameColumn,
  rateColumn,
  textColumn,
  timeColumn,
  timelineColumn,
} from "../../table/columns";
import { LocalTable } from "../../table/LocalTable";
import { ServerTable } from "../../table/ServerTable";
import { OverTime } from "./OverTime";

type Row = Record<string, string | number | null>;
type Launches = { kernels: number; tiny_below_us: number; copies: Row[] } & Record<
  "median_kernel_us" | "tiny_percent" | "median_delay_us" | "p95_delay_us" | "mean_queue_depth" | "max_queue_depth",
  number | null
>;

const SYNCS: Column<Row>[] = [
  nameColumn("name", "Called", 2),
  {
    ...nameColumn<Row>("source_line", "Source line", 4),
    hint: "The innermost Python function outside PyTorch. It needs with_stack=True.",
  },
  nameColumn("annotation", "Annotation", 2),
  textColumn("call", "Blocks in", "The runtime call that waits."),
  countColumn("calls", "Calls", "How often it blocked.", { width: 58 }),
  timeColumn("blocked_us", "Host blocked", "The time that the host spent waiting.", { bar: roleColor("Runtime") }),
  timeColumn("idle_us", "GPU idle after", "The idle time that the host would have covered had it not waited.", {
    bar: PALETTE.grey,
  }),
  timelineColumn("event", "host"),
];

const COPIES: Column<Row>[] = [
  textColumn("direction", "Direction", "Where the bytes go."),
  textColumn("host_memory", "Host memory", "A copy from or to pageable memory blocks the host, and is slower."),
  countColumn("calls", "Copies", "Their number."),
  bytesColumn("size_bytes", "Size", "The sum of their sizes."),
  timeColumn("time_us", "Time", "The sum of their times.", { bar: roleColor("Memcpy") }),
  rateColumn("gb_per_s", "Bandwidth", "Their size over their time. Small copies are bound by latency instead."),
  timelineColumn("event", "device"),
];

const QUEUE = [{ key: "queue_depth", name: "Kernels launched but not yet started", color: roleColor("Runtime") }];

export function SyncSection({ device }: { device: number }) {
  const worst = useRoute<{ data: Row[] }>("gpu/syncs", { device, limit: 1 }, { keepPrevious: true });
  const launches = useRoute<Launches>("gpu/launches", { device }, { keepPrevious: true });
  return (
    <>
      <Await query={worst}>{({ data }) => <Leader row={data[0]} />}</Await>
      <Card title="Syncs" hint="Every .item(), blocking copy and synchronize, grouped by where it is called.">
        <ServerTable
          name="syncs"
          route="gpu/syncs"
          params={{ device }}
          columns={SYNCS}
          sortedBy="idle_us"
          visibleRows={8}
        />
      </Card>
      <Await query={launches}>
        {(reply) => (
          <>
            <Card title="Launches">
              <LaunchStats reply={reply} />
              {reply.max_queue_depth !== null && (
                <OverTime device={device} label="Queue depth over time" lines={QUEUE} format={count} />
              )}
            </Card>
            <Card title="Copies">
              <LocalTable name="copies" rows={reply.copies} columns={COPIES} sortedBy="time_us" />
            </Card>
          </>
        )}
      </Await>
    </>
  );
}

function Leader({ row }: { row?: Row }) {
  if (!row) return <Answer>The host never waits for the GPU in this selection.</Answer>;
  if (!row.idle_us) return <Answer>No sync leaves the GPU idle in this selection.</Answer>;
  const place = row.source_line || row.annotation;
  return (
    <Answer>
      The costliest sync is <b>{row.name}</b>
      {place && (
        <>
          {" "}
          in <b>{place}</b>
        </>
      )}
      . After its {plural(Number(row.calls), "call")} the GPU is idle for <b>{time(Number(row.idle_us))}</b>.
    </Answer>
  );
}

function LaunchStats({ reply }: { reply: Launches }) {
  return (
    <div className="stats">
      <Stat
        label="Median kernel"
        hint="Half of the kernels are shorter."
        value={orAbsent(time, reply.median_kernel_us)}
        note={plural(reply.kernels, "kernel")}
      />
      <Stat
        label="Tiny kernels"
        hint="These cost the host about as much to launch as they cost the GPU to run."
        value={orAbsent(percent, reply.tiny_percent)}
        note={`under ${time(reply.tiny_below_us)}`}
      />
      <Stat
        label="Launch delay"
        hint="The median time from the end of a launch call to the start of its kernel. A long one means that the host is ahead."
        value={orAbsent(time, reply.median_delay_us)}
        note={`95th percentile ${orAbsent(time, reply.p95_delay_us)}`}
      />
      <Stat
        label="Queue depth"
        hint="The mean number of kernels launched but not yet started. Near 0, the GPU waits for the host."
        value={orAbsent(decimal, reply.mean_queue_depth)}
        note={`at most ${orAbsent(count, reply.max_queue_depth)}`}
      />
    </div>
  );
}
