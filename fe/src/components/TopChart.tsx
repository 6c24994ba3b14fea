import { type Columnar, records } from "../api/client";
import { useChoice } from "../state/url";
import { Bars } from "./Bars";
import { Name } from "./basics";
import { Select } from "./controls";

export interface Ranking extends Columnar {
  sum: number;
}

export const ranked = (ranking: Ranking) => records<{ name: string; value: number; input_shape?: string }>(ranking);

const COUNTS = ["8", "15", "30", "60"] as const;

export const useTopCount = () => useChoice("top", COUNTS);

export function TopCount() {
  const [top, setTop] = useTopCount();
  return <Select label="Top" value={top} options={[...COUNTS]} onChange={setTop as (top: string) => void} />;
}

/** Totals overlap, since a caller's includes its callees', so only self times have shares. */
export function TopChart({ ranking, color, hasShares }: { ranking: Ranking; color: string; hasShares: boolean }) {
  const bars = ranked(ranking).map(({ name, value, input_shape }) => ({
    label: <Name name={input_shape ? `${name} ${input_shape}` : name} />,
    value,
    color,
  }));
  return <Bars bars={bars} total={hasShares ? ranking.sum : undefined} />;
}
