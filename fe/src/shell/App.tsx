import { useQuery } from "@tanstack/react-query";
import { useEffect, useMemo } from "react";
import { get, type Profile, ProfileContext, useProfile } from "../api/client";
import { findEntry, POLL, useEntries } from "../api/entries";
import { Failure, Loading } from "../components/Await";
import { Link } from "../components/basics";
import { pick, SELECTION_KEYS, update, usePageState } from "../state/url";
import { Page, useViews } from "./Page";
import { TopBar } from "./TopBar";
import { VIEWS } from "./views";
import { Welcome } from "./Welcome";

export function App() {
  const state = usePageState();
  const listing = useQuery({ queryKey: ["runs"], queryFn: () => get("runs"), ...POLL });
  const runs = listing.data?.runs;
  const run = runs?.find((name) => name === state.run) ?? runs?.[0];
  const { data: entries, error } = useEntries(run);
  const entry = findEntry(entries, state.worker, state.span);

  // Naming the defaults keeps a link true, and the page still, when more runs appear.
  useEffect(() => {
    if (run && !state.run) update({ run });
  }, [run, state.run]);

  const selection = JSON.stringify(pick(state, SELECTION_KEYS));
  const profile = useMemo((): Profile | undefined => {
    if (!runs || !entries || !entry) return;
    const params = { run, worker: entry.worker, span: entry.span, ...(JSON.parse(selection) as object) };
    const spanVersion = entries.flatMap(({ span, version }) => (span === entry.span ? [version] : [])).join();
    return { params, version: entry.version, spanVersion, runs, entries };
  }, [runs, run, entries, entry, selection]);

  if (listing.data && !listing.data.loading && !run) return <Welcome problems={listing.data.problems} />;
  const failure = listing.error ?? error;
  if (!profile) return <div className="page">{failure ? <Failure error={failure} /> : <Loading />}</div>;
  const isGone = state.run !== undefined && state.run !== run;
  const notices = [
    ...(listing.error ? [listing.error.message] : []),
    ...(listing.data?.problems ?? []),
    ...(isGone ? [`There is no run named “${state.run}”. This is “${run}”.`] : []),
  ];
  return (
    <ProfileContext value={profile}>
      <Shell view={state.view ?? "Overview"} notices={notices} />
    </ProfileContext>
  );
}

function Shell({ view, notices }: { view: string; notices: string[] }) {
  const offered = useViews().data;
  const { worker, span } = useProfile().params;
  const isNamed = usePageState().worker !== undefined;
  // The worker is named only once it has loaded, so that the page moves on from a file that cannot be read.
  useEffect(() => {
    if (offered && !isNamed) update({ worker: String(worker), span: String(span) });
  }, [offered, isNamed, worker, span]);
  return (
    <div className="shell">
      <nav aria-label="Views">
        {Object.keys(VIEWS).map((name) => (
          <Link
            key={name}
            to={{ view: name }}
            current={name === view}
            className={VIEWS[name]?.lacking && offered?.includes(name) === false ? "lacking" : undefined}
          >
            {name}
          </Link>
        ))}
      </nav>
      <TopBar />
      <Page view={view} notices={notices} />
    </div>
  );
}
