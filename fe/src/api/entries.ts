import { useQuery } from "@tanstack/react-query";
import { get } from "./client";
import type { ProfileEntry } from "./generated/replies";

/** Listings are polled, so that files show as they appear, grow or go. */
export const POLL = { refetchInterval: 3000, structuralSharing: true };

export const useEntries = (run: string | undefined) =>
  useQuery({
    queryKey: ["profiles", run],
    queryFn: () => get("profiles", { run }),
    enabled: !!run,
    ...POLL,
  });

/** The chosen profile or, failing that, the closest one, or the first that is not known to be unreadable. */
export function findEntry(entries: ProfileEntry[] | undefined, worker?: string, span?: string) {
  const ofWorker = entries?.filter((entry) => entry.worker === worker || entry.own_name === worker) ?? [];
  return (
    ofWorker.find((entry) => entry.span === span) ??
    ofWorker[0] ??
    entries?.find((entry) => !entry.error) ??
    entries?.[0]
  );
}
