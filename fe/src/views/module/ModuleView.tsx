import { useMemo } from "react";
import { useRoute } from "../../api/client";
import { Await } from "../../components/Await";
import { Answer, Card } from "../../components/basics";
import { DEVICE_COLOR, HOST_COLOR } from "../../lib/colors";
import { percent, time } from "../../lib/format";
import { shortName } from "../../lib/names";
import { type Column, countColumn, nameColumn, timeColumn, timelineColumn } from "../../table/columns";
import { LocalTable } from "../../table/LocalTable";
import { FlameCard, type Stacks } from "./Flame";

interface Node {
  name: string;
  occurences: number;
  operators: number;
  host_duration: number;
  self_host_duration: number;
  device_duration: number;
  self_device_duration: number;
  backward_host_duration: number;
  backward_device_duration: number;
  own_host_us: number;
  own_device_us: number;
  event: number;
  children: Node[];
}

const [HOST, DEVICE] = [{ bar: HOST_COLOR }, { bar: DEVICE_COLOR }];
const BACKWARD = "the backward operators that differentiate what it and its submodules ran.";
const COLUMNS: Column<Node>[] = [
  nameColumn("name", "Name"),
  countColumn("occurences", "Calls", "How often it was called under this parent."),
  countColumn("operators", "Operators", "The operators that it called itself.", { width: 84 }),
  timeColumn(
    "device_duration",
    "Device total",
    "The time of the device work that anything inside it launched.",
    DEVICE,
  ),
  timeColumn("self_device_duration", "Device self", "Its device total, less that of its submodules.", DEVICE),
  timeColumn("backward_device_duration", "Device backward", `The device time of ${BACKWARD}`, DEVICE),
  timeColumn("host_duration", "Host total", "Its time on the CPU, from its start to its end.", HOST),
  timeColumn(
    "self_host_duration",
    "Host self",
    "Its host total, less that of the submodules and operators inside it.",
    HOST,
  ),
  timeColumn("backward_host_duration", "Host backward", `The host time of ${BACKWARD}`, HOST),
  timelineColumn("event", "host"),
];

const childrenOf = (node: Node) => node.children;
const flatten = (nodes: Node[]): Node[] => nodes.flatMap((node) => [node, ...flatten(node.children)]);
const useTree = (tree: string) => useRoute<{ data: Node[] }>("module", { tree }, { keepPrevious: true });

export function ModuleView() {
  return (
    <Await query={useTree("python")}>
      {({ data }) => <Modules roots={data} stacks={data.length ? ["modules", "python"] : ["python"]} />}
    </Await>
  );
}

export function LightningView() {
  const hooks = useTree("hooks");
  return (
    <Await query={useTree("lightning")}>
      {({ data }) => (
        <>
          <Modules roots={data} stacks={["hooks", "modules"]} />
          <Await query={hooks}>{(reply) => <Tree title="Hooks" roots={reply.data} sortedBy="host_duration" />}</Await>
        </>
      )}
    </Await>
  );
}

function Modules({ roots, stacks }: { roots: Node[]; stacks: [Stacks, ...Stacks[]] }) {
  const hasDevice = roots.some((node) => node.device_duration > 0);
  return (
    <>
      <Leader roots={roots} side={hasDevice ? "device" : "host"} />
      <FlameCard offered={stacks} hasDevice={hasDevice} />
      {roots.length > 0 && <Tree title="Modules" roots={roots} />}
    </>
  );
}

function Leader({ roots, side }: { roots: Node[]; side: "host" | "device" }) {
  const key = `own_${side}_us` as const;
  const nodes = flatten(roots);
  const first = nodes.reduce((most, node) => (most && most[key] >= node[key] ? most : node), nodes[0]);
  if (!first) return <Answer>No module was called in this selection.</Answer>;
  const total = nodes.reduce((sum, node) => sum + node[key], 0) || 1;
  const hasBackward = first.backward_host_duration > 0;
  return (
    <Answer>
      <b title={first.name}>{shortName(first.name)}</b> takes the most {side} time, submodules aside: {time(first[key])}
      {hasBackward && " forward and backward"}, or {percent((100 * first[key]) / total)} of that of all modules.
    </Answer>
  );
}

function Tree({ title, roots, sortedBy }: { title: string; roots: Node[]; sortedBy?: keyof Node }) {
  const columns = useMemo(() => {
    const nodes = flatten(roots);
    return COLUMNS.filter(({ key }) => !/device|backward/.test(key) || nodes.some((node) => node[key]));
  }, [roots]);
  return (
    <Card title={title}>
      <LocalTable
        name={title.toLowerCase()}
        rows={roots}
        childrenOf={childrenOf}
        sortedBy={sortedBy}
        columns={columns}
        visibleRows={20}
      />
    </Card>
  );
}
