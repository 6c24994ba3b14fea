/** The offline report: the pages' components, fed from data that is embedded in the file. */
import { useState } from "react";
import { type Columnar, records } from "../api/client";
import { Card, Notes } from "../components/basics";
import { Select } from "../components/controls";
import { type HealthNote, HealthNotes, warningsOf } from "../shell/Health";
import type { Column } from "../table/columns";
import { LocalTable } from "../table/LocalTable";
import { type ByWorker, OverlapCard, WaitCard } from "../views/distributed/DistributedView";
import { type Heat, HeatMap } from "../views/distributed/HeatMap";
import { DistributedAnswer, type JobSummary } from "../views/distributed/Summary";
import { type GpuTime, TimeSection } from "../views/gpu/TimeSection";
import { KERNEL_COLUMNS, type KernelRow } from "../views/KernelView";
import { Curve, type Point, type Steps } from "../views/memory/Curve";
import { MemoryAnswer } from "../views/memory/MemoryView";
import type { MemorySummary } from "../views/memory/summary";
import { operatorColumns, type OperatorRow } from "../views/OperatorView";
import { type Finding, Findings } from "../views/overview/Findings";
import { type Overview, OverviewAnswer, OverviewCards } from "../views/overview/OverviewCards";

interface RunReport {
  run: string;
  worker: string;
  span: string;
  file: string;
  overview: Overview;
  findings: Finding[];
  health: HealthNote[];
  operators: { data: OperatorRow[] };
  annotations: { data: OperatorRow[] };
  kernels: { data: Columnar };
  gpus: GpuTime[];
  memory: { summary: MemorySummary; points: Point[] }[];
  steps: Steps;
  distributed: { summary: JobSummary; heat: Heat; overlap: ByWorker; wait: ByWorker } | null;
}

export interface ReportData {
  version: string;
  runs: [RunReport, ...RunReport[]];
}

export function Report({ data: { version, runs } }: { data: ReportData }) {
  const [name, setName] = useState(runs[0].run);
  const run = runs.find((candidate) => candidate.run === name) ?? runs[0];
  return (
    <main className="page report">
      <header className="toolbar">
        <h1>{run.run}</h1>
        <span className="muted">
          {run.worker}, span {run.span} · {run.file}
        </span>
        <span className="push" />
        {runs.length > 1 && (
          <Select label="Run" value={name} options={runs.map((each) => each.run)} onChange={setName} />
        )}
      </header>
      <Sections key={name} run={run} />
      <small>Made by torch-tb-profiler {version}.</small>
    </main>
  );
}

function Sections({ run }: { run: RunReport }) {
  const { overview, distributed, health } = run;
  const columns = operatorColumns(run.gpus.length > 0);
  return (
    <>
      <Notes notes={warningsOf(health)} />
      <OverviewAnswer overview={overview} />
      <Findings findings={run.findings} stepUs={overview.step_time.mean_us} />
      <OverviewCards overview={overview} />
      {distributed && (
        <>
          <DistributedAnswer job={distributed.summary} />
          <Notes notes={distributed.summary.notes} />
          <Card title="Lateness by rank and step" hint="How much longer the median other rank waits in that step.">
            <HeatMap heat={distributed.heat} startsAtZero />
          </Card>
          <div className="halves">
            <OverlapCard reply={distributed.overlap} />
            <WaitCard reply={distributed.wait} />
          </div>
        </>
      )}
      {run.gpus.map((gpu) => (
        <TimeSection key={gpu.gpu.id} reply={gpu} />
      ))}
      {run.memory.map(({ summary, points }) => (
        <Card key={summary.device} title="Memory over time">
          <MemoryAnswer summary={summary} />
          <Curve points={points} summary={summary} steps={run.steps} />
        </Card>
      ))}
      <Top name="operators" rows={run.operators.data} columns={columns} />
      <Top name="kernels" rows={records<KernelRow>(run.kernels.data)} columns={KERNEL_COLUMNS} />
      <Top name="annotations" rows={run.annotations.data} columns={columns} />
      <Card title="Trace health">
        <HealthNotes notes={health} />
      </Card>
    </>
  );
}

function Top<Row extends object>({ name, rows, columns }: { name: string; rows: Row[]; columns: Column<Row>[] }) {
  const [first] = rows;
  if (!first) return null;
  return (
    <Card title={`Top ${name}`}>
      <LocalTable
        name={name}
        rows={rows}
        columns={columns.filter(({ key, isAction }) => !isAction && key in first)}
        visibleRows={12}
      />
    </Card>
  );
}
