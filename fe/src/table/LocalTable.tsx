import {
  type ColumnDef,
  type ExpandedState,
  getCoreRowModel,
  getExpandedRowModel,
  getFilteredRowModel,
  getSortedRowModel,
  useReactTable,
} from "@tanstack/react-table";
import { useMemo, useState } from "react";
import { downloadCsv } from "../lib/csv";
import { csvRows } from "./columns";
import { Grid, type Sort, type TableProps } from "./Grid";

interface Props<Row> extends TableProps<Row> {
  rows: Row[];
  /** Makes it a tree. */
  childrenOf?: (row: Row) => Row[];
  initiallyExpanded?: ExpandedState;
}

/** A table or a tree whose rows are all in the browser. */
export function LocalTable<Row>({ rows, childrenOf, initiallyExpanded = true, ...props }: Props<Row>) {
  const { columns, sortedBy } = props;
  const [sort, setSort] = useState<Sort | undefined>(sortedBy && { key: sortedBy, isDescending: true });
  const [search, setSearch] = useState(props.initialSearch ?? "");
  const [expanded, setExpanded] = useState(initiallyExpanded);
  const definitions = useMemo(
    () =>
      columns.map(({ key, format }): ColumnDef<Row> => ({
        id: key,
        accessorFn: (row) => row[key] ?? undefined,
        sortingFn: format ? "basic" : "alphanumeric",
        sortUndefined: "last",
      })),
    [columns],
  );
  const sorting = useMemo(() => (sort ? [{ id: sort.key, desc: sort.isDescending }] : []), [sort]);
  const table = useReactTable({
    data: rows,
    columns: definitions,
    state: { sorting, globalFilter: search, expanded: search ? true : expanded },
    onExpandedChange: setExpanded,
    autoResetAll: false,
    filterFromLeafRows: true,
    getColumnCanGlobalFilter: (column) => column.id === columns[0]?.key,
    globalFilterFn: (row) =>
      matches(
        columns.filter((column) => !column.format && !column.isAction).map(({ key }) => row.original[key]),
        search,
      ),
    getSubRows: childrenOf,
    getCoreRowModel: getCoreRowModel(),
    getFilteredRowModel: getFilteredRowModel(),
    getSortedRowModel: getSortedRowModel(),
    getExpandedRowModel: getExpandedRowModel(),
  });
  const lines = table.getRowModel().rows.map((row) => ({
    row: row.original,
    branch: childrenOf && {
      depth: row.depth,
      isExpanded: row.getIsExpanded(),
      toggle: row.getCanExpand() ? () => row.toggleExpanded() : undefined,
    },
  }));
  const all = table.getSortedRowModel().flatRows;
  const onExport = () =>
    downloadCsv(
      props.name,
      csvRows(
        columns,
        all.map((row) => row.original),
      ),
    );
  return (
    <Grid
      {...props}
      {...{ lines, sort, search, onExport }}
      totalRows={all.length}
      onSort={setSort}
      onSearch={setSearch}
    />
  );
}

function matches(cells: unknown[], search: string): boolean {
  const text = cells.join("\n").toLowerCase();
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}
