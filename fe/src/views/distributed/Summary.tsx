import { type JobSummary } from "../../api/generated/replies";
import { Answer, Link } from "../../components/basics";
import { percent, plural, time } from "../../lib/format";

export function DistributedAnswer({ job, hasLinks }: { job: JobSummary; hasLinks?: boolean }) {
  const { straggler, communication_us, overlap_us } = job;
  const cause = straggler?.causes[0];
  return (
    <>
      {straggler && (
        <Answer>
          The other ranks wait for <b>{straggler.rank === null ? straggler.worker : `rank ${straggler.rank}`}</b>, which
          is about <b>{time(straggler.delay_us)}</b> late in {straggler.late_steps} of {plural(straggler.steps, "step")}
          .{" "}
          {cause ? (
            <>
              It spends the extra time in {cause.kind === "kernels" && "the kernels of "}
              <b>{cause.name}</b>: {time(cause.time_us)}, against {cause.usual_us ? time(cause.usual_us) : "none"} on
              the others.
            </>
          ) : (
            "No one annotation or operator explains it."
          )}{" "}
          {straggler.as_late.length > 0 &&
            `About as late: ${straggler.as_late.slice(0, 8).join(", ")}${straggler.as_late.length > 8 ? ", …" : "."} `}
          {hasLinks && (
            <Link to={{ view: "Trace", worker: straggler.worker, ranks: JSON.stringify([straggler.peer]) }}>
              Beside another rank →
            </Link>
          )}
        </Answer>
      )}
      <Answer>
        {job.is_compared && !straggler && "No rank is steadily late. "}
        Communication that no computation hides takes <b>{time(communication_us)}</b> a step, or{" "}
        {percent((100 * communication_us) / (job.step_us || 1))}.{" "}
        {overlap_us > 0 && `Computation hides another ${time(overlap_us)}.`}
      </Answer>
    </>
  );
}
