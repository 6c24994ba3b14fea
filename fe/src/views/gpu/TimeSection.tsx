import { useMemo } from "react";
import { Bars, Split } from "../../components/Bars";
import { Answer, Card } from "../../components/basics";
import { StackedBars } from "../../components/StackedBars";
import { DEVICE_COLOR, PALETTE, roleColor } from "../../lib/colors";
import { percent, plural, time } from "../../lib/format";
import type { Gpu } from "../overview/OverviewCards";

const PARTS = [
  { key: "compute_us", name: "Compute", color: DEVICE_COLOR, hint: "A compute kernel or a fill is running." },
  {
    key: "exposed_communication_us",
    name: "Exposed communication",
    color: roleColor("Communication"),
    hint: "A collective's kernel is running, and nothing computes.",
  },
  {
    key: "exposed_copy_us",
    name: "Exposed copies",
    color: roleColor("Memcpy"),
    hint: "A copy is running, and no kernel.",
  },
  { key: "idle_us", name: "Idle", color: PALETTE.grey, hint: "Nothing is running on this GPU." },
] as const;

type Parts = Record<(typeof PARTS)[number]["key"], number>;

export interface GpuTime {
  devices: number[];
  gpu: Gpu;
  total: Parts & { total_us: number };
  steps: (Parts & { step: string })[];
  families: { name: string; calls: number; time_us: number }[];
}

export function TimeSection({ reply }: { reply: GpuTime }) {
  const { total, steps, families, gpu } = reply;
  const largest = families.find(({ name }) => name !== "Communication");
  const share = (us: number) => percent((100 * us) / (total.total_us || 1));
  const chart = useMemo(
    () => ({
      categories: steps.map(({ step }) => step),
      series: PARTS.map(({ key, name, color }) => ({ name, color, valuesUs: steps.map((step) => step[key]) })),
    }),
    [steps],
  );
  return (
    <>
      <Answer>
        GPU {gpu.id} computes for <b>{share(total.compute_us)}</b> of {time(total.total_us)}, and is idle for{" "}
        <b>{share(total.idle_us)}</b>.{largest && ` The largest family of compute kernels is ${largest.name}.`}
      </Answer>
      <div className="halves">
        <Card
          title="GPU time"
          hint="Over the selected steps or, with none selected, from the GPU's first event to its last."
        >
          <Split parts={PARTS.map((part) => ({ ...part, valueUs: total[part.key] }))} />
        </Card>
        <Card
          title="Kernel families"
          hint="The sum of the kernels' times. A family is told by the kernel's name, or else by its operator's."
        >
          <Bars
            total={families.reduce((sum, family) => sum + family.time_us, 0)}
            bars={families.map(({ name, calls, time_us }) => ({
              label: (
                <>
                  {name}&ensp;<small>{plural(calls, "kernel")}</small>
                </>
              ),
              value: time_us,
              color: name === "Communication" ? roleColor(name) : DEVICE_COLOR,
            }))}
          />
        </Card>
      </div>
      <Card title="GPU time per step">
        <StackedBars label="GPU time per step" noun="Step" {...chart} />
      </Card>
    </>
  );
}
