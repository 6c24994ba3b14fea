import { keepPreviousData, useInfiniteQuery } from "@tanstack/react-query";
import { useCallback, useMemo, useState } from "react";
import { type Columnar, get, type Params, records, useProfile } from "../api/client";
import { Await } from "../components/Await";
import { downloadCsv } from "../lib/csv";
import { useDebounced } from "../lib/hooks";
import { csvRows } from "./columns";
import { Grid, type Sort, type TableProps } from "./Grid";

export interface Page<Row> {
  data: Row[] | Columnar;
  total_rows: number;
}

interface Props<Row> extends TableProps<Row> {
  route: string;
  params?: Params;
  pageRows?: number;
  allRanks?: boolean;
  /** For a route whose reply has another shape. */
  toPage?: (reply: unknown) => Page<Row>;
}

const rowsOf = <Row,>({ data }: Page<Row>) => (Array.isArray(data) ? data : records<Row>(data));

/** A table that the server searches, sorts and pages. It hides the columns that the replies lack. */
export function ServerTable<Row extends object>({
  route,
  params,
  pageRows = 300,
  allRanks,
  toPage,
  ...props
}: Props<Row>) {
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
  const fetchPage = async (paging: Params, signal?: AbortSignal) => {
    const reply = await get<Page<Row>>(route, { ...request, ...paging }, signal);
    return toPage?.(reply) ?? reply;
  };
  const query = useInfiniteQuery({
    queryKey: [route, "pages", request, allRanks ? profile.spanVersion : profile.version],
    queryFn: ({ pageParam, signal }) => fetchPage({ offset: pageParam, limit: pageRows }, signal),
    initialPageParam: 0,
    getNextPageParam: (last, _, offset) => (offset + pageRows < last.total_rows ? offset + pageRows : undefined),
    placeholderData: keepPreviousData,
  });
  const { data, hasNextPage, fetchNextPage, isPlaceholderData } = query;
  const lines = useMemo(() => data?.pages.flatMap(rowsOf).map((row) => ({ row })) ?? [], [data]);
  const onNearEnd = useCallback(() => {
    if (hasNextPage && !isPlaceholderData) void fetchNextPage({ cancelRefetch: false });
  }, [hasNextPage, isPlaceholderData, fetchNextPage]);

  const first = lines[0]?.row;
  const columns = props.columns.filter(({ key }) => !first || key in first);
  const onExport = async () => downloadCsv(props.name, csvRows(columns, rowsOf(await fetchPage({}))));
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
