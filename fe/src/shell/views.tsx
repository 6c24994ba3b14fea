import type { ComponentType, ReactNode } from "react";
import { KernelView } from "../views/KernelView";
import { OperatorView } from "../views/OperatorView";
import { OverviewView } from "../views/overview/OverviewView";
import { TimelineView } from "../views/timeline/TimelineView";

interface ViewEntry {
  View: ComponentType;
  /** What to say when the trace has no data for the view. */
  lacking?: { title: string; remedy: ReactNode };
  spansRanks?: boolean;
}

const recordWith = (option: string, more = "") => (
  <p>
    Pass <code>{option}</code> to <code>torch.profiler.profile</code> and record again. {more}
  </p>
);

const NO_DEVICE_WORK = {
  title: "This trace has no GPU work",
  remedy: recordWith("activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]", "CUDA covers AMD GPUs too."),
};

export const VIEWS: Record<string, ViewEntry> & { Overview: ViewEntry } = {
  Overview: { View: OverviewView },
  Operator: {
    View: OperatorView,
    lacking: { title: "This trace has no operators", remedy: recordWith("activities=[ProfilerActivity.CPU, ...]") },
  },
  Kernel: { View: KernelView, lacking: NO_DEVICE_WORK },
  Trace: { View: TimelineView },
};
