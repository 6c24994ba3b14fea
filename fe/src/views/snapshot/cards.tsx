/** The parts that the page and the report share. */
import { type ReactNode, useMemo } from "react";
import type { Finding, InstantReply, SegmentMap, SnapshotSummary } from "../../api/generated/replies";
import { Bars } from "../../components/Bars";
import { Answer, Card, Term } from "../../components/basics";
import { FlameGraph } from "../../components/FlameGraph";
import { PALETTE } from "../../lib/colors";
import { bytes, plural } from "../../lib/format";
import { columnsOf } from "../../table/columns";
import { withCode } from "../overview/Findings";
import { categoryColor, categoryHint } from "./categories";

export const HOLDER_COLUMNS = columnsOf("HolderRow", {
  style: { category: { width: 130 }, size_bytes: { bar: PALETTE.blue, width: 120 } },
});

export function SnapshotAnswer({ summary }: { summary: SnapshotSummary }) {
  const { device, peak_bytes, reserved_bytes, categories, holders, entries, advice } = summary;
  const failure = summary.out_of_memory.at(-1);
  const [category, holder] = [categories[0], holders.find((row) => row.source_line || row.made_in)];
  return (
    <>
      <Answer>
        {failure ? `${device} ran out of memory on a request for ${bytes(failure.size_bytes)}. It` : device}{" "}
        {entries ? "peaks at" : "holds"} <b>{bytes(peak_bytes)}</b>, with {bytes(reserved_bytes)} reserved.{" "}
        {category &&
          category.name !== "Unknown" &&
          `At that point the largest part is ${category.name.toLowerCase()}: ${bytes(category.size_bytes)}. `}
        {holder && (
          <>
            The line that holds the most is <b>{holder.source_line || holder.made_in}</b>, with{" "}
            {bytes(holder.size_bytes)}.
          </>
        )}
      </Answer>
      {advice && <p className="muted">No request failed. To lower the peak: {withCode(advice)}</p>}
    </>
  );
}

export function SnapshotFindings({ findings }: { findings: Finding[] }) {
  if (!findings.length) return null;
  return (
    <Card title="What to fix first">
      <ol className="findings of-memory">
        {findings.map(({ id, title, detail, fix }) => (
          <li key={id}>
            <div>
              <h3>{withCode(title)}</h3>
              <p>{withCode(detail)}</p>
              <p>
                <b>Fix:</b> {withCode(fix)}
              </p>
            </div>
          </li>
        ))}
      </ol>
    </Card>
  );
}

export function InstantCards({ at, children }: { at: InstantReply; children: ReactNode }) {
  const tree = useMemo(() => ({ ...at.flame, weight: at.flame.size_bytes }), [at]);
  const bars = at.categories.map(({ name, size_bytes }) => ({
    label: <Term hint={categoryHint(name)}>{name}</Term>,
    value: size_bytes,
    color: categoryColor(name),
  }));
  return (
    <>
      <div className="halves">
        <Card
          title="By category"
          hint="A snapshot does not say what memory is for. Hover over a category for how it is inferred."
        >
          <Bars bars={bars} total={at.allocated_bytes} format={bytes} />
          <small>Inferred from each allocation’s stack and lifetime.</small>
        </Card>
        <Segments at={at} />
      </div>
      <Card title="By source line">{children}</Card>
      {at.allocated_bytes > 0 && (
        <Card title="By stack" actions={<small>Click to zoom.</small>}>
          <FlameGraph
            tree={tree}
            format={bytes}
            rootColor={(name) => `color-mix(in srgb, ${categoryColor(name)} 70%, white)`}
          />
        </Card>
      )}
    </>
  );
}

function Segments({ at: { segments, segment_count, unused_bytes, largest_unused_bytes } }: { at: InstantReply }) {
  return (
    <Card
      title="Segments"
      hint="What the allocator took from the driver, those with the most free memory first. A request needs one free block of its size. Private pools, such as those of CUDA graphs, do not count as unused."
      actions={
        <small>
          {segments.length < segment_count ? `${segments.length} of ` : ""}
          {plural(segment_count, "segment")}
        </small>
      }
    >
      <p>
        {bytes(unused_bytes)} is unused. The largest free block is <b>{bytes(largest_unused_bytes)}</b>.
      </p>
      <ol className="segments">
        {segments.map((segment) => (
          <Segment key={segment.address} {...segment} />
        ))}
      </ol>
    </Card>
  );
}

function Segment({ address, size_bytes, free_bytes, largest_free_bytes, stream, is_private, blocks }: SegmentMap) {
  const share = (part: number) => `${(100 * part) / size_bytes}%`;
  const about = `${address}, stream ${stream}${is_private ? ", private pool" : ""}`;
  return (
    <li>
      <small>{bytes(size_bytes)}</small>
      <div title={`${about}\n${bytes(free_bytes)} free, ${bytes(largest_free_bytes)} of it in one block`}>
        {blocks.map((block) => (
          <i
            key={block.offset_bytes}
            title={`${bytes(block.size_bytes)}: ${block.category}\n${block.place}`}
            style={{
              left: share(block.offset_bytes),
              width: share(block.size_bytes),
              background: categoryColor(block.category),
            }}
          />
        ))}
      </div>
    </li>
  );
}
