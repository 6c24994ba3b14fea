import { Fragment, useMemo } from "react";
import { type Params, useRoute } from "../../api/client";
import { Await } from "../../components/Await";
import { Card, Name } from "../../components/basics";
import { update, usePageState } from "../../state/url";
import { type Column, countColumn, nameColumn, timeColumn } from "../../table/columns";
import { LocalTable } from "../../table/LocalTable";
import { changeColumn, type DiffSummary } from "./changes";

interface Side {
  name: string;
  label: string;
  duration: number;
  device_duration: number;
  aggs?: { name: string; calls: number; self_host_duration: number; self_device_duration: number }[];
}
interface Node {
  left: Side;
  right: Side;
  path: string;
}
type Row = { name: string; path?: string; status?: string } & Record<
  "base" | "next" | "change" | "baseDevice" | "nextDevice" | "changeDevice",
  number
> & { baseCalls?: number; nextCalls?: number };

const MOST_CHILDREN = 2000;
const labelOf = ({ left, right }: Node) =>
  [...new Set([left, right].filter(({ name }) => name !== "Blank").map(({ label }) => label))].join(" → ");

function rowOf(name: string, [base, next]: [number, number], [baseDevice, nextDevice]: [number, number]): Row {
  return { name, base, next, change: next - base, baseDevice, nextDevice, changeDevice: nextDevice - baseDevice };
}

const childRow = (node: Node): Row => ({
  ...rowOf(
    labelOf(node),
    [node.left.duration, node.right.duration],
    [node.left.device_duration, node.right.device_duration],
  ),
  path: node.path,
  status: node.left.name === "Blank" ? "added" : node.right.name === "Blank" ? "removed" : undefined,
});

function operatorRows({ left, right }: Node): Row[] {
  const [before, after] = [left, right].map((side) => new Map(side.aggs?.map((entry) => [entry.name, entry])));
  const rows = [...new Set([...(before?.keys() ?? []), ...(after?.keys() ?? [])])].map((name) => {
    const [base, next] = [before?.get(name), after?.get(name)];
    return {
      ...rowOf(
        name,
        [base?.self_host_duration ?? 0, next?.self_host_duration ?? 0],
        [base?.self_device_duration ?? 0, next?.self_device_duration ?? 0],
      ),
      baseCalls: base?.calls ?? 0,
      nextCalls: next?.calls ?? 0,
      status: !base ? "added" : !next ? "removed" : undefined,
    };
  });
  const size = (row: Row) => Math.max(Math.abs(row.change), Math.abs(row.changeDevice));
  return rows.sort((one, other) => size(other) - size(one));
}

function columnsOf(title: string, kind: string, hasDevice: boolean): Column<Row>[] {
  const [host, device] = [`Host ${kind} time.`, `Device ${kind} time.`];
  return [
    {
      ...nameColumn<Row>("name", title),
      render: ({ name, status }) => (
        <>
          {status && <span className="tag">{status}</span>}
          <Name name={name} />
        </>
      ),
    },
    ...(kind === "self"
      ? [countColumn<Row>("baseCalls", "Base calls", "Calls."), countColumn<Row>("nextCalls", "New calls", "Calls.")]
      : []),
    timeColumn("base", "Base host", host),
    timeColumn("next", "New host", host),
    changeColumn("change", "Host change", host),
    ...(hasDevice
      ? [
          timeColumn<Row>("baseDevice", "Base device", device),
          timeColumn<Row>("nextDevice", "New device", device),
          changeColumn<Row>("changeDevice", "Device change", device),
        ]
      : []),
  ];
}

/** The median step of each side, call by call. */
export function Aligned({ params, summary: { step } }: { params: Params; summary: DiffSummary }) {
  const path = usePageState().path ?? "0";
  const [base, next] = [step.base_median_step ?? undefined, step.new_median_step ?? undefined];
  const steps = { ...params, first_step: base, last_step: base, exp_first_step: next, exp_last_step: next, aggs: 0 };
  const query = useRoute<Node & { children: Node[] }>(
    "diffnode",
    { ...steps, path, limit: MOST_CHILDREN },
    { keepPrevious: true },
  );
  const parts = path.split("-");
  return (
    <Card
      title="Aligned calls"
      hint="The median step of each profile, with the calls of all threads lined up by name."
      actions={<small>Click a row to go inside it.</small>}
    >
      <nav className="toolbar" aria-label="Path">
        <button onClick={() => update({ path: undefined })}>
          {base && next ? `Step ${base} against step ${next}` : "Everything"}
        </button>
        {parts.slice(1).map((_, index) => (
          <Fragment key={index}>
            ›<Crumb params={steps} path={parts.slice(0, index + 2).join("-")} />
          </Fragment>
        ))}
      </nav>
      <Await query={query}>{(node) => <Tables key={node.path} node={node} />}</Await>
    </Card>
  );
}

function Crumb({ params, path }: { params: Params; path: string }) {
  const node = useRoute<Node>("diffnode", { ...params, path, limit: MOST_CHILDREN }).data;
  return <button onClick={() => update({ path })}>{node ? labelOf(node).slice(0, 48) : "…"}</button>;
}

function Tables({ node }: { node: Node & { children: Node[] } }) {
  const hasDevice = node.left.device_duration + node.right.device_duration > 0;
  const [calls, operators] = useMemo(
    () => [
      { rows: node.children.map(childRow), columns: columnsOf("Call, in order", "total", hasDevice) },
      { rows: operatorRows(node), columns: columnsOf("Operator inside it", "self", hasDevice) },
    ],
    [node, hasDevice],
  );
  return (
    <>
      {calls.rows.length > 0 && (
        <LocalTable name="aligned calls" {...calls} visibleRows={12} onOpen={({ path }) => update({ path })} />
      )}
      {(node.path !== "0" || !calls.rows.length) && (
        <LocalTable name="operators inside" {...operators} visibleRows={8} />
      )}
    </>
  );
}
