import { type Ranking } from "../api/generated/replies";
import { useChoice } from "../state/url";
import { Bars } from "./Bars";
import { Name } from "./basics";
import { Select } from "./controls";

const COUNTS = ["8", "15", "30", "60"] as const;

export const useTopCount = () => useChoice("top", COUNTS);

export function TopCount() {
  const [top, setTop] = useTopCount();
  return <Select label="Top" value={top} options={[...COUNTS]} onChange={setTop as (top: string) => void} />;
}

/** Totals overlap, since a caller's includes its callees', so only self times have shares. */
export function TopChart({ ranking, color, hasShares }: { ranking: Ranking; color: string; hasShares: boolean }) {
  const bars = ranking.entries.map(({ name, time_us, input_shape }) => ({
    label: <Name name={input_shape ? `${name} ${input_shape}` : name} />,
    value: time_us,
    color,
  }));
  return <Bars bars={bars} total={hasShares ? ranking.total_us : undefined} />;
}
