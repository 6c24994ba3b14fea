import { useMemo } from "react";
import { type Columnar, records } from "../../api/client";
import { Split } from "../../components/Bars";
import { Answer, Card, Facts, Stat } from "../../components/basics";
import { StackedBars } from "../../components/StackedBars";
import { roleColor } from "../../lib/colors";
import { bytes, orAbsent, percent, plural, time } from "../../lib/format";

export interface Gpu {
  id: number;
  name: string;
  memory_bytes: number | null;
  compute_capability: string | null;
  utilization_percent: number;
  sm_efficiency_percent: number | null;
  occupancy_percent: number | null;
  tensor_core_percent: number | null;
}

export interface Overview {
  steps: Columnar;
  performance: [{ children: { name: string; description: string; value: number; extra: number }[] }];
  environments: { title: string; value: string }[];
  step_time: Record<"steps" | "mean_us" | "median_us" | "std_us" | "min_us" | "max_us", number> & {
    are_marked: boolean;
  };
  process: { host_name: string; backend: string; rank: number | null; world_size: number | null };
  gpus: Gpu[];
}

export function OverviewAnswer({ overview }: { overview: Overview }) {
  const largest = overview.performance[0].children.reduce((most, role) => (role.value > most.value ? role : most));
  const { mean_us, are_marked } = overview.step_time;
  return (
    <Answer>
      {are_marked ? "A step takes" : "No steps are marked here. The whole range takes"} <b>{time(mean_us)}</b>. The
      largest part is <b title={largest.description}>{largest.name}</b>, at {percent(largest.extra)}.
    </Answer>
  );
}

export function OverviewCards({ overview, onStep }: { overview: Overview; onStep?: (step: string) => void }) {
  const { step_time: spread, process } = overview;
  const roles = overview.performance[0].children;
  const chart = useMemo(() => {
    const steps = records<Record<string, number | string>>(overview.steps);
    const series = roles.map(({ name }) => ({
      name,
      color: roleColor(name),
      valuesUs: steps.map((step) => Number(step[name])),
    }));
    return { categories: steps.map((step) => String(step.Step)), series };
  }, [overview.steps, roles]);
  return (
    <>
      <div className="wide-narrow">
        <Card title="Step time" hint="A step runs until the GPU has finished the work that the step launched.">
          <div className="stats">
            <Stat
              label="Mean"
              hint="The mean over the selected steps."
              value={time(spread.mean_us)}
              note={plural(spread.steps, "step")}
            />
            <Stat
              label="Median"
              hint="Half of the steps are faster. One slow step does not move it."
              value={time(spread.median_us)}
            />
            <Stat
              label="Spread"
              hint="The standard deviation of the step time."
              value={`± ${time(spread.std_us)}`}
              note={`${time(spread.min_us)} to ${time(spread.max_us)}`}
            />
          </div>
          <StackedBars label="Time per step, by role" noun="Step" {...chart} height={210} onClick={onStep} />
        </Card>
        <Card
          title="Execution summary"
          hint="The mean step by role. Each instant goes to the first role that is active."
        >
          <Split
            parts={roles.map(({ name, description, value }) => ({
              name,
              hint: description,
              valueUs: value,
              color: roleColor(name),
            }))}
          />
        </Card>
      </div>
      <div className={overview.gpus.length ? "wide-narrow" : "halves"}>
        {overview.gpus.length > 0 && (
          <Card title="GPU summary">
            {overview.gpus.map((gpu) => (
              <GpuSummary key={gpu.id} gpu={gpu} />
            ))}
          </Card>
        )}
        <Card title="Configuration">
          <Facts
            items={[
              ...overview.environments.map(({ title, value }): [string, string] => [
                title.replace("Number of Worker(s)", "Workers").replace("Type", "type"),
                value,
              ]),
              ["Host", process.host_name],
              ["Rank", process.rank === null ? null : `${process.rank} of ${process.world_size ?? "?"}`],
              ["Backend", process.backend],
            ]}
          />
        </Card>
      </div>
    </>
  );
}

export const GPU_HINTS = {
  utilization: "The share of the time in which any kernel runs, communication included.",
  smEfficiency: "The share of the multiprocessors that have a block to run, averaged over all of the time.",
  occupancy: "Resident threads as a share of the most that fit, averaged over kernel time.",
};

export function GpuSummary({ gpu }: { gpu: Gpu }) {
  const facts = [
    gpu.memory_bytes && bytes(gpu.memory_bytes),
    gpu.compute_capability && `compute capability ${gpu.compute_capability}`,
  ];
  return (
    <>
      <p>
        <b>GPU {gpu.id}</b> {gpu.name}{" "}
        <span className="muted">{facts.filter(Boolean).map((fact) => ` · ${fact}`)}</span>
      </p>
      <div className="stats">
        <Stat label="Utilization" hint={GPU_HINTS.utilization} value={percent(gpu.utilization_percent)} />
        <Stat
          label="SM efficiency"
          hint={GPU_HINTS.smEfficiency}
          value={orAbsent(percent, gpu.sm_efficiency_percent)}
        />
        <Stat label="Achieved occupancy" hint={GPU_HINTS.occupancy} value={orAbsent(percent, gpu.occupancy_percent)} />
        <Stat
          label="Tensor Cores"
          hint="The share of kernel time in kernels that use Tensor Cores or matrix cores."
          value={orAbsent(percent, gpu.tensor_core_percent)}
        />
      </div>
    </>
  );
}
