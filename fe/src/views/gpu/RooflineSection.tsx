import { useMemo } from "react";
import { useRoute } from "../../api/client";
import type { RooflineReply, RooflineRow } from "../../api/generated/replies";
import { Await } from "../../components/Await";
import { Answer, Card, Empty, Notes } from "../../components/basics";
import { Chart, tooltip } from "../../components/Chart";
import { DEVICE_COLOR, PALETTE } from "../../lib/colors";
import { bandwidth, decimal, flopRate, orAbsent, percent, terse, time } from "../../lib/format";
import { shortName } from "../../lib/names";
import { useSelection } from "../../state/selection";
import { navigate } from "../../state/url";
import { columnsOf } from "../../table/columns";
import { ServerTable } from "../../table/ServerTable";

const COLUMNS = columnsOf("RooflineRow", {
  hide: ["peak", "flops", "moved_bytes", "family"],
  style: { name: { grow: 2 }, dtype: { width: 74 }, total_us: { bar: DEVICE_COLOR }, bound: { width: 76 } },
});

const FAMILY_COLORS: Record<string, string> = { Attention: PALETTE.orange, Convolution: PALETTE.green };

export function RooflineSection({ device }: { device: number }) {
  const hasShapes = useSelection().data?.has_shapes ?? true;
  const query = useRoute("gpu/roofline", { device, limit: 300 }, { keepPrevious: true });
  return (
    <Await query={query}>
      {(reply) => {
        const first = reply.data[0];
        if (!first)
          return (
            <Empty title="No operator here has a FLOP model">
              <p>
                The roofline covers matrix products, convolutions and attention.{" "}
                {hasShapes ? (
                  "None of them launched a kernel in this selection."
                ) : (
                  <>
                    It needs <code>record_shapes=True</code>.
                  </>
                )}{" "}
                Kernels inside CUDA graphs have no operator.
              </p>
            </Empty>
          );
        return (
          <>
            <Answer>
              The model covers <b>{percent(reply.covered_percent)}</b> of the compute kernels’ time. The largest part is{" "}
              <b>{first.name}</b> on {shortName(first.input_shape ?? "").slice(0, 200)}, at{" "}
              <b>{flopRate(first.flops_per_s)}</b>
              {first.efficiency_percent !== null &&
                `, or ${percent(first.efficiency_percent)} of its ${first.bound} roof`}
              .
            </Answer>
            <Notes
              notes={
                reply.peaks
                  ? []
                  : [
                      "This device's peaks are unknown, so only achieved rates are shown. Set TORCH_PROFILER_PEAKS to supply them.",
                    ]
              }
            />
            <Card
              title="Roofline"
              hint="A point is an operator with one set of inputs. Its area follows its device time."
              actions={
                reply.peaks && (
                  <small>
                    Peaks: {reply.peaks.source}, {bandwidth(reply.peaks.gb_per_s)}
                  </small>
                )
              }
            >
              <Plot reply={reply} />
            </Card>
            <Card title="Modelled operators">
              <ServerTable
                name="roofline"
                route="ui/tables/roofline"
                params={{ device }}
                columns={COLUMNS}
                sortedBy="total_us"
              />
            </Card>
          </>
        );
      }}
    </Await>
  );
}

const decades = (values: number[]) => ({
  min: 10 ** Math.floor(Math.log10(Math.max(1e-3, Math.min(...values)))),
  max: 10 ** Math.ceil(Math.log10(1.2 * Math.max(...values))),
});

function Plot({ reply: { data, peaks } }: { reply: RooflineReply }) {
  const groups = useMemo(
    () =>
      [...new Set(data.map(({ family = "" }) => family))].sort().map((name) => ({
        name,
        color: FAMILY_COLORS[name] ?? DEVICE_COLOR,
        rows: data.filter(({ family }) => family === name),
      })),
    [data],
  );
  const option = useMemo(() => {
    const bytesPerS = (peaks?.gb_per_s ?? 0) * 1e9;
    const roofs = Object.entries(peaks?.tflops ?? {})
      .filter(([name]) => data.some((row) => row.peak === name))
      .map(([name, tflops]) => ({ name, rate: tflops * 1e12 }));
    const x = decades([
      ...data.map((row) => row.flops_per_byte),
      ...roofs.map(({ rate }) => rate / bytesPerS / 2),
      ...roofs.map(({ rate }) => (2 * rate) / bytesPerS),
    ]);
    const y = decades([...data.map((row) => row.flops_per_s), ...roofs.map(({ rate }) => rate)]);
    const describe = (row?: RooflineRow) =>
      row &&
      tooltip(`${row.name} ${row.input_shape}`, [
        ["Device time", time(row.total_us)],
        ["Achieved", flopRate(row.flops_per_s)],
        ["FLOPs per byte", decimal(row.flops_per_byte)],
        ["Of the roof", orAbsent(percent, row.efficiency_percent)],
      ]);
    const points = groups.map(({ name, color, rows }) => ({
      type: "scatter",
      name,
      color,
      data: rows.map((row) => ({
        value: [row.flops_per_byte, row.flops_per_s],
        symbolSize: 5 + 23 * Math.sqrt(row.total_us / (data[0]?.total_us ?? 1)),
      })),
    }));
    const lines = roofs.map(({ name, rate }) => ({
      type: "line",
      endLabel: {
        show: true,
        align: "right",
        offset: [-12, -10],
        color: PALETTE.grey,
        formatter: () => `${name === "fp16" ? "fp16 and bf16" : name}: ${flopRate(rate)}`,
      },
      color: PALETTE.grey,
      showSymbol: false,
      silent: true,
      lineStyle: { type: rate === Math.max(...roofs.map((roof) => roof.rate)) ? "solid" : "dashed" },
      data: [
        [x.min, x.min * bytesPerS],
        [rate / bytesPerS, rate],
        [x.max, rate],
      ],
    }));
    return {
      grid: { left: 4, right: 24, top: 34, bottom: 24 },
      legend: {},
      tooltip: {
        formatter: (item: { seriesIndex: number; dataIndex: number }) =>
          describe(groups[item.seriesIndex]?.rows[item.dataIndex]),
      },
      xAxis: { type: "log", ...x, name: "FLOPs per byte", nameLocation: "middle", nameGap: 24 },
      yAxis: { type: "log", ...y, axisLabel: { formatter: terse(flopRate) } },
      series: [...points, ...lines],
    };
  }, [data, peaks, groups]);
  const open = (index: number, series: number) =>
    navigate({ view: "Trace", event: `host:${groups[series]?.rows[index]?.event}` });
  return <Chart label="Roofline" option={option} height={360} onClick={open} />;
}
