import { useRoute } from "../../api/client";
import { Await } from "../../components/Await";
import { Segmented, Select } from "../../components/controls";
import { update, useChoice, usePageState } from "../../state/url";
import { IdleSection } from "./IdleSection";
import { OccupancySection } from "./OccupancySection";
import { RooflineSection } from "./RooflineSection";
import { SyncSection } from "./SyncSection";
import { TimeSection } from "./TimeSection";

const SECTIONS = {
  time: "Time",
  idle: "Idle",
  syncs: "Syncs and launches",
  occupancy: "Occupancy",
  roofline: "Roofline",
};

export function GpuView() {
  const [section, setSection] = useChoice("section", ["time", "idle", "syncs", "occupancy", "roofline"]);
  const query = useRoute("gpu/time", { device: usePageState().device }, { keepPrevious: true });
  return (
    <Await query={query}>
      {(reply) => {
        const device = reply.gpu.id;
        return (
          <>
            <div className="toolbar">
              <Segmented label="Section" choices={SECTIONS} value={section} onChange={setSection} />
              {reply.devices.length > 1 && (
                <Select
                  label="GPU"
                  value={String(device)}
                  options={reply.devices.map(String)}
                  onChange={(id) => update({ device: id })}
                />
              )}
              <span className="muted">{reply.gpu.name}</span>
            </div>
            {section === "time" && <TimeSection reply={reply} />}
            {section === "idle" && <IdleSection device={device} />}
            {section === "syncs" && <SyncSection device={device} />}
            {section === "occupancy" && <OccupancySection gpu={reply.gpu} />}
            {section === "roofline" && <RooflineSection device={device} />}
          </>
        );
      }}
    </Await>
  );
}
