import type { Diagnosis, StepTime } from "../../api/generated/replies";
import { Card, Link, Notes, Term } from "../../components/basics";
import { time } from "../../lib/format";

const SAVING = "An upper bound on the time that this fix saves in each step. Savings overlap, so they do not add up.";

/** Findings mark code and names from the trace with backticks. */
const withCode = (text: string) =>
  text.split("`").map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part));

export function Findings(props: { diagnosis: Diagnosis; step: StepTime; isPartial?: boolean; hasLinks?: boolean }) {
  const { findings, failed_rules } = props.diagnosis;
  const caveats = [...props.diagnosis.caveats, ...failed_rules.map(({ message }) => message)];
  return (
    <Card title="What to fix first" actions={props.isPartial && <small role="status">Comparing ranks…</small>}>
      <Notes notes={caveats} />
      {!findings.length && !caveats.length && (
        <p className="muted">No rule found anything worth fixing in this selection.</p>
      )}
      <ol className="findings">
        {findings.map((finding, index) => (
          <li key={index}>
            <div className="saving">
              {finding.saving_us !== null && (
                <Term hint={SAVING}>
                  <small>saves up to</small>
                  <strong>{time(finding.saving_us)}</strong>
                  <small>
                    {Math.min(100, Math.round((100 * finding.saving_us) / props.step.mean_us))}% of{" "}
                    {props.step.are_marked ? "a step" : "the time"}
                  </small>
                </Term>
              )}
            </div>
            <div>
              <h3>{withCode(finding.title)}</h3>
              <p>{withCode(finding.detail)}</p>
              <p>
                <b>Fix:</b> {withCode(finding.fix)}{" "}
                {props.hasLinks && finding.evidence.view !== "Overview" && (
                  <Link to={finding.evidence}>See it in {finding.evidence.view} →</Link>
                )}
              </p>
            </div>
          </li>
        ))}
      </ol>
    </Card>
  );
}
