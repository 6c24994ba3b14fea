import { useRoute } from "../api/client";
import { count, plural } from "../lib/format";

export interface HealthNote {
  id: string;
  count: number;
  title: string;
  consequence: string;
  affects_figures: boolean;
}

export const useHealth = () => useRoute<{ file: string; notes: HealthNote[] }>("health");

export function Health() {
  const health = useHealth().data;
  if (!health) return null;
  const isSerious = health.notes.some((note) => note.affects_figures);
  return (
    <>
      <button popoverTarget="health" className={`push health-button ${isSerious ? "warning" : ""}`}>
        Trace health: {health.notes.length ? plural(health.notes.length, "note") : "clean"}
      </button>
      <div id="health" className="popover" popover="auto">
        <h2>{health.file}</h2>
        <HealthNotes notes={health.notes} />
      </div>
    </>
  );
}

export function HealthNotes({ notes }: { notes: HealthNote[] }) {
  if (!notes.length) return <p className="muted">Nothing was repaired, skipped, dropped or left unlinked.</p>;
  return (
    <ul className="health">
      {notes.map((note) => (
        <li key={note.id} className={note.affects_figures ? "serious" : undefined}>
          <b>
            {note.title}: {count(note.count)}
          </b>
          <p className="muted">{note.consequence}</p>
        </li>
      ))}
    </ul>
  );
}
