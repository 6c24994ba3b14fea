/** All state that a link should carry lives in the address bar. */
import { useSyncExternalStore } from "react";
import { isOurTab, type PageState, parseHash, withState } from "./hash";
import { host } from "./host";

/** What the top bar chooses. It outlives a change of view; every other key belongs to one page. */
export const PROFILE_KEYS = ["run", "worker", "span"] as const;
export const SELECTION_KEYS = ["first_step", "last_step", "start_us", "end_us", "step_marker"] as const;

const listeners = new Set<() => void>();
let state = parseHash(host.location.hash);

function publish(next: PageState) {
  state = next;
  listeners.forEach((listener) => listener());
}

function onHashChange() {
  if (isOurTab(host.location.hash)) publish(parseHash(host.location.hash));
}
host.addEventListener("hashchange", onHashChange);
window.addEventListener("pagehide", () => host.removeEventListener("hashchange", onHashChange));

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export const usePageState = () => useSyncExternalStore(subscribe, () => state);

export const pick = (from: PageState, keys: readonly string[]): PageState =>
  Object.fromEntries(keys.map((key) => [key, from[key]]));

export const NO_SELECTION = pick({}, SELECTION_KEYS);

export const hrefOf = (next: PageState) => host.location.href.replace(/#.*/, "") + withState(host.location.hash, next);

/** Changes some keys, without a new entry in the history. */
export function update(changes: PageState) {
  publish({ ...state, ...changes });
  if (isOurTab(host.location.hash)) host.history.replaceState(host.history.state, "", hrefOf(state));
}

/** The state of another page of the same profile. */
export const pageAt = (target: PageState): PageState => ({
  ...pick(state, [...PROFILE_KEYS, ...SELECTION_KEYS]),
  ...target,
});

export function navigate(target: PageState) {
  publish(pageAt(target));
  host.history.pushState(host.history.state, "", hrefOf(state));
}

/** One of `choices`, kept in the address bar. The first is the default. */
export function useChoice<T extends string>(key: string, choices: readonly [T, ...T[]]): [T, (choice: T) => void] {
  const value = usePageState()[key];
  return [choices.find((choice) => choice === value) ?? choices[0], (choice) => update({ [key]: choice })];
}

/** Makes a range of time the selection of every view. */
export const selectWindow = (fromUs: number, toUs: number) =>
  update({ start_us: Math.max(0, fromUs).toFixed(3), end_us: toUs.toFixed(3) });

export const NO_WINDOW = { start_us: undefined, end_us: undefined };

/** Makes some steps, or with none the whole trace, the selection of every view. */
export const selectSteps = (first_step?: string, last_step?: string) => update({ first_step, last_step, ...NO_WINDOW });
