import type { ReactNode } from "react";
import { Link, Name } from "../components/basics";
import { ABSENT, bandwidth, bytes, count, type Format, percent, time } from "../lib/format";

export interface Column<Row> {
  key: keyof Row & string;
  title: string;
  hint?: string;
  /** A fixed width in pixels, or for text a share of what is left. */
  width?: number;
  grow?: number;
  /** Makes it a right-aligned column of numbers. */
  format?: Format;
  /** The unit of the exported number. */
  unit?: string;
  /** Draws a bar of this colour, scaled to the column's largest value. */
  bar?: string | ((value: number) => string);
  render?: (row: Row) => ReactNode;
  /** A link or a button: not sorted, searched or exported. */
  isAction?: boolean;
}

type Key<Row> = keyof Row & string;

export const nameColumn = <Row,>(key: Key<Row>, title: string, grow = 3): Column<Row> => ({
  key,
  title,
  grow,
  render: (row) => (row[key] ? <Name name={String(row[key])} /> : ABSENT),
});

export const textColumn = <Row,>(key: Key<Row>, title: string, hint: string, width?: number): Column<Row> => ({
  key,
  title,
  hint,
  width,
  grow: width ? undefined : 2,
});

function numbers(format: Format, unit: string | undefined, width: number) {
  return <Row,>(key: Key<Row>, title: string, hint: string, more: Partial<Column<Row>> = {}): Column<Row> => ({
    key,
    title,
    hint,
    format,
    unit,
    width,
    ...more,
  });
}

export const timeColumn = numbers(time, "us", 96);
export const bytesColumn = numbers(bytes, "bytes", 100);
export const rateColumn = numbers(bandwidth, "GB/s", 96);
export const countColumn = numbers(count, undefined, 70);
export const percentColumn = numbers(percent, "%", 84);

/** Leads to the row's slowest instance on the timeline. `key` holds its row in the trace's `table`. */
export const timelineColumn = <Row,>(key: Key<Row>, table: "host" | "device"): Column<Row> => ({
  key,
  title: "",
  width: 58,
  isAction: true,
  render: (row) =>
    Number(row[key] ?? -1) >= 0 && (
      <Link to={{ view: "Trace", event: `${table}:${Number(row[key])}` }} title="Show the slowest one on the timeline">
        Trace
      </Link>
    ),
});

export function csvRows<Row>(columns: Column<Row>[], rows: Row[]): unknown[][] {
  const exported = columns.filter((column) => !column.isAction);
  const titles = exported.map(({ title, unit }) => (unit ? `${title} (${unit})` : title));
  return [titles, ...rows.map((row) => exported.map(({ key }) => row[key]))];
}
