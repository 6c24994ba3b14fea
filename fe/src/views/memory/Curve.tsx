import { type ReactNode, useMemo } from "react";
import { useRoute } from "../../api/client";
import { Await } from "../../components/Await";
import { Card } from "../../components/basics";
import { Chart, timeAxis, tooltip, type TooltipRow } from "../../components/Chart";
import { PALETTE } from "../../lib/colors";
import { bytes, instant, terse } from "../../lib/format";
import { cssColor, useIsDark } from "../../state/theme";
import { NO_SELECTION, selectWindow, usePageState } from "../../state/url";
import type { MemorySummary } from "./summary";

export type Point = [timeUs: number, allocatedBytes: number, reservedBytes: number];
export interface Steps {
  data: { step: string; start_us: number }[];
  are_marked: boolean;
}

const MOST_STEP_MARKS = 40;
// A capacity far above the curve would flatten it.
const CAPACITY_SHOWN_FROM = 0.25;

export function CurveCard({ summary, actions }: { summary: MemorySummary; actions: ReactNode }) {
  const params = { device: summary.device, memory_metric: "B", time_metric: "us", points: 6000 };
  const query = useRoute<{ rows: Record<string, Point[]> }>("memory_curve", params, { keepPrevious: true });
  const steps = useRoute<Steps>("steps", { ...NO_SELECTION, step_marker: usePageState().step_marker }).data;
  return (
    <Card
      title="Memory over time"
      hint="Allocated is what tensors hold. Reserved is what the caching allocator holds, used or not."
      actions={
        <>
          <small>Drag to select a range.</small>
          {actions}
        </>
      }
    >
      <Await query={query}>
        {({ rows }) => <Curve points={rows[summary.device]} summary={summary} steps={steps} onBrush={selectWindow} />}
      </Await>
    </Card>
  );
}

export function Curve(props: {
  points?: Point[];
  summary: MemorySummary;
  steps?: Steps;
  onBrush?: typeof selectWindow;
}) {
  const { points, summary, steps } = props;
  const isDark = useIsDark();
  // eslint-disable-next-line react-hooks/exhaustive-deps -- the marks take their colours from the theme.
  const option = useMemo(() => optionOf(points ?? [], summary, steps), [points, summary, steps, isDark]);
  return <Chart label="Memory over time" option={option} height={280} onBrush={props.onBrush} />;
}

function optionOf(points: Point[], summary: MemorySummary, steps?: Steps) {
  const { start_us, end_us, capacity_bytes } = summary;
  const highest = points.reduce((most, [, allocated, reserved]) => Math.max(most, allocated, reserved), 0);
  const capacity = capacity_bytes && highest > CAPACITY_SHOWN_FROM * capacity_bytes ? capacity_bytes : 0;
  const mark = (color: string, text: string, position: string, at: object) => ({
    ...at,
    lineStyle: { color: cssColor(color), opacity: 0.7 },
    label: { formatter: () => text, color: cssColor(color), position, fontSize: 11 },
  });
  const shown = steps?.are_marked
    ? steps.data.filter((step) => start_us <= step.start_us && step.start_us < end_us)
    : [];
  const marks = [
    ...shown
      .filter((_, index) => index % Math.ceil(shown.length / MOST_STEP_MARKS) === 0)
      .map((step) => mark("muted", `#${step.step}`, "end", { xAxis: step.start_us })),
    ...summary.out_of_memory.map(({ time_us }) => mark("danger", "Out of memory", "insideEndTop", { xAxis: time_us })),
    ...(capacity ? [mark("danger", `Capacity ${bytes(capacity)}`, "insideStartBottom", { yAxis: capacity })] : []),
  ];
  const lines = [
    {
      name: "Allocated",
      color: PALETTE.blue,
      areaStyle: { opacity: 0.15 },
      markLine: { symbol: "none", silent: true, data: marks },
    },
    ...(points.some((point) => point[2]) ? [{ name: "Reserved", color: PALETTE.orange }] : []),
  ];
  const describe = (point?: Point) =>
    point &&
    tooltip(
      instant(point[0], (end_us - start_us) / 1e4),
      lines.map(({ name, color }, index): TooltipRow => [name, bytes(point[index + 1] ?? 0), color]),
    );
  const top = Math.max(highest, capacity, 1);
  // Powers of two make round numbers of KiB and MiB.
  const interval = 2 ** Math.ceil(Math.log2(top / 6));
  return {
    grid: { left: 4, right: 24, top: 44, bottom: 4 },
    legend: { icon: "roundRect" },
    tooltip: {
      trigger: "axis",
      formatter: (items: { dataIndex: number }[]) => describe(points[items.at(-1)?.dataIndex ?? 0]),
    },
    xAxis: timeAxis(start_us, end_us),
    yAxis: {
      type: "value",
      interval,
      max: Math.ceil(top / interval) * interval,
      axisLabel: { formatter: terse(bytes) },
    },
    series: lines.map((line, index) => ({
      ...line,
      type: "line",
      showSymbol: false,
      lineStyle: { width: 1.25 },
      emphasis: { disabled: true },
      data: points.map((point) => [point[0], point[index + 1]]),
    })),
  };
}
