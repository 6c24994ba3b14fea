import { useMemo } from "react";
import { useRoute } from "../../api/client";
import type { FlameReply } from "../../api/generated/replies";
import { Await } from "../../components/Await";
import { Card } from "../../components/basics";
import { Segmented } from "../../components/controls";
import { nameColor } from "../../lib/colors";
import { count, percent } from "../../lib/format";
import { shortName } from "../../lib/names";
import { useTotals } from "../../state/selection";
import { useIsDark } from "../../state/theme";
import { choose, useChoice, usePageState } from "../../state/url";
import { layOut, nodeAt, pathOf, ROOT, totalUs } from "./layout";

const STACKS = { modules: "Modules", python: "Python stacks", hooks: "Hooks" };
const TIMES = { device: "Device time", host: "Host time" };
const LEVEL_PX = 19;
const LABELLED_FROM = 0.02;

export type Stacks = keyof typeof STACKS;

export function FlameCard({ offered, hasDevice }: { offered: [Stacks, ...Stacks[]]; hasDevice: boolean }) {
  const [stacks, setStacks] = useChoice("stacks", offered);
  const [side, setSide] = useChoice<keyof typeof TIMES>("time", hasDevice ? ["device", "host"] : ["host"]);
  const query = useRoute("flame", { stacks, time: side });
  const choices = Object.fromEntries(offered.map((key) => [key, STACKS[key]])) as typeof STACKS;
  return (
    <Card
      title="Flame graph"
      hint="Calls with the same path are merged, widest first. Each thread adds its own time. Backward work stands under its module."
      actions={
        <>
          <small>Click to zoom.</small>
          {offered.length > 1 && <Segmented label="Stacks" choices={choices} value={stacks} onChange={setStacks} />}
          {hasDevice && <Segmented label="Time" choices={TIMES} value={side} onChange={setSide} />}
        </>
      }
    >
      <Await query={query}>{(data) => <Flame data={data} />}</Await>
    </Card>
  );
}

function Flame({ data }: { data: FlameReply }) {
  const { time, plural } = useTotals();
  const focus = nodeAt(data, usePageState().focus);
  const isDark = useIsDark();
  const boxes = useMemo(() => layOut(data, focus), [data, focus]);
  const total = totalUs(data);
  if (!total) return <p className="muted">Nothing in this selection has any such time.</p>;
  const levels = boxes.reduce((most, { level }) => Math.max(most, level + 1), 0);
  return (
    <>
      <div className="flame">
        <div style={{ height: levels * LEVEL_PX }}>
          {boxes.map(({ node, level, left, width }) => {
            const [name, us] = [data.names[data.name[node] ?? -1] ?? "All", data.time_us[node] ?? total];
            const calls = node === ROOT ? "" : `, ${plural(data.calls[node] ?? 0, "call")}`;
            return (
              <button
                key={node}
                title={`${name}\n${time(us)}, ${percent((100 * us) / total)}${calls}`}
                tabIndex={width < LABELLED_FROM ? -1 : 0}
                onClick={() => choose({ focus: pathOf(data, node) })}
                style={{
                  top: level * LEVEL_PX,
                  left: `${100 * left}%`,
                  width: `${100 * width}%`,
                  background: node === ROOT ? "#c3c9d2" : nameColor(name, isDark),
                }}
              >
                {width >= LABELLED_FROM && `${shortName(name)} · ${time(us)}`}
              </button>
            );
          })}
        </div>
      </div>
      {data.omitted > 0 && (
        <small>The smallest {count(data.omitted)} paths are left out. Select fewer steps to see more.</small>
      )}
    </>
  );
}
