import { useQuery } from "@tanstack/react-query";
import { get, type Params, useProfile, useRoute } from "../../api/client";
import { findEntry, useEntries } from "../../api/entries";
import type { ChangeRow, DiffSummary } from "../../api/generated/replies";
import { Await, Failure, Loading } from "../../components/Await";
import { Bars } from "../../components/Bars";
import { Answer, Card, Notes } from "../../components/basics";
import { Segmented, Select } from "../../components/controls";
import { percent, plural, signed, time } from "../../lib/format";
import { shortName } from "../../lib/names";
import { update, useChoice, usePageState } from "../../state/url";
import { ServerTable } from "../../table/ServerTable";
import { Aligned } from "./Aligned";
import { CHANGE_COLUMNS, changeColor, NameWithStatus, type Subject, SUBJECTS } from "./changes";

export function DiffView() {
  const { params: base, runs } = useProfile();
  const { exp_run, exp_worker, exp_span, exp_step } = usePageState();
  // A step alone means another step of this profile. Otherwise the next run is the likeliest partner.
  const usual = exp_step ? String(base.run) : runs[(runs.indexOf(String(base.run)) + 1) % runs.length];
  const run = runs.find((name) => name === exp_run) ?? usual ?? "";
  const { data: entries, error } = useEntries(run);
  const entry = findEntry(entries, exp_worker ?? String(base.worker), exp_span ?? String(base.span));
  const steps = useQuery({
    queryKey: ["steps of", run, entry, base.step_marker],
    queryFn: () =>
      get("steps", {
        run,
        worker: entry?.worker,
        span: entry?.span,
        step_marker: base.step_marker,
      }),
    enabled: !!entry,
  }).data;
  if (!entries || !entry) return error ? <Failure error={error} /> : <Loading />;

  const chosen = { exp_run: run, exp_worker: entry.worker, exp_span: entry.span };
  const choose = (changes: Record<string, string | undefined>) =>
    update({ ...chosen, exp_step: undefined, path: undefined, ...changes });
  return (
    <>
      <div className="toolbar">
        <span className="muted">The profile above is the base. Compare it with</span>
        <Select label="Run" name="New run" value={run} options={runs} onChange={(name) => choose({ exp_run: name })} />
        <Select
          label="Worker"
          name="New worker"
          value={entry.worker}
          options={entries.map(({ worker }) => worker)}
          onChange={(name) => choose({ exp_worker: name })}
        />
        <Select
          label="Span"
          name="New span"
          value={entry.span}
          options={entries.filter(({ worker }) => worker === entry.worker).map(({ span }) => span)}
          onChange={(name) => choose({ exp_span: name })}
        />
        {steps?.are_marked && (
          <Select
            label="Step"
            name="New step"
            value={exp_step ?? ""}
            options={["", ...steps.data.map(({ step }) => step)]}
            describe={(name) => name || "All"}
            onChange={(name) => choose({ exp_step: name })}
          />
        )}
      </div>
      <Comparison
        params={{ ...chosen, exp_first_step: exp_step, exp_last_step: exp_step, exp_version: entry.version }}
      />
    </>
  );
}

function Comparison({ params }: { params: Params }) {
  const [subject, setSubject] = useChoice<Subject>("by", ["operator", "role", "module", "kernel"]);
  const query = useRoute("diff/summary", { ...params, limit: 6 });
  return (
    <Await query={query}>
      {(summary) => {
        const present = (Object.keys(SUBJECTS) as Subject[]).filter((key) => summary.changes[key].length);
        return (
          <>
            <Notes notes={summary.warnings} />
            <DiffAnswer summary={summary} />
            <div className={present.length === 3 ? "thirds" : "halves"}>
              {present.map((key) => (
                <Card
                  key={key}
                  title={`By ${key}`}
                  hint="The change per step, in self time. It is the host's or the device's, whichever is greater."
                >
                  <Bars bars={summary.changes[key].map(barOf)} format={signed(time)} />
                </Card>
              ))}
            </div>
            <Aligned params={params} summary={summary} />
            <Card title="All changes" hint="Every figure is per step, so different numbers of steps compare.">
              <ServerTable
                key={subject}
                name="changes"
                route="diff/changes"
                params={{ ...params, by: subject }}
                columns={CHANGE_COLUMNS}
                actions={<Segmented label="Changes by" choices={SUBJECTS} value={subject} onChange={setSubject} />}
              />
            </Card>
          </>
        );
      }}
    </Await>
  );
}

const barOf = (change: ChangeRow) => ({
  label: <NameWithStatus {...change} />,
  value: change.change_us,
  color: changeColor(change.change_us),
});

function DiffAnswer({ summary: { step, changes } }: { summary: DiffSummary }) {
  const leaders = (["module", "operator", "kernel"] as const).flatMap((subject) =>
    changes[subject].filter(({ change_us }) => change_us * step.change_us > 0).slice(0, 1),
  );
  return (
    <Answer>
      The median step goes from {time(step.base_us)} to {time(step.new_us)}: <b>{signed(time)(step.change_us)}</b>, or{" "}
      {signed(percent)(step.change_percent)}.{" "}
      {step.exceeds_noise === null &&
        `With ${plural(Math.min(step.base_steps, step.new_steps), "step")} on one side, that cannot be told from noise. `}
      {step.exceeds_noise === false
        ? `That is within the step-to-step noise of ${time(step.noise_us ?? 0)}.`
        : leaders.map(({ name, change_us }, index) => (
            <span key={index}>
              {index ? (index < leaders.length - 1 ? ", " : " and ") : "It changes most in "}
              <b title={name}>{shortName(name).replace(/^(.{48}).{4,}/s, "$1…")}</b> ({signed(time)(change_us)})
              {index === leaders.length - 1 && "."}
            </span>
          ))}
    </Answer>
  );
}
