import { useRoute } from "../../api/client";
import { Await } from "../../components/Await";
import { selectSteps } from "../../state/url";
import { type Finding, Findings } from "./Findings";
import { type Overview, OverviewAnswer, OverviewCards } from "./OverviewCards";

const selectStep = (step: string) => selectSteps(step, step);

export function OverviewView() {
  const overview = useRoute<Overview>("overview", { html: 0 }, { keepPrevious: true });
  // This rank's findings come at once. Those that compare ranks must wait for every file.
  const own = useRoute<{ findings: Finding[] }>("findings", { across_ranks: 0 }, { keepPrevious: true });
  const all = useRoute<{ findings: Finding[] }>("findings", {}, { allRanks: true, enabled: own.isSuccess });
  return (
    <Await query={overview}>
      {(reply) => (
        <>
          <OverviewAnswer overview={reply} />
          <Await query={all.data ? all : own}>
            {({ findings }) => (
              <Findings findings={findings} stepUs={reply.step_time.mean_us} isPartial={all.isPending} hasLinks />
            )}
          </Await>
          <OverviewCards overview={reply} onStep={reply.step_time.are_marked ? selectStep : undefined} />
        </>
      )}
    </Await>
  );
}
