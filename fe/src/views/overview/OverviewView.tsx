import { useRoute } from "../../api/client";
import { Await } from "../../components/Await";
import { selectSteps } from "../../state/url";
import { Findings } from "./Findings";
import { OverviewAnswer, OverviewCards } from "./OverviewCards";

const selectStep = (step: string) => selectSteps(step, step);

export function OverviewView() {
  const overview = useRoute("ui/overview", {}, { keepPrevious: true });
  // This rank's findings come at once. Those that compare ranks must wait for every file.
  const own = useRoute("findings", { across_ranks: 0 }, { keepPrevious: true });
  const all = useRoute("findings", {}, { allRanks: true, enabled: own.isSuccess });
  return (
    <Await query={overview}>
      {(reply) => (
        <>
          <OverviewAnswer overview={reply} />
          <Await query={all.data ? all : own}>
            {(diagnosis) => (
              <Findings diagnosis={diagnosis} step={reply.step_time} isPartial={all.isPending} hasLinks />
            )}
          </Await>
          <OverviewCards overview={reply} onStep={reply.step_time.are_marked ? selectStep : undefined} />
        </>
      )}
    </Await>
  );
}
