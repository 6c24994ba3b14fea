import { useEffect, useRef } from "react";
import { useRoute } from "../api/client";
import { Await } from "../components/Await";
import { Answer, Card, Link } from "../components/basics";
import { Segmented } from "../components/controls";
import { firstOwnFrame, Stack } from "../components/Stack";
import { ranked, type Ranking, TopChart, TopCount, useTopCount } from "../components/TopChart";
import { DEVICE_COLOR, HOST_COLOR } from "../lib/colors";
import { flopRate, percent, plural, time } from "../lib/format";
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

export interface OperatorRow {
  name: string;
  input_shape?: string;
  calls: number;
  device_self_duration?: number;
  device_total_duration?: number;
  host_self_duration: number;
  host_total_duration: number;
  tc_eligible: string;
  tc_self_ratio: number;
  tc_total_ratio: number;
  flops_per_s?: number | null;
  call_stack?: string;
  event: number;
}

type Charts = Record<"host_self_time" | "host_total_time", Ranking> &
  Record<"device_self_time" | "device_total_time", Ranking | null>;

const GROUPINGS = {
  Operation: "Operator",
  OperationAndInputShape: "Operator and input shape",
  Annotation: "Annotation",
};
const HINTS = {
  device_self: "The time of the kernels, copies and fills that it launched itself.",
  device_total: "The time of the kernels, copies and fills that it or anything inside it launched.",
  host_self: "Its time on the CPU, less that of the operators and launches inside it.",
  host_total: "Its time on the CPU, from its start to its end.",
};

export function operatorColumns(hasDevice: boolean): Column<OperatorRow>[] {
  const onDevice = (...columns: Column<OperatorRow>[]) => (hasDevice ? columns : []);
  return [
    nameColumn("name", "Name"),
    textColumn("input_shape", "Input shapes", "The shape of each argument. It needs record_shapes=True."),
    countColumn("calls", "Calls", "How often it was called.", { width: 62 }),
    ...onDevice(
      timeColumn("device_self_duration", "Device self", HINTS.device_self, { bar: DEVICE_COLOR, width: 84 }),
      timeColumn("device_total_duration", "Device total", HINTS.device_total, { bar: DEVICE_COLOR, width: 84 }),
    ),
    timeColumn("host_self_duration", "Host self", HINTS.host_self, { bar: HOST_COLOR, width: 84 }),
    timeColumn("host_total_duration", "Host total", HINTS.host_total, { bar: HOST_COLOR, width: 84 }),
    {
      key: "flops_per_s",
      title: "FLOP/s",
      hint: "FLOPs worked out from its shapes, over its device time or, on the CPU, its host time.",
      format: flopRate,
      width: 104,
    },
    ...onDevice(
      textColumn(
        "tc_eligible",
        "TC eligible",
        "Whether it, or an operator that it calls, can run on Tensor Cores.",
        62,
      ),
      percentColumn("tc_self_ratio", "TC self", "The share of its device self time in Tensor Core kernels.", {
        width: 70,
      }),
      percentColumn("tc_total_ratio", "TC total", "The share of its device total time in Tensor Core kernels.", {
        width: 70,
      }),
    ),
    timelineColumn("event", "host"),
  ];
}

export function OperatorView() {
  const [grouping] = useChoice("group_by", ["Operation", "OperationAndInputShape", "Annotation"]);
  const { op, shape, search } = usePageState();
  const charts = useRoute<Charts>("operation", { group_by: grouping, limit: useTopCount()[0] }, { keepPrevious: true });
  const regroup = (group_by: string) => update({ group_by, op: undefined, shape: undefined });
  return (
    <Await query={charts}>
      {(reply) => {
        const side = reply.device_self_time ? "device" : "host";
        const measure = grouping === "Annotation" ? "total" : "self";
        return (
          <>
            <Leader
              ranking={reply[`${side}_${measure}_time`]}
              what={`${side} ${measure} time`}
              hasShare={measure === "self"}
            />
            <div className="toolbar">
              <span className="muted">Group by</span>
              <Segmented label="Group by" choices={GROUPINGS} value={grouping} onChange={regroup} />
              <TopCount />
            </div>
            <div className="halves">
              {(Object.keys(HINTS) as (keyof typeof HINTS)[]).map((key) => {
                const ranking = reply[`${key}_time`];
                const title = `${key.replace("_", " ").replace(/^./, (letter) => letter.toUpperCase())} time`;
                return (
                  ranking && (
                    <Card key={key} title={title} hint={HINTS[key]}>
                      <TopChart
                        ranking={ranking}
                        color={key.startsWith("host") ? HOST_COLOR : DEVICE_COLOR}
                        hasShares={key.endsWith("self")}
                      />
                    </Card>
                  )
                );
              })}
            </div>
            <Card
              title={grouping === "Annotation" ? "Annotations and modules" : "Operators"}
              actions={<small>Click a row for its call stacks.</small>}
            >
              <ServerTable<OperatorRow>
                key={grouping}
                name="operators"
                route="operation/table"
                params={{ group_by: grouping }}
                columns={operatorColumns(side === "device").filter(
                  ({ key }) => key !== "input_shape" || grouping === "OperationAndInputShape",
                )}
                sortedBy={`${side}_${measure}_duration`}
                initialSearch={search}
                onOpen={(row) => update({ op: row.name, shape: row.input_shape })}
                isOpen={(row) => row.name === op && row.input_shape === shape}
              />
            </Card>
            {op && (
              <CallStacks
                grouping={grouping}
                name={op}
                shape={shape}
                hasKernels={side === "device" && grouping !== "Annotation"}
              />
            )}
          </>
        );
      }}
    </Await>
  );
}

function Leader({ ranking, what, hasShare }: { ranking: Ranking | null; what: string; hasShare: boolean }) {
  const first = ranking && ranked(ranking)[0];
  if (!first) return <Answer>Nothing in this selection has any {what}.</Answer>;
  return (
    <Answer>
      <b>{first.name}</b> has the most {what}: {time(first.value)}
      {hasShare && `, or ${percent((100 * first.value) / ranking.sum)} of that of all operators`}.
    </Answer>
  );
}

const STACKS_SHOWN = 50;

function CallStacks(props: { grouping: string; name: string; shape?: string; hasKernels: boolean }) {
  const params = { group_by: props.grouping, op_name: props.name, input_shape: props.shape, limit: STACKS_SHOWN };
  const query = useRoute<{ data: OperatorRow[]; total_rows: number }>("operation/stack", params);
  const anchor = useRef<HTMLDivElement>(null);
  useEffect(() => void anchor.current?.scrollIntoView({ block: "nearest" }), [query.data]);
  const actions = (
    <>
      {props.hasKernels && (
        <Link to={{ view: "Kernel", group_by: "KernelNameAndOpName", search: props.name }}>Its kernels →</Link>
      )}
      <button onClick={() => update({ op: undefined, shape: undefined })}>Close</button>
    </>
  );
  return (
    <Card title={`Call stacks of ${props.name}`} actions={actions}>
      <Await query={query}>
        {({ data, total_rows }) => (
          <div className="stacks">
            <div ref={anchor} style={{ scrollMarginBottom: 160 }} />
            {!data.length && (
              <p className="muted">
                None were recorded. Profile with <code>with_stack=True</code>. On a GPU, backward operators have no
                Python stack.
              </p>
            )}
            {data.map((row, index) => {
              const frames = row.call_stack?.split(";") ?? [];
              return (
                <details key={row.call_stack} open={index === 0}>
                  <summary>
                    <b>{plural(row.calls, "call")}</b> · host {time(row.host_total_duration)}
                    {row.device_total_duration ? ` · device ${time(row.device_total_duration)}` : ""} ·{" "}
                    <Link to={{ view: "Trace", event: `host:${row.event}` }}>Trace</Link> ·{" "}
                    <code>{firstOwnFrame(frames)}</code>
                  </summary>
                  <Stack frames={frames} />
                </details>
              );
            })}
            {total_rows > data.length && (
              <p className="muted">
                These are the first {data.length} of {total_rows} stacks.
              </p>
            )}
          </div>
        )}
      </Await>
    </Card>
  );
}
