import { Component, type ReactNode } from "react";
import { useProfile, useRoute } from "../api/client";
import { Failure, Loading } from "../components/Await";
import { Empty, Notes } from "../components/basics";
import { NO_SELECTION, SELECTION_KEYS, update } from "../state/url";
import { useHealth, warningsOf } from "./Health";
import { VIEWS } from "./views";

/** The views that the chosen profile has data for. */
export const useViews = () => useRoute("views", NO_SELECTION);

export function Page({ view, notices }: { view: string; notices: string[] }) {
  const { params } = useProfile();
  const serious = warningsOf(useHealth().data?.notes);
  return (
    <main className={`page view-${view}`} key={JSON.stringify([view, params.run, params.worker, params.span])}>
      <Notes notes={[...notices, ...serious]} />
      <Boundary>
        <Content view={view} />
      </Boundary>
    </main>
  );
}

function Content({ view }: { view: string }) {
  const { params } = useProfile();
  const [offered, health] = [useViews(), useHealth()];
  const { View, lacking, spansRanks } = (Object.hasOwn(VIEWS, view) && VIEWS[view]) || VIEWS.Overview;
  const error = offered.error ?? health.error;
  // One rank's bad file must not hide the others.
  if (error && spansRanks) return <View />;
  if (error) {
    const hasSelection = SELECTION_KEYS.some((key) => params[key]);
    return (
      <Failure error={error}>
        {hasSelection && <button onClick={() => update(NO_SELECTION)}>Clear the selection</button>}
      </Failure>
    );
  }
  if (!offered.data) return <Loading />;
  return lacking && !offered.data.includes(view) ? <Empty title={lacking.title}>{lacking.remedy}</Empty> : <View />;
}

class Boundary extends Component<{ children: ReactNode }, { error?: Error }> {
  state: { error?: Error } = {};

  static getDerivedStateFromError = (error: Error) => ({ error });

  render() {
    return this.state.error ? (
      <p className="failure">This page failed: {this.state.error.message}</p>
    ) : (
      this.props.children
    );
  }
}
