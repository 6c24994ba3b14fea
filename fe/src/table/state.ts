/** A table's search and sort live in the address bar. */
import { useEffect, useState } from "react";
import { update, usePageState } from "../state/url";

export interface Sort {
  key: string;
  isDescending: boolean;
}

/** Browsers refuse a page that rewrites its address on every key. */
const TYPING_MS = 150;

/** A page's main table has the plain keys `search`, `sort` and `only`, which links set. */
export function useTableState(name: string, isMain?: boolean) {
  const state = usePageState();
  const prefix = isMain ? "" : `${name.replaceAll(" ", "_")}.`;
  const [searchKey, sortKey] = [`${prefix}search`, `${prefix}sort`];
  const [draft, setDraft] = useState<string>();
  useEffect(() => {
    if (draft === undefined) return;
    const timer = setTimeout(() => (update({ [searchKey]: draft }), setDraft(undefined)), TYPING_MS);
    return () => clearTimeout(timer);
  }, [draft, searchKey]);

  const sorted = state[sortKey];
  return {
    search: state[searchKey] ?? "",
    typed: draft ?? state[searchKey] ?? "",
    onSearch: setDraft,
    only: isMain ? state.only : undefined,
    sort: sorted ? { key: sorted.replace(/^-/, ""), isDescending: sorted.startsWith("-") } : undefined,
    onSort: ({ key, isDescending }: Sort) => update({ [sortKey]: isDescending ? `-${key}` : key }),
  };
}

/** For a change after which the main table has other rows and columns. */
export const NEW_TABLE = { search: undefined, sort: undefined, only: undefined };
