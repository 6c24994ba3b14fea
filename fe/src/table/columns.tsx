/** A page's columns come from the server's declarations. The page only says how they look. */
import type { ReactNode } from "react";
import type { Rows } from "../api/generated/replies";
import { Link } from "../components/basics";
import { Name } from "../components/Name";
import { ABSENT, bandwidth, bytes, count, decimal, flopRate, type Format, instant, percent, time } from "../lib/format";
import type { PageState } from "../state/hash";
import { meanCount } from "../state/selection";
import DECLARED from "../api/generated/columns.json";

type Key<Row> = keyof Row & string;

export interface Column<Row> {
  key: Key<Row>;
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
  /** Left out where no row has a value for it. */
  isOptional?: boolean;
  isExportOnly?: boolean;
  /** A sum over the selection, which may be shown per step. */
  isTotal?: boolean;
}

export interface Look<Row> {
  /** These lead, in this order. The others follow as they are declared, and the link to the timeline comes last. */
  first?: Key<Row>[];
  hide?: Key<Row>[];
  style?: { [K in Key<Row>]?: Partial<Column<Row>> };
}

interface Declared {
  unit: string;
  title: string;
  hint: string;
}

/** Each column's title and hover text, also for a figure that stands outside a table. */
export const TERMS = DECLARED;

const NUMBERS: Record<string, { format: Format; unit?: string; width: number; isTotal?: boolean }> = {
  total_count: { format: meanCount, width: 62, isTotal: true },
  total_us: { format: time, unit: "us", width: 84, isTotal: true },
  total_bytes: { format: bytes, unit: "bytes", width: 84, isTotal: true },
  count: { format: count, width: 62 },
  number: { format: decimal, width: 62 },
  us: { format: time, unit: "us", width: 84 },
  instant_us: { format: (us) => instant(us, 1), unit: "us", width: 120 },
  bytes: { format: bytes, unit: "bytes", width: 84 },
  percent: { format: percent, unit: "%", width: 68 },
  gb_per_s: { format: bandwidth, unit: "GB/s", width: 90 },
  flops_per_s: { format: flopRate, width: 108 },
};
const EVENT_SOURCES: Record<string, string> = { host_event: "host", device_event: "device" };
const LETTER_PX = 7;
const PADDING_PX = 24;

export function columnsOf<Name extends keyof Rows>(name: Name, look: Look<Rows[Name]> = {}): Column<Rows[Name]>[] {
  const { first = [], hide = [], style } = look;
  const declared = DECLARED[name] as Record<Key<Rows[Name]>, Declared>;
  // A page shows one device at a time.
  const keys = new Set([...first, ...(Object.keys(declared) as Key<Rows[Name]>[])].filter((key) => key !== "device"));
  return [...keys]
    .filter((key) => !hide.includes(key))
    .map((key) => ({ ...plainColumn<Rows[Name]>(key, declared[key]), ...style?.[key] }))
    .sort((one, other) => Number(one.isAction ?? false) - Number(other.isAction ?? false));
}

function plainColumn<Row>(key: Key<Row>, { unit, title, hint }: Declared): Column<Row> {
  const [number, source] = [NUMBERS[unit], EVENT_SOURCES[unit]];
  const titlePx = PADDING_PX + LETTER_PX * lettersOnTwoLines(title);
  if (number) return { key, title, hint, ...number, width: Math.max(number.width, titlePx) };
  if (source || unit === "event") {
    const eventOf = (row: Row) => (source ? Number(row[key] ?? -1) >= 0 && `${source}:${Number(row[key])}` : row[key]);
    return { key, title: "", width: 52, isAction: true, render: (row) => timelineLink(eventOf(row)) };
  }
  if (key === "input_shape") return { key, title, hint, grow: 3, render: (row) => nameOr(row[key], ABSENT) };
  if (unit === "flag")
    return { key, title, hint, width: titlePx, render: (row) => <span>{row[key] ? "Yes" : "No"}</span> };
  if (unit === "name") return { key, title, hint, grow: 3, render: (row) => nameOr(row[key], ABSENT) };
  return { key, title, hint, grow: 2 };
}

/** The longer line of a title that wraps once, at the best of its spaces. */
function lettersOnTwoLines(title: string): number {
  const breaks = [...title.matchAll(/ /g)].map(({ index }) => Math.max(index, title.length - index - 1));
  return Math.min(title.length, ...breaks);
}

export const nameOr = (name: unknown, absent: string) =>
  name ? <Name name={String(name)} /> : <span className="muted">{absent}</span>;

/** `on` names another profile than the page's. */
export const timelineLink = (event: unknown, on: PageState = {}, text = "Trace") =>
  typeof event === "string" && event ? (
    <Link to={{ ...on, view: "Trace", event }} title="Show the slowest one on the timeline">
      {text}
    </Link>
  ) : (
    <></>
  );

/** Without the columns that these rows lack. */
export function presentIn<Row>(rows: Row[], columns: Column<Row>[]): Column<Row>[] {
  const [first] = rows;
  if (!first) return columns;
  return columns.filter(({ key, isOptional }) =>
    isOptional ? rows.some((row) => row[key] != null) : first[key] !== undefined,
  );
}

/** With `steps`, sums are given per step. */
export function csvRows<Row>(columns: Column<Row>[], rows: Row[], steps?: number): unknown[][] {
  const exported = columns.filter((column) => !column.isAction);
  const titles = exported.map(
    ({ title, unit, isTotal }) => title + (isTotal && steps ? " per step" : "") + (unit ? ` (${unit})` : ""),
  );
  const cell = (value: unknown, isTotal?: boolean) =>
    isTotal && steps && typeof value === "number" ? value / steps : value;
  return [titles, ...rows.map((row) => exported.map(({ key, isTotal }) => cell(row[key], isTotal)))];
}
