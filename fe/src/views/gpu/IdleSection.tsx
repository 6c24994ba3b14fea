import { useRoute } from "../../api/client";
import { Await } from "../../components/Await";
import { Split } from "../../components/Bars";
import { Answer, Card } from "../../components/basics";
import { PALETTE, roleColor } from "../../lib/colors";
import { percent, plural, time } from "../../lib/format";
import { type Column, nameColumn, percentColumn, textColumn, timeColumn } from "../../table/columns";
import { ServerTable } from "../../table/ServerTable";

interface Idle {
  idle_us: number;
  steps_us: number;
  gaps: number;
  longest_gap_us: number;
  causes: { name: string; description: string; time_us: number }[];
}

type Row = Record<string, string | number>;

const COLORS: Record<string, string> = {
  "Queued work": PALETTE.sky,
  "Data loading": roleColor("DataLoader"),
  Compilation: PALETTE.indigo,
  Allocator: PALETTE.yellow,
  "Host collective": roleColor("Communication"),
  Sync: PALETTE.blue,
  "Another GPU": "#8c6d46",
  "CPU operators": roleColor("CPU Exec"),
  "Launch overhead": roleColor("Runtime"),
};

function columns(title: string, none: string): Column<Row>[] {
  const name = nameColumn<Row>("name", title);
  return [
    { ...name, render: (row) => (row.name ? name.render?.(row) : <span className="muted">{none}</span>) },
    timeColumn(
      "idle_us",
      "Idle",
      "The GPU's idle time while the main thread was here, and in nothing further inside.",
      { bar: PALETTE.grey },
    ),
    percentColumn("percent", "Share", "Its share of all idle time."),
    textColumn("main_cause", "Main cause", "The cause with the most of this idle time.", 130),
  ];
}

const BY_ANNOTATION = columns("Annotation", "Outside any annotation");
const BY_LINE = columns("Function", "No Python stack: it needs with_stack=True");

export function IdleSection({ device }: { device: number }) {
  const query = useRoute<Idle>("gpu/idle", { device }, { keepPrevious: true });
  return (
    <Await query={query}>
      {({ idle_us, steps_us, gaps, longest_gap_us, causes }) =>
        causes[0] ? (
          <>
            <Answer>
              In the steps the GPU is idle for <b>{time(idle_us)}</b>, or {percent((100 * idle_us) / steps_us)}, in{" "}
              {plural(gaps, "gap")} of up to {time(longest_gap_us)}. The largest cause is <b>{causes[0].name}</b>.{" "}
              {causes[0].description}
            </Answer>
            <Card title="Idle time by cause" hint="Each idle instant is blamed on what the host was doing.">
              <Split
                parts={causes.map(({ name, description, time_us }) => ({
                  name,
                  hint: description,
                  valueUs: time_us,
                  color: COLORS[name] ?? PALETTE.grey,
                }))}
              />
            </Card>
            <Card
              title="Idle time by source line"
              hint="The innermost Python function outside PyTorch, with its file and first line."
            >
              <ServerTable
                name="idle by source line"
                route="gpu/idle/places"
                params={{ device, by: "source_line" }}
                columns={BY_LINE}
                sortedBy="idle_us"
                visibleRows={10}
              />
            </Card>
            <Card title="Idle time by annotation" hint="The innermost record_function range.">
              <ServerTable
                name="idle by annotation"
                route="gpu/idle/places"
                params={{ device, by: "annotation" }}
                columns={BY_ANNOTATION}
                sortedBy="idle_us"
                visibleRows={10}
              />
            </Card>
          </>
        ) : (
          <Answer>The GPU is never idle in this selection.</Answer>
        )
      }
    </Await>
  );
}
