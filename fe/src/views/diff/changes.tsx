import { Name } from "../../components/basics";
import { PALETTE } from "../../lib/colors";
import { signed, time } from "../../lib/format";
import { columnsOf } from "../../table/columns";

export const SUBJECTS = { role: "Role", module: "Module", operator: "Operator", kernel: "Kernel" };

export type Subject = keyof typeof SUBJECTS;
export const changeColor = (changeUs: number) => (changeUs > 0 ? PALETTE.red : PALETTE.blue);

export const CHANGE_STYLE = { format: signed(time), bar: changeColor, width: 120 };

export const NameWithStatus = ({ name, status }: { name: string; status: string }) => (
  <>
    {status && <span className="tag">{status}</span>}
    <Name name={name} />
  </>
);

export const CHANGE_COLUMNS = columnsOf("ChangeRow", {
  first: ["name", "status", "change_us", "base_calls", "new_calls", "base_device_us", "new_device_us"],
  style: {
    status: { width: 84, render: ({ status }) => status && <span className="tag">{status}</span> },
    change_us: CHANGE_STYLE,
  },
});
