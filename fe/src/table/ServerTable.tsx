import { keepPreviousData, useInfiniteQuery } from "@tanstack/react-query";
import { useCallback, useMemo, useState } from "react";
import { get, type Params, type Route, useProfile } from "../api/client";
import type { Routes } from "../api/generated/replies";
import { Await } from "../components/Await";
import { downloadCsv } from "../lib/csv";
import { useDebounced } from "../lib/hooks";
import { csvRows, presentIn } from "./columns";
import { Grid, type Sort, type TableProps } from "./Grid";

/** The routes that give a table a page at a time. */
type PagedRoute = { [R in Route]: Routes[R] extends { data: object[]; total_rows: number } ? R : never }[Route];
type RowOf<R extends PagedRoute> = Routes[R]["data"][number];

interface Props<R extends PagedRoute> extends TableProps<RowOf<R>> {
  route: R;
  params?: Params;
  pageRows?: number;
  allRanks?: boolean;
}

/** A table that the server searches, sorts and pages. */
export function ServerTable<R extends PagedRoute>({ route, params, pageRows = 300, allRanks, ...props }: Props<R>) {
  const profile = useProfile();
  const [sort, setSort] = useState<Sort>();
  const [search, setSearch] = useState(props.initialSearch ?? "");
  const request = {
    ...profile.params,
    ...params,
    search: useDebounced(search, 150) || undefined,
    sort: sort?.key ?? params?.sort,
    order: sort && (sort.isDescending ? "desc" : "asc"),
  };
  const fetchPage = (paging: Params, signal?: AbortSignal): Promise<{ data: RowOf<R>[]; total_rows: number }> =>
    get(route, { ...request, ...paging }, signal);
  const query = useInfiniteQuery({
    queryKey: [route, "pages", request, allRanks ? profile.spanVersion : profile.version],
    queryFn: ({ pageParam, signal }) => fetchPage({ offset: pageParam, limit: pageRows }, signal),
    initialPageParam: 0,
    getNextPageParam: (last, _, offset) => (offset + pageRows < last.total_rows ? offset + pageRows : undefined),
    placeholderData: keepPreviousData,
  });
  const { data, hasNextPage, fetchNextPage, isPlaceholderData } = query;
  const rows = useMemo(() => data?.pages.flatMap((page) => page.data) ?? [], [data]);
  const lines = useMemo(() => rows.map((row) => ({ row })), [rows]);
  const onNearEnd = useCallback(() => {
    if (hasNextPage && !isPlaceholderData) void fetchNextPage({ cancelRefetch: false });
  }, [hasNextPage, isPlaceholderData, fetchNextPage]);

  const columns = presentIn(rows, props.columns);
  const onExport = async () => downloadCsv(props.name, csvRows(columns, (await fetchPage({})).data));
  return (
    <Await query={query}>
      {({ pages }) => (
        <Grid
          {...props}
          {...{ columns, lines, search, onNearEnd }}
          totalRows={pages[0]?.total_rows ?? 0}
          sort={sort ?? (props.sortedBy && { key: props.sortedBy, isDescending: true })}
          onSort={setSort}
          onSearch={setSearch}
          onExport={() => void onExport()}
        />
      )}
    </Await>
  );
}
