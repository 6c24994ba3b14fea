import { PALETTE } from "../../lib/colors";
import { signed, time } from "../../lib/format";
import { type Column, countColumn, nameColumn, textColumn, timeColumn } from "../../table/columns";

export const SUBJECTS = { role: "Role", module: "Module", operator: "Operator", kernel: "Kernel" };

export type Subject = keyof typeof SUBJECTS;
export type Change = { name: string; status: string; change_us: number } & Record<string, string | number>;

export interface DiffSummary {
  step: {
    base_us: number;
    new_us: number;
    change_us: number;
    change_percent: number;
    noise_us: number | null;
    exceeds_noise: boolean | null;
    base_steps: number;
    new_steps: number;
    base_median_step: string | null;
    new_median_step: string | null;
  };
  changes: Record<Subject, Change[]>;
}

export const changeColor = (changeUs: number) => (changeUs > 0 ? PALETTE.red : PALETTE.blue);

export const changeColumn = <Row,>(key: keyof Row & string, title: string, hint: string) =>
  timeColumn<Row>(key, title, hint, { format: signed(time), bar: changeColor, width: 120 });

const bothSides = (column: typeof timeColumn, key: string, title: string, hint: string): Column<Change>[] => [
  column<Change>(`base_${key}`, `Base ${title}`, hint),
  column<Change>(`new_${key}`, `New ${title}`, hint),
];

export const CHANGE_COLUMNS: Column<Change>[] = [
  nameColumn("name", "Name"),
  {
    ...textColumn<Change>("status", "Status", "Whether only one of the two profiles has it.", 84),
    render: ({ status }) => status && <span className="tag">{status}</span>,
  },
  changeColumn("change_us", "Change", "The change in host or device self time, whichever is greater."),
  ...bothSides(countColumn, "calls", "calls", "Calls per step."),
  ...bothSides(timeColumn, "us", "time", "The role's time per step."),
  ...bothSides(timeColumn, "device_us", "device", "Device self time per step. A module's includes its backward pass."),
  ...bothSides(
    timeColumn,
    "host_us",
    "host",
    "Host self time per step. A module's includes its operators and their backward pass.",
  ),
];
