import { createContext, useContext } from "react";
import { useRoute } from "../api/client";
import { count, type Format, plural, time } from "../lib/format";

export const useSelection = () => useRoute("ui/selection", {}, { keepPrevious: true });

/** While a page shows its figures per step, the number of steps that they were summed over. */
export const StepCount = createContext<number | undefined>(undefined);

/** A mean count need not be whole. */
export const meanCount: Format = (value) =>
  Number.isInteger(value) ? count(value) : value < 100 ? value.toFixed(2) : count(Math.round(value));

/** Formats sums over the selection as the page shows them: in all, or per step. */
export function useTotals() {
  const steps = useContext(StepCount);
  const share = (total: number) => total / (steps ?? 1);
  return {
    steps,
    share,
    time: (totalUs: number) => time(share(totalUs)),
    plural: (total: number, noun: string) =>
      Number.isInteger(share(total)) ? plural(share(total), noun) : `${meanCount(share(total))} ${noun}s`,
    /** With a leading space. */
    aStep: steps ? " a step" : "",
  };
}
