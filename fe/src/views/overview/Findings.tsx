import { useRoute } from "../../api/client";
import type { Diagnosis, Finding, OverviewReply, StepTime } from "../../api/generated/replies";
import { Card, Link, Notes, Term } from "../../components/basics";
import { plural, time } from "../../lib/format";
import { formatList } from "../../state/lists";

const SAVING = "The time that this fix alone would save in each step. Savings overlap, so they do not add up.";

/** This rank's findings come at once. Those that compare ranks must wait for every file. */
export function useDiagnosis() {
  const own = useRoute("findings", { across_ranks: 0 }, { keepPrevious: true });
  const all = useRoute("findings", {}, { allRanks: true, enabled: own.isSuccess });
  return { query: all.data ? all : own, isPartial: all.isPending };
}

/** Findings mark code and names from the trace with backticks. */
export const withCode = (text: string) =>
  text.split("`").map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part));

const SHOWN = 3;

interface Props {
  diagnosis: Diagnosis;
  overview: OverviewReply;
  isPartial?: boolean;
  hasLinks?: boolean;
}

export function Findings({ diagnosis, overview, isPartial, hasLinks }: Props) {
  const { findings, failed_rules, bound } = diagnosis;
  const caveats = [...diagnosis.caveats, ...failed_rules.map(({ message }) => message)];
  const list = (some: Finding[]) => (
    <ol className="findings">
      {some.map((finding) => (
        <FindingItem key={finding.id} finding={finding} step={overview.step_time} hasLink={hasLinks} />
      ))}
    </ol>
  );
  return (
    <Card title="What to fix first" actions={isPartial && <small role="status">Comparing ranks…</small>}>
      <Notes notes={caveats} />
      {!findings.length && !caveats.length && (
        <p className="muted">No rule found anything worth fixing in this selection.</p>
      )}
      {bound && <p className="together">{bound}</p>}
      {/* What the other ranks do may change it a great deal. */}
      {!(isPartial && (overview.process.world_size ?? 1) > 1) && <Together {...{ diagnosis, overview, hasLinks }} />}
      {list(findings.slice(0, SHOWN))}
      {findings.length > SHOWN && (
        <details className="more-findings">
          <summary>{plural(findings.length - SHOWN, "more finding")}</summary>
          {list(findings.slice(SHOWN))}
        </details>
      )}
    </Card>
  );
}

function Together({ diagnosis: { findings, fixed_step_us }, overview: { step_time, process }, hasLinks }: Props) {
  if (fixed_step_us === null) return null;
  const saving = findings.filter(({ saving_us }) => saving_us);
  const isReplayed = saving.every(({ edit }) => edit);
  return (
    <p className="together">
      With {saving.length > 1 ? "these fixed together" : "this fixed"}
      {(process.world_size ?? 1) > 1 && " on every rank"}, {step_time.are_marked ? "a step" : "it"} would take{" "}
      <b>{time(fixed_step_us)}</b>, not {time(step_time.mean_us)}.{" "}
      {hasLinks && isReplayed && (
        <Link to={{ view: "Critical path", fixed: formatList(saving.map(({ id }) => id)) }}>
          See what holds it up then →
        </Link>
      )}
    </p>
  );
}

function FindingItem({ finding, step, hasLink }: { finding: Finding; step: StepTime; hasLink?: boolean }) {
  return (
    <li>
      <div className="saving">
        {finding.saving_us !== null && (
          <Term hint={SAVING}>
            <small>saves about</small>
            <strong>{time(finding.saving_us)}</strong>
            <small>
              {Math.min(100, Math.round((100 * finding.saving_us) / step.mean_us))}% of{" "}
              {step.are_marked ? "a step" : "the time"}
            </small>
          </Term>
        )}
      </div>
      <div>
        <h3>{withCode(finding.title)}</h3>
        <p>{withCode(finding.detail)}</p>
        <p>
          <b>Fix:</b> {withCode(finding.fix)}{" "}
          {hasLink && finding.evidence.view !== "Overview" && (
            <Link to={finding.evidence}>See it in {finding.evidence.view} →</Link>
          )}
        </p>
        {finding.edit && <small>{finding.edit}</small>}
      </div>
    </li>
  );
}
